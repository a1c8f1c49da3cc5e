"""`shiftbayes demo`."""

import json
from importlib.resources import as_file, files

import shiftbayes as sb
from shiftbayes.cli import options
from shiftbayes.cli.analysis import FIT_FILES, Method, analyse
from shiftbayes.report.folder import ResultFolder


def demo(
    seed: options.Seed = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Fit a bundled simulated tree, beside its true rates."""
    folder = ResultFolder(out, "shiftbayes-demo", FIT_FILES, overwrite=overwrite)
    bundle = files("shiftbayes") / "demo"
    truth = json.loads((bundle / "truth.json").read_text(encoding="utf-8"))
    with as_file(bundle / "trees.nwk") as path:
        tree = sb.read_tree(path)
    shifts = [sb.Shift(**shift) for shift in truth["trees"][0]["shifts"]]
    model = sb.Model(tree, shifts, condition=truth["condition"], sampling=truth["sampling"])
    analyse(model, Method.nuts, {"seed": seed}, folder, as_json=as_json, truth=truth["params"])
