"""The settings that a model and a simulation have in common, checked in one place."""

from typing import Any

from shiftbayes.errors import InputError, finite_number, listing

CONDITIONS = {
    "none": "nothing",
    "crown": "every founding lineage leaving a sampled tip",
    "subclade": "every founding lineage and every shifted lineage leaving a sampled tip",
    "all": "every founding lineage leaving a sampled unshifted tip, and every regime its own",
}


def check_condition(condition: str | None, *, shifts: int, observed: bool = True) -> str:
    """The conditioning's name; by default, the one that makes the likelihood a proper density."""
    if condition is None:
        return "subclade" if shifts and observed else "crown"
    name = str(condition).lower()
    if name not in CONDITIONS:
        raise InputError(f"Unknown condition {condition!r}. Choose from {listing(CONDITIONS)}.")
    if name == "crown" and shifts > 1 and observed:
        raise InputError(
            "With several shifts that all left tips, the condition must be 'subclade', 'all' or "
            "'none'. Use 'subclade'."
        )
    # Without a shift, the stricter conditions ask for nothing more than survival.
    return name if shifts or name == "none" else "crown"


def check_sampling(sampling: Any, what: str = "The sampling fraction") -> float:
    fraction = finite_number(sampling, what)
    if not 0 < fraction <= 1:
        raise InputError(
            f"{what} must be in (0, 1], not {fraction:g}. "
            "Give the share of living species that are in the tree, such as 0.6 for 60%."
        )
    return fraction
