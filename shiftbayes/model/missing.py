"""Known counts of living species that are not in the tree."""

from collections.abc import Mapping, Sequence
from typing import Any

from shiftbayes.errors import InputError, whole_number
from shiftbayes.model.fractions import Fractions
from shiftbayes.model.placement import Placed
from shiftbayes.model.shift import MAIN, UnmappedShift, check_regimes

Missing = int | dict[str, int] | None  # in total, or for every regime


def check_missing(given: Any, shifts: Sequence[Placed], fractions: Fractions) -> Missing:
    if given is None:
        return None
    names = [MAIN, *(shift.name for shift in shifts)]
    if isinstance(given, Mapping):
        check_regimes(given, names, "Missing species")
        if any(isinstance(shift, UnmappedShift) for shift in shifts):
            raise InputError(
                "With a shift on an unnamed lineage, the regimes' missing species cannot be known. "
                "Give their total."
            )
        counts: Any = {name: _count(given.get(name, 0)) for name in names}
    else:
        counts = _count(given)
    if any(fractions.by_regime < 1) and total_missing(counts):
        raise InputError("Give either a sampling fraction or counts of missing species, not both.")
    return counts


def total_missing(missing: Missing) -> int:
    return sum(missing.values()) if isinstance(missing, dict) else missing or 0


def missing_in(missing: Missing, regime: str) -> int:
    """The most that the regime can have."""
    return missing[regime] if isinstance(missing, dict) else missing or 0


def _count(value: Any) -> int:
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return whole_number(whole, "A count of missing species", 0)
