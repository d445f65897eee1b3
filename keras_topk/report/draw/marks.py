"""The colours, markers and small parts that the panels share."""

import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from keras_topk.report.compute.figures import FIGURES
from keras_topk.report.text.formats import Data

Style = dict[str, Any]
DARK, LIGHT = "#555555", "#CCCCCC"
FEW_ROWS = 10


class Panel(NamedTuple):
    question: str | None  # its section of the page; with None, it is drawn only on request
    title: str
    definition: str
    draw: Callable[[Axes], None]
    is_minor: bool = False  # folded away on the page, even where there is room for it
    height: float = 3.4  # in inches, without the title


def _style(colour_and_marker: str, **more: Any) -> Style:
    color, marker = colour_and_marker.split()
    return {"color": color, "marker": marker, "markersize": 5, **more}


SPARE_STYLES = [*map(_style, ["#000000 *", "#AA4499 x", "#44AA99 +", "#997700 1", "#6699CC 2"])]
# What a figure is held against is grey.
REFERENCE = _style(f"{DARK} o", markerfacecolor="white", markersize=3.5)
CONSTANT = _style(f"{DARK} ^", markerfacecolor="white", markersize=4)
VOTERS = _style(f"{DARK} v", markersize=4)


def style_of(key: str, spare: int | None = None) -> Style:
    """A figure's own style, else a spare one: that numbered, or the same one in every panel."""
    if key in FIGURES and FIGURES[key].style:
        return _style(FIGURES[key].style)
    spare = zlib.crc32(ascii(key).encode()) if spare is None else spare
    return SPARE_STYLES[spare % len(SPARE_STYLES)]


def legend(axes: Axes, handles: dict[str, Any]) -> None:
    if handles:
        columns = max(1, min(3, 60 // (max(map(len, handles)) + 6)))
        place: Style = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4.4}
        axes.legend(handles.values(), handles, ncols=columns, columnspacing=1, **place)


def few_ticks(axis: Any, as_percent: bool = False, symbol: str = "%") -> None:
    axis.set_major_locator(MaxNLocator(6 if as_percent else 5, steps=[1, 2, 5, 10]))
    if as_percent:
        axis.set_major_formatter(PercentFormatter(1, symbol=symbol))


def estimates(figures: Sequence[Data]) -> tuple[np.ndarray, np.ndarray]:
    """Values, and how far their intervals reach below and above."""
    values = np.array([figure["value"] for figure in figures], float)
    bounds = np.array([figure.get("interval") or [math.nan] * 2 for figure in figures])
    return values, np.abs(bounds.reshape(-1, 2).T - values)


def dot(axes: Axes, figure: Data, line: float, style: Style) -> Any:
    value, reach = estimates([figure])
    return axes.errorbar(value, [line], xerr=reach, linestyle="", linewidth=1.2, **style)


def binned_curve(
    axes: Axes, places: Sequence[float], bins: Sequence[Data], label: str, style: Style
) -> dict[str, Any]:
    """Joins the bins that have enough rows, and returns the legend's handles.

    Two rows that agree have an interval of no width, so a small bin is drawn faint and apart.
    """
    x, rows = np.array(places, float), np.array([group["rows"] for group in bins])
    values, reach = estimates(bins)
    full, few = rows >= FEW_ROWS, (rows > 0) & (rows < FEW_ROWS)
    curve = axes.errorbar(x[full], values[full], reach[:, full], linewidth=1, **style)
    handles: dict[str, Any] = {label: curve}
    if few.any():
        axes.vlines(x[few], 0, 1, LIGHT, ":", linewidth=0.8, zorder=0)
        faint: Style = style | {"markerfacecolor": "none", "alpha": 0.45, "linestyle": ""}
        (handles[f"Under {FEW_ROWS} rows"],) = axes.plot(x[few], values[few], **faint)
    axes.set_ylim(-0.03, 1.03)
    few_ticks(axes.yaxis, as_percent=True)
    return handles


def name_lines(axes: Axes, names: Sequence[str], values: Sequence[str]) -> None:
    """Rules a line for each name, and writes it above, where it has the panel's whole width."""
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axes.set_ylim(len(names) - 0.4, -0.8)
    place = axes.get_yaxis_transform()
    for line, (name, value) in enumerate(zip(names, values, strict=True)):
        axes.axhline(line, color="#E5E5E5", linewidth=0.8, zorder=0)
        axes.text(0, line - 0.17, name, transform=place, va="bottom", fontsize=8.5)
        axes.text(1.02, line, value, transform=place, va="center", fontsize=8.5, color=DARK)


def bars(axes: Axes, names: list[str], lengths: list[float], texts: list[str], color: Any) -> None:
    axes.barh(range(len(names)), lengths, 0.28, color=color)
    name_lines(axes, names, texts)
    few_ticks(axes.xaxis)


def height_for(lines: int) -> float:
    return 0.9 + 0.36 * lines if lines < 7 else 1.5 + 0.27 * lines
