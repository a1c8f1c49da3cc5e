"""The prior of the number of shifts, their ages and their parents."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from shiftbayes.model.age_rules import Floats

WEIGHT = 4


def log_parent_weight(shifts: int) -> float:
    return math.lgamma(WEIGHT + shifts) - math.lgamma(WEIGHT)


@dataclass(frozen=True)
class CountPrior:
    """The number K is geometric with mean `expected`, cut off after `most`.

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
        return self.expected / (1 + self.expected)

    def probabilities(self, counts: Any) -> Floats:
        scale = (1 - self.ratio) / (1 - self.ratio ** (self.most + 1))
        return np.where(counts <= self.most, scale * self.ratio**counts, 0.0)

    def log_density(self, count: int, origin_age: float) -> float:
        """Relative to no shift, and without each regime's `log_parent_weight`."""
        if count > self.most:
            return -math.inf
        first = WEIGHT / (WEIGHT + 1)
        orders = math.lgamma(count + 1) - math.lgamma(count + first) + math.lgamma(first)
        return count * math.log(self.ratio / (WEIGHT + 1) / origin_age) + orders

    def of_branches(self, share: Any) -> Any:
        """The chance of any shift on some branches, if each falls there with the chance `share`."""
        missed, end = self.ratio * (1 - share), self.most + 1
        return 1 - self.probabilities(0) * (1 - missed**end) / (1 - missed)
