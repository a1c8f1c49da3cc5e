"""The tips' states from a table."""

import os
import re
from collections import Counter

from shiftbayes.errors import InputError, listing
from shiftbayes.model.rows import is_number, number
from shiftbayes.model.tip_columns import (
    UNKNOWN,
    Column,
    heading,
    is_note,
    name_key,
    read_rows,
    tip_column,
    to_columns,
)
from shiftbayes.model.tip_tables import by_tip

State = str | tuple[str, ...] | None

_is_trait = heading(r"states?|traits?|characters?")
_EITHER = re.compile(r"\s*[&/|]\s*|\s+or\s+")
_BRACKETS = re.compile(r"\{(.*)\}|\((.*)\)")


def read_states(path: str | os.PathLike[str], *, column: str | None = None) -> dict[str, State]:
    """Read each tip's state, as text, from a table with or without a header.

    An unknown state (empty, ?, NA or -) is None, and an ambiguous one (0&1, 0/1 or {01}) is the
    sorted tuple of its possibilities. 1.0 is "1", and words that differ in letter case are one
    state, in their commonest spelling.

    Args:
        path: A UTF-8 text file.
        column: The header of the trait, if there are several.
    """
    wanted = None if column is None else column.strip().casefold()
    rows, separator = read_rows(path)
    # A trait's name is written once, whereas a state that was given for it would recur.
    named = sum(cell.casefold() == wanted for row in rows for cell in row.cells) == 1
    lines, columns = to_columns(
        rows, separator, lambda name: _is_trait(name) or (named and name.casefold() == wanted), path
    )
    tips = tip_column(columns)
    cells = _trait([other for other in columns if other is not tips], wanted, path).cells
    if "" in tips.cells:
        line = lines[tips.cells.index("")]
        raise InputError(f"Line {line} of {path} names no tip. Add its label, or remove the line.")
    states = _meanings(Counter(cells), path)
    return by_tip(zip(lines, tips.cells, map(states.__getitem__, cells), strict=True), path)


def _trait(columns: list[Column], wanted: str | None, path: object) -> Column:
    if not columns:
        raise InputError(
            f"{path} needs a column of tip labels and a column of states. States without labels "
            "are refused, because programs order tips differently."
        )
    if wanted is None:
        chosen = [one for one in columns if any(one.cells) and not is_note(one.name)] or columns
    else:
        chosen = [one for one in columns if one.name.casefold() == wanted]
    if len(chosen) == 1:
        return chosen[0]
    if names := [one.name for one in columns if one.name]:
        raise InputError(
            f"Beside the tips, {path} has the columns {listing(names, 10)}. Choose one by a "
            "header of its own, with --trait (`column` in Python)."
        )
    raise InputError(
        f"{path} has {len(columns) + 1} columns, starting with a tip and "
        f"{listing(one.cells[0] for one in columns)}, and no header to choose a trait by. Add one, "
        "such as 'tip,diet', for --trait, and put quotes around labels that hold spaces."
    )


def _meanings(counts: Counter[str], path: object) -> dict[str, State]:
    """What each distinct cell stands for, which depends on the other cells."""
    known = [cell for cell, _ in counts.most_common() if cell.casefold() not in UNKNOWN]
    _check_marks(known, "-" in counts, path)
    spellings: dict[str, str] = {}

    def spelled(state: str) -> str:
        state = " ".join(state.split())
        if is_number(state) and not re.fullmatch(r"[0-9]+", state):  # 010 may be a code
            state = f"{number(state):.15g}"
        usual = spellings.setdefault(name_key(state), state)
        if usual != state and len(state) == 1:
            raise InputError(
                f"{path} has the states {usual!r} and {state!r}, which may be one or two. Spell "
                "them alike, or give them different letters."
            )
        return usual

    single = {spelled(c) for c in known if not _is_compound(c)}
    meanings: dict[str, State] = dict.fromkeys(counts)
    for cell in known:
        states = sorted(set(map(spelled, _possibilities(cell, single, path))))
        if not any(state.casefold() in UNKNOWN for state in states):
            meanings[cell] = states[0] if len(states) == 1 else tuple(states)
    return meanings


def _is_compound(cell: str) -> bool:
    return bool(_EITHER.search(cell) or _BRACKETS.fullmatch(cell))


def _possibilities(cell: str, single: set[str], path: object) -> list[str]:
    """The states that `cell` allows, given those that some tip has on its own."""
    if not _is_compound(cell):
        return [cell]
    alone = set(map(name_key, single | UNKNOWN))
    if brackets := _BRACKETS.fullmatch(cell):
        inner = (brackets[1] or brackets[2] or "").strip()
        if name_key(inner) in alone:
            return [inner]
        if len(parts := re.split(rf"\s*[,;]\s*|{_EITHER.pattern}", inner)) > 1:
            return parts
        if " " in inner:
            return inner.split()
        return list(inner) if all(len(state) == 1 for state in single) else [inner]
    parts = _EITHER.split(cell)
    seen = [name_key(part) in alone for part in parts]
    if all(seen) or all(len(part) == 1 or part.isdigit() for part in parts):
        return parts
    if any(seen):
        raise InputError(
            f"In {path}, {cell!r} may be one state or a choice between states. Write a choice as "
            f"{{{'&'.join(parts)}}}, and give one state a plainer name."
        )
    return [cell]


def _check_marks(known: list[str], has_dash: bool, path: object) -> None:
    """Refuse cells that have two common readings, or none."""
    if has_dash and "+" in known:
        raise InputError(
            f"{path} has the state '+', so '-' may mean absent or unknown. Write 1 and 0, and ? "
            "for unknown."
        )
    cells = set(known)
    codes = {cell for cell in cells if cell.isdigit()}
    decimals = all(re.fullmatch(r"\d+,0+", cell) for cell in known)
    for cell in known:
        if re.fullmatch(r"#.*[!?]", cell):
            raise InputError(f"{path} has the spreadsheet error {cell!r}. Write a state, or ?.")
        remarked = re.fullmatch(r"(?:[a-z]+\.? +|~)(\d+)|(\d+) *[?*]", cell)
        if remarked and len(codes) > 1 and (code := remarked[1] or remarked[2]) in codes:
            raise InputError(
                f"In {path}, {cell!r} may be the state {code} or another. Write {code}, a choice "
                "such as 0&1, or ? for unknown."
            )
        padded = re.fullmatch(r"0\d+", cell) and (cell.lstrip("0") or "0") in cells
        listed = "," in cell and all(
            part.strip().isdigit() or part.strip() in cells for part in cell.split(",")
        )
        if padded or (listed and not decimals):
            raise InputError(
                f"In {path}, {cell!r} may be one state or a choice between states. Write a choice "
                "as 0&1, and spell each state in one way, without commas."
            )
