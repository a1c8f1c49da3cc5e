"""The rates of a scan or a search."""

from typing import Any

import numpy as np

from shiftbayes.finding.averages import curve_ages, rate_curves
from shiftbayes.finding.bands import band, named, with_net
from shiftbayes.finding.scan import Scan
from shiftbayes.finding.search import Search
from shiftbayes.model.shift import MAIN
from shiftbayes.results.parts import Parts
from shiftbayes.results.regime_rows import Row, regime_row, with_clades
from shiftbayes.results.results import WHOLE_TREE, Curves
from shiftbayes.trees.clades import common_ancestor


def parts_of_search(search: Search) -> Parts:
    draws = search.draws
    rates = with_net(np.array([draws.speciation, draws.extinction]))
    rows = _rows(search, lambda node: list(map(band, rates[:, draws.nodes == node])))
    curves = {WHOLE_TREE: Curves(*rate_curves(search.setting, draws))}
    return Parts(dict(search.branches), dict(search.tips), curves, rows)


def parts_of_scan(scan: Scan) -> Parts:
    tree, ages = scan.setting.tree, curve_ages(scan.setting.origin_age)
    return Parts(
        scan.branches | named(np.full((3, len(tree.ages)), np.nan)),
        named(np.full((3, tree.tips), np.nan)),
        {WHOLE_TREE: Curves(ages, np.full((1, 3, len(ages)), np.nan))},
        _rows(scan, lambda _: [{"estimate": np.nan} for _ in range(3)]),
    )


def _rows(found: Scan | Search, rates_of: Any) -> list[Row]:
    """`rates_of` a node are those after a shift on its branch; of -1, the main regime's."""
    tree, rows = found.setting.tree, [regime_row(MAIN, rates_of(-1))]
    supported = {
        common_ancestor(tree, one.tips): (f"S{place}", one)
        for place, one in enumerate(found.candidates, 1)
        if one.supported
    }
    for node, (name, one) in supported.items():
        around = [other for other in supported if other < node < tree.clade_stops[other]]
        place = {"parent": supported[max(around)][0] if around else MAIN, "node": node}
        place |= {"age": dict(one.age), "probability": one.probability}
        rows.append(regime_row(name, rates_of(node), **place))
    return with_clades(rows, tree)
