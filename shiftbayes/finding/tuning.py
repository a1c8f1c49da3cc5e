"""Fitting the guide to the tree, from its own draws, before any chain starts."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shiftbayes.finding.backbone import Backbone
from shiftbayes.finding.configuration import Configuration, Start
from shiftbayes.finding.count_prior import WEIGHT, log_parent_weight
from shiftbayes.finding.guide import Cells, Costs, Guide, Stretch
from shiftbayes.finding.pieces import Pieces, Region
from shiftbayes.finding.target import PriorTarget, Target
from shiftbayes.model.age_rules import Floats

ROUNDS, DRAWS, MOST_PRICES = 4, 40, 25
MOST_BONUSES, PROMISING, BONUS_DRAWS = 1000, 0.003, 8
LARGEST_BONUS = 2.5  # or nested shifts would each be paid for the same gain
TABLE_NUMBERS = 150_000_000  # a coarser grid of rates keeps a huge tree's table below this
REGION_SHIFTS, DIVISIONS = (0.4, 1.2, 2.5, 4.0), 8


class Tuned(NamedTuple):
    guide: Guide
    divisions: list[list[Region]]
    backbone: Backbone

    def draw(self, rng: np.random.Generator) -> Configuration:
        return draw_whole(self.guide, rng)


def draw_whole(guide: Guide, rng: np.random.Generator) -> Configuration:
    origin = Start(guide.pieces, -1, float(guide.pieces.old[0]))
    main, shifts = guide.draw(guide.pieces.whole, origin, None, rng, {})
    return Configuration({origin: main} | shifts)


def tune(target: Target, rng: np.random.Generator, report: Callable[[int, int], None]) -> Tuned:
    """Each round refines the grid where regimes lie, and resets each piece's costs."""
    setting = target.setting
    pieces, plane = Pieces(setting), setting.main_prior.plane.joined(setting.shifted_prior.plane)
    wide = np.hstack([plane.point(*p.draws) for p in (setting.main_prior, setting.shifted_prior)])
    size = min(2304 if setting.tree.tips > 300 else 1152, TABLE_NUMBERS // len(pieces))
    shape = round(np.sqrt(16 * size / 9)), int(np.sqrt(9 * size / 16))

    # The first costs are too low, so that no arrangement is missed for want of being tried.
    lengths = (pieces.old - pieces.young) / setting.origin_age
    lineages = np.searchsorted(-setting.births, -pieces.young).clip(1)
    usual, bonus, points = -0.7 * np.log(lineages), np.zeros(len(pieces)), wide
    with np.errstate(divide="ignore"):
        log_lengths, count = np.log(lengths), 1.0
    for done in range(ROUNDS):
        report(done, ROUNDS)
        edges = map(_edges, wide, points, shape, (-np.inf, 0.0))
        alone = log_lengths + np.log(target.count_prior.step(count))
        costs = Costs(alone + usual, alone, bonus)
        guide = None  # frees the last table first
        guide = Guide(
            setting, pieces, Cells(plane, *edges), costs, flat=isinstance(target, PriorTarget)
        )
        drawn = [draw_whole(guide, rng) for _ in range(DRAWS)]
        count = float(np.mean([len(one.starts) - 1 for one in drawn]))
        chances, weighted, taxes = np.mean([_costs(guide, target, one) for one in drawn], axis=0)
        usual, bonus = (weighted + 1e-30 * usual) / (chances + 1e-30), np.zeros(len(pieces))
        if 0 < done < ROUNDS - 1:
            # A large clade's bonus may be all that it lacks.
            promise = np.bincount(pieces.nodes, chances) * setting.tree.clade_sizes
            for node in np.argsort(-promise)[: min(MOST_BONUSES, np.sum(promise > PROMISING))]:
                own = slice(*pieces.firsts[node : node + 2])
                piece = own.start + int(chances[own].argmax())
                logs = [_log_bonus(guide, target, piece, taxes, rng) for _ in range(BONUS_DRAWS)]
                bonus[own] = min(float(np.mean(logs)), LARGEST_BONUS)
        points = _around_regimes(target, drawn, rng)
    assert guide is not None
    sizes = DIVISIONS * REGION_SHIFTS
    if count > target.count_prior.most:
        guide, drawn = _priced(guide, target, rng)
        chances = np.mean([_costs(guide, target, one)[0] for one in drawn], axis=0)
    divisions = [pieces.divided(chances, most, rng) for most in sizes]
    if count > target.count_prior.most / 2:
        # At the cap, a shift can come only where another goes, however far away that is.
        divisions += [[pieces.whole]] * len(divisions)
    return Tuned(guide, divisions, Backbone(target, guide, chances))


def _priced(
    guide: Guide, target: Target, rng: np.random.Generator
) -> tuple[Guide, list[Configuration]]:
    """The guide with a price on every shift, at which it draws about as many as the cap allows."""
    cheap, dear, most, costs = 0.0, math.inf, target.count_prior.most, guide.costs
    for _ in range(MOST_PRICES):
        price = 2 * cheap + 1 if math.isinf(dear) else (cheap + dear) / 2
        priced = Costs(costs.usual - price, costs.alone - price, costs.bonus, price)
        guide = Guide(
            target.setting, guide.pieces, guide.cells, priced, flat=isinstance(target, PriorTarget)
        )
        drawn = [draw_whole(guide, rng) for _ in range(DRAWS)]
        excess = np.mean([len(one.starts) - 1 for one in drawn]) - most
        if -0.3 <= excess <= 0.3:
            break
        cheap, dear = (price, dear) if excess > 0 else (cheap, price)
    return guide, drawn


def _edges(wide: Floats, points: Floats, count: int, lowest: float) -> Floats:
    """Quantiles of a mixture of the prior's draws and the `points`, with wide outer cells."""
    ends = np.quantile(wide, [0.001, 0.999])
    ends += np.diff(ends) * [-0.15, 0.15]
    ends = np.array([max(min(ends[0], points.min()), lowest), max(ends[1], points.max())])
    ends[0] = lowest if np.isfinite(lowest) else ends[0]
    places = np.unique(
        np.concatenate([np.linspace(ends[0], ends[1], 200), points[::7]]).clip(*ends)
    )
    below = sum(w * np.sort(p).searchsorted(places) / len(p) for w, p in ((1.5, wide), (6, points)))
    below += 1.5 * (places - ends[0]) / np.diff(ends)
    return np.interp(np.linspace(below[0], below[-1], count + 1), below, places)


def _around_regimes(target: Target, drawn: list[Configuration], rng: np.random.Generator) -> Floats:
    """Points near the rates of the regimes, mostly the large ones, whose posteriors are narrow."""
    found = [(*r[2:4], 1 + target.count_splits(c, s)) for c in drawn for s, r in c.rates.items()]
    x, y, sizes = np.array(found).T
    picks = rng.choice(len(sizes), 4000, p=sizes**0.5 / np.sum(sizes**0.5))
    scatter = rng.standard_t(2, (2, len(picks))) * 1.5 / np.sqrt(sizes[picks] + 8) * [[1], [3]]
    x, y = np.array([x, y])[:, picks] + scatter.clip(-1, 1)
    return np.array([x, abs(y)])


def _log_bonus(
    guide: Guide, target: Target, piece: int, taxes: Floats, rng: np.random.Generator
) -> float:
    """One draw of how far the usual costs underrate a shift. Its lineages stop paying their tax."""
    start, children, reached, logs = guide.draw_regime_alone(piece, rng)
    at = [child.piece for child in children]
    usual = np.sum(guide.costs.usual[at] - guide.costs.alone[at])
    real = (
        log_parent_weight(len(at))
        - np.log((WEIGHT + 1) * target.terms.lineages(start, children)).sum()
    )
    return float(reached @ (logs + taxes[piece : start.stop]) + real - usual)


def _costs(guide: Guide, target: Target, drawn: Configuration) -> Floats:
    """Three rows by piece: its chance of a shift in this draw; that times the shift's log cost; and
    the tax that its lineage lays on its regime's shifts, as one of their N.
    """
    pieces, found = guide.pieces, np.zeros((3, len(guide.pieces)))
    count = len(drawn.starts) - 1
    each = (count + 1) / ((WEIGHT + 1) * count + WEIGHT)
    for start, rates in drawn.rates.items():
        first, children = max(start.piece, 0), drawn.children[start]
        if len(children) > max(2, target.count_splits(drawn, start) - 1):
            continue  # it is drained
        stretch = Stretch(pieces.whole, first, start.stop, start)
        odds = guide.odds(stretch, guide.cells.nearest(rates))
        reached, others = np.ones(len(odds), bool), np.full(len(odds), len(children))
        for child in children:
            reached[child.piece + 1 - first : child.stop - first] = False
            others[child.piece - first] -= 1
        own = first + np.flatnonzero(reached)
        lost = np.sort([child.age for child in children])
        lineages = target.terms.crossing(start, children, pieces.middles[own], pieces.nodes[own])
        chances = odds[reached] / (1 + odds[reached])
        found[0, own] += chances
        taxes = np.append(0, np.cumsum(1 / target.terms.lineages(start, children)))
        found[2, own] += np.diff(
            taxes[lost.searchsorted([pieces.young[own], pieces.old[own]])], axis=0
        )[0]
        found[1, own] += chances * np.log(each * (others[reached] + WEIGHT) / lineages.clip(1))
    return found
