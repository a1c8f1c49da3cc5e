"""The rates of a scan or a search."""

from typing import Any

import numpy as np

from shiftbayes.finding.averages import rate_curves
from shiftbayes.finding.bands import band, named, with_net
from shiftbayes.finding.scan import Scan
from shiftbayes.finding.search import Search
from shiftbayes.model.shift import MAIN
from shiftbayes.results.parts import Parts, tip_columns
from shiftbayes.results.regime_rows import Row, regime_row, with_clades
from shiftbayes.results.results import WHOLE_TREE, Curves
from shiftbayes.trees.clades import common_ancestor

SCAN_NOTE = "These curves come from a few hundred draws. The scan's other numbers are integrals."


def parts_of_search(search: Search) -> Parts:
    draws = search.draws
    rates = with_net(np.array([draws.speciation, draws.extinction]))
    # Of two shifts on one branch, the younger's regime is the one that reaches the clade.
    reaching = np.ones(len(draws.nodes), bool)
    reaching[draws.parents[(draws.nodes >= 0) & (draws.nodes[draws.parents] == draws.nodes)]] = (
        False
    )
    rows = _rows(search, lambda node: list(map(band, rates[:, reaching & (draws.nodes == node)])))
    curves = {WHOLE_TREE: Curves(*rate_curves(search.setting, draws))}
    return Parts(dict(search.branches), dict(search.tips), curves, rows)


def parts_of_scan(scan: Scan) -> Parts:
    rates = scan.rates
    rows = _rows(scan, lambda node: rates.main if node < 0 else rates.shifted)
    branches, tips = scan.branches | named(rates.branches), tip_columns(rates.tips, spread=True)
    return Parts(branches, tips, {WHOLE_TREE: Curves(*rates.curves)}, rows, SCAN_NOTE)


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
