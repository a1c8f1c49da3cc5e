"""`shiftbayes check`."""

from shiftbayes.cli.options import AllowPolytomies, Json, TreeFile
from shiftbayes.errors import TreeError


def check(
    tree_file: TreeFile, allow_polytomies: AllowPolytomies = False, as_json: Json = False
) -> None:
    """Say what is in a tree file and whether it can be analysed."""
    from shiftbayes.report.folder import json_text
    from shiftbayes.trees.reading import read_tree

    tree = read_tree(tree_file, allow_polytomies=allow_polytomies)
    if tree.tips < 2:
        raise TreeError("The tree has one tip, and so no split to learn from. Give a larger tree.")
    if as_json:
        print(json_text({"tree": tree.description}), end="")
        return
    print(f"{tree_file}: a dated tree of {tree.tips:,} tips, with crown age {tree.crown_age:.6g}.")
    print(*tree.adjustments or ["Nothing was adjusted."], sep="\n")
    print("It can be analysed.")
