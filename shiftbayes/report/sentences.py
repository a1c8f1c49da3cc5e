"""A result in plain sentences."""

from collections.abc import Mapping
from typing import Any

from shiftbayes.errors import listing
from shiftbayes.report.tables import number, probability


def question(result: Mapping[str, Any]) -> str:
    """The tree and the model."""
    tree, settings = result["tree"], result["settings"]
    parts = [f"{tree['tips']:,} tips, crown age {tree['crown_age']:.6g}."]
    for shift in settings["shifts"]:
        youngest, oldest = shift["branch"]
        when = f"an unknown age from {youngest:.6g} to {oldest:.6g}"
        if shift["age"] is not None:
            when = f"age {shift['age']:.6g}"
        size = f"{shift['size']:,} tip{'s' * (shift['size'] > 1)}"
        parts.append(f"Shift {shift['name']} above {listing(shift['tips'])} ({size}) at {when}.")
    if not settings["shifts"]:
        parts.append("No shift.")
    stem = "" if settings["stem_age"] is None else f", stem age {settings['stem_age']:.6g}"
    parts.append(f"Condition '{settings['condition']}', sampling {settings['sampling']:g}{stem}.")
    return " ".join(parts)


def finding(result: Mapping[str, Any]) -> str:
    """The estimates of net diversification; nothing if they cannot be trusted."""
    derived = result["derived"]
    if not result["converged"] or "net_M" not in derived:
        return ""
    main = number(derived["net_M"]["estimate"], result)
    sentences = []
    for shift in result["settings"]["shifts"]:
        net, change = (
            derived.get(f"net_{shift['name']}"),
            derived.get(f"change_net_{shift['name']}"),
        )
        if net is None or change is None:
            continue
        sentences.append(
            f"Net diversification is {number(net['estimate'], result)} in the shifted clade and "
            f"{main} in the main clade."
        )
        if "probability_positive" in change:
            sentences.append(
                "Given a shift there, the probability that it was an increase is "
                f"{probability(change['probability_positive'])}."
            )
    return " ".join(sentences) or f"Net diversification in the main clade is {main}."
