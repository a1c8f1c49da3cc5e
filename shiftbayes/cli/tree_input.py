"""The tree, or the sample of trees, that the options ask for."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import shiftbayes as sb
from shiftbayes.cli.values import given, parse_number, parse_tips

# Each is an option, and a key of a model file.
TREE_KEYS = (
    "drop",
    "drop_fossils",
    "clade",
    "level_tips",
    "duplicates",
    "allow_polytomies",
    "tree",
)


class Trees(NamedTuple):
    """The one tree, or the `first` of a `sample`. `choices` are a model file's keys for them."""

    first: "sb.DatedTree"
    sample: "sb.TreeSample | None"
    choices: dict[str, Any]


def trees_from(
    flags: Mapping[str, Any],
    listed: Iterable[str] | None = None,
    saved: Mapping[str, Any] | None = None,
) -> Trees:
    """`listed` are the tips of any table. The options override a model file's `saved` keys."""
    choices = _choices(flags, saved or {})
    if flags["drop_unlisted"] and listed is None:
        raise sb.InputError("--drop-unlisted needs a table. Give one, or name tips with --drop.")
    reading = {key: value for key, value in choices.items() if key != "tree"}
    thinning = given(burn_in=_burn_in(flags["burn_in"]), thin=flags["thin"])
    if "tree" in choices and thinning:
        raise sb.InputError(
            "--tree picks one tree, so --burn-in and --thin do nothing. Leave them out."
        )
    keep = listed if flags["drop_unlisted"] else None
    sample = sb.TreeSample(flags["tree_file"], keep=keep, **thinning, **reading)

    number = choices.get("tree", sample.numbers[0])
    tree, many = sample.tree(number), len(sample) > 1 and "tree" not in choices
    if sample.in_file > 1 and not many:
        note = f"This is tree {number:,} of the file's {sample.in_file:,}."
        tree, choices["tree"] = replace(tree, adjustments=(note, *tree.adjustments)), number
    if keep is not None and tree.dropped:
        choices["drop"] = list(tree.dropped)
    return Trees(tree, sample if many else None, choices)


def _choices(flags: Mapping[str, Any], saved: Mapping[str, Any]) -> dict[str, Any]:
    typed = {key: flags[key] for key in TREE_KEYS if flags[key] is not False}
    dropped = [tip for text in flags["drop"] or () for tip in parse_tips(text)]
    typed["drop"] = [*saved.get("drop", ()), *dropped] or None
    typed["clade"] = None if flags["clade"] is None else parse_tips(flags["clade"])
    typed["duplicates"] = flags["duplicates"] and flags["duplicates"].lower()
    return dict(saved) | given(**typed)


def _burn_in(text: str | None) -> float | None:
    if text is None:
        return None
    number = parse_number(text.strip().removesuffix("%"), "--burn-in")
    if text.strip().endswith("%"):
        return round(number / 100, 12)
    return int(number) if number.is_integer() else number
