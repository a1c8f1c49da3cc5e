"""A community is the regimes that count their species together: one, or all if they share K."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln, xlogy

from shiftbayes.likelihood.count_conditioning import Turns, condition_probability
from shiftbayes.likelihood.count_grid import CountGrid
from shiftbayes.likelihood.hidden_species import (
    EPOCH,
    HIDDEN_SHIFT,
    PAUSE,
    SHIFT,
    SPLIT,
    Events,
    RatesByCount,
    Start,
    hidden_species_at_present,
)
from shiftbayes.likelihood.runtime import differentiated_forwards
from shiftbayes.likelihood.scaled import Scaled
from shiftbayes.likelihood.several_shifts import pick
from shiftbayes.likelihood.uniformization import Effort
from shiftbayes.model.questions import Process

SMALLEST_FACTOR = 1e-200  # nearer to the end of the floats, some paths may have been lost


class Formula(NamedTuple):
    """A rate by the number of species, and the places of its parameters. No `law` is constant."""

    law: Callable[[Array, Any], Array] | None
    places: tuple[int, ...]

    def __call__(self, counts: Array, values: Array) -> Array:
        given = [values[place] for place in self.places]
        return self.law(counts, given) if self.law else jnp.full_like(counts, given[0])


class Makeup(NamedTuple):
    """What is static of a community.

    Attributes:
        regimes: Its members' numbers; the first is the one that it starts with.
        shifts: The numbers of the shifts out of its members.
        parents: Which member each of those leaves.
        formulas: By rate, member and epoch; None for one regime whose rates vary in time.
        inputs: The places of the free parameters that it depends on.
        crown: Whether it starts from two lineages.
        dependent: Whether a rate depends on diversity. If not, its conditioning has closed forms.
    """

    regimes: tuple[int, ...]
    shifts: tuple[int, ...]
    parents: tuple[int, ...]
    formulas: tuple[tuple[tuple[Formula, ...], ...], ...] | None
    inputs: tuple[int, ...]
    crown: bool
    dependent: bool


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Limits:
    """How finely a community is computed. `bounds` on hidden species are at most its `shape`."""

    bounds: Array
    effort: Effort
    grid: CountGrid | None
    shape: tuple[int, ...] = field(metadata={"static": True})


class Probes(NamedTuple):
    """Pauses at `ages`, with the `tilts` of `Events` by age and regime."""

    ages: Array
    tilts: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Community:
    """A tree's arrays for one community.

    Attributes:
        splits: Their ages, padded with -1.
        moments: What orders the splits. It is their age, unless they tie with their regime's start.
        owners: Each split's member.
        latest: By shift, the oldest moment at which its branch exists.
        breaks: The ages at which an epoch ends.
        hidden: By regime of the model, whether it is on no lineage of the tree; or None.
        tips: By member.
        missing: By member, the unsampled species alive today; or their total in the model.
    """

    splits: Array
    moments: Array
    owners: Array
    latest: Array
    breaks: Array
    hidden: Array | None
    tips: Array
    missing: Array
    makeup: Makeup = field(metadata={"static": True})

    def density(
        self, process: Process, limits: Limits, ending: str, probes: Probes | None
    ) -> Scaled:
        """The community's factor of eq. E7 of Laudanno et al. (2021), without conditioning.

        With S tips and m hidden species at the present, by `ending` that is

            "fraction": sum_m Q_m rho^S (1 - rho)^m      "counts": Q_m / C(S + m, m)

        or for "total" the vector of Q by the sum of the members' m.
        """

        def at_present(own: Community, process: Process, limits: Limits) -> Scaled:
            return own._ended(own._hidden_species(process, limits, probes), process, ending)

        if probes is not None:
            return at_present(self, process, limits)
        return self._by_inputs(at_present, process, limits)

    def chances(self, process: Process, limits: Limits, marks: Any, endings: Any) -> Array:
        """`condition_probability` for each row of `marks`, by shift, and `endings`, by regime."""
        shifts, regimes = np.array(self.makeup.shifts, int), np.array(self.makeup.regimes)
        marks = marks[:, shifts] & (np.array(self.makeup.parents) == 0) & self.makeup.crown
        variants = np.pad(marks, [(0, 0), (0, len(self.breaks))]), endings[:, regimes]

        def every(own: Community, process: Process, limits: Limits) -> Array:
            moments, turns = own._turns(process)
            order, start = jnp.argsort(-moments), own._start(process)

            def one(variant: tuple[Array, Array]) -> Array:
                return condition_probability(
                    own._rates(process),
                    start,
                    pick(Turns._make([*turns, variant[0]]), order),
                    variant[1],
                    crown=own.makeup.crown,
                    most_marks=int(marks.sum(axis=1).max()),
                    grid=limits.grid,  # type: ignore[arg-type]
                    effort=limits.effort,
                )

            return lax.map(one, variants)

        return self._by_inputs(every, process, limits)

    def _by_inputs(self, function: Callable[..., Any], process: Process, limits: Limits) -> Any:
        inputs = np.array(self.makeup.inputs, int)

        def local(point: Array, data: tuple[Community, Process, Limits]) -> Any:
            own, held, limits = data
            return function(own, held.at(held.values.at[inputs].set(point)), limits)

        data = self, process.at(lax.stop_gradient(process.values)), limits
        wrapped = differentiated_forwards(local) if len(inputs) else local
        return wrapped(process.values[inputs], jax.tree.map(jnp.asarray, data))

    def _start(self, process: Process) -> Array:
        first = self.makeup.regimes[0]
        return process.ages[first - 1] if first else process.origin.age

    def _rates(self, process: Process) -> RatesByCount:
        def rates(counts: Array) -> Any:
            if self.makeup.formulas is None:
                return [jnp.ones((1, 1, len(counts)))] * 2
            return [
                jnp.array([[one(counts, process.values) for one in member] for member in rate])
                for rate in self.makeup.formulas
            ]

        return rates

    def _turns(self, process: Process) -> tuple[Array, tuple[Array, ...]]:
        """Of the shifts and then the breaks: moments; and ages, kinds, members and children."""
        regimes, shifts = self.makeup.regimes, np.array(self.makeup.shifts, int)
        ages, breaks = process.ages[shifts], len(self.breaks)
        unseen = np.zeros(len(shifts), bool) if self.hidden is None else self.hidden[shifts + 1]
        children = [regimes.index(n + 1) if n + 1 in regimes else -1 for n in shifts]
        return lax.stop_gradient(jnp.append(jnp.minimum(ages, self.latest), self.breaks)), (
            jnp.minimum(jnp.append(ages, self.breaks), self._start(process)),
            jnp.append(jnp.where(unseen, HIDDEN_SHIFT, SHIFT), np.full(breaks, EPOCH)),
            jnp.array([*self.makeup.parents, *[0] * breaks], int),
            jnp.array([*children, *[-1] * breaks], int),
        )

    def _hidden_species(self, process: Process, limits: Limits, probes: Probes | None) -> Scaled:
        moments, turns = self._turns(process)
        age, regimes, real = self._start(process), self.makeup.regimes, self.splits >= 0
        pauses = jnp.zeros(1) if probes is None else jnp.append(jnp.minimum(probes.ages, age), 0)
        none = np.zeros(len(pauses), int)
        splits = (
            jnp.maximum(self.splits, 0),
            jnp.where(real, SPLIT, PAUSE),
            self.owners,
            0 * self.owners - 1,
        )
        columns: Any = zip(turns, splits, (pauses, none + PAUSE, none, none - 1), strict=True)
        # The sort is stable, so at one moment a shift or a break comes before a split.
        order = jnp.argsort(-jnp.concatenate([moments, self.moments, lax.stop_gradient(pauses)]))
        tilts = None
        if probes is not None:
            tilts = probes.tilts[:, np.array(regimes)] * (probes.ages <= age)[:, None, None]
            tilts = jnp.pad(tilts, [(len(moments) + len(real), 1), (0, 0), (0, 0)])[order]
        count = len(moments) + real.sum() + len(pauses)
        events = Events._make([*(jnp.concatenate(parts)[order] for parts in columns), tilts, count])
        unseen = None if self.hidden is None else self.hidden[regimes[0]].astype(int)
        return hidden_species_at_present(
            self._rates(process),
            process.regime(regimes[0]).rates if self.makeup.formulas is None else None,
            Start(age, 1 + self.makeup.crown - (0 if unseen is None else unseen), unseen),  # type: ignore[arg-type]
            events,
            shape=limits.shape,
            bounds=limits.bounds,
            missing=self.missing.sum(),
            sampling=process.sampling[regimes[0]],
            effort=limits.effort,
            corrected=process.likelihood == "corrected",
        )

    def _ended(self, present: Scaled, process: Process, ending: str) -> Scaled:
        hidden = np.indices(present.factor.shape)
        total = hidden.sum(axis=0)
        if ending == "total":
            present = present._replace(factor=_trusted(present.factor))
            if total.ndim == 1:
                return present
            (log, factor), sums = (one.ravel() for one in present), total.ravel()
            top = jax.ops.segment_max(log, sums, int(sums[-1]) + 1)
            return Scaled(
                top, jax.ops.segment_sum(factor * jnp.exp(log - top[sums]), sums, len(top))
            )
        if ending == "counts":
            own = tuple(self.missing)
            log = present.log[own] - log_binomial(self.tips, self.missing).sum()
            return Scaled(log, _trusted(present.factor[own])).sum()
        sampling = process.sampling[self.makeup.regimes[0]]
        log = self.tips.sum() * jnp.log(sampling) + xlogy(1.0 * total, 1 - sampling)
        return Scaled(present.log + log, _trusted(present.factor)).sum()


def log_binomial(tips: Array, missing: Array) -> Array:
    return gammaln(tips + missing + 1.0) - gammaln(tips + 1.0) - gammaln(missing + 1.0)


def _trusted(factor: Array) -> Array:
    """Zero in place of what may have underflowed, so that it cannot pass for a likelihood."""
    return jnp.where((factor > 0) & (factor < SMALLEST_FACTOR), 0.0, factor)
