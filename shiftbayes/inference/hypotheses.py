"""A shift, and the null that it is tested against."""

from typing import NamedTuple

from shiftbayes.errors import InputError, listing
from shiftbayes.model.model import Model
from shiftbayes.model.shift import MAIN

CHANGES = {"both": ("lambda", "mu"), "speciation": ("lambda",), "extinction": ("mu",)}


class Hypotheses(NamedTuple):
    """`changed` names the shifted rates that are free in `shift` and not in `null`."""

    shift: Model
    null: Model
    changed: tuple[str, ...]


def hypotheses(model: Model, change: str) -> Hypotheses:
    """The model with only the rates in `change` shifted, and its null.

    The null is the dummy shift, which changes no rate. Its likelihood is not Nee's, because it
    still holds the chance that the shift fell where it did. Summed over all lineages it is (eq.
    24).
    """
    if change not in CHANGES:
        raise InputError(f"Unknown change {change!r}. Choose from {listing(CHANGES)}.")
    if not model.shifts:
        raise InputError("There is no shift to test. Name one.")
    name, unmapped = model.shifts[0].name, model.unmapped_shift
    if unmapped is not None and unmapped.lineage == "unobserved":
        raise InputError(
            "An unobserved shift alone cannot be tested, since its likelihood has no maximum. "
            "Ask about 'any' lineage, which includes the unobserved ones."
        )

    parameters, tied = model.parameters, dict(model.arguments["tied"])
    equal_to = parameters.complete({free: free for free in parameters.free_names})
    changed: dict[str, str] = {}
    for rate in CHANGES["both"]:
        main, shifted = f"{rate}_{MAIN}", f"{rate}_{name}"
        if equal_to[shifted] == equal_to[main]:
            continue
        if list(equal_to.values()).count(shifted) != 1:
            raise InputError(f"To test the shift, {shifted} must be free, or equal to {main}.")
        (changed if rate in CHANGES[change] else tied)[shifted] = main
    if not changed:
        raise InputError(
            f"The model holds the rates in change {change!r} equal. Free one to test it."
        )

    null = model.replace(tied=tied | changed)
    if unmapped is not None and unmapped.lineage == "any":
        null = _without_shift(null)
    return Hypotheses(model.replace(tied=tied), null, tuple(changed))


def _without_shift(dummy: Model) -> Model:
    speciation, extinction = main = (f"lambda_{MAIN}", f"mu_{MAIN}")
    fixed = {name: value for name, value in dummy.parameters.fixed.items() if name in main}
    one_rate = not fixed and len(dummy.parameters.free) == 1
    return dummy.replace(shifts=(), fixed=fixed, tied={extinction: speciation} if one_rate else {})
