"""`shiftbayes demo`."""

import json
from importlib.resources import as_file, files

import shiftbayes as sb
from shiftbayes.cli import analysis, options


def demo(
    seed: options.Seed = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Fit a bundled simulated tree, beside its true rates."""
    bundle = files("shiftbayes") / "demo"
    truth = json.loads((bundle / "truth.json").read_text(encoding="utf-8"))
    with as_file(bundle / "trees.nwk") as path:
        tree = sb.read_tree(path)
    shifts = [sb.Shift(**shift) for shift in truth["trees"][0]["shifts"]]
    with analysis.begin("demo", {"out": out, "overwrite": overwrite}) as folder:
        model = sb.Model(tree, shifts, condition=truth["condition"], sampling=truth["sampling"])
        results = sb.results_of(sb.sample(model, seed=seed), model)
        for name, value in truth["params"].items():
            results.summary["parameters"][name]["truth"] = value
        analysis.finish(folder, results, as_json)
