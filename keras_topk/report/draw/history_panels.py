"""Panels of the logs of `fit`."""

import textwrap
from collections.abc import Iterator
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from keras_topk.report.compute import history as _history
from keras_topk.report.compute.history import Curve
from keras_topk.report.draw import marks as _marks
from keras_topk.report.draw.marks import DARK, SPARE_STYLES, STYLES, Panel
from keras_topk.report.text.formats import Data, clipped

_LOWER_IS_BETTER = "distance", "error", "entropy", "brier", "perplexity", "loss"
_DASHES: list[Any] = ["-", "--", "-.", ":", (0, (6, 2, 1, 2, 1, 2))]


def _label_epochs(axes: Axes, ylabel: str) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set(xlabel="Epoch", ylabel=ylabel)


def _by_epoch(curves: dict[str, Curve], axes: Axes) -> None:
    names = list(dict.fromkeys(key.removeprefix("val_") for key in curves))[: len(SPARE_STYLES)]
    handles = {}
    for place, (name, spare) in enumerate(zip(names, SPARE_STYLES, strict=False)):
        style = STYLES.get(name, spare)
        for turn, (key, dashes) in enumerate([(name, "--"), (f"val_{name}", "-")], 2 * place):
            if curve := curves.get(key):
                # The curves take turns at having a marker, so that equal ones stay visible.
                every = max(2 * len(names), len(curve.values) // 8)
                marked = slice(turn % len(curve.values), None, every)
                axes.plot(*curve, linestyle=dashes, markevery=marked, linewidth=1.2, **style)
        handles[clipped(name)] = Line2D([], [], linestyle="", **style)
    handles["training"] = Line2D([], [], color=DARK, linestyle="--")
    if any(key.startswith("val_") for key in curves):
        handles["validation"] = Line2D([], [], color=DARK)
    _label_epochs(axes, "Accuracy")
    _marks.legend(axes, handles)


def _classes_by_epoch(name: str, curves: dict[str, Curve], axes: Axes) -> None:
    sign = -1 if any(word in name for word in _LOWER_IS_BETTER) else 1
    worst_first = sorted(curves, key=lambda c: sign * curves[c].values[-1])
    style = STYLES.get(name.removeprefix("val_").removesuffix("_by_class"), SPARE_STYLES[0])
    handles = {}
    for label, dashes in zip(worst_first, _DASHES, strict=False):
        marker = style["marker"] if len(curves[label].values) == 1 else ""
        line = {"color": style["color"], "marker": marker, "linestyle": dashes, "zorder": 3}
        (handles[clipped(label)],) = axes.plot(*curves[label], **line)
    others = worst_first[len(handles) : 30]
    for label in others:
        key = "the others" if len(curves) <= 30 else f"next {len(others)} worst"
        (handles[key],) = axes.plot(*curves[label], color=_marks.LIGHT, linewidth=0.7)
    _label_epochs(axes, textwrap.fill(clipped(name, 68), 34))
    _marks.legend(axes, handles)


def panels(data: Data) -> Iterator[tuple[str, Panel]]:
    if not data["history"]:
        return
    if curves := _history.accuracy_curves(data["history"]):
        definition = "The accuracies that fit logged."
        yield "epochs", Panel("Accuracy by epoch", definition, partial(_by_epoch, curves))
    name, curves = _history.class_curves(data["history"], data["class_names"])
    if curves:
        definition = "What ByClass logged, with the worst classes named."
        draw = partial(_classes_by_epoch, name, curves)
        yield "classes_in_epochs", Panel("Classes by epoch", definition, draw)
