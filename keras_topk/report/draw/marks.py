"""The parts that panels are made of: dots with intervals, curves, bars, ticks and legends."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, MaxNLocator

from keras_topk.report.draw.style import FAINT, Style
from keras_topk.report.text.formats import Data

Handles = dict[str, Any]  # what a legend shows, by label

FEW_ROWS = 10  # a point that rests on fewer rows is not joined to its curve

_LEGEND_CHARACTERS = 60  # that fit in one line of a legend
_HANDLE_CHARACTERS = 6  # the width of the sample beside each label


def legend(axes: Axes, handles: Handles) -> None:
    """Puts a legend below the axes, in as many columns as fit."""
    if not handles:
        return
    widest = max(map(len, handles)) + _HANDLE_CHARACTERS
    axes.legend(
        handles.values(),
        handles.keys(),
        ncols=max(1, min(3, _LEGEND_CHARACTERS // widest)),
        columnspacing=1.2,
        handletextpad=0.5,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4.4,
    )


def few_ticks(axis: Axis, as_percent: bool = False, symbol: str = "%") -> None:
    """Puts about five ticks at round numbers. `symbol` follows each percentage."""
    axis.set_major_locator(MaxNLocator(6 if as_percent else 5, steps=[1, 2, 5, 10]))
    if as_percent:
        # Rounding removes what multiplying by 100 leaves behind, and adding 0 the sign of -0.
        axis.set_major_formatter(
            lambda share, _: Formatter.fix_minus(f"{round(100 * share, 8) + 0.0:.10g}{symbol}")
        )


def grid(axes: Axes) -> None:
    """Draws faint horizontal lines behind a curve."""
    axes.grid(axis="y", color=FAINT, linewidth=0.8)
    axes.set_axisbelow(True)


def values_and_errors(estimates: Sequence[Data]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the values, and how far their intervals reach below and above, for `errorbar`."""
    values = np.array([estimate["value"] for estimate in estimates], float)
    bounds = np.array([estimate.get("interval") or [math.nan] * 2 for estimate in estimates])
    return values, np.abs(bounds.reshape(-1, 2).T - values)


def dot(axes: Axes, estimate: Data, line: float, style: Style) -> Any:
    """Draws a value with its interval on one of the lines that `name_lines` rules."""
    value, errors = values_and_errors([estimate])
    return axes.errorbar(value, [line], xerr=errors, linestyle="", linewidth=1.4, **style)


def binned_curve(
    axes: Axes, places: Sequence[float], bins: Sequence[Data], label: str, style: Style
) -> Handles:
    """Draws a share for each bin, joining the bins that have enough rows.

    Two rows with the same score have an interval of no width, which would look certain. So a small
    bin is drawn faint, with no interval, and apart from the curve.
    """
    x = np.array(places, float)
    rows = np.array([group["rows"] for group in bins])
    values, errors = values_and_errors(bins)
    is_full = rows >= FEW_ROWS
    is_small = (rows > 0) & ~is_full

    curve = axes.errorbar(x[is_full], values[is_full], errors[:, is_full], linewidth=1.2, **style)
    handles: Handles = {label: curve}
    if is_small.any():
        faint: Style = style | {"markerfacecolor": "none", "alpha": 0.45, "linestyle": ""}
        handles[f"Under {FEW_ROWS} rows"] = axes.plot(x[is_small], values[is_small], **faint)[0]
    axes.set_ylim(-0.03, 1.03)
    few_ticks(axes.yaxis, as_percent=True)
    grid(axes)
    return handles


def name_lines(axes: Axes, names: Sequence[str], values: Sequence[str]) -> None:
    """Rules a line for each name. The name goes above it, and its value at the right end."""
    axes.set_yticks([])
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.set_ylim(len(names) - 0.4, -0.8)
    across = axes.get_yaxis_transform()  # x runs from 0 to 1 across the axes
    for line, (name, value) in enumerate(zip(names, values, strict=True)):
        axes.axhline(line, color=FAINT, linewidth=1, zorder=0)
        axes.text(0, line - 0.17, name, transform=across, va="bottom", fontsize=8.5)
        axes.text(1.02, line, value, transform=across, va="center", fontsize=8.5)


def bars(axes: Axes, names: list[str], lengths: list[float], texts: list[str], colour: Any) -> None:
    """Draws a horizontal bar for each name. `colour` is one colour, or one for each bar."""
    axes.barh(range(len(names)), lengths, 0.28, color=colour)
    name_lines(axes, names, texts)
    few_ticks(axes.xaxis)
