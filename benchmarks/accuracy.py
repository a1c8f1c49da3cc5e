"""`search` beside BAMM and MEDUSA on simulated trees. Prints a table of docs/calibration.md.

python benchmarks/accuracy.py [--trees N] [--generations N]
"""

import argparse
import subprocess
from functools import partial
from itertools import count

import finders
import numpy as np
from joblib import Parallel, delayed

import shiftbayes as sb
from shiftbayes.trees.clades import common_ancestor

CROWN_AGE, FEWEST_SHIFTED, TIPS = 20, 10, (100, 400)


def simulated(number):
    """With 1 to 5 shifts of at least ten tips. A quarter of them fall inside an earlier one."""
    rng = np.random.default_rng([5, number])
    for replicate in count():
        speciation, ages, within = {"M": 0.2}, {}, {}
        for age in np.sort(rng.uniform(2, 12, 1 + number % 5))[::-1]:
            name = f"S{len(speciation)}"
            within[name] = str(rng.choice(list(ages))) if ages and rng.random() < 0.25 else "M"
            ages[name], speciation[name] = age, speciation[within[name]] * rng.uniform(2, 5)
        truth = {f"lambda_{name}": rate for name, rate in speciation.items()}
        truth |= {f"mu_{name}": rate * rng.uniform(0, 0.5) for name, rate in speciation.items()}
        events = {"shift_age": ages, "within": within, "seed": number, "replicate": replicate}
        try:
            run = sb.simulate(truth, crown_age=CROWN_AGE, max_species=1500, **events)
        except sb.InputError:
            continue
        tree = run.tree
        clades = [set(tree.clade_labels(common_ancestor(tree, one.tips))) for one in run.shifts]
        if TIPS[0] <= tree.tips <= TIPS[1] and min(map(len, clades)) >= FEWEST_SHIFTED:
            regimes = [label.partition("_")[0] if "_" in label else "M" for label in tree.labels]
            rates = np.array([[truth[f"{r}_{name}"] for name in regimes] for r in ("lambda", "mu")])
            return tree, finders.Found(clades, rates[0], rates[0] - rates[1])


def scored(found, truth):
    """A clade is right if it and a true one share over half of their tips. Each counts once."""
    unfound = list(truth.clades)
    for clade in found.clades:
        overlaps = [len(clade & true) / len(clade | true) for true in unfound]
        if overlaps and max(overlaps) > 0.5:
            del unfound[int(np.argmax(overlaps))]
    right = len(truth.clades) - len(unfound)
    errors = (np.mean(abs(found[n] - truth[n]) / truth.speciation) for n in (1, 2))
    return len(truth.clades), right, len(found.clades) - right, *errors, found.effective_size


def one_tree(number, methods):
    tree, truth = simulated(number)
    try:
        return [scored(method(tree), truth) for method in methods[::-1]][::-1]
    except subprocess.CalledProcessError:
        return None  # MEDUSA stops with an error on some trees


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trees", type=int, default=15)
    parser.add_argument("--generations", type=int, default=300_000, help="of BAMM")
    options = parser.parse_args()
    methods = {"`search`": finders.shiftbayes}
    for name, present, method in [
        ("BAMM", finders.has_bamm(), partial(finders.bamm, generations=options.generations)),
        ("MEDUSA", finders.has_medusa(), finders.medusa),
    ]:
        methods |= {name: method} if present else {}
        print("" if present else f"{name} is absent.\n", end="")
    jobs = (delayed(one_tree)(number, list(methods.values())) for number in range(options.trees))
    done = [one for one in Parallel(-1)(jobs) if one]
    print(f"Every method finished on {len(done)} of {options.trees} trees.\n")
    scores = np.array(done).transpose(1, 2, 0)
    print(
        "| Method | True shifts found | False shifts | Error in speciation | Error in net rate | "
        "Median ESS |"
    )
    print("|---|---|---|---|---|---|")
    for name, (true, right, false, *errors, sizes) in zip(methods, scores, strict=True):
        cells = [f"{one.mean():.1%} ± {one.std(ddof=1) / len(one) ** 0.5:.1%}" for one in errors]
        cells.append(f"{np.median(sizes):.0f}".replace("nan", ""))
        print(
            f"| {name} | {right.sum():.0f} of {true.sum():.0f} | {false.sum():.0f} |",
            " | ".join(cells),
            "|",
        )


if __name__ == "__main__":
    main()
