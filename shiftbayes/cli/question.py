"""A model's arguments, from the options that `fit` and `test` share and from a model file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import shiftbayes as sb
from shiftbayes.cli.model_file import read_model_file
from shiftbayes.cli.sampling import sampled_trees_from
from shiftbayes.cli.tree_input import TREE_KEYS, Trees
from shiftbayes.cli.values import (
    given,
    parse_lineage,
    parse_missing,
    parse_pairs,
    parse_priors,
    parse_rates,
    parse_shift,
    parse_values,
)


class Asked(NamedTuple):
    """`settings` are those of a `Model`, or with `states` of a `StateModel`. `priors` are text."""

    trees: Trees
    settings: dict[str, Any]
    priors: dict[str, str]

    def model(self) -> "sb.Model":
        kind: Any = sb.StateModel if "states" in self.settings else sb.Model
        return kind(self.trees.first, **self.settings)

    def parsed_priors(self) -> dict[str, Any]:
        from shiftbayes.cli.prior_syntax import parse_prior

        return {name: parse_prior(text) for name, text in self.priors.items()}


def question_from(flags: Mapping[str, Any]) -> Asked:
    settings = read_model_file(Path(flags["model_file"])) if flags["model_file"] else {}
    settings |= given(**{key: flags[key] for key in ("condition", "stem_age", "likelihood")})
    settings |= given(
        epochs=flags["epochs"] or None, shared_diversity=flags["shared_diversity"] or None
    )
    settings |= given(missing=parse_missing(flags["missing"]))
    shifts = [*settings.pop("shifts", ()), *map(parse_shift, flags["shift"] or ())]
    shifts += [] if flags["lineage"] is None else [parse_lineage(flags["lineage"])]
    settings["rates"] = _overridden(settings.get("rates", {}), parse_rates(flags["rates"]))
    for key, pairs in {
        "fixed": parse_values(flags["fix"], "--fix"),
        "tied": parse_pairs(flags["tie"], "--tie", "mu_S=mu_M"),
        "priors": parse_priors(flags["prior"]),
    }.items():
        settings[key] = settings.get(key, {}) | pairs
    priors = settings.pop("priors")
    saved = {key: settings.pop(key) for key in TREE_KEYS if key in settings}
    trees, sampling, shifts = sampled_trees_from(flags, shifts, settings.get("sampling"), saved)
    return Asked(trees, settings | {"sampling": sampling, "shifts": shifts}, priors)


def _overridden(laws: Any, chosen: dict[str, Any]) -> dict[str, Any]:
    """A file's laws and the options', which win even over a key that is more specific."""
    rates = ("lambda", "mu")
    laws = dict.fromkeys(rates, laws) if isinstance(laws, str) else laws
    regimes = {key: law for key, law in laws.items() if key.partition("_")[0] not in rates}
    each = {f"{rate}_{regime}": law for regime, law in regimes.items() for rate in rates}
    each |= {key: law for key, law in laws.items() if key not in regimes}
    return {
        key: law for key, law in each.items() if chosen.keys().isdisjoint(key.split("_", 1))
    } | chosen
