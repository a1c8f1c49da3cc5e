"""What a scan and a search share: the tree's branches, the conditioning and the priors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import exprel

from shiftbayes.conditions import check_condition
from shiftbayes.errors import InputError
from shiftbayes.finding.rate_prior import RatePrior
from shiftbayes.inference.priors import checked_prior, describe_prior, overall_rates, priors_around
from shiftbayes.inference.record import run_record
from shiftbayes.model.age_rules import Floats
from shiftbayes.model.fractions import Fractions
from shiftbayes.model.model import Model
from shiftbayes.model.parameters import check_name
from shiftbayes.trees.dated_tree import DatedTree

NAMES = ("lambda_M", "mu_M", "lambda_S", "mu_S")
MOST_TIPS = 200_000


class Setting:
    """A branch has the number of the node below it. The root has one only if there is a stem.

    Attributes:
        model: The tree without a shift.
        tops: The age at which each branch begins.
        split_counts: The splits at each node, without the crown's if the process starts there.
        terms, term_ends: The rows of `Lineages.terms`, and where each clade's begin and end.
        shares: Each branch's chance to carry a shift of uniform age on a random species.
        fractions: The sampling fraction of each branch.
        conditioned_with: The main regime's fraction in the conditioning, for a shift on each.
        rate: The prior median of speciation, which sets the scale of time.
        moment: A time that is short even for the youngest clades.
    """

    def __init__(
        self,
        tree: DatedTree,
        *,
        condition: str | None,
        sampling: Any,
        stem_age: float | None,
        priors: Mapping[str, Any] | None,
    ) -> None:
        self.model = Model(tree, sampling=sampling, stem_age=stem_age)
        if not (tree := self.model.tree).has_topology:
            raise InputError("Branching times do not say where a shift is. Give the tree itself.")
        if tree.tips > MOST_TIPS:
            raise InputError(
                f"Shifts are sought in at most {MOST_TIPS:,} tips, and the tree has "
                f"{tree.tips:,}. Analyse its major clades one at a time."
            )
        self.condition = check_condition(condition, shifts=1)
        if self.condition not in ("subclade", "all"):
            raise InputError(
                f"Shifts are sought only where they left tips, and condition {self.condition!r} "
                "would count that against them. Use 'subclade' or 'all'."
            )
        self.tree, self.named_clades = tree, self.model.lineages.named_clades
        self._take_fractions(self.model.fractions)
        self.births, self.founders = self.model.lineages.births, self.model.lineages.founders
        self.origin_age = float(self.births[0])
        self.tops = tree.branch_tops(self.origin_age)
        self.split_counts = tree.split_counts.copy()
        self.split_counts[0] -= self.founders - 1
        nodes, self.terms = self.model.lineages.terms
        self.term_ends = np.searchsorted(nodes, [np.arange(len(tree.ages)), tree.clade_stops])
        self._overall_rates = overall_rates(self.model)
        self.shares = self._shares() / self.origin_age

        self.rate = self._overall_rates[0]
        both = priors_around(self.model, self.rate).values()
        defaults = dict(zip(NAMES, [*both, *both], strict=True))
        self.priors = defaults | {
            check_name(name, NAMES): checked_prior(name, prior)
            for name, prior in (priors or {}).items()
        }
        self.main_prior, self.shifted_prior = (
            RatePrior({name: self.priors[name] for name in pair}, self.origin_age / 2)
            for pair in (NAMES[:2], NAMES[2:])
        )
        self.moment = min(
            max(self.births[-1] / 4, 1e-6 / self.rate), 0.02 / self.rate, self.origin_age / 1000
        )

    def _take_fractions(self, given: Fractions) -> None:
        if given.priors:
            raise InputError(
                "Shifts are sought at known sampling fractions, but "
                f"{next(iter(given.priors))} has a prior. Give a number, and then `fit` or `test` "
                "the shifts that are found with the prior."
            )
        self.fractions, self._founders = given.by_node, given.founders
        if not self.named_clades:
            self.fractions = np.full(len(self.tree.ages), given.by_regime[0])
            self._founders = np.full(2, given.by_regime[0])
        self.conditioned_with = np.full(len(self.fractions), np.sqrt(self._founders.prod()))
        if self.named_clades and self.condition == "subclade":
            self.conditioned_with = given.opposite(np.arange(len(self.fractions)))

    def founder_fractions(self, node: int = -1) -> Floats:
        """Of the regime that begins above `node`, or at the origin. One founder counts twice."""
        return self._founders if node < 0 else self.fractions[[node, node]]

    def with_fractions(self, terms: Floats) -> Floats:
        """Rows of ages, weights and fractions, also under even sampling."""
        return np.vstack([terms, np.full(terms.shape[1], self.fractions[0])])[:3]

    def spread(self, ages: Floats) -> Floats:
        """B for the whole tree. A lineage stands for a number of species like 1 / rho + B."""
        speciation, extinction = self._overall_rates
        return speciation * ages * exprel(np.minimum((speciation - extinction) * ages, 300))

    def _shares(self) -> Floats:
        if not self.named_clades:
            return self.exposure(self.tree.ages, self.tops)
        lineages = self.model.lineages
        ages, weights, fractions = lineages.with_founders(*lineages.terms_by_regime(()))
        edges = np.union1d(ages, np.linspace(0, self.origin_age, 2001))
        middles = edges[:-1] + np.diff(edges) / 2
        older, spread = np.searchsorted(-ages, -middles) - 1, self.spread(middles)
        species = np.cumsum(weights / fractions)[older] + np.cumsum(weights)[older] * spread
        ends = np.array([self.tree.ages, self.tops])
        sparse, common = (
            np.diff(np.interp(ends, edges, np.append(0, one.cumsum())), axis=0)[0]
            for one in np.diff(edges) / species * [np.ones_like(spread), spread]
        )
        return sparse / self.fractions + common

    def exposure(self, young: Any, old: Any) -> Floats:
        """The integral of 1 / k between two ages, where k lineages of the tree cross an age."""
        edges = np.append(0.0, self.births[::-1])
        totals = np.append(0.0, np.cumsum(np.diff(edges) / np.arange(len(edges) - 1, 0, -1)))
        return np.interp(old, edges, totals) - np.interp(young, edges, totals)

    def record(self, method: str, seed: int, **settings: Any) -> dict[str, Any]:
        record = run_record(self.model, method, seed)
        kept = {key: record["settings"][key] for key in ("likelihood", "sampling", "stem_age")}
        kept |= {"clades": clades} if (clades := record["settings"]["clades"]) else {}
        priors = {name: describe_prior(prior) for name, prior in self.priors.items()}
        chosen = {"condition": self.condition, "priors": priors, **settings}
        return record | {"settings": kept | chosen}
