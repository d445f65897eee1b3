"""Lays the panels out: together in one figure, or one by one for the page."""

import io
import math
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from keras_topk.report import _tables
from keras_topk.report._panels import panels

_PANEL_WIDTH, _PANEL_HEIGHT = 4.2, 3.9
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


def _draw(data: dict[str, Any], new_figure: Callable[..., Figure]) -> Figure:
    chosen = panels(data)
    columns = 2 if len(chosen) in (2, 4) else 3
    rows = math.ceil(len(chosen) / columns)
    with matplotlib.rc_context(_STYLE):
        size = columns * _PANEL_WIDTH, rows * _PANEL_HEIGHT
        figure = new_figure(figsize=size, layout="constrained")
        figure.suptitle(_tables.overview(data))
        grid = figure.add_gridspec(rows, columns, wspace=0.06, hspace=0.06)
        for place, panel in enumerate(chosen):
            panel(figure.add_subplot(grid[place]))
    return figure


def _encode(figure: Figure, file_format: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context(_STYLE):
        figure.savefig(buffer, format=file_format, dpi=110, **options)
    return buffer.getvalue()


def in_pyplot(data: dict[str, Any]) -> Figure:
    from matplotlib import pyplot  # saving needs no window, so only this picks a display

    return _draw(data, pyplot.figure)


def as_bytes(data: dict[str, Any], file_format: str) -> bytes:
    return _encode(_draw(data, Figure), file_format)


def as_svg_panels(data: dict[str, Any]) -> list[tuple[str, str]]:
    """Each panel's title and `<svg>` element."""
    result = []
    for panel in panels(data):
        with matplotlib.rc_context(_STYLE):
            figure = Figure(figsize=(_PANEL_WIDTH, _PANEL_HEIGHT), layout="constrained")
            panel(axes := figure.add_subplot())
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser draws with its own fonts
            svg = _encode(figure, "svg", metadata=no_metadata).decode()
        result.append((axes.get_title(), svg[svg.index("<svg") :]))
    return result
