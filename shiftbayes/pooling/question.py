"""What is asked of each tree."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from shiftbayes.errors import InputError, listing, nearest_names
from shiftbayes.finding.scan import scan
from shiftbayes.finding.search import search
from shiftbayes.inference.maximum_likelihood import maximize
from shiftbayes.inference.posterior import sample
from shiftbayes.inference.priors import checked_prior, describe_prior
from shiftbayes.inference.record import fingerprint
from shiftbayes.inference.shift_test import test
from shiftbayes.model.model import Model
from shiftbayes.model.state_model import StateModel
from shiftbayes.pooling.named_clades import NamedClades
from shiftbayes.results.building import results_of
from shiftbayes.results.results import Results
from shiftbayes.trees.dated_tree import DatedTree

# The verdict is as strict as for one tree, and chains that fail it are doubled.
LENGTHS = {"warmup": 300, "draws": 600}
_NOT_PASSED_ON = {
    "tree",
    "model",
    "seed",
    "progress",
    "checkpoint",
    "resume",
    "scheduler",
    "workers",
    "device",
}


class Question:
    """An analysis, with each of `keywords` given to it if it takes it, and else to the model."""

    def __init__(self, analysis: Callable[..., Any], keywords: Mapping[str, Any]) -> None:
        if analysis not in (sample, maximize, test, scan, search):
            raise InputError(
                "The analysis must be one of the functions sample, maximize, test, scan and "
                "search, as in over_trees(sb.sample, trees)."
            )
        self._analysis, self._finds = analysis, analysis in (scan, search)
        self.batched = analysis is sample  # whether a GPU takes many trees at once
        self._kind = StateModel if "states" in keywords else Model
        takers = [analysis, *[sample] * (analysis is test), *[self._kind] * (not self._finds)]
        known = [name for taker in takers for name in _keywords_of(taker)]
        for name in set(keywords).difference(known):
            raise InputError(
                f"{analysis.__name__} over trees takes no {name!r}. "
                f"It takes {listing(nearest_names(name, known) or dict.fromkeys(known), 30)}."
            )
        self.clades = NamedClades(keywords)
        self.keywords = dict(keywords) | (
            {"shifts": self.clades.shifts} if "shifts" in keywords else {}
        )

    def keywords_on(self, tree: DatedTree) -> dict[str, Any]:
        return self.keywords | self.clades.keywords_on(tree)

    def model(self, tree: DatedTree) -> Model:
        """For a scan or a search, the one without a shift."""
        settings = _taken_by(self._kind, self.keywords_on(tree))
        if self._finds:
            settings.pop("condition", None)
        return self._kind(tree, **settings)

    def results(self, tree: DatedTree, seed: int) -> Results:
        analysis, options = self._analysis, _taken_by(self._analysis, self.keywords_on(tree))
        if self._finds:
            options |= {"seed": seed} if analysis is search else {}
            return results_of(analysis(tree, **options, progress=False))
        model, tested = self.model(tree), None
        if analysis is maximize:
            return results_of(maximize(model, **options, seed=seed), model)
        if analysis is test:
            tested = test(model, **options, seed=seed, progress=False)
            model = tested.model
        options = LENGTHS | _taken_by(sample, self.keywords)
        return results_of(sample(model, **options, seed=seed, progress=False), model, test=tested)

    def identity(self, tree: DatedTree) -> list[Any]:
        """Plain values that tell it from other questions, given a tree that it fits."""
        options = _taken_by(self._analysis, self.keywords) | _taken_by(sample, self.keywords)
        given = options.pop("priors", None) or {}
        priors = {name: describe_prior(checked_prior(name, one)) for name, one in given.items()}
        options.pop("sampling", None)  # the model tells of it
        options.pop("minutes", None)  # a search that converged does not depend on it
        model = [fingerprint(self.model(tree)), self.clades.identity]
        return [self._analysis.__name__, model, priors, repr(options)]


def _keywords_of(taker: Callable[..., Any]) -> list[str]:
    return [name for name in inspect.signature(taker).parameters if name not in _NOT_PASSED_ON]


def _taken_by(taker: Callable[..., Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: keywords[name] for name in _keywords_of(taker) if name in keywords}
