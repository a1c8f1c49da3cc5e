"""The prior of the number of shifts, their ages and their parents."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc, binom

from shiftbayes.model.age_rules import Floats

WEIGHT = 4
# A geometric count, of shape 1, has so heavy a tail that small trees get a second mode, in which
# every old lineage has shifted.
SHAPE = 4


def log_parent_weight(shifts: int) -> float:
    return math.lgamma(WEIGHT + shifts) - math.lgamma(WEIGHT)


@dataclass(frozen=True)
class CountPrior:
    """The number K is negative binomial with shape 4 and mean `expected`, cut off after `most`.

    Ages are independent and uniform on (0, T). From the oldest on, each shift leaves one of the
    regimes that exist, with the weight 4 + the shifts that have left it before. Those weights sum
    to 5 j - 1 for the j-th, so if m_r shifts leave regime r the density is

        P(K) K! / T^K * prod_r ((m_r + 3)! / 3!) / prod_j (5 j - 1)

    With equal weights, many shifts out of one large regime would be improbable, and the posterior
    would add shifts that change nothing, merely to divide it. With 1 for 4, it would favour regimes
    that lose every lineage.
    """

    expected: float = 1.0
    most: float = math.inf

    @property
    def ratio(self) -> float:
        return self.expected / (SHAPE + self.expected)

    def probabilities(self, counts: Any) -> Floats:
        chances = binom(counts + SHAPE - 1, counts) * self.ratio**counts / self._total(self.ratio)
        return np.where(counts <= self.most, chances, 0.0)

    def step(self, count: float) -> float:
        """P(K + 1) / P(K), but for the cut."""
        return self.ratio * (count + SHAPE) / (count + 1)

    def log_density(self, count: int, origin_age: float) -> float:
        """Relative to no shift, and without each regime's `log_parent_weight`."""
        if count > self.most:
            return -math.inf
        first = WEIGHT / (WEIGHT + 1)
        orders = (
            math.lgamma(count + SHAPE)
            - math.lgamma(SHAPE)
            - math.lgamma(count + first)
            + math.lgamma(first)
        )
        return count * math.log(self.ratio / (WEIGHT + 1) / origin_age) + orders

    def of_branches(self, share: Any) -> Any:
        """The chance of any shift on some branches, if each falls there with the chance `share`."""
        return 1 - self._total(self.ratio * (1 - share)) / self._total(self.ratio)

    def _total(self, ratio: Any) -> Any:
        kept = betainc(SHAPE, self.most + 1, 1 - ratio) if math.isfinite(self.most) else 1.0
        return kept / (1 - ratio) ** SHAPE
