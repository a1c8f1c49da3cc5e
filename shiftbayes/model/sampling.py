"""How well the living species are sampled: fractions, known or uncertain, and named clades."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shiftbayes.conditions import check_sampling
from shiftbayes.errors import InputError
from shiftbayes.trees.dated_tree import DatedTree

Fraction = Any  # a number in (0, 1], or a NumPyro distribution as its prior


def is_uncertain(fraction: Fraction) -> bool:
    return hasattr(fraction, "log_prob")


def check_fraction(fraction: Fraction, what: str = "The sampling fraction") -> Fraction:
    return fraction if is_uncertain(fraction) else check_sampling(fraction, what)


def median_fraction(prior: Any, name: str) -> float:
    """Of the prior cut to (0, 1), roughly. Drawing from it would take a second to compile."""
    import jax  # reading a table and simulating need none of it

    if prior.shape() or prior.support.is_discrete:
        raise InputError(f"The prior of {name} must be continuous, such as Beta(8, 2).")
    lower = max(float(getattr(prior.support, "lower_bound", 0.0)), 0.0)
    upper = min(float(getattr(prior.support, "upper_bound", 1.0)), 1.0)
    shares = 1 / (1 + np.exp(np.linspace(14, -14, 8001)))
    grid = lower + (upper - lower) * shares
    with jax.enable_x64(True), jax.core.eval_context():
        density = np.nan_to_num(np.exp(prior.log_prob(grid))) if lower < upper else 0 * grid
    masses = np.cumsum(density * np.gradient(grid))
    if not masses[-1] > 0.01:
        raise InputError(
            f"The prior of {name} has next to no mass between 0 and 1. Give a distribution of the "
            "share of species that are in the tree, such as Beta(8, 2)."
        )
    return float(np.interp(masses[-1] / 2, masses, grid))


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
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise InputError(f"Two clades are named {twice[0]!r}. Give each its own name.")

    @property
    def names(self) -> list[str]:
        return [clade.name or f"C{number}" for number, clade in enumerate(self.clades, 1)]


def sampling_on(tree: DatedTree, given: Any) -> Fraction | CladeSampling:
    """What a user may give as `sampling`, checked. A table is matched to the tree."""
    if hasattr(given, "on"):
        return given.on(tree)
    if isinstance(given, Clade) or (
        isinstance(given, list | tuple) and given and isinstance(given[0], Clade)
    ):
        return CladeSampling(given)  # type: ignore[arg-type]
    if isinstance(given, str | os.PathLike) or np.ndim(given) or isinstance(given, Mapping):
        raise InputError(
            "The sampling fraction must be one number, a NumPyro distribution or a CladeSampling. "
            "Read a file of fractions, which must name its tips, with read_sampling."
        )
    return given if isinstance(given, CladeSampling) else check_fraction(given)
