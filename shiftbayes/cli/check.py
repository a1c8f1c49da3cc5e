"""`shiftbayes check`."""

from typer import Context

from shiftbayes.cli import options
from shiftbayes.cli.tree_input import sampled_tree_from, tree_from
from shiftbayes.errors import TreeError


def check(
    context: Context,
    tree_file: options.TreeFile,
    sampling: options.Sampling = None,
    drop: options.Drop = None,
    drop_unlisted: options.DropUnlisted = False,
    allow_polytomies: options.AllowPolytomies = False,
    as_json: options.Json = False,
) -> None:
    """Say what is in a tree file and whether it can be analysed, with any sampling table."""
    from shiftbayes.report.folder import json_text

    tree, fractions, *_ = (sampled_tree_from if sampling else tree_from)(context.params)
    if tree.tips < 2:
        raise TreeError("The tree has one tip, and so no split to learn from. Give a larger tree.")
    if as_json:
        print(json_text({"tree": tree.description}), end="")
        return
    print(f"{tree_file}: a dated tree of {tree.tips:,} tips, with crown age {tree.crown_age:.6g}.")
    print(*tree.adjustments or ["Nothing was adjusted."], sep="\n")
    if clades := getattr(fractions, "clades", None):
        print(f"The sampling table fits it, with {len(clades):,} clades.")
    print("It can be analysed.")
