"""`report.html`: one self-contained page."""

import base64
import io
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from shiftbayes.conditions import CONDITIONS
from shiftbayes.model.missing import total_missing
from shiftbayes.model.model import Model
from shiftbayes.report import sentences
from shiftbayes.report.figures import (
    diversity_figure,
    posterior_figure,
    predictive_figure,
    rates_figure,
)
from shiftbayes.report.tree_figure import tree_figure

if TYPE_CHECKING:
    from xarray import DataTree


def page_from(template: str, **fields: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("shiftbayes", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return templates.get_template(template).render(**fields)


def report_html(model: Model, result: Mapping[str, Any], posterior: "DataTree | None") -> str:
    return page_from(
        "fit.html",
        result=result,
        **sentences.account(result)._asdict(),
        predictive_image=image_of(predictive_figure(result)) if "predictive" in result else None,
        diversity_image=image_of(diversity_figure(model, result["diversity"]))
        if "diversity" in result
        else None,
        equations=_equations(model),
        conditioned_on=CONDITIONS[model.condition].replace(
            "sampled", "living" if total_missing(model.missing) else "sampled"
        ),
        rates_image=image_of(rates_figure(model, result, posterior)) if model.varies else None,
        tree_image=image_of(tree_figure(model, result)),
        posterior_image=None
        if posterior is None
        else image_of(posterior_figure(model, posterior, result)),
    )


def _equations(model: Model) -> str:
    if model.likelihood != "corrected":
        return "eqs. 1-5, which they show to be wrong"
    if model.hidden_species:
        return "eqs. E1-E7, which follow the number of hidden species as in Etienne et al. (2012)"
    if shift := model.unmapped_shift:
        return {"observed": "eq. 21", "unobserved": "eq. 22", "any": "eq. 23"}[shift.lineage]
    if len(model.shifts) > 1:
        return "eq. C10 for each regime"
    return "eq. 14" if model.shifts else "eq. B4, which is that of Nee et al. (1994)"


def image_of(figure: Figure) -> str:
    """An SVG as a data address. As an image it can run no script, whatever the labels say."""
    svg = io.BytesIO()
    # The browser draws the text, so a glyph that Matplotlib's font lacks does not matter.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
