"""What the figures share. They leave pyplot's state alone, and use no layout engine: it is slow."""

import io
import math
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from shiftbayes.errors import listing
from shiftbayes.report.contents import Floats, Summary, warnings_of
from shiftbayes.report.text import printable

WIDTH = 8.5  # inches, as are all lengths on the page
AGE = "Age before the present"
TITLES = {"speciation": "Speciation", "extinction": "Extinction", "net": "Net diversification"}
_RASTER_DPI = 250


def literal(text: str, longest: int = 40) -> str:
    """A user's text, so that Matplotlib reads no mathematics in it. A long one loses its middle."""
    if len(text := printable(text)) > longest:
        text = f"{text[: longest * 2 // 3]}…{text[-((longest - 1) // 3) :]}"
    return text.replace("$", r"\$")


def new_figure(summary: Summary | None, height: float) -> Figure:
    figure = Figure(figsize=(WIDTH, height))
    if summary and (marks := warnings_of(summary)):
        style: Any = {"color": "#C00000", "fontsize": 8, "weight": "bold"}
        figure.text(0.995, 1 - 0.03 / height, ", ".join(marks), ha="right", va="top", **style)
    return figure


def add_axes(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Measured from the figure's top left corner."""
    tall = figure.get_figheight()
    axes = figure.add_axes((left / WIDTH, 1 - (top + height) / tall, width / WIDTH, height / tall))
    axes.spines[["right", "top"]].set_visible(False)
    axes.tick_params(labelsize=8)
    for axis, length in ((axes.xaxis, width), (axes.yaxis, 1.5 * height)):
        ticks = MaxNLocator(min(9, 3 + int(length)), steps=[1, 2, 5, 10])
        axis.set_major_locator(ticks)
        axis.set_major_formatter("{x:,g}")
        axis.label.set_fontsize(9)
    # Left to itself, Matplotlib lays out every tick again to place the labels.
    axes.xaxis.set_label_coords(0.5, -0.27 / height)
    axes.yaxis.set_label_coords(-0.55 / width, 0.5)
    axes.set_title("", y=1)
    return axes


def panels(summary: Summary, count: int) -> tuple[Figure, list[Axes]]:
    """A grid of axes without a vertical scale, under room for a legend."""
    columns = 3 if count in (3, 5, 6, 9) else 2 if count <= 4 else 4
    width, height = (WIDTH - 0.1) / columns, 1.9 if columns == 2 else 1.55
    figure = new_figure(summary, 0.4 + height * math.ceil(count / columns))
    grid = []
    for place in range(count):
        row, column = divmod(place, columns)
        axes = add_axes(
            figure, 0.25 + column * width, 0.4 + row * height, width - 0.4, height - 0.6
        )
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
        grid.append(axes)
    return figure, grid


def add_legend(
    figure: Figure, entries: Mapping[str, Any], top: float = 0, columns: int = 5
) -> None:
    if entries:
        figure.legend(
            entries.values(),
            entries.keys(),
            loc="upper left",
            bbox_to_anchor=(0.01, 1 - top / figure.get_figheight()),
            ncols=columns,
            frameon=False,
            fontsize=8,
            columnspacing=1.2,
        )


def logarithmic(axis: Axis, span: float) -> None:
    """Plain numbers on a logarithmic axis whose ends differ by the factor `span`."""
    steps = (1, 2, 5) if span < 40 else (1, 3) if span < 300 else (1,)
    axis.set_major_locator(LogLocator(subs=steps, numticks=6))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_locator(NullLocator())


def strokes(points: Floats) -> Floats:
    """The x and y of one line with gaps, from an array by stroke, point and coordinate."""
    return np.hstack([points, np.full((len(points), 1, 2), np.nan)]).reshape(-1, 2).T


def rendered(figure: Figure, kind: str) -> bytes:
    """An SVG or a PDF whose text is text. The same figure gives the same bytes."""
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "shiftbayes", "pdf.fonttype": 42}
    content, undated = io.BytesIO(), {"Date" if kind == "svg" else "CreationDate": None}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        if kind == "pdf":  # an SVG's viewer chooses the fonts
            _find_fonts(figure)
        figure.savefig(content, format=kind, dpi=_RASTER_DPI, metadata=undated)
    return content.getvalue()


def _find_fonts(figure: Figure) -> None:
    """Fall back on installed fonts for the letters that the usual one lacks."""

    def lacking(letters: set[str], path: str) -> set[str]:
        font = font_manager.get_font(path)
        return {letter for letter in letters if not font.get_char_index(ord(letter))}

    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    letters = {letter for text in texts for letter in text.get_text()}
    missing, families = lacking(letters, font_manager.findfont(font_manager.FontProperties())), []
    for font in font_manager.fontManager.ttflist:
        usable = missing and font.style == "normal" and "Last Resort" not in font.name
        if usable and (left := lacking(missing, font.fname)) != missing:
            missing = left
            families.append(font.name)
    if missing:
        letters_shown = listing(sorted(missing))
        message = f"No installed font has {letters_shown}, so a PDF shows boxes. Use the SVG."
        warnings.warn(message, stacklevel=2)
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), *families])
