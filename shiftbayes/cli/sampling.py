"""The values of --sampling: a number, a prior or a table, for the tree or for one part of it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import shiftbayes as sb
from shiftbayes.errors import InputError, listing, nearest_names

_PRIOR = re.compile(r"\s*[A-Za-z]\w*\(.*\)\s*", re.DOTALL)


def parse_sampling(texts: Iterable[str] | None) -> tuple[Any, dict[str, Any]]:
    """[WHICH=]VALUE: the value for the whole tree or None, and the fractions by regime or clade."""
    found: dict[str, Any] = {}
    for text in texts or ():
        which, named, value = text.partition("=")
        if not named or _PRIOR.fullmatch(text) or Path(text).is_file():
            which, value = "", text
        if (which := which.strip()) in found:
            raise InputError(f"--sampling is given twice for {which or 'the tree'}. Give it once.")
        found[which] = parse_fraction(value) if which else parse_whole(value)
    return found.pop("", None), found


def parse_whole(text: str, folder: Path = Path()) -> Any:
    path = folder / Path(text).expanduser()
    if _PRIOR.fullmatch(text) or re.fullmatch(r"[-+\d.,%/\se]*|nan|inf", text, re.IGNORECASE):
        return parse_fraction(text)
    if not path.exists():
        raise InputError(
            f"The sampling {text!r} is not a number, and there is no such file. Give a fraction "
            "such as 0.6, a prior such as 'Beta(12, 8)', or the path of a table."
        )
    return sb.read_sampling(path)


def parse_fraction(text: str) -> Any:
    if _PRIOR.fullmatch(text):
        from shiftbayes.cli.prior_syntax import parse_prior

        return parse_prior(text.strip())
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f"A sampling fraction must be a number such as 0.6, or a prior such as 'Beta(12, 8)', "
            f"not {text!r}."
        ) from None


def with_parts(
    tree: "sb.DatedTree", whole: Any, parts: Mapping[str, Any], shifts: Sequence["sb.Shift"] = ()
) -> tuple[Any, list["sb.Shift"]]:
    """The sampling and the shifts, with each of `parts` given to its regime or clade."""
    from shiftbayes.model.sampling import sampling_on
    from shiftbayes.model.shift import MAIN, names_of

    whole = sampling_on(tree, 1.0 if whole is None else whole)
    named = whole if isinstance(whole, sb.CladeSampling) else sb.CladeSampling((), whole)
    regimes = names_of(shifts)
    for name in parts:
        known = [MAIN, *regimes, *named.names]
        if known.count(name) > 1:
            raise InputError(f"{name!r} is both a regime and a clade. Rename the clade.")
        if name not in known:
            raise InputError(
                f"--sampling names {name!r}, which is no regime and no clade of the table. Choose "
                f"from {listing(nearest_names(name, known) or known, 12)}."
            )
    clades = [
        replace(clade, fraction=parts.get(name, clade.fraction))
        for name, clade in zip(named.names, named.clades, strict=True)
    ]
    backbone = parts.get(MAIN, named.backbone)
    return sb.CladeSampling(clades, backbone) if clades else backbone, [
        replace(shift, sampling=parts.get(name, shift.sampling))
        for name, shift in zip(regimes, shifts, strict=True)
    ]
