"""The tree that the options ask for, and its sampling."""

import gc
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import shiftbayes as sb
from shiftbayes.cli import options
from shiftbayes.cli.sampling import parse_sampling, with_parts


def tree_from(
    flags: Mapping[str, Any], listed: Iterable[str] | None = None, dropped: Iterable[str] = ()
) -> tuple["sb.DatedTree", list[str]]:
    """Also the tips that were dropped. `listed` are those of a table, if there is one."""
    tree = sb.read_tree(flags["tree_file"], allow_polytomies=flags["allow_polytomies"])
    gc.collect()  # DendroPy's nodes refer to each other, and a large tree leaves 50 MB of them
    dropped = [*dropped, *(tip for text in flags["drop"] or () for tip in options.parse_tips(text))]
    if flags["drop_unlisted"]:
        from shiftbayes.model.tip_tables import unlisted

        if listed is None:
            raise sb.InputError(
                "--drop-unlisted needs a table. Give one, or name tips with --drop."
            )
        dropped += unlisted(tree, listed)
    return sb.drop_tips(tree, dropped) if dropped else tree, dropped


def sampled_tree_from(
    flags: Mapping[str, Any],
    shifts: Sequence["sb.Shift"] = (),
    sampling: Any = None,
    dropped: Iterable[str] = (),
) -> tuple["sb.DatedTree", Any, list["sb.Shift"], list[str]]:
    """The tree, its sampling, the shifts and the dropped tips. Options override `sampling`."""
    whole, parts = parse_sampling(flags["sampling"])
    whole = sampling if whole is None else whole
    tree, dropped = tree_from(flags, getattr(whole, "tips", None), dropped)
    return tree, *with_parts(tree, whole, parts, shifts), dropped
