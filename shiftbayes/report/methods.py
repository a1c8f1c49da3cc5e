"""The methods paragraph of a paper, from the record of a run."""

from collections.abc import Iterator

from shiftbayes.conditions import CONDITIONS
from shiftbayes.report import pooled, sentences, states
from shiftbayes.report.contents import Summary, seeks_shifts
from shiftbayes.report.text import joined

_ROOTS = {
    "observed": "weighted by their likelihoods (FitzJohn et al. 2009)",
    "flat": "weighted equally",
    "equilibrium": "weighted by their equilibrium frequencies",
}


def methods_of(summary: Summary) -> str:
    settings = summary["settings"]
    model = _states if "states" in settings else _places if seeks_shifts(summary) else _regimes
    parts = [*_tree(summary), *model(summary), *_priors(settings), *_inference(summary)]
    parts += [*_checks(summary), *(pooled.pooling_sentences(summary) if "trees" in summary else ())]
    parts += ["The run did not converge." * (not summary["converged"])]
    return " ".join(filter(None, parts))


def _tree(summary: Summary) -> Iterator[str]:
    tree, versions = summary["tree"], summary["versions"]
    stem = summary["settings"].get("stem_age")
    what = f"a dated tree of {tree['tips']:,} tips (crown age {tree['crown_age']:.6g}"
    what += f", stem age {stem:.6g})" if stem else ")"
    if "trees" in summary:
        what = f"{pooled.selection(summary['trees'])} of {tree['tips']:,} tips"
        what += f", from the stem age {stem:.6g}," if stem else ""
    yield (
        f"We analysed {what} with shiftbayes {versions['shiftbayes']} "
        f"(Python {versions['python']}, JAX {versions['jax']})."
    )
    yield from pooled.sample_sentences(summary) if "trees" in summary else ()
    yield from tree["adjustments"]


def _regimes(summary: Summary) -> Iterator[str]:
    settings = summary["settings"]
    shifts = settings["shifts"]
    if not shifts:
        yield "The whole tree had one regime (M) of speciation (lambda) and extinction (mu)."
    else:
        number = "one shift" if len(shifts) == 1 else f"{len(shifts):,} shifts"
        listed = "; ".join(map(sentences.shift_phrase, shifts))
        yield (
            "The model had a main regime (M) of speciation (lambda) and extinction (mu), and "
            f"{number}{f': {listed}' * (len(shifts) <= sentences.MOST_SHIFTS)}."
        )
    if laws := sentences.law_phrases(settings):
        yield f"In this model rates are constant within a regime, except that {joined(laws)}."
    else:
        yield "Rates were constant within a regime." if shifts else "Both rates were constant."
    yield "All regimes counted their species together." * settings["shared_diversity"]
    if sentences.varies(summary):
        yield "Such rates are identifiable only among the laws fitted (Louca and Pennell 2020)."
    yield from _likelihood(settings, _equations(settings))
    yield from _constraints(settings)


def _equations(settings: Summary) -> str:
    shifts = settings["shifts"]
    if settings["likelihood"] != "corrected":
        return f"eqs. 1-5 ('{settings['likelihood']}'), which they show to be wrong"
    if settings["hidden_species"]:
        return "eqs. E1-E7, which follow the number of hidden species as in Etienne et al. (2012)"
    for shift in shifts:
        if "lineage" in shift:
            return {"observed": "eq. 21", "unobserved": "eq. 22", "any": "eq. 23"}[shift["lineage"]]
    if len(shifts) > 1:
        return "eq. C10 for each regime"
    return "eq. 14" if shifts else "eq. B4, which is that of Nee et al. (1994)"


def _likelihood(settings: Summary, equations: str) -> Iterator[str]:
    missing, condition = settings.get("missing"), CONDITIONS[settings["condition"]]
    if any(missing.values()) if isinstance(missing, dict) else missing:
        condition = condition.replace("sampled", "living")
    conditioned = "not conditioned" if condition == "nothing" else f"conditioned on {condition}"
    yield f"The likelihood was that of Laudanno et al. (2021), {equations}, {conditioned}."
    sampling = sentences.sampling_phrase(settings)
    if sampling == "sampling 1":
        own = any("sampling" in shift for shift in settings.get("shifts", ()))
        yield f"Sampling was {'otherwise ' * own}taken to be complete."
    elif sampling.startswith("sampling"):
        yield f"The sampling fraction was {sampling.removeprefix('sampling ')}."
    else:
        yield f"We allowed for {sampling}."
    if settings.get("clades"):
        yield (
            "Each branch had the extinction probability of its own named clade, from the clade's "
            "stem down, and none was passed rootward."
        )


