"""A change in rates, and the null that it is tested against."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from shiftbayes.errors import InputError, listing
from shiftbayes.model.laws import CONSTANT, RATES, Law, RegimeRate, parameter_names
from shiftbayes.model.model import Model
from shiftbayes.model.shift import MAIN

CHANGES = {"both": RATES, "speciation": ("lambda",), "extinction": ("mu",)}
DIVERSITY = "diversity"


class Hypotheses(NamedTuple):
    """`changed` names the parameters of the change, which are free in `shift`.

    `nested` says whether the null is a special case of the shift.
    """

    shift: Model
    null: Model
    changed: tuple[str, ...]
    null_name: str
    nested: bool = True
    change: str | None = None  # if not the one that was asked for


def hypotheses(model: Model, change: str, only: Sequence[str] = ()) -> Hypotheses:
    """The model with only the rates in `change` changing, and its null.

    The null of a shift is the dummy shift, which keeps its parent's rates. Its likelihood is not
    Nee's, because it still holds the chance that the shift fell where it did. Summed over all
    lineages it is (eq. 24). Without a shift, the null of rates that vary is constant rates.

    Under diversity dependence a dummy shift is not neutral unless K is shared: it keeps its
    parent's K, but counts only its own species. The null of the change "diversity" is constant
    rates.
    """
    if change not in (*CHANGES, DIVERSITY):
        raise InputError(
            f"Unknown change {change!r}. Choose from {listing([*CHANGES, DIVERSITY])}."
        )
    nothing_else = not model.shifts and not any(rate.law.breaks for rate in model.laws[MAIN])
    if change == DIVERSITY or (model.dependent and nothing_else):
        return _against_constant_rates(model, change, only)
    names = [shift.name for shift in model.shifts]
    if unknown := [name for name in only if name not in names]:
        raise InputError(
            f"The model has no shift {unknown[0]!r}. It has {listing(names) or 'none'}."
        )
    if not model.shifts and not model.varies and not model.dependent:
        raise InputError(
            "There is no shift to test. Name one, or let the rates change with time or diversity."
        )
    unmapped, tested = model.unmapped_shift, list(only or names)
    if unmapped is not None and unmapped.lineage == "unobserved":
        raise InputError(
            "An unobserved shift alone cannot be tested, since its likelihood has no maximum. "
            "Ask about 'any' lineage, which includes the unobserved ones."
        )

    unchanged = [rate for rate in RATES if rate not in CHANGES[change]]
    if model.shifts:
        shift, null = (_inheriting(model, tested, rates) for rates in (unchanged, RATES))
    else:
        shift, null = (_constant(model, rates) for rates in (unchanged, RATES))
    own = [rate for name in tested or [MAIN] for rate in shift.laws[name]]
    fixed = {*null.parameters.fixed, *null.parameters.tied}
    changed = tuple(
        name
        for rate in own
        for name in rate.names
        if name in shift.parameters.free_names
        and (name in fixed or name not in null.parameters.names)
    )
    nested = all(_contains(rate, null.laws[rate.regime][RATES.index(rate.rate)]) for rate in own)
    if not changed and nested:
        raise InputError(
            f"The model holds the rates in change {change!r} equal. Free one to test it."
        )

    null_name = (
        "a dummy shift" if len(tested) == 1 else "dummy shifts" if tested else "constant rates"
    )
    decoupled = not null.shared_diversity and any(
        s.name in tested and s.parent in null.dependent for s in null.shifts
    )
    if decoupled:
        null_name += " with the parent's rates and K, but a separate count of species"
    elif model.dependent and not tested:
        null_name = "one law in every epoch"
    # A dummy shift with a sampling fraction of its own is not neutral, so it stays in the null.
    resampled = any(one.lineage and one.sampling is not None for one in model.arguments["shifts"])
    if unmapped and unmapped.lineage == "any" and unmapped.name in tested and not resampled:
        null = _without(null, unmapped.name)
        null_name = f"the model without {unmapped.name}" if null.shifts else "no shift"
        nested &= not null.shifts and not decoupled
    return Hypotheses(shift, null, changed, null_name, nested)


def _against_constant_rates(model: Model, change: str, only: Sequence[str]) -> Hypotheses:
    """The same shifts and epochs, with constant rates in the regimes of `only`, or all."""
    if other := [
        name for name in only or [MAIN][: not model.dependent] if name not in model.dependent
    ]:
        raise InputError(
            f"The rates of {other[0]!r} do not depend on diversity, so there is none to test. "
            "Give that regime a law such as linear_speciation."
        )
    rates = [rate for pair in model.laws.values() for rate in pair]
    tested = [r for r in rates if r.law.is_dependent and r.regime in (only or model.dependent)]
    if change != DIVERSITY and any(rate.rate not in CHANGES[change] for rate in tested):
        raise InputError(f"The law changes more than {change}. Test the change {DIVERSITY!r}.")
    laws = {r: Law(breaks=r.law.breaks) if r in tested else r.law for r in rates}
    kept = {name for rate, law in laws.items() for name in rate._replace(law=law).names}
    gone = [name for name in parameter_names(model.laws) if name not in kept]
    null = _with_laws(
        model,
        {f"{r.rate}_{r.regime}": law for r, law in laws.items()},
        **_constraints_without(model, gone),
    )
    leaders = model.parameters.complete({free: free for free in model.parameters.free_names})
    own = {name for rate in tested for name in rate.names if name in gone or name == "K"}
    changed = tuple(n for n in model.parameters.free_names if n in {leaders[name] for name in own})
    # The null is the case of infinite capacities, if these are free and no other regime uses them.
    nested = not any(rate.law.function for rate in tested)
    nested &= own.isdisjoint(model.parameters.fixed) and {
        leaders[n] for n in leaders if n in kept
    }.isdisjoint(changed)
    name = "constant rates" + f" in {' and '.join(only)}" * bool(only)
    return Hypotheses(model, null, changed, name, nested, DIVERSITY)


def _with_laws(model: Model, laws: dict[str, Law], **changes: Any) -> Model:
    shared = model.shared_diversity and any(law.is_dependent for law in laws.values())
    return model.replace(rates=laws, epochs=(), shared_diversity=shared, **changes)


def _contains(rate: RegimeRate, other: RegimeRate) -> bool:
    return other.law == rate.law or (other.law == CONSTANT and not rate.law.function)


def _inheriting(model: Model, shifts: Sequence[str], rates: Sequence[str]) -> Model:
    """The model in which these shifts keep their parents' laws and parameters for these rates."""
    laws = {f"{rate.rate}_{rate.regime}": rate for pair in model.laws.values() for rate in pair}
    ties, parents = dict[str, str](), {shift.name: shift.parent for shift in model.shifts}
    wanted, heirs = dict[str, str](), []
    for name, kind in ((name, kind) for name in shifts for kind in rates):
        source = parents[name]
        while source in shifts:
            source = parents[source]
        own, parent = laws[f"{kind}_{name}"], laws[f"{kind}_{source}"]
        laws[f"{kind}_{name}"] = heir = own._replace(law=parent.law)
        # The two may lack different numbers of the law's oldest pieces.
        pairs = dict(zip(heir.names[::-1], parent.names[::-1], strict=False))
        wanted |= pairs
        heirs.append((own, pairs))
        ties |= {
            name: parent.names[name.startswith("K")]
            for name in heir.names
            if name not in pairs and "slope" not in name
        }
    # A parameter that follows another tested shift's goes along with it.
    following = {n for n, to in model.parameters.tied.items() if wanted.get(to, 0) == wanted.get(n)}
    for own, pairs in heirs:
        if not following.issuperset(own.names):
            ties = _new_ties(model, own, pairs) | ties
    inherited = {key: rate.law for key, rate in laws.items()}
    return _with_laws(model, inherited, tied=model.arguments["tied"] | ties)


