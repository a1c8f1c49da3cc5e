"""A model in TOML."""

import math
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import shiftbayes as sb
from shiftbayes.cli.sampling import named_clades, parse_fraction, parse_whole
from shiftbayes.errors import InputError, finite_number, listing, nearest_names
from shiftbayes.files import read_text

_NUMBER = (int, float)
_FRACTION = (*_NUMBER, str)
_SETTINGS: dict[str, Any] = {
    "shifts": (dict, list),
    "rates": (dict, str),
    "epochs": (list, *_NUMBER),
    "condition": str,
    "sampling": _FRACTION,
    "clades": (dict, list),
    "drop": list,
    "drop_fossils": bool,
    "clade": list,
    "level_tips": _NUMBER,
    "duplicates": str,
    "allow_polytomies": bool,
    "tree": int,
    "missing": (int, dict),
    "shared_diversity": bool,
    "stem_age": _NUMBER,
    "likelihood": str,
    "fixed": dict,
    "tied": dict,
    "priors": dict,
}
_SHIFT: dict[str, Any] = {
    "tips": (list, str),
    "age": _NUMBER,
    "lineage": str,
    "name": str,
    "sampling": _FRACTION,
}
_CLADE: dict[str, Any] = {"tips": (list, str), "fraction": _FRACTION, "name": str}
_LAW: dict[str, Any] = {
    "curve": str,
    "column": str,
    "smooth": _NUMBER,
    "piecewise": (list, *_NUMBER),
}
_WORDS = {
    dict: "a table",
    list: "a list in brackets",
    str: "text in quotes",
    int: "a number",
    bool: "true or false",
}


def read_model_file(path: Path) -> dict[str, Any]:
    """`Model`'s arguments, `priors` as text, and the keys that choose the tree."""
    # Text copied from a web page brings no-break spaces, which TOML does not take for spaces.
    if not (text := read_text(path).replace("\N{NO-BREAK SPACE}", " ")).strip():
        raise InputError(f"{path} is empty. Write the model in it, or leave out --model.")
    try:
        content = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text goes in straight quotes, "
            "a number has a decimal point, and a Windows path needs single quotes."
        ) from None
    try:
        settings = _checked(content, _SETTINGS, "the top level")
        for key in ("tied", "priors"):
            _checked(settings.get(key, {}), dict.fromkeys(settings.get(key, {}), str), f"[{key}]")
        for name, value in settings.get("fixed", {}).items():
            if value != math.inf:  # which a K may be
                finite_number(value, f"{name} in [fixed]")
        if isinstance(rates := settings.get("rates"), dict):
            settings["rates"] = {key: _law(law, key, path.parent) for key, law in rates.items()}
        for key in ("drop", "clade"):
            if not all(isinstance(tip, str) for tip in settings.get(key, ())):
                raise InputError(f"{key} must be a list of tip labels in quotes.")
        if isinstance(settings.get("sampling"), str):
            settings["sampling"] = parse_whole(settings["sampling"], path.parent)
        if clades := list(map(_clade, _tables(settings.pop("clades", {}), "clade", _CLADE))):
            settings["sampling"] = named_clades(clades, settings.get("sampling", 1.0))
        shifts = _tables(settings.get("shifts", {}), "shift", _SHIFT)
        return settings | {"shifts": [sb.Shift(**keywords) for keywords in shifts]}
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None


def _clade(keywords: dict[str, Any]) -> "sb.Clade":
    if not {"tips", "fraction"} <= set(keywords):
        raise InputError("Each clade needs `tips` and a `fraction`.")
    return sb.Clade(**keywords)


def _tables(tables: Any, what: str, kinds: Mapping[str, Any]) -> Iterable[dict[str, Any]]:
    """The keywords of each shift or clade, from [shifts.NAME] or [[shifts]]."""
    for name, table in tables.items() if isinstance(tables, dict) else ((None, t) for t in tables):
        if not isinstance(table, dict):
            raise InputError(f"Each {what} needs a table of its own, such as [{what}s.dolphins].")
        keywords = _checked(table, kinds, f"the {what} {name or ''}".strip())
        for key in ("sampling", "fraction"):
            if isinstance(keywords.get(key), str):
                keywords[key] = parse_fraction(keywords[key])
        yield {"name": name} | keywords


def _law(given: Any, key: str, folder: Path) -> Any:
    if not isinstance(given, dict):
        return given
    law = _checked(given, _LAW, f"the law of {key}")
    if list(law) == ["piecewise"]:
        return sb.Piecewise(law["piecewise"])
    if "curve" not in law or "piecewise" in law:
        raise InputError(f"The law of {key} needs either `curve` or `piecewise`.")
    return sb.read_curve(folder / law.pop("curve"), **law)


def _checked(table: Mapping[str, Any], kinds: Mapping[str, Any], where: str) -> dict[str, Any]:
    for key, value in table.items():
        if key not in kinds:
            hint = f"It takes {listing(kinds, len(kinds))}."
            if key in _SETTINGS:
                hint = "Move it above the first [table]."
            elif nearest := nearest_names(key, kinds):
                hint = f"Did you mean {nearest[0]!r}?"
            raise InputError(f"Unknown key {key!r} in {where}. {hint}")
        if not isinstance(value, kinds[key]):
            wanted = kinds[key][0] if isinstance(kinds[key], tuple) else kinds[key]
            raise InputError(f"{key} in {where} must be {_WORDS[wanted]}, not {value!r}.")
    return dict(table)