def _states(summary: Summary) -> Iterator[str]:
    settings, name = summary["settings"], states.model_name(summary)
    source = "Maddison et al. 2007" if name == "BiSSE" else "FitzJohn 2012"
    yield (
        "Speciation (lambda), extinction (mu) and changes of state (q) were constant within each "
        f"state of a trait, under {name} ({source}). The tips were {states.tip_counts(settings)}."
    )
    root = settings["root"]
    if not isinstance(root, str):
        yield f"The root's states had the weights {states.by_state(root)}."
    else:
        yield (
            f"The root's states were {_ROOTS[root]}."
            if root in _ROOTS
            else f"The root was in state {root}."
        )
    condition = "conditioned on both crown lineages leaving a sampled tip"
    yield (
        f"The likelihood was {'not conditioned' if settings['condition'] == 'none' else condition}."
        f" The sampling fraction was {states.by_state(settings['sampling'])}"
        f"{' (FitzJohn et al. 2009)' * (min(settings['sampling'].values()) < 1)}."
    )
    yield from _constraints(settings)


def _places(summary: Summary) -> Iterator[str]:
    settings, scan = summary["settings"], summary["method"] == "scan"
    yield (
        f"We sought {'one shift' if scan else 'shifts'} in speciation (lambda) and extinction (mu) "
        "on any branch, with constant rates in the main regime (M) and after a shift (S)."
    )
    yield from _likelihood(settings, "eq. 14" if scan else "eq. C10 for each regime")
    yield "Shifts were counted only where they left tips, and their ages were uniform a priori."
    if scan:
        yield "One shift and none had even prior odds."
    else:
        most = settings["max_shifts"]
        yield (
            "Their number had a negative binomial prior of shape 4 and mean "
            f"{settings['expected_shifts']:g}{f', cut off at {most:,}' if most else ''}."
        )
        yield "The likelihood was switched off, to sample the prior." * settings["prior_only"]


def _constraints(settings: Summary) -> Iterator[str]:
    parts = [f"{name} at {value:g}" for name, value in settings["fixed"].items()]
    yield f"We fixed {joined(parts)}." * bool(parts)
    parts = [f"{names} equal to {leader}" for leader, names in _sharing(settings["tied"])]
    yield f"We set {'; '.join(parts)}." * bool(parts)


def _priors(settings: Summary) -> Iterator[str]:
    parts = [f"{prior} for {names}" for prior, names in _sharing(settings.get("priors", {}))]
    yield f"The priors were {'; '.join(parts)}." * bool(parts)


def _sharing(values: Summary) -> Iterator[tuple[str, str]]:
    """Each distinct value, and the names that have it."""
    for value in dict.fromkeys(values.values()):
        yield value, joined([name for name, one in values.items() if one == value])


def _inference(summary: Summary) -> Iterator[str]:
    settings, method = summary["settings"], summary["method"]
    draws = f" of {summary['sampler']['draws']:,} draws" if "sampler" in summary else ""
    seed = f"seed {summary['seed']}"
    if method == "scan":
        yield "The likelihood was integrated numerically over the shift's branch, age and rates."
    elif method == "ml":
        by_bfgs = "states" in settings or settings["hidden_species"]
        climber = "BFGS" if by_bfgs else "Newton's method"
        starts = f" from {settings['starts']} starts" if "starts" in settings else ""
        yield (
            f"The likelihood was maximised by {climber}{starts} ({seed}), and "
            f"{summary['level']:.0%} intervals are from its profile."
        )
    elif method == "search":
        yield (
            f"The posterior was sampled by Metropolis-Hastings in {settings['chains']} chains"
            f"{draws}, after discarding the first fifth of each ({seed})."
        )
    elif "chains" in settings:
        yield (
            "The posterior was sampled by NUTS (Hoffman and Gelman 2014) in NumPyro "
            f"{summary['versions']['numpyro']} (Phan et al. 2019), in {settings['chains']} chains"
            f"{draws} after {settings['warmup']:,} of warm-up ({seed})."
        )
        if any(shift["age"] is None for shift in settings.get("shifts", ())):
            yield "Unknown ages were updated by slice sampling."
        yield f"We report posterior means and equal-tailed {summary['level']:.0%} intervals."
    if "chains" in settings:
        yield (
            "Convergence was judged by rank-normalised R-hat and effective sample sizes (Vehtari "
            "et al. 2021)."
        )


def _checks(summary: Summary) -> Iterator[str]:
    grades = "graded as in Kass and Raftery (1995)"
    if seeks_shifts(summary):
        yield (
            "Neighbouring branches that shared a shift were grouped, and a group was called "
            "supported if its posterior probability was at least 0.5 and its Bayes factor at least "
            f"10. The Bayes factor over no shift was {grades}."
        )
    if ratio := summary.get("likelihood_ratio"):
        yield (
            f"The Bayes factor for {sentences.tested_change(summary)} over {summary['null']} was "
            f"estimated by importance sampling (seed {summary['seed']}), and {grades}."
        )
        if ratio["replicates"]:
            yield (
                f"The likelihood ratio was compared with those of {ratio['replicates']:,} trees "
                "simulated from the null's maximum."
            )
    if bootstrap := summary.get("bootstrap"):
        yield f"Bias was estimated from {bootstrap['replicates']:,} trees simulated at the maximum."
    if check := summary.get("predictive"):
        yield f"The fit was checked on {check['replicates']:,} trees simulated from the posterior."
