"""A set of shifts with their rates: the state of a search."""

from typing import NamedTuple

import numpy as np

from shiftbayes.finding.pieces import Pieces
from shiftbayes.model.age_rules import Floats


class Start:
    """Where a regime begins: at a shift, or on piece -1 at the origin. Compared by identity."""

    __slots__ = ("age", "node", "order", "piece", "stop")

    def __init__(self, pieces: Pieces, piece: int, age: float) -> None:
        self.piece, self.age, self.order = piece, age, (piece, -age)
        self.node = int(pieces.nodes[piece]) if piece >= 0 else -1
        self.stop = int(pieces.stops[max(piece, 0)])


class Rates(NamedTuple):
    """Also their point of the `RatePlane`, and its log area."""

    speciation: float
    extinction: float
    x: float
    y: float
    log_area: float


class Configuration:
    """`rates` by the regimes' starts, in preorder, so that the main one is first.

    Attributes:
        children: The shifts that leave each regime, in preorder.
        factors: Each regime's log-likelihood and log prior, once a `Target` has weighed them.
        log_posterior: The sum of those and of the count's prior.
    """

    def __init__(self, rates: dict[Start, Rates]) -> None:
        self.rates, self.starts = rates, list(rates)
        self.children: dict[Start, list[Start]] = {start: [] for start in rates}
        above = [self.starts[0]]
        for start in self.starts[1:]:
            while above[-1].stop <= start.piece:
                above.pop()
            self.children[above[-1]].append(start)
            above.append(start)
        self.factors: dict[Start, tuple[float, float]] = {}
        self.log_posterior = -np.inf

    def replaced(self, old: list[Start], new: dict[Start, Rates]) -> "Configuration":
        rates = self.rates.copy()
        for start in old:
            del rates[start]
        rates |= new
        return Configuration({s: rates[s] for s in sorted(rates, key=lambda start: start.order)})

    @property
    def log_likelihood(self) -> float:
        return sum(factor[0] for factor in self.factors.values())

    def table(self) -> Floats:
        """A row for each regime, with the `COLUMNS`. The main one has node and parent -1."""
        places = {start: place for place, start in enumerate(self.starts)}
        parents = {child: places[s] for s, children in self.children.items() for child in children}
        return np.array(
            [(s.node, parents.get(s, -1), s.age, *rates[:4]) for s, rates in self.rates.items()]
        )


COLUMNS = ("node", "parent", "age", "speciation", "extinction", "x", "y")
