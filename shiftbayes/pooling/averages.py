"""Running averages over the trees, on the branches, tips and ages of the one that is shown."""

from collections import defaultdict
from typing import Any

import numpy as np

from shiftbayes.finding.bands import AGES
from shiftbayes.model.age_rules import Floats
from shiftbayes.pooling.matching import label_order, places_of
from shiftbayes.pooling.outcomes import POOLED_CURVES, Outcome, evenly
from shiftbayes.results.results import RATES, Curves
from shiftbayes.trees.dated_tree import DatedTree

# A clade that a tree lacks has no shift in that tree, but it has no rate there either.
CHANCES = ("probability", "given_shift", "prior")


class Moments:
    """Of arrays of one shape, leaving out NaN, by Welford's updates."""

    def __init__(self) -> None:
        self._counts: Any = 0
        self._mean: Any = 0.0
        self._squares: Any = 0.0

    def add(self, values: Any) -> None:
        known = np.isfinite(values)
        self._counts = self._counts + known
        step = np.where(known, values, self._mean) - self._mean
        self._mean = self._mean + step / np.maximum(self._counts, 1)
        self._squares = self._squares + step**2 * (1 - 1 / np.maximum(self._counts, 1))

    @property
    def mean(self) -> Floats:
        return np.where(self._counts > 0, self._mean, np.nan)

    @property
    def variance(self) -> Floats:
        return self._squares / np.where(self._counts > 0, self._counts, np.nan)


class Averages:
    """`add` each of `trees` outcomes in turn. Columns of text are those of the shown tree."""

    def __init__(self, tree: DatedTree, shown: Outcome, trees: int) -> None:
        self._tree, self._shown, self._trees = tree, shown, trees
        self._moments: dict[tuple[str, ...], Moments] = defaultdict(Moments)
        self._curves: dict[str, list[Floats]] = {name: [] for name in shown["curves"]}
        self._ages = {name: _close(ages) for name, (ages, _) in shown["curves"].items()}
        self._drawn = set(evenly(np.arange(trees), POOLED_CURVES).tolist())

    def add(self, place: int, outcome: Outcome) -> None:
        nodes = places_of(self._shown["keys"], outcome["keys"])
        self._moments["support",].add(1.0 * (nodes >= 0))
        for name, values in _numeric(outcome["branches"]):
            absent = 0.0 if name in (*CHANCES, "probability_error") else np.nan
            values = values**2 if name == "probability_error" else values
            self._moments["branches", name].add(np.where(nodes >= 0, values[nodes], absent))
        for name, values in _numeric(outcome["tips"]):
            self._moments["tips", name].add(values**2 if name.endswith("_sd") else values)
        for name, kept in self._curves.items() if place in self._drawn else ():
            own_ages, draws = outcome["curves"][name]
            kept.append(_at(self._ages[name], own_ages, draws, np.nan))
        for name, curve in outcome["summary"].get("rate_posteriors", {}).items():
            for kind, beyond in (("posterior", 0.0), ("prior", np.nan)):
                values = curve["values"]
                below = None if values[0] < values[-1] / 100 else beyond  # it may peak at zero
                found = np.interp(self._grid(name), values, curve[kind], below, beyond)
                self._moments["densities", name, kind].add(found)
        if diversity := outcome["summary"].get("diversity"):
            ages = np.array(self._shown["summary"]["diversity"]["ages"])
            for regime, counts in diversity["regimes"].items():
                for name, values in counts.items():
                    found = _at(ages, np.array(diversity["ages"]), np.array(values, float), 0.0)
                    self._moments["diversity", regime, name].add(found ** (1 + (name == "sd")))

    @property
    def branches(self) -> dict[str, Any]:
        """With each clade's `support`: the share of the trees that have it."""
        found = self._shown["branches"] | self._means("branches")
        if "probability_error" in found:
            found["probability_error"] = np.sqrt(found["probability_error"] / self._trees)
        return found | {"support": self._moments["support",].mean}

    @property
    def tips(self) -> dict[str, Any]:
        """A rate's `_sd` holds all its uncertainty, and `_tree_sd` the part due to the tree."""
        found = self._shown["tips"] | self._means("tips")
        for rate in RATES:
            between = self._moments["tips", rate].variance
            found[f"{rate}_tree_sd"] = np.sqrt(between)
            if f"{rate}_sd" in found:
                found[f"{rate}_sd"] = np.sqrt(found[f"{rate}_sd"] + between)
        places = np.argsort(label_order(self._tree))
        return {name: values[places] for name, values in found.items()}

    @property
    def curves(self) -> dict[str, Curves]:
        """Equally many draws from each tree."""
        return {
            name: Curves(self._ages[name], evenly_joined(kept))
            for name, kept in self._curves.items()
        }

    @property
    def diversity(self) -> dict[str, Any]:
        own, regimes = self._shown["summary"]["diversity"], {}
        for regime in own["regimes"]:
            means = self._means("diversity", regime)
            between = self._moments["diversity", regime, "species"].variance
            means["sd"] = np.sqrt(means["sd"] + between)
            regimes[regime] = {name: values.tolist() for name, values in means.items()}
        return own | {"regimes": regimes}

    @property
    def rate_posteriors(self) -> dict[str, Any]:
        """Of scans, given a shift on each tree's own best branch."""
        return {
            name: {"values": self._grid(name).tolist()}
            | {kind: one.tolist() for kind, one in self._means("densities", name).items()}
            for name in self._shown["summary"]["rate_posteriors"]
        }

    def _grid(self, name: str) -> Floats:
        """Wider than the shown tree's, to hold the others' posteriors too."""
        values = self._shown["summary"]["rate_posteriors"][name]["values"]
        return np.linspace(values[0] / 2, 1.5 * values[-1], 2 * len(values))

    def _means(self, *path: str) -> dict[str, Floats]:
        return {key[-1]: one.mean for key, one in self._moments.items() if key[:-1] == path}


def evenly_joined(draws: list[Floats]) -> Floats:
    """Every tree weighs the same, however long its chains ran."""
    fewest = min(map(len, draws))
    return np.concatenate([evenly(one, fewest) for one in draws])


def _close(ages: Floats) -> Floats:
    """A state's curve has only its ends, and the older has fewer trees, which would tilt it all."""
    return np.linspace(ages[0], ages[-1], AGES) if len(ages) == 2 else ages


def _numeric(columns: dict[str, Any]) -> list[tuple[str, Floats]]:
    return [(name, values) for name, values in columns.items() if values.dtype.kind == "f"]


def _at(wanted: Floats, ages: Floats, values: Floats, beyond: float) -> Floats:
    """Interpolated along the last axis. The ages may run either way."""
    order = np.argsort(ages)
    places = np.interp(wanted, ages[order], np.arange(len(ages)))
    below, above = (values[..., order[end(places).astype(int)]] for end in (np.floor, np.ceil))
    return np.where(wanted <= ages.max(), below + places % 1 * (above - below), beyond)
