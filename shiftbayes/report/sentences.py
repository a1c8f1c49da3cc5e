"""A fit or a test in plain sentences."""

import math

from shiftbayes.errors import listing
from shiftbayes.report.contents import Summary
from shiftbayes.report.tables import number, probability
from shiftbayes.report.text import counted

TITLE = "Rates of speciation and extinction"
_LINEAGES = {
    "observed": "any lineage of the tree",
    "unobserved": "a lineage that left no tip",
    "any": "any lineage, observed or not,",
}
_CHANGES = {
    "both": "speciation or extinction",
    "speciation": "speciation",
    "extinction": "extinction",
}
RATE_NAMES = (
    "Rates are per lineage and per unit of the tree's time: lambda is speciation, mu extinction,"
)
MOST_SHIFTS = 8  # more are left to the tables
MANY_EXEMPLARS = 0.1  # of the tips
# Kass and Raftery's (1995) grades, at Bayes factors of 150, 20 and 3.
_GRADES = ((math.log(150), "very strong"), (math.log(20), "strong"), (math.log(3), "positive"))


def caution(summary: Summary) -> str:
    """The label that every output of an uncorrected likelihood, or of none, carries."""
    if summary["settings"].get("prior_only"):
        return "PRIOR ONLY: the likelihood was switched off, so this says nothing of the tree."
    kind = summary["settings"]["likelihood"]
    if kind == "corrected":
        return ""
    return (
        f"UNCORRECTED: these numbers are from the D-E likelihood ('{kind}'), which Laudanno et al. "
        "(2021) showed to be wrong. They are for comparison only."
    )


def question(summary: Summary) -> str:
    """The tree and the model."""
    settings = summary["settings"]
    shifts = " ".join(f"Shift {shift_phrase(one)}." for one in settings["shifts"]) or "No shift."
    if len(settings["shifts"]) > MOST_SHIFTS:
        shifts = f"{len(settings['shifts']):,} shifts, listed in regimes.csv."
    laws = "".join(f"{phrase}. " for phrase in law_phrases(settings))
    shared = "All regimes count their species together. " * settings["shared_diversity"]
    return setting_of(summary, f"{shifts} {laws}{shared}".strip())


def glossary(summary: Summary) -> str:
    counts = (
        " A rate that depends on diversity is given as it would be with no species, and K is the "
        "carrying capacity."
    )
    trends = (
        " A rate that varies is given as of today, and a positive slope of age means that it was "
        "higher."
    )
    return (
        f"{RATE_NAMES} and net their difference. M is the main clade, and a change is the shifted "
        f"rate minus its parent's.{trends * varies(summary)}{counts * ('diversity' in summary)} "
        f"{estimates_note(summary)}"
    )


def estimates_note(summary: Summary) -> str:
    if summary["method"] == "ml":
        return "Estimates maximise the likelihood, and intervals are from its profile."
    return (
        "Estimates are posterior means, intervals are equal-tailed, and ESS is the effective "
        "sample size."
    )


def setting_of(summary: Summary, model: str) -> str:
    tree, settings = summary["tree"], summary["settings"]
    stem = "" if settings["stem_age"] is None else f", stem age {settings['stem_age']:.6g}"
    return (
        f"{tree['tips']:,} tips, crown age {tree['crown_age']:.6g}. {model} "
        f"Condition '{settings['condition']}', {sampling_phrase(settings)}{stem}."
    )


def sampling_phrase(settings: Summary) -> str:
    if isinstance(missing := settings.get("missing"), dict):
        return "missing species " + ", ".join(f"{n:,} in {name}" for name, n in missing.items())
    if missing:
        return f"{missing:,} missing species"
    whole = _fraction(settings["sampling"])
    if not (fractions := [clade["fraction"] for clade in settings.get("clades", ())]):
        return f"sampling {whole}"
    known = sorted(fraction for fraction in fractions if not isinstance(fraction, str))
    parts = [" to ".join(dict.fromkeys(f"{end:.3g}" for end in known[:1] + known[-1:]))]
    parts.append("uncertain" * (len(known) < len(fractions)))
    clades = counted(len(fractions), "named clade")
    return f"sampling {' or '.join(filter(None, parts))} in {clades}, and {whole} elsewhere"


def _fraction(value: float | str) -> str:
    return "uncertain" if isinstance(value, str) else f"{value:g}"


def law_phrases(settings: Summary) -> list[str]:
    return [
        f"{rate}_{regime} {_law(law)}"
        for regime, pair in settings.get("rates", {}).items()
        for rate, law in pair.items()
        if _law(law)
    ]


def varies(summary: Summary) -> bool:
    return bool(law_phrases(summary["settings"]))


def _law(law: Summary) -> str:
    """Nothing for a constant rate."""
    known = {"constant": "", "exponential": "is exponential in age", "curve": "follows a curve"}
    ages = " and ".join(f"{age:.6g}" for age in law["breaks"])
    parts = [known.get(law["law"], f"follows {law['law']}"), ages and f"changes at age {ages}"]
    return " and ".join(filter(None, parts))


def shift_phrase(shift: Summary) -> str:
    end = f", with sampling {_fraction(shift['sampling'])}" if "sampling" in shift else ""
    if "lineage" in shift:
        where = _LINEAGES[shift["lineage"]]
        return f"{shift['name']} on {where} at age {shift['age']:.6g}{end}"
    youngest, oldest = shift["branch"]
    when = f"an unknown age from {youngest:.6g} to {oldest:.6g}"
    if shift["age"] is not None:
        when = f"age {shift['age']:.6g}"
    size = counted(shift["size"], "tip")
    nested = "" if shift["parent"] == "M" else f", inside {shift['parent']},"
    return f"{shift['name']}{nested} above {listing(shift['tips'])} ({size}) at {when}{end}"


