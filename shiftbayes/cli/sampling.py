"""The values of --sampling: a number, a prior or a table, for the tree or for one part of it."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import shiftbayes as sb
from shiftbayes.cli.tree_input import Trees, trees_from
from shiftbayes.cli.values import user_path
from shiftbayes.errors import InputError, listing, nearest_names

_PRIOR = re.compile(r"\s*[A-Za-z]\w*\(.*\)\s*", re.DOTALL)


def parse_sampling(texts: Iterable[str] | None) -> tuple[Any, dict[str, Any]]:
    """[WHICH=]VALUE: the value for the whole tree or None, and the fractions by regime or clade."""
    found: dict[str, Any] = {}
    for text in texts or ():
        which, named, value = text.partition("=")
        if not named or _PRIOR.fullmatch(text) or os.path.isfile(text):  # noqa: PTH113
            which, value = "", text
        if (which := which.strip()) in found:
            raise InputError(f"--sampling is given twice for {which or 'the tree'}. Give it once.")
        found[which] = parse_fraction(value) if which else parse_whole(value)
    return found.pop("", None), found


def parse_whole(text: str, folder: Path = Path()) -> Any:
    path = folder / user_path(text)
    if _PRIOR.fullmatch(text) or re.fullmatch(r"[-+\d.,%/\se]*|nan|inf", text, re.IGNORECASE):
        return parse_fraction(text)
    if not os.path.exists(path):  # noqa: PTH110  # which takes any text
        raise InputError(
            f"The sampling {text!r} is not a number, and there is no such file. Give a fraction "
            "such as 0.6, a prior such as 'Beta(12, 8)', or the path of a table."
        )
    return sb.read_sampling(path)


def parse_fraction(text: str) -> Any:
    if _PRIOR.fullmatch(text):
        from shiftbayes.cli.prior_syntax import parse_prior
        from shiftbayes.model.sampling import median_fraction

        median_fraction(prior := parse_prior(text.strip()), "a sampling fraction")
        return prior
    try:
        part, divided, whole = re.sub(r"%$", "/100", text.strip()).partition("/")
        return float(part) / float(whole if divided else 1)
    except (ValueError, ZeroDivisionError):
        raise InputError(
            "A sampling fraction must be a number such as 0.6, 60% or 87/89, or a prior such as "
            f"'Beta(12, 8)', not {text!r}."
        ) from None


def named_clades(clades: Sequence["sb.Clade"], backbone: Any) -> "sb.CladeSampling":
    """A model file's, whose `sampling` is the backbone's."""
    if hasattr(backbone, "tips"):
        raise InputError("Both the model file and a sampling table name clades. Keep one of them.")
    return sb.CladeSampling(clades, backbone)


def sampled_trees_from(
    flags: Mapping[str, Any],
    shifts: Sequence["sb.Shift"] = (),
    sampling: Any = None,
    saved: Mapping[str, Any] | None = None,
) -> tuple[Trees, Any, list["sb.Shift"]]:
    """The trees, their sampling and the shifts. Options override a model file's `sampling`."""
    whole, parts = parse_sampling(flags["sampling"])
    if whole is None:
        whole = 1.0 if sampling is None else sampling
    elif hasattr(sampling, "names"):
        whole = named_clades(sampling.clades, whole)
    trees = trees_from(flags, getattr(whole, "tips", None), saved)
    if not parts:
        return trees, whole, list(shifts)
    return trees, *_with_parts(trees.first, whole, parts, shifts)


def _with_parts(
    tree: "sb.DatedTree", whole: Any, parts: Mapping[str, Any], shifts: Sequence["sb.Shift"]
) -> tuple[Any, list["sb.Shift"]]:
    """The sampling and the shifts, with each of `parts` given to its regime or clade."""
    from shiftbayes.model.sampling import sampling_on
    from shiftbayes.model.shift import MAIN, names_of

    # A table that names its clades stays one, so that it can be matched to each tree of a sample.
    is_table = hasattr(whole, "tips") and all(clade.name for clade in whole.clades)
    named = whole if is_table else sampling_on(tree, whole)
    named = named if hasattr(named, "clades") else sb.CladeSampling((), named)
    regimes = names_of(shifts)
    names: list[Any] = [clade.name for clade in named.clades] if is_table else named.names
    for name in parts:
        known = [MAIN, *regimes, *names]
        if known.count(name) > 1:
            raise InputError(f"{name!r} is both a regime and a clade. Rename the clade.")
        if name not in known:
            raise InputError(
                f"--sampling names {name!r}, which is no regime and no clade of the table. Choose "
                f"from {listing(nearest_names(name, known) or known, 12)}."
            )
    changed: Any = (lambda clade, **new: clade._replace(**new)) if is_table else replace
    clades = [
        changed(clade, fraction=parts.get(name, clade.fraction))
        for name, clade in zip(names, named.clades, strict=True)
    ]
    backbone = parts.get(MAIN, named.backbone)
    return replace(named, clades=clades, backbone=backbone) if clades or is_table else backbone, [
        replace(shift, sampling=parts.get(name, shift.sampling))
        for name, shift in zip(regimes, shifts, strict=True)
    ]
