"""`shiftbayes check`."""

from typing import Any

from typer import Context

import shiftbayes as sb
from shiftbayes.cli import options
from shiftbayes.cli.option_groups import OfTheTree, taking
from shiftbayes.cli.sampling import sampled_trees_from
from shiftbayes.report.folder import json_text


@taking(OfTheTree)
def check(
    context: Context,
    tree_file: options.TreeFile,
    sampling: options.Sampling = None,
    as_json: options.Json = False,
    **shared: Any,
) -> None:
    """Say what is in a tree file, and if it can be analysed.

    With --sampling, it also tries that table on the tree.
    """
    from shiftbayes.model.sampling import sampling_on

    (tree, sample, _), given, _ = sampled_trees_from(context.params)
    if tree.tips < 2:
        raise sb.TreeError(
            "The tree has one tip, and so no split to learn from. Give a larger tree."
        )
    found = {"tree": tree.description}
    if sample is None:
        lines = [f"a dated tree of {tree.tips:,} tips, with crown age {tree.crown_age:.6g}."]
        lines += tree.adjustments or ["Nothing was adjusted."]
        if clades := getattr(sampling_on(tree, given), "clades", None):
            lines.append(f"The sampling table fits it, with {len(clades):,} clades.")
    else:
        found["trees"], lines = _of_sample(sample, given)
    if as_json:
        print(json_text(found), end="")
    else:
        print(f"{tree_file}: {lines[0]}", *lines[1:], "It can be analysed.", sep="\n")


def _of_sample(sample: "sb.TreeSample", sampling: Any) -> tuple[dict[str, Any], list[str]]:
    from shiftbayes.model.sampling import sampling_on
    from shiftbayes.pooling.survey import Survey
    from shiftbayes.report.pooled import selection, unburnt

    survey = Survey(sample)
    sample, having = survey.sample or sample, survey.having
    first = sample.tree(sample.numbers[having[0]])
    ages = [end(survey.crown_ages[place] for place in having) for end in (min, max)]
    lines = [
        f"{selection(survey.source)} of {first.tips:,} tips, with crown ages from {ages[0]:.6g} to "
        f"{ages[1]:.6g}.",
        *survey.adjustments,
        *unburnt(survey.source),
    ]
    if survey.lacking:
        lines.append(f"The selected clade is not monophyletic in {len(survey.lacking):,} of them.")
    faults, is_table = list[sb.InputError](), hasattr(sampling, "tips")
    lacking = set(survey.lacking)
    trees = (tree for place, tree in enumerate(sample) if place not in lacking)
    for tree in trees if is_table else [first]:
        try:
            sampling_on(tree, sampling)
        except sb.InputError as error:
            faults.append(faults[0] if faults else error)
    if len(faults) == (len(having) if is_table else 1):
        raise faults[0]
    lines += [f"The sampling table fits {len(having) - len(faults):,} of them."] * is_table
    return survey.source | {"crown_ages": ages}, lines
