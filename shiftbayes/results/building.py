"""From any analysis to its `Results`."""

from typing import TYPE_CHECKING, Any

from shiftbayes.errors import InputError
from shiftbayes.inference.bootstrap import Bootstrap
from shiftbayes.inference.diversity import diversity_through_time
from shiftbayes.inference.maximum_likelihood import Maximum
from shiftbayes.inference.shift_test import ShiftTest
from shiftbayes.inference.summary import Summarized, summarize, with_test
from shiftbayes.model.model import Model
from shiftbayes.results.curves import through_time
from shiftbayes.results.fitted import Fitted
from shiftbayes.results.parts import Parts
from shiftbayes.results.results import Results
from shiftbayes.results.shifted import parts_of_shifts
from shiftbayes.trees.dated_tree import DatedTree

# Not at run time, since a maximum needs none of these slow imports.
if TYPE_CHECKING:
    from xarray import DataTree

    from shiftbayes.finding.scan import Scan
    from shiftbayes.finding.search import Search


def results_of(
    fit: "DataTree | Maximum | Bootstrap | Scan | Search",
    model: Model | None = None,
    *,
    test: ShiftTest | None = None,
) -> Results:
    """The rates on each branch, at each tip, in each regime and through time.

    A branch's rate is the time-average along it, and a tip's or a regime's is today's. The rate
    through time is the mean over the tree's lineages at each age. All are posterior means, or
    values at the maximum, where they are NaN if they depend on a parameter that is not identified.

    Args:
        fit: What `sample`, `maximize`, `bootstrap`, `scan` or `search` returned.
        model: The one that was fitted. A scan or a search needs none.
        test: A test of the model whose posterior `fit` is, to be summarised with it.

    Raises:
        InputError: The model is missing, or is not the one that was fitted.
    """
    posterior: Any = (
        fit if hasattr(fit, "children") and "record" in getattr(fit, "attrs", ()) else None
    )
    if test is not None and not (isinstance(test, ShiftTest) and posterior is not None):
        raise InputError("`test` takes what `test` returned, beside the posterior of its model.")
    if posterior is None and isinstance(fit, Summarized) and hasattr(fit, "setting"):
        return _of_places(fit)
    if posterior is None and not isinstance(fit, Maximum | Bootstrap):
        raise InputError(
            "results_of takes what sample, maximize, bootstrap, scan or search returned, not "
            f"this {type(fit).__name__}."
        )
    model = test.model if model is None and test else model
    if not isinstance(model, Model):
        raise InputError(
            "A fit does not hold its tree. Give its model too: results_of(fit, model)."
        )
    best: Any = fit.maximum if isinstance(fit, Bootstrap) else fit
    fitted = Fitted(best, model)
    summary = with_test(summarize(fit), test) if test else summarize(fit)
    if model.dependent and fitted.identified:
        given = fitted.maximum.params if fitted.maximum else posterior
        summary["diversity"] = diversity_through_time(fitted.refined, given)
    if not model.states:
        return _assembled(summary, model.tree, parts_of_shifts(fitted), posterior)
    from shiftbayes.results.states import parts_of_states  # its ODE library is slow to load

    return _assembled(summary, model.tree, parts_of_states(fitted), posterior)


def _of_places(found: Any) -> Results:
    from shiftbayes.results.found import parts_of_scan, parts_of_search

    if found.summary["method"] == "scan":
        return _assembled(found.summary, found.setting.tree, parts_of_scan(found), None)
    return _assembled(found.summary, found.setting.tree, parts_of_search(found), found.posterior)


def _assembled(
    summary: dict[str, Any], tree: DatedTree, parts: Parts, posterior: "DataTree | None"
) -> Results:
    rates = through_time(parts.curves) | ({"note": parts.note} if parts.note else {})
    summary = summary | {"rates_through_time": rates, "regimes": parts.regimes}
    return Results(summary, tree, parts.branches, parts.tips, posterior, curves=parts.curves)
