"""The colours, markers and small parts that the panels share."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from keras_topk.report.text.formats import Data

Style = dict[str, Any]


class Panel(NamedTuple):
    title: str
    definition: str
    draw: Callable[[Axes], None]


def _style(color: str, marker: str, **more: Any) -> Style:
    return {"color": color, "marker": marker, "markersize": 5, **more}


# Metrics that share a panel have colours that colour-blind readers can tell apart.
STYLES = {
    "top_1_accuracy": _style("#0072B2", "o"),
    "top_5_accuracy": _style("#56B4E9", "p"),
    "soft_top_2_accuracy": _style("#D55E00", "s"),
    "top_1_label_share": _style("#009E73", "D"),
    "distribution_overlap": _style("#CC79A7", "h"),
    "brier_score": _style("#E69F00", "P"),
    "cross_entropy": _style("#882255", "X"),
    "calibration_error": _style("#332288", "d"),
    "jensen_shannon_distance": _style("#117733", "<"),
    "agreement_error": _style("#999933", ">"),
}
SPARE_STYLES = [
    _style(*x)
    for x in zip(["#000000", "#AA4499", "#44AA99", "#661100", "#6699CC"], "*x+12", strict=True)
]
# What a metric is held against is grey.
REFERENCE = _style("#555555", "o", markerfacecolor="white", markersize=3.5)
CONSTANT = _style("#555555", "^", markerfacecolor="white", markersize=4)
VOTERS = _style("#555555", "v", markersize=4)
DARK, LIGHT = "#555555", "#CCCCCC"


def legend(axes: Axes, handles: dict[str, Any]) -> None:
    columns = max(1, min(3, 56 // (max(map(len, handles)) + 7)))
    place: Style = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.19), "ncols": columns}
    axes.legend(handles.values(), handles, columnspacing=1, **place)


def estimates(figures: Sequence[Data]) -> tuple[np.ndarray, np.ndarray]:
    """Values, and how far their intervals reach below and above."""
    values = np.array([figure["value"] for figure in figures], float)
    bounds = np.array([figure.get("interval") or [math.nan] * 2 for figure in figures]).T
    return values, np.abs(bounds - values)


def dot(axes: Axes, figure: Data, line: float, style: Style) -> Any:
    value, reach = estimates([figure])
    return axes.errorbar(value, [line], xerr=reach, linestyle="", linewidth=1.2, **style)


def name_lines(axes: Axes, names: Sequence[str], counts: Sequence[str] = ()) -> None:
    """Writes each name above its line, where it has the panel's whole width."""
    axes.set_yticks([])
    axes.set_ylim(max(len(names), 4) - 0.4, -0.8)
    place = axes.get_yaxis_transform()
    for line, name in enumerate(names):
        axes.text(0.01, line - 0.17, name, transform=place, va="bottom", fontsize=8)
    for line, count in enumerate(counts):
        axes.text(1.02, line, count, transform=place, va="center", fontsize=8, color=DARK)


def rules(axes: Axes, lines: int) -> None:
    for line in range(lines):
        axes.axhline(line, color="#E5E5E5", linewidth=0.8, zorder=0)
