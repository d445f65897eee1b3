"""Panels of what `fit` logged after each epoch."""

import textwrap
from collections.abc import Iterator
from functools import partial

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from keras_topk.report.compute import history
from keras_topk.report.compute.history import Curve
from keras_topk.report.draw import marks, style
from keras_topk.report.draw.panel import Panel, Place
from keras_topk.report.draw.style import style_of
from keras_topk.report.text.formats import Data, clipped
from keras_topk.report.text.sentences import TRAINING

_MOST_LOGS = 5  # in one panel
_MOST_CLASSES = 30  # in one panel, of which only the worst get a colour and a name
_RATIO_FOR_LOG_SCALE = 20  # between two curves, such as perplexity beside the Brier score


def panels(data: Data) -> Iterator[tuple[str, Panel]]:
    """Yields each panel with its name."""
    if not data["history"]:
        return
    logged = "What fit logged after each epoch."
    if curves := history.overall_curves(data, "down"):
        draw = partial(_draw_logs, curves, "Lower is better")
        yield "errors_in_epochs", Panel(TRAINING, "Loss and errors by epoch", logged, draw)
    if curves := history.overall_curves(data, "up"):
        draw = partial(_draw_logs, curves, "Higher is better")
        yield "epochs", Panel(TRAINING, "Accuracy by epoch", logged, draw)
    if curves := history.agreement_curves(data):
        agreement = Panel(
            question=TRAINING,
            title="Agreement by epoch",
            caption="1 if one class has all the probability, 0 if all have the same.",
            draw=partial(_draw_logs, curves, "Agreement"),
            place=Place.SECOND,
        )
        yield "agreement_in_epochs", agreement
    name, curves = history.class_curves(data["history"], data["class_names"])
    if curves:
        classes = Panel(
            question=TRAINING,
            title="Classes by epoch",
            caption="What ByClass logged. The worst classes are in colour.",
            draw=partial(_draw_classes, data, name, curves),
            place=Place.SECOND,
        )
        yield "classes_in_epochs", classes


def _finish_axes(axes: Axes, ylabel: str, handles: marks.Handles) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set(xlabel="Epoch", ylabel=ylabel)
    marks.grid(axes)
    marks.legend(axes, handles)


def _line(axes: Axes, curve: Curve, colour: str, width: float, dashes: str = "-") -> Line2D:
    # A marker could be taken for the best epoch, so only a curve of one point has one.
    marker = "o" if len(curve.values) == 1 else ""
    return axes.plot(
        curve.epochs, curve.values, color=colour, linewidth=width, linestyle=dashes, marker=marker
    )[0]


def _draw_logs(curves: dict[str, Curve], ylabel: str, axes: Axes) -> None:
    """Gives each log a colour, and draws it dashed for training and solid for validation."""
    names = list(dict.fromkeys(key.removeprefix("val_") for key in curves))[:_MOST_LOGS]
    handles = {}
    for position, name in enumerate(names):
        colour = style_of(name, spare=position)["color"]
        for key, dashes in [(name, "--"), (f"val_{name}", "-")]:
            if key in curves:
                _line(axes, curves[key], colour, 1.4, dashes)
        handles[clipped(name)] = Line2D([], [], color=colour, linewidth=5, solid_capstyle="butt")
    if any(name in curves for name in names):
        handles["Training"] = Line2D([], [], color=style.GREY, linestyle="--")
    if any(f"val_{name}" in curves for name in names):
        handles["Validation"] = Line2D([], [], color=style.GREY)

    peaks = [max(curve.values) for curve in curves.values()]
    if axes.dataLim.y0 > 0 and max(peaks) > _RATIO_FOR_LOG_SCALE * min(peaks):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    _finish_axes(axes, ylabel, handles)


def _draw_classes(data: Data, name: str, curves: dict[str, Curve], axes: Axes) -> None:
    metric = name.removeprefix("val_").removesuffix("_by_class")
    is_lower_better = history.direction_of(data, metric) == "down"
    worst_first = sorted(curves, key=lambda key: curves[key].values[-1], reverse=is_lower_better)

    handles = {}
    for label, colour in zip(worst_first, style.CLASS_COLOURS, strict=False):
        handles[clipped(label)] = _line(axes, curves[label], colour, 1.4)
    others = worst_first[len(style.CLASS_COLOURS) : _MOST_CLASSES]
    their_label = "The others" if len(curves) <= _MOST_CLASSES else f"Next {len(others)} worst"
    for label in others:
        handles[their_label] = _line(axes, curves[label], style.LIGHT, 0.7)
        handles[their_label].set_zorder(1)  # behind the classes that are named
    _finish_axes(axes, textwrap.fill(clipped(name, 68), 34), handles)