def _constant(model: Model, rates: Sequence[str]) -> Model:
    """Slopes are fixed at 0, and every piece is tied to the first."""
    fixed, tied = dict(model.arguments["fixed"]), dict(model.arguments["tied"])
    for rate in (rate for rate in model.laws[MAIN] if rate.rate in rates):
        if rate.law.function:
            raise InputError(
                "A RateFunction has no constant case to test against. Use `compare` with a "
                "constant-rate model."
            )
        slopes = [piece.slope for piece in rate.pieces if piece.slope]
        if held := [name for name in slopes if model.parameters.fixed.get(name)]:
            raise InputError(f"To test the change, {held[0]} must be free, or fixed at 0.")
        fixed |= {name: 0.0 for name in slopes if name not in tied}
        first, *later = rate.pieces
        pairs = {piece.level: first.level for piece in later}
        pairs |= {piece.capacity: str(first.capacity) for piece in later if piece.capacity}
        tied |= _new_ties(model, rate, pairs)
    return model.replace(fixed=fixed, tied=tied)


def _new_ties(model: Model, own: RegimeRate, pairs: dict[str, str]) -> dict[str, str]:
    """Those of `pairs` that the model does not already hold equal."""
    equal_to = model.parameters.complete({free: free for free in model.parameters.free_names})
    ties = {name: to for name, to in pairs.items() if equal_to.get(name, name) != equal_to[to]}
    for name in own.names:
        if (name in ties or (own.names != list(pairs)[::-1] and own.regime != MAIN)) and equal_to[
            name
        ] != name:
            raise InputError(
                f"To test the change, {name} must be free, or equal to "
                f"{pairs.get(name, 'its parent')}."
            )
    return ties


def _without(dummy: Model, name: str) -> Model:
    gone = [one for one in parameter_names({name: dummy.laws[name]}) if one != "K"]
    shifts = zip(dummy.arguments["shifts"], dummy.shifts, strict=True)
    return dummy.replace(
        shifts=[
            replace(shift, name=placed.name) for shift, placed in shifts if placed.name != name
        ],
        rates={
            key: law
            for key, law in dummy.arguments["rates"].items()
            if key.split("_", 1)[1] != name
        },
        condition="subclade" if dummy.condition == "crown" else dummy.condition,
        **_constraints_without(dummy, gone),
    )


def _constraints_without(model: Model, gone: Sequence[str]) -> dict[str, Any]:
    """`fixed` and `tied`. What was tied to a parameter that is gone is tied to what that equals."""
    equal_to = model.parameters.complete({free: free for free in model.parameters.free_names})
    kept = {n: value for n, value in equal_to.items() if n not in gone}
    leaders = {value: n for n, value in reversed(kept.items())} | {
        n: n for n, v in kept.items() if n == v
    }
    fixed = {n: value for n, value in kept.items() if n in model.parameters.fixed}
    tied = {n: leaders[v] for n, v in kept.items() if n not in fixed and leaders[v] != n}
    return {"fixed": fixed, "tied": tied}
