"""BAMM, MEDUSA and shiftbayes behind one interface. A peer is used only if it is installed."""

import csv
import math
import resource
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

import shiftbayes as sb
from shiftbayes.finding.convergence import mixing_of
from shiftbayes.finding.findings import groups_of
from shiftbayes.trees.clades import common_ancestor

# Rates are constant within a regime, and there is one chain. The rest is BAMM's own example.
BAMM_SETTINGS = """modeltype=speciationextinction treefile=tree.nwk runMCMC=1 initializeModel=1
useGlobalSamplingProbability=1 globalSamplingFraction=1 expectedNumberOfShifts=1
lambdaIsTimeVariablePrior=0 lambdaShiftPrior=0.05 lambdaShift0=0 updateRateLambdaShift=0
updateRateLambdaTimeMode=0 updateLambdaInitScale=2 updateLambdaShiftScale=0.1 updateMuInitScale=2
updateEventLocationScale=0.05 updateEventRateScale=4 updateRateEventNumber=0.1
updateRateEventPosition=1 updateRateEventRate=1 updateRateLambda0=1 updateRateMu0=1
localGlobalMoveRatio=10 initialNumberEvents=0 numberOfChains=1 segLength=0.02 seed=1
mcmcWriteFreq=200 eventDataWriteFreq=200 printFreq=0 acceptanceResetFreq=1000"""


class Found(NamedTuple):
    clades: list[set[str]]
    speciation: np.ndarray  # of each tip
    net: np.ndarray
    seconds: float = math.nan  # of CPU, without loading
    effective_size: float = math.nan  # of the number of shifts


def has_bamm():
    return bool(shutil.which("bamm"))


def has_medusa():
    probe = ["Rscript", "-e", "library(geiger)"]
    return (
        bool(shutil.which("Rscript")) and not subprocess.run(probe, capture_output=True).returncode
    )


def child_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def shiftbayes(tree):
    with warnings.catch_warnings(action="ignore", category=sb.ConvergenceWarning):
        found = sb.search(tree, seed=1, minutes=2, progress=False)
    clades = [set(tree.clade_labels(common_ancestor(tree, one.tips))) for one in found.shifts]
    rates = found.tips["speciation"], found.tips["net"]
    return Found(clades, *rates, effective_size=found.shift_count["ess"])


def medusa(tree):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tree.nwk").write_text(sb.to_newick(tree) + "\n")
        command = ["Rscript", Path(__file__).with_name("medusa.R").resolve(), "tree.nwk"]
        lines = [
            line.split()
            for line in subprocess.check_output(command, cwd=folder, text=True).splitlines()
            if line
        ]
    rates = {line[1]: line[2:] for line in lines if line[0] == "tip"}
    tips = np.array([rates[label] for label in tree.labels], float).T
    return Found([set(line[1:]) for line in lines if line[0] == "shift"], *tips, float(lines[0][1]))


def bamm(tree, generations):
    """With the priors that BAMMtools suggests. Shifts are read from its draws by our own rule."""
    rate = math.log(tree.tips / 2) / tree.crown_age
    own = {"lambdaInitPrior": 0.2 / rate, "muInitPrior": 0.2 / rate, "lambdaInit0": rate}
    own |= {"muInit0": rate / 10, "numberOfGenerations": generations}
    settings = [*BAMM_SETTINGS.split(), *(f"{key}={value}" for key, value in own.items())]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tree.nwk").write_text(sb.to_newick(tree) + "\n")
        Path(folder, "control.txt").write_text("\n".join(settings) + "\n")
        before = child_seconds()
        subprocess.run(["bamm", "-c", "control.txt"], cwd=folder, check=True, capture_output=True)
        seconds, draws = child_seconds() - before, {}
        for row in csv.DictReader(Path(folder, "event_data.txt").read_text().splitlines()):
            if int(row["generation"]) >= 0.2 * generations:
                node = common_ancestor(tree, {row["leftchild"], row["rightchild"]} - {"NA"})
                event = (node, *(float(row[key]) for key in ("abstime", "lambdainit", "muinit")))
                draws.setdefault(row["generation"], []).append(event)

    shifted, rates = np.zeros((len(draws), len(tree.ages))), np.zeros((len(tree.ages), 2))
    for row, events in enumerate(draws.values()):
        current = np.empty_like(rates)
        for node, _, speciation, extinction in sorted(events):
            current[node : tree.clade_stops[node]] = speciation, speciation - extinction
            shifted[row, node] = node > 0
        rates += current / len(draws)
    lengths = np.append(0, tree.ages[tree.parents[1:]] - tree.ages[1:])
    weights = np.full(len(draws), 1 / len(draws))
    groups = groups_of(
        *(tree, csc_array(shifted), weights, lambda share: share / (1 + share)),
        *(lengths / lengths.sum(), weights[0] / 2),
    )
    clades = [set(tree.clade_labels(group.branches[0])) for group in groups if group.supported]
    counts = np.array([[len(events) - 1 for events in draws.values()]])
    halves = counts[:, counts.size % 2 :].reshape(2, -1)
    return Found(clades, *rates[tree.tip_nodes].T, seconds, mixing_of(halves)["ess"])
