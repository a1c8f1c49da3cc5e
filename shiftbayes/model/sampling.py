"""How well the living species are sampled: fractions, known or uncertain, and named clades."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from shiftbayes.conditions import check_sampling
from shiftbayes.errors import InputError

Fraction = Any  # a number in (0, 1], or a NumPyro distribution as its prior


def is_uncertain(fraction: Fraction) -> bool:
    return hasattr(fraction, "log_prob")


def check_fraction(fraction: Fraction, what: str = "The sampling fraction") -> Fraction:
    return fraction if is_uncertain(fraction) else check_sampling(fraction, what)


@dataclass(frozen=True)
class Clade:
    """The descendants of the common ancestor of `tips`, and the branch above it.

    Attributes:
        tips: Labels that span the clade. One label means that tip's own branch.
        fraction: The share of its living species that are in the tree, outside any clades named
            within it. A NumPyro distribution is the prior of an uncertain one, which becomes the
            parameter `sampling_<name>`.
        name: By default "C1", "C2", ... in the order of the clades.
    """

    tips: Sequence[str]
    fraction: Fraction
    name: str | None = None

    def __post_init__(self) -> None:
        tips = (self.tips,) if isinstance(self.tips, str) else tuple(self.tips or ())
        if not tips or not all(isinstance(tip, str) and tip for tip in tips):
            raise InputError(f"A clade needs one or more tip labels as text, not {self.tips!r}.")
        if self.name is not None and not (isinstance(self.name, str) and self.name):
            raise InputError(f"A clade's name must be text, not {self.name!r}.")
        what = f"The sampling fraction of {self.name or f'the clade of {tips[0]}'}"
        object.__setattr__(self, "tips", tuple(map(str, tips)))
        object.__setattr__(self, "fraction", check_fraction(self.fraction, what))


@dataclass(frozen=True)
class CladeSampling:
    """Named clades with fractions of their own. Rates do not change where a clade begins.

    Attributes:
        clades: Any number of `Clade`s, nested ones too.
        backbone: The fraction of all other lineages. It is 1 if every living species belongs to a
            named clade. An uncertain one becomes the parameter `sampling_M`.
    """

    clades: Sequence[Clade]
    backbone: Fraction = 1.0

    def __post_init__(self) -> None:
        clades = (self.clades,) if isinstance(self.clades, Clade) else tuple(self.clades)
        if not all(isinstance(clade, Clade) for clade in clades):
            raise InputError("The clades of a CladeSampling must be a list of Clade objects.")
        backbone = check_fraction(self.backbone, "The backbone's sampling fraction")
        object.__setattr__(self, "clades", clades)
        object.__setattr__(self, "backbone", backbone)
