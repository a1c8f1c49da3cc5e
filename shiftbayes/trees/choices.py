"""The choices that settle how a tree is read."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Literal, TypedDict

from shiftbayes.errors import InputError, finite_number, listing

ROUNDING = 1e-3  # of the tree's height
MOST_LEVELLED = 0.05


class TreeOptions(TypedDict, total=False):
    """The keywords of every reader. Tips are selected before the tree's dates are checked.

    Attributes:
        allow_polytomies: Take any number of polytomies and zero-length branches as simultaneous
            splits. By default a tree with them in more than 2% of its splits is refused.
        drop: Tips to leave out.
        keep: Leave out every other tip. Names that are not in the tree are ignored.
        clade: Keep only the descendants of these tips' common ancestor.
        drop_fossils: Leave out the tips that end before the present by more than rounding.
        level_tips: Level differences in tip depth up to this share of the height, at most 0.05.
            By default 0.001.
        duplicates: For a repeated label, "number" the later tips (a_2, a_3) or "drop" them.
    """

    allow_polytomies: bool
    drop: Iterable[str]
    keep: Iterable[str] | None
    clade: Iterable[str] | None
    drop_fossils: bool
    level_tips: float | None
    duplicates: Literal["number", "drop"] | None


@dataclass(frozen=True)
class Choices:
    """`TreeOptions`, checked and complete."""

    allow_polytomies: bool
    drop: tuple[str, ...]
    keep: tuple[str, ...] | None
    clade: tuple[str, ...] | None
    drop_fossils: bool
    level_tips: float
    duplicates: str | None


def checked(options: TreeOptions) -> Choices:
    known = [field.name for field in fields(Choices)]
    if unknown := [name for name in options if name not in known]:
        raise TypeError(f"Unknown keywords {listing(unknown)}. Choose from {', '.join(known)}.")
    level = options.get("level_tips")
    level = ROUNDING if level is None else finite_number(level, "--level-tips (level_tips)")
    if not 0 < level <= MOST_LEVELLED:
        raise InputError(
            f"--level-tips (level_tips) is a share of the height above 0 and up to "
            f"{MOST_LEVELLED}, not {level:g}. More would be no way to date a tree."
        )
    if (duplicates := options.get("duplicates")) not in (None, "number", "drop"):
        raise InputError(f"--duplicates (duplicates) is 'number' or 'drop', not {duplicates!r}.")
    clade = tip_names(options.get("clade"), "clade")
    if clade is not None and len(set(clade)) < 2:
        raise InputError("--clade (clade) needs at least two tips that span the clade.")
    return Choices(
        allow_polytomies=bool(options.get("allow_polytomies")),
        drop=tip_names(options.get("drop"), "drop") or (),
        keep=tip_names(options.get("keep"), "keep"),
        clade=clade,
        drop_fossils=bool(options.get("drop_fossils")),
        level_tips=level,
        duplicates=duplicates,
    )


def tip_names(names: Iterable[str] | None, what: str) -> tuple[str, ...] | None:
    if names is None:
        return None
    found = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    if not all(isinstance(name, str) for name in found):
        raise InputError(f"{what} takes the labels of tips, as text.")
    return found
