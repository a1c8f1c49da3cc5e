"""The question in which some regimes follow their number of species."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from shiftbayes.likelihood.count_conditioning import ANYTHING, NO_TIPS, TIPS
from shiftbayes.likelihood.lineage import extinction_chance, log_survival
from shiftbayes.likelihood.scaled import Scaled
from shiftbayes.likelihood.several_shifts import pick
from shiftbayes.model.communities import Community, Limits, Probes, log_binomial
from shiftbayes.model.questions import Answer, Process, SeveralShifts


class Term(NamedTuple):
    """The tree with each shift on one lineage. `closed` is for regimes with closed forms."""

    communities: tuple[Community, ...]
    closed: SeveralShifts | None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CountedRegimes:
    """Eq. E7 of Laudanno et al. (2021) over its conditioning, as a product over the regimes.

    If shift number `unnamed` is on an unnamed lineage, `terms` are stacked as in
    `UnnamedAmongSeveral`. `parents` has each shift's regime, and `ending` is as in
    `Community.density`.
    """

    terms: Term
    allowed: Any
    limits: tuple[Limits, ...]
    probes: Probes | None
    unnamed: int | None = field(metadata={"static": True})
    parents: tuple[int, ...] = field(metadata={"static": True})
    ending: str = field(metadata={"static": True})

    def answer(self, process: Process) -> Answer:
        if self.unnamed is None:
            density = self._density(self.terms, process)
            return density.logarithm - self._log_condition(self.terms, process), None

        def density_of(row: tuple[Term, Array]) -> Scaled:
            nothing = Scaled(jnp.array(-jnp.inf), jnp.zeros(()))
            return lax.cond(row[1], lambda: self._density(row[0], process), lambda: nothing)

        terms = lax.map(density_of, (self.terms, self.allowed))
        total = terms.sum().logarithm
        shares = jnp.exp(terms.logarithm - total)
        return total - self._log_condition(pick(self.terms, -1), process), shares

    def only(self, row: int) -> "CountedRegimes":
        return replace(self, allowed=np.arange(len(self.allowed)) == row % len(self.allowed))

    def _outside(self, communities: list[Community]) -> Any:
        inside = [regime for one in communities for regime in one.makeup.regimes]
        return ~np.isin(np.arange(len(self.parents) + 1), inside)

    def _density(self, term: Term, process: Process) -> Scaled:
        parts = [
            community.density(process, limits, self.ending, self.probes)
            for community, limits in zip(term.communities, self.limits, strict=True)
        ]
        if self.ending == "total":
            missing = term.communities[0].missing.sum()
            shared, tips = _shared_out(parts, missing), sum(c.tips.sum() for c in term.communities)
            parts = [Scaled(shared.log - log_binomial(tips, missing), shared.factor)]  # type: ignore[arg-type]
        density = Scaled(jnp.zeros(()), jnp.ones(()))
        if term.closed is not None and (closed := self._outside(list(term.communities))).any():
            density = density._replace(log=term.closed.log_density(process, closed))
            if self.unnamed is not None and closed[self.unnamed + 1]:
                lost = jnp.where(term.closed.hidden[self.unnamed], self._lost(process), 1.0)  # type: ignore[index]
                density = density._replace(factor=lost)
        for part in parts:
            density = density.times(part)
        return density

    def _lost(self, process: Process, shift: int | None = None) -> Array:
        shift = (self.unnamed or 0) if shift is None else shift
        return extinction_chance(process.regime(shift + 1), process.ages[shift])

    def _log_condition(self, term: Term, process: Process) -> Array:
        """Under "crown", the sum of the cases in which one shift does and does not leave a tip."""
        if process.condition == "none" or self.probes is not None:
            return jnp.zeros(())
        shifts = len(self.parents)
        optional = (self.unnamed or 0) if shifts and process.condition == "crown" else None
        cases = np.array([False, True][: 1 + (optional is not None)])
        lost = cases[:, None] & (np.arange(shifts) == optional)
        marks = ~lost & (process.condition != "all")
        marked = (marks[:, :, None] & np.equal.outer(self.parents, range(shifts + 1))).any(axis=1)
        endings = np.where(
            np.pad(lost, [(0, 0), (1, 0)]), NO_TIPS, np.where(marked, ANYTHING, TIPS)
        )

        dependent = [one for one in term.communities if one.makeup.dependent]
        chance = Scaled(jnp.zeros(len(cases)), jnp.ones(len(cases)))
        if (closed := self._outside(dependent)).any():
            chance = self._closed_chances(term.closed, process, closed, optional)
        for community, limits in zip(term.communities, self.limits, strict=True):
            if community.makeup.dependent:
                factor = community.chances(process, limits, marks, endings)
                chance = chance._replace(factor=chance.factor * factor)
        return chance.sum().logarithm

    def _closed_chances(
        self, shifts: SeveralShifts | None, process: Process, closed: Any, optional: int | None
    ) -> Scaled:
        if shifts is None:
            log = process.origin.lineages * log_survival(process.regime(0), process.origin.age)
            return Scaled(log[None], jnp.ones(1))
        shifts = shifts if closed[0] else replace(shifts, crown_shifts=0)
        seen = shifts.log_condition(process, included=closed)
        if optional is None:
            return Scaled(seen[None], jnp.ones(1))
        # With no other shift, the main regime must then keep tips of its own.
        alone = len(self.parents) == 1
        unseen = shifts.log_condition(
            replace(process, condition="all") if alone else process,
            optional,
            lost=True,
            included=closed & (np.arange(len(closed)) != optional + 1),
        )
        lost = self._lost(process, optional) if closed[optional + 1] else 1.0
        return Scaled(jnp.stack([seen, unseen]), jnp.array([1.0, lost]))


def _shared_out(parts: list[Scaled], missing: Array) -> Scaled:
    """The sum over all ways to share the `missing` species between the communities."""
    counts = np.arange(min(len(part.log) for part in parts))

    def joined(first: Scaled, second: Scaled, totals: Any) -> Scaled:
        rest = totals[..., None] - counts
        other = pick(second, jnp.maximum(rest, 0))
        other = other._replace(log=jnp.where(rest >= 0, other.log, -jnp.inf))
        return pick(first, counts).times(other).sum(-1)

    if len(parts) == 1:
        return pick(parts[0], missing).sum()
    combined = parts[0]
    for part in parts[1:-1]:
        combined = joined(combined, part, counts)
    return joined(combined, parts[-1], missing)
