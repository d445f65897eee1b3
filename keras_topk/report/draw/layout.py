"""Lays the panels out: together in one figure, or one by one for the page."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from keras_topk.report.draw import marks as _marks
from keras_topk.report.draw.panels import panels
from keras_topk.report.text import sentences as _words
from keras_topk.report.text import tables as _tables

_PANEL_WIDTH, _PANEL_HEIGHT = 4.2, 4.1
_STYLE: dict[Any, Any] = {
    # The panels' colours need a white ground, whatever style the user has set.
    **{key: value for key, value in matplotlib.rcParamsDefault.items() if key.endswith("color")},
    # Class names are drawn as typed, and stay text in SVG and PDF.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
}


def _draw_panel(panel: _marks.Panel, axes: Axes) -> None:
    panel.draw(axes)
    # The definition goes between the title and whatever the panel has on top.
    height = 27 if axes.child_axes else 4
    place: _marks.Style = {
        "xy": (0.5, 1),
        "xycoords": "axes fraction",
        "textcoords": "offset points",
    }
    small: _marks.Style = {"ha": "center", "va": "bottom", "fontsize": 7.5, "color": _marks.DARK}
    axes.annotate(panel.definition, xytext=(0, height), **place | small)
    axes.set_title(panel.title, y=1, pad=height + 15)


def _draw(
    data: dict[str, Any], new_figure: Callable[..., Figure], names: Iterable[str] | None = None
) -> Figure:
    chosen = panels(data, names)
    columns = 2 if len(chosen) == 4 else min(len(chosen), 3)
    rows = math.ceil(len(chosen) / columns)
    text = [*_words.sentences(data), _tables.overview(data)] if names is None else []
    lines = [line for sentence in text for line in textwrap.wrap(sentence, 52 * columns)]
    with matplotlib.rc_context(_STYLE):
        size = columns * _PANEL_WIDTH, rows * _PANEL_HEIGHT + 0.2 * len(lines)
        figure = new_figure(figsize=size, layout="constrained")
        if lines:
            figure.suptitle("\n".join(lines), x=0.01, ha="left", fontsize=10, linespacing=1.4)
        grid = figure.add_gridspec(rows, columns, wspace=0.06, hspace=0.06)
        for place, panel in enumerate(chosen):
            _draw_panel(panel, figure.add_subplot(grid[place]))
    return figure


def _encode(figure: Figure, file_format: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context(_STYLE):
        figure.savefig(buffer, format=file_format, dpi=110, **options)
    return buffer.getvalue()


def in_pyplot(data: dict[str, Any], names: Iterable[str] | None) -> Figure:
    from matplotlib import pyplot  # saving needs no window, so only this picks a display

    return _draw(data, pyplot.figure, names)


def as_bytes(data: dict[str, Any], file_format: str) -> bytes:
    return _encode(_draw(data, Figure), file_format)


def as_svg_panels(data: dict[str, Any]) -> list[tuple[str, str]]:
    """Each panel's title and `<svg>` element."""
    result = []
    for panel in panels(data):
        with matplotlib.rc_context(_STYLE):
            figure = Figure(figsize=(_PANEL_WIDTH, _PANEL_HEIGHT), layout="constrained")
            _draw_panel(panel, figure.add_subplot())
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser draws with its own fonts
            svg = _encode(figure, "svg", metadata=no_metadata).decode()
        result.append((panel.title, svg[svg.index("<svg") :]))
    return result