def findings(summary: Summary) -> list[str]:
    found = [*_evidence(summary), *_net_rates(summary), *_lineage(summary), *_capacities(summary)]
    return (found or _first_estimate(summary)) + exemplars(summary)


def _first_estimate(summary: Summary) -> list[str]:
    """For a model that has no net rate to speak of."""
    free = [(name, row) for name, row in summary["parameters"].items() if "fixed" not in row]
    return [f"{name} is about {number(row['estimate'], summary)}." for name, row in free[:1]]


def exemplars(summary: Summary) -> list[str]:
    """A fraction is a chance, and a tip that was sure to be in the tree did not take it."""
    clades = summary["settings"].get("clades", ())
    lone = sum(clade["size"] == 1 and clade["fraction"] != 1 for clade in clades)
    if lone <= MANY_EXEMPLARS * summary["tree"]["tips"]:
        return []
    return [
        f"Caution: {lone:,} tips each stand alone for a larger clade. If every clade was given a "
        "tip by design, as in a tree of genera, speciation and extinction are both underestimated, "
        "by as much as half, and their intervals do not hold. Net rates suffer far less."
    ]


def _net_rates(summary: Summary) -> list[str]:
    derived = summary["derived"]
    if "net_M" not in derived:
        return []
    settings, sentences = summary["settings"], []
    subject = "Net diversification today" if varies(summary) else "Net diversification"
    if any("diversity" in law for pair in settings["rates"].values() for law in pair.values()):
        subject = "Net diversification without competitors"

    def net(regime: str) -> str:
        return number(derived[f"net_{regime}"]["estimate"], summary)

    for shift in settings["shifts"]:
        name, parent = shift["name"], shift["parent"]
        if not {f"net_{name}", f"net_{parent}", f"change_net_{name}"} <= set(derived):
            continue
        which = "the shift" if len(settings["shifts"]) == 1 else f"shift {name}"
        where = "the main clade" if parent == "M" else parent
        sentence = f"{subject} is {net(name)} after {which} and {net(parent)} in {where}."
        change = derived[f"change_net_{name}"]
        if "probability_positive" in change:
            chance = probability(change["probability_positive"])
            sentence += f" Given a shift, the probability that it was an increase is {chance}."
        sentences.append(sentence)
    if len(sentences) > MOST_SHIFTS:
        names = [one["name"] for one in settings["shifts"] if f"net_{one['name']}" in derived]
        names.sort(key=lambda name: derived[f"net_{name}"]["estimate"])
        return [
            f"{subject} is {net('M')} in the main clade. After the shifts it ranges from "
            f"{net(names[0])} in {names[0]} to {net(names[-1])} in {names[-1]}."
        ]
    return sentences or [f"{subject} in the main clade is {net('M')}."]


def _lineage(summary: Summary) -> list[str]:
    """Of a shift whose lineage was not named."""
    best = next(iter(summary.get("lineages", ())), None)
    if not best or not best["probability"]:
        return []
    chance, which = summary["unobserved_probability"], "one that left no tip"
    if best["probability"] >= chance:
        chance = best["probability"]
        which = f"that of {listing(best['tips'])} ({counted(best['size'], 'tip')})"
    return [
        f"Given a shift, its likeliest lineage is {which}, with probability {probability(chance)}."
    ]


def _capacities(summary: Summary) -> list[str]:
    sentences = []
    for name, row in summary["parameters"].items():
        if name.partition("_")[0] != "K" or "lower" not in row or "tied_to" in row:
            continue
        lower, upper, middle = row["lower"], row["upper"], row.get("median", row["estimate"])
        if math.isinf(upper):
            sentences.append(
                f"The tree puts {name} above {lower:,.0f} species, with no upper limit."
            )
        else:
            sentences.append(
                f"{name} is about {middle:,.0f} species ({summary['level']:.0%} interval "
                f"{lower:,.0f} to {upper:,.0f})."
                + " So wide an interval owes its upper end to the prior."
                * ("ess" in row and upper > 10 * middle)
            )
    return sentences


def claim(log_bayes_factor: float, what: str) -> str:
    for least, grade in _GRADES:
        if abs(log_bayes_factor) >= least:
            return (
                f"There is {grade} evidence {'for' if log_bayes_factor > 0 else 'against'} {what}"
            )
    return f"The tree says little for or against {what}"


def tested_change(summary: Summary) -> str:
    settings = summary["settings"]
    names = settings["only"] or [shift["name"] for shift in settings["shifts"]]
    what = "a shift" if names else "a change through time"
    if len(settings["shifts"]) > 1:
        what = f"the shift{'s' * (len(names) > 1)} {', '.join(names)}"
    rates = _CHANGES.get(settings["change"])
    return f"{what} in {rates}" if rates else "diversity dependence"


def _evidence(summary: Summary) -> list[str]:
    if "log_bayes_factor" not in summary:
        return []
    factor, ratio = summary["log_bayes_factor"], summary["likelihood_ratio"]
    settings, change = summary["settings"], tested_change(summary)
    p_value = ""
    if ratio["replicates"]:
        p_value = f", with p = {ratio['p_value']:.3g} from {ratio['replicates']:,} simulated trees"
    sentences = [
        f"{claim(factor, change)}: the log Bayes factor over {summary['null']} is {factor:.2f} "
        f"(numerical error {summary['log_bayes_factor_error']:.3f}). Twice the log-likelihood "
        f"ratio is {ratio['statistic']:.2f}{p_value}."
    ]
    if settings["change"] in _CHANGES and any("tips" in shift for shift in settings["shifts"]):
        sentences.append(
            "If you picked this clade by looking at the tree, that overstates the evidence. "
            "Use `shiftbayes scan`, which pays for looking at every branch."
        )
    return sentences
