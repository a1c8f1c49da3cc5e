"""One estimate and interval from those of many trees, and the trees' share of the uncertainty."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from shiftbayes.inference.summary import LEVEL, spread_of
from shiftbayes.model.age_rules import Floats

Row = dict[str, Any]


def of_posteriors(draws: Floats, means: Floats, deviations: Floats) -> Row:
    """The even mixture of the trees' posteriors, from equally many `draws` of each.

    Its variance is the mean of theirs plus the variance of their means, which is the `tree_share`.
    """
    within, between = np.mean(deviations**2), means.var()
    moments = {"estimate": float(means.mean()), "sd": math.sqrt(within + between)}
    return spread_of(draws) | moments | _share(within, between)


def of_intervals(rows: Any, level: float = LEVEL, weights: Any = None) -> Row:
    """From `rows` of estimates, lower and upper ends. NaN stands for what a tree does not give.

    The estimate is the mean, or the median if one is infinite. Each tree's interval is read as a
    normal law with a width of its own on each side of the estimate, and the ends are those of the
    mixture. So equal trees give their own interval back, and a bound is never crossed.
    """
    estimates, lowers, uppers = rows
    weights = np.ones(len(estimates)) if weights is None else np.asarray(weights)
    if not (known := ~np.isnan(estimates)).any():
        return {"estimate": math.nan}
    middle = np.quantile(estimates[known], 0.5, method="inverted_cdf")
    if finite := np.isfinite(estimates[known]).all():
        middle += np.average(estimates[known] - middle, weights=weights[known])
    if not (known := known & ~np.isnan(lowers) & ~np.isnan(uppers)).any():
        return {"estimate": float(middle)}
    centres, lowers, uppers, weights = (one[known] for one in (estimates, lowers, uppers, weights))
    row, reach = {"estimate": float(middle)}, ndtri((1 + level) / 2)
    row["lower"] = _end(centres, lowers, uppers, weights, reach)
    row["upper"] = 0.0 - _end(-centres, -uppers, -lowers, weights, reach)
    if finite and np.isfinite([lowers, uppers]).all():
        within = np.average(((uppers - lowers) / (2 * reach)) ** 2, weights=weights)
        row |= _share(within, np.cov(centres, aweights=weights, ddof=0))
    return row


def range_of(values: Floats) -> Row:
    """The `median` over the trees, and the central range that holds at least 95% of them."""
    known = np.sort(values[~np.isnan(values)])
    if not len(known):
        return dict.fromkeys(("median", "lower", "upper"), math.nan)
    lower, upper = known[[len(known) // 40, -1 - len(known) // 40]].tolist()
    return {"median": float(np.median(known)), "lower": lower, "upper": upper}


def _share(within: Any, between: Any) -> Row:
    return {"tree_share": float(between / (within + between))} if within + between > 0 else {}


def _end(centres: Floats, lowers: Floats, uppers: Floats, weights: Floats, reach: float) -> float:
    """The lower end, which lies among the trees' own."""

    def too_high(end: float) -> bool:
        with np.errstate(divide="ignore", invalid="ignore"):
            widths = np.where(end < centres, centres - lowers, uppers - centres)
            scores = reach * (end - centres) / abs(widths)
        # An infinite estimate has no normal law, but its interval still says which side `end` is.
        outside = np.where(end < lowers, -np.inf, np.where(end > uppers, np.inf, 0.0))
        scores = np.where(np.isnan(scores), outside, scores)
        return bool(np.average(ndtr(scores), weights=weights) > ndtr(-reach))

    if np.average(lowers == -np.inf, weights=weights) > 2 * ndtr(-reach):
        return -math.inf
    ends = np.append(lowers[np.isfinite(lowers)], [] if np.isfinite(lowers).any() else lowers[0])
    low, high = ends.min(), ends.max()
    if low == high or too_high(low):
        return float(low)
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (low, middle) if too_high(middle) else (middle, high)
    return float(high)
