"""`report.html`: one self-contained page."""

import base64
from collections.abc import Sequence
from typing import Any

import jinja2

from shiftbayes.report.account import account_of
from shiftbayes.report.gallery import Plate
from shiftbayes.report.references import references_in
from shiftbayes.report.text import printable
from shiftbayes.results.results import Results

MOST_ROWS = 200


def report_html(results: Results, images: Sequence[tuple[Plate, bytes]]) -> str:
    """Each figure comes with its SVG. As an image that can run no script, whatever labels say."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("shiftbayes", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
    )
    account = account_of(results, most_rows=MOST_ROWS)
    return templates.get_template("page.html").render(
        summary=results.summary,
        account=account,
        images=[(plate, base64.b64encode(svg).decode()) for plate, svg in images],
        references=references_in(account.methods),
        has_tree=results.tree is not None,
    )


def _shown(value: Any) -> Any:
    return printable(value) if type(value) is str else value  # a subclass is the template's markup
