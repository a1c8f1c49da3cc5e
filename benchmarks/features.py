"""Every feature through the command line and through Python, on trees that nothing was tuned on."""

import json
import tempfile

import numpy as np
from constant import separate_clades
from timing import DATA, both_runs, command, process, show

import shiftbayes as sb

# In a fresh process without a cache: the first call has the imports and compiles.
_SCRIPT = """
import json, sys, time
path, tips = json.loads(sys.argv[1])
for _ in range(2):
    start = time.perf_counter()
    import shiftbayes as sb
    tree, shift = sb.read_tree(path), sb.Shift(tips) if "shift" in sys.argv[2] else None
    eval(sys.argv[2])
    print(time.perf_counter() - start)
"""
RATES = {"lambda_M": 0.4, "mu_M": 0.1, "lambda_S": 0.6, "mu_S": 0.1}


def spanning(tree):
    """The clade that is nearest to a fifth of the tree."""
    return tree.clade_description(int(np.argmin(abs(tree.clade_sizes - tree.tips / 5))))["tips"]


def row(label, path, arguments, call):
    tree = sb.read_tree(path)
    tips = spanning(tree)
    arguments = [",".join(tips) if word == "CLADE" else word for word in arguments]
    runs = both_runs(arguments[0], path, *arguments[1:])
    with tempfile.TemporaryDirectory() as cache:
        called = process("-c", _SCRIPT, json.dumps([str(path), tips]), call, cache=cache)
    first, second = map(float, called.printed.split())
    cells = [f"{first:.1f} s, {called.megabytes:,.0f} MB", f"{second:.2f} s"]
    return [label, f"{tree.tips:,}", *map(str, runs), *cells]


def run(folder, rounds):
    small, large = folder / "primates_233.tre", folder / "birds_6670_zero_branches.tre"
    model, shift = "sb.Model(tree, [shift])", ["--shift", "CLADE"]
    rows = [
        row(label, path, arguments, call)
        for label, arguments, call, paths in [
            ("`check`", ["check"], "tree", (small, large)),
            (
                "`fit --method ml`",
                ["fit", *shift, "--method", "ml"],
                f"sb.maximize({model})",
                (small, large),
            ),
            ("`fit`", ["fit", *shift], f"sb.sample({model}, seed=1)", (small, large)),
            (
                "`fit --lineage any`",
                ["fit", "--lineage", "any@15"],
                "sb.sample(sb.Model(tree, [sb.Shift(lineage='any', age=15)]), seed=1)",
                (small,),
            ),
            (
                "`fit --rates exponential`",
                ["fit", "--rates", "exponential"],
                "sb.sample(sb.Model(tree, rates='exponential'), seed=1)",
                (small,),
            ),
            (
                "`test --replicates 128`",
                ["test", *shift, "--replicates", "128"],
                f"sb.test({model}, replicates=128, seed=1)",
                (small,),
            ),
            ("`scan`", ["scan"], "sb.scan(tree)", (small, large)),
            ("`search`", ["search"], "sb.search(tree, seed=1)", (small,)),
        ]
        for path in paths
    ]
    header = ["Command, first use", "Warm cache", "Python, first call", "Second call"]
    show(["Job", "Tips", *header], rows)
    _others(folder)


def _others(folder):
    dolphins = [folder / "whales_87.tre", "--shift", "Orcinus_orca,Delphinus_delphis@14.3"]
    rates = [word for name, rate in RATES.items() for word in ("--set", f"{name}={rate}")]
    jobs = {
        "`test`, 87 tips, 1,000 replicates": ["test", *dolphins],
        "`check`, 31,749 tips": ["check", folder / "plants_31749.tre"],
        "`simulate`, 1,000 small trees": [
            "simulate",
            *rates,
            "--shift-age",
            4,
            "--crown-age",
            10,
            "--trees",
            1000,
        ],
    }
    rows = [[label, *map(str, both_runs(*words))] for label, words in jobs.items()]
    with tempfile.TemporaryDirectory() as out:
        plants = [
            "fit",
            folder / "plants_31749.tre",
            "--sampling",
            0.06,
            "--out",
            out,
            "--overwrite",
        ]
        runs = both_runs(*plants, "--shift", "Quercus_robur,Fagus_sylvatica")
        rows.append(["`fit`, 31,749 tips", *map(str, runs)])
        rows.append(["`report` of that", *map(str, both_runs("report", out))])
        rows.append(["`--help`", "", str(process("-m", "shiftbayes", "--help", cache=out))])
    show(["Command", "First use", "Warm cache"], rows)


def long_jobs(folder, rounds):
    """Each takes minutes, and is run once."""
    whales, fishes = folder / "whales_87.tre", [folder / "fishes_11638.tre", "--sampling", 0.37]
    shifts = separate_clades(sb.read_tree(fishes[0]), 10)
    ten = [word for one in shifts for word in ("--shift", f"{','.join(one.tips)}@{one.age}")]
    dolphins = ["--shift", "Orcinus_orca,Delphinus_delphis@14.3211"]
    states = [DATA / "states1000.nwk", "--states", DATA / "states1000.csv"]
    curve = f"lambda=curve:{folder / 'paleotemperature.txt'}"
    rows = []
    for label, words in {
        "`fit`, 11,638 tips, 10 shifts": ["fit", *fishes, *ten],
        "`fit`, 87 tips, a curve of 17,062 ages": ["fit", whales, "--rates", curve],
        "`fit --rates linear_speciation`, 87 tips": [
            "fit",
            whales,
            *dolphins,
            "--rates",
            "linear_speciation",
        ],
        "`fit --states`, 1,036 tips": ["fit", *states],
        "`scan`, 31,749 tips": ["scan", folder / "plants_31749.tre", "--sampling", 0.06],
        "`search --minutes 10`, 11,638 tips": ["search", *fishes, "--minutes", 10],
    }.items():
        with tempfile.TemporaryDirectory() as cache:
            rows.append([label, str(command(*words, cache=cache))])
    show(["Command", "First use"], rows)
