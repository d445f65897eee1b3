"""Panels of the logs of `fit`."""

import textwrap
from collections.abc import Iterator
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from keras_topk.report.compute import history
from keras_topk.report.compute.history import Curve
from keras_topk.report.draw import marks
from keras_topk.report.draw.marks import DARK, Panel, style_of
from keras_topk.report.text.formats import Data, clipped
from keras_topk.report.text.sentences import TRAINING

_MOST_LOGS = 5
_DASHES: list[Any] = ["-", "--", "-.", ":", (0, (6, 2, 1, 2, 1, 2))]


def _label_epochs(axes: Axes, ylabel: str) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set(xlabel="Epoch", ylabel=ylabel)


def _line(axes: Axes, curve: Curve, **style: Any) -> Line2D:
    """With no marker, which could pass for the best epoch, unless it is a single point."""
    return axes.plot(*curve, marker="o" if len(curve.values) == 1 else "", **style)[0]


def _by_epoch(curves: dict[str, Curve], ylabel: str, axes: Axes) -> None:
    names = list(dict.fromkeys(key.removeprefix("val_") for key in curves))[:_MOST_LOGS]
    handles = {}
    for place, name in enumerate(names):
        color = style_of(name, spare=place)["color"]
        for key, dashes in [(name, "--"), (f"val_{name}", "-")]:
            if key in curves:
                _line(axes, curves[key], color=color, linestyle=dashes, linewidth=1.2)
        handles[clipped(name)] = Line2D([], [], color=color, linewidth=5)
    if any(name in curves for name in names):
        handles["training"] = Line2D([], [], color=DARK, linestyle="--")
    if any(key.startswith("val_") for key in curves):
        handles["validation"] = Line2D([], [], color=DARK)
    peaks = [max(curve.values) for curve in curves.values()]
    if axes.dataLim.y0 > 0 and max(peaks) > 20 * min(peaks):  # as perplexity beside Brier
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    _label_epochs(axes, ylabel)
    marks.legend(axes, handles)


def _classes_by_epoch(data: Data, name: str, curves: dict[str, Curve], axes: Axes) -> None:
    metric = name.removeprefix("val_").removesuffix("_by_class")
    sign = -1 if history.direction_of(data, metric) == "down" else 1
    worst_first = sorted(curves, key=lambda c: sign * curves[c].values[-1])
    color, handles = style_of(metric, spare=0)["color"], {}
    for label, dashes in zip(worst_first, _DASHES, strict=False):
        handles[clipped(label)] = _line(axes, curves[label], color=color, ls=dashes, zorder=3)
    others = worst_first[len(handles) : 30]
    for label in others:
        key = "the others" if len(curves) <= 30 else f"next {len(others)} worst"
        (handles[key],) = axes.plot(*curves[label], color=marks.LIGHT, linewidth=0.7)
    _label_epochs(axes, textwrap.fill(clipped(name, 68), 34))
    marks.legend(axes, handles)


def panels(data: Data) -> Iterator[tuple[str, Panel]]:
    if not data["history"]:
        return
    for name, direction, title, better in [
        ("errors_in_epochs", "down", "Loss and errors by epoch", "Lower is better"),
        ("epochs", "up", "Accuracy by epoch", "Higher is better"),
    ]:
        if curves := history.overall_curves(data, direction):
            draw = partial(_by_epoch, curves, better)
            yield name, Panel(TRAINING, title, "What fit logged after each epoch.", draw)
    name, curves = history.class_curves(data["history"], data["class_names"])
    if curves:
        definition = "What ByClass logged, with the worst classes named."
        draw = partial(_classes_by_epoch, data, name, curves)
        yield "classes_in_epochs", Panel(TRAINING, "Classes by epoch", definition, draw)
