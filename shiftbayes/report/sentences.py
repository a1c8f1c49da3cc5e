"""A result in plain sentences."""

import math
from typing import NamedTuple

from shiftbayes.errors import listing
from shiftbayes.report.tables import Result, Table, number, probability, tables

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
MANY_EXEMPLARS = 0.1  # of the tips
# Kass and Raftery's (1995) grades, at Bayes factors of 150, 20 and 3.
_GRADES = ((math.log(150), "very strong"), (math.log(20), "strong"), (math.log(3), "positive"))


class Account(NamedTuple):
    """What the terminal and the page both say."""

    question: str
    tables: list[Table]
    findings: list[str]
    caution: str


def account(result: Result) -> Account:
    return Account(_question(result), tables(result), _findings(result), _caution(result))


def _caution(result: Result) -> str:
    """The label that every output of an uncorrected likelihood carries."""
    kind = result["settings"]["likelihood"]
    if kind == "corrected":
        return ""
    return (
        f"UNCORRECTED: these numbers are from the D-E likelihood ('{kind}'), which Laudanno et al. "
        "(2021) showed to be wrong. They are for comparison only."
    )


def _question(result: Result) -> str:
    """The tree and the model."""
    settings = result["settings"]
    shifts = " ".join(map(_shift, settings["shifts"])) or "No shift."
    laws = "".join(
        f"{rate}_{regime} {_law(law)}. "
        for regime, pair in settings["rates"].items()
        for rate, law in pair.items()
        if _law(law)
    )
    shared = "All regimes count their species together. " * settings["shared_diversity"]
    return setting_of(result, f"{shifts} {laws}{shared}".strip())


def setting_of(result: Result, model: str) -> str:
    tree, settings = result["tree"], result["settings"]
    stem = "" if settings["stem_age"] is None else f", stem age {settings['stem_age']:.6g}"
    sampling, missing = _sampling(settings), settings.get("missing")
    if isinstance(missing, dict):
        sampling = "missing species " + ", ".join(f"{n:,} in {name}" for name, n in missing.items())
    elif missing:
        sampling = f"{missing:,} missing species"
    return (
        f"{tree['tips']:,} tips, crown age {tree['crown_age']:.6g}. {model} "
        f"Condition '{settings['condition']}', {sampling}{stem}."
    )


def _sampling(settings: Result) -> str:
    whole = _fraction(settings["sampling"])
    if not (fractions := [clade["fraction"] for clade in settings.get("clades", ())]):
        return f"sampling {whole}"
    known = sorted(fraction for fraction in fractions if not isinstance(fraction, str))
    parts = [" to ".join(dict.fromkeys(f"{end:.3g}" for end in known[:1] + known[-1:]))]
    parts.append("uncertain" * (len(known) < len(fractions)))
    clades = f"{len(fractions):,} named clade{'s' * (len(fractions) > 1)}"
    return f"sampling {' or '.join(filter(None, parts))} in {clades}, and {whole} elsewhere"


def _fraction(value: float | str) -> str:
    return "uncertain" if isinstance(value, str) else f"{value:g}"


def _law(law: Result) -> str:
    """Nothing for a constant rate."""
    known = {"constant": "", "exponential": "is exponential in age", "curve": "follows a curve"}
    ages = " and ".join(f"{age:.6g}" for age in law["breaks"])
    parts = [known.get(law["law"], f"follows {law['law']}"), ages and f"changes at age {ages}"]
    return " and ".join(filter(None, parts))


def _shift(shift: Result) -> str:
    end = f", with sampling {_fraction(shift['sampling'])}." if "sampling" in shift else "."
    if "lineage" in shift:
        where = _LINEAGES[shift["lineage"]]
        return f"Shift {shift['name']} on {where} at age {shift['age']:.6g}{end}"
    youngest, oldest = shift["branch"]
    when = f"an unknown age from {youngest:.6g} to {oldest:.6g}"
    if shift["age"] is not None:
        when = f"age {shift['age']:.6g}"
    size = f"{shift['size']:,} tip{'s' * (shift['size'] > 1)}"
    nested = "" if shift["parent"] == "M" else f", inside {shift['parent']},"
    return f"Shift {shift['name']}{nested} above {listing(shift['tips'])} ({size}) at {when}{end}"


def _findings(result: Result) -> list[str]:
    """What was found; nothing if the run cannot be trusted."""
    if not result["converged"]:
        return []
    return [*_evidence(result), *_net_rates(result), *_capacities(result), *exemplars(result)]


def exemplars(result: Result) -> list[str]:
    """A fraction is a chance, and a tip that was sure to be in the tree did not take it."""
    clades = result["settings"].get("clades", ())
    lone = sum(clade["size"] == 1 and clade["fraction"] != 1 for clade in clades)
    if lone <= MANY_EXEMPLARS * result["tree"]["tips"]:
        return []
    return [
        f"Caution: {lone:,} tips each stand alone for a larger clade. If every clade was given a "
        "tip by design, as in a tree of genera, speciation and extinction are both underestimated, "
        "by as much as half, and their intervals do not hold. Net rates suffer far less."
    ]


def _net_rates(result: Result) -> list[str]:
    derived = result["derived"]
    if "net_M" not in derived:
        return []
    settings, sentences = result["settings"], []
    varies = any(_law(law) for pair in settings["rates"].values() for law in pair.values())
    subject = "Net diversification today" if varies else "Net diversification"
    if any("diversity" in law for pair in settings["rates"].values() for law in pair.values()):
        subject = "Net diversification without competitors"

    def net(regime: str) -> str:
        return number(derived[f"net_{regime}"]["estimate"], result)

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
    return sentences or [f"{subject} in the main clade is {net('M')}."]


def _capacities(result: Result) -> list[str]:
    sentences = []
    for name, row in result["parameters"].items():
        if name.partition("_")[0] != "K" or "lower" not in row or "tied_to" in row:
            continue
        lower, upper, middle = row["lower"], row["upper"], row.get("median", row["estimate"])
        if math.isinf(upper):
            sentences.append(
                f"The tree puts {name} above {lower:,.0f} species, with no upper limit."
            )
        else:
            sentences.append(
                f"{name} is about {middle:,.0f} species ({result['level']:.0%} interval "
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


def _evidence(result: Result) -> list[str]:
    if "log_bayes_factor" not in result:
        return []
    factor, ratio = result["log_bayes_factor"], result["likelihood_ratio"]
    settings = result["settings"]
    names = settings["only"] or [shift["name"] for shift in settings["shifts"]]
    what = "a shift" if names else "a change through time"
    if len(settings["shifts"]) > 1:
        what = f"the shift{'s' * (len(names) > 1)} {', '.join(names)}"
    rates = _CHANGES.get(settings["change"])
    change = f"{what} in {rates}" if rates else "diversity dependence"
    p_value = ""
    if ratio["replicates"]:
        p_value = f", with p = {ratio['p_value']:.3g} from {ratio['replicates']:,} simulated trees"
    sentences = [
        f"{claim(factor, change)}: the log Bayes factor over {result['null']} is {factor:.2f} "
        f"(numerical error {result['log_bayes_factor_error']:.3f}). Twice the log-likelihood "
        f"ratio is {ratio['statistic']:.2f}{p_value}."
    ]
    if rates and any("tips" in shift for shift in settings["shifts"]):
        sentences.append(
            "If you picked this clade by looking at the tree, that overstates the evidence. "
            "Use `shiftbayes scan`, which pays for looking at every branch."
        )
    return sentences
