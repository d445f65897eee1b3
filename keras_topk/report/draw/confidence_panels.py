"""Panels of what the model's confidence is worth: its reliability, and thresholds on it."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from keras_topk.report.draw import marks, style
from keras_topk.report.draw.panel import Panel, Place
from keras_topk.report.draw.style import style_of
from keras_topk.report.text import choice, decisions
from keras_topk.report.text.formats import Data, clipped
from keras_topk.report.text.sentences import ACTION


def panels(data: Data) -> Iterator[tuple[str, Panel]]:
    """Yields each panel with its name."""
    curves = choice.confidence_bins(data), choice.calibration_bins(data)
    if any(len(choice.with_rows(bins)) > 1 for bins in curves):
        reliability = Panel(
            question=ACTION,
            title="Reliability",
            caption="Below the diagonal, the model's probability is too high.",
            draw=partial(_draw_reliability, data),
            place=Place.ON_REQUEST if choice.is_multi_hot(data) else Place.FRONT,
        )
        yield "reliability", reliability
    if len(_coverage_points(data)) > 1:
        coverage = Panel(
            question=ACTION,
            title="Accuracy of the confident rows",
            caption="A higher confidence threshold keeps fewer rows.",
            draw=partial(_draw_coverage, data),
        )
        yield "coverage", coverage


def _draw_reliability(data: Data, axes: Axes) -> None:
    bins = choice.calibration_bins(data)
    curves = {}
    if choice.has_reference(data):  # it is drawn first, so that it lies behind the model
        hollow = style.REFERENCE | {"color": style.GREY, "markersize": 5.5}
        curves["Reference"] = [group["reference"] for group in bins], hollow
    curves["Model"] = bins, style_of("top_1_label_share")

    handles = {"Calibrated": axes.plot([0, 1], [0, 1], "--", color=style.LIGHT)[0]}
    for label, (curve, look) in curves.items():
        probabilities = [group["confidence"] for group in curve]
        handles |= marks.binned_curve(axes, probabilities, curve, label, look)

    if data["labels"]["is_binary"]:
        axes.set_xlabel(f'Predicted probability of "{clipped(data["class_names"][1], 20)}"')
        axes.set_ylabel("Its share of the labels")
    else:
        axes.set_xlabel("Probability of the predicted class")
        axes.set_ylabel(_what_the_class_earned(data))
    axes.set_xlim(0, 1.03)
    marks.few_ticks(axes.xaxis, as_percent=True)
    marks.legend(axes, handles)


def _what_the_class_earned(data: Data) -> str:
    if data["hard_labels"]:
        return "How often it is right"
    return "Its share of the votes" if choice.has_votes(data) else "Its share of the label"


def _coverage_points(data: Data) -> list[Data]:
    """Returns the points of the coverage curve that rest on enough rows."""
    return [point for point in data["coverage"]["curve"] if point["rows"] >= marks.FEW_ROWS]


def _draw_coverage(data: Data, axes: Axes) -> None:
    points = _coverage_points(data)
    kept = [point["coverage"] for point in points]
    accuracies = [point["accuracy"] for point in points]
    low, high = np.array([point["interval"] or [np.nan] * 2 for point in points]).T
    colour = style_of("top_1_accuracy")["color"]
    handles: marks.Handles = {
        "Model": axes.plot(kept, accuracies, color=colour, linewidth=1.5)[0],
        "95% interval": axes.fill_between(kept, low, high, color=colour, alpha=0.15, linewidth=0),
    }
    if thresholds := decisions.supported_thresholds(data):
        handles["Thresholds"] = axes.scatter(
            [found["coverage"] for found in thresholds],
            [found["accuracy"] for found in thresholds],
            s=24,
            color=style.HIGHLIGHT,
            zorder=3,
        )

    # The interval is very wide where few rows are kept, so the curve alone sets the limits.
    margin = max(0.15 * (max(accuracies) - min(accuracies)), 0.005)
    axes.set_ylim(
        max(min(accuracies) - margin, -0.01), min(max(accuracies) + margin, 1 + margin / 5)
    )
    axes.set_xlim(0, 1.03)
    axes.set(xlabel="Share of the rows kept", ylabel="Top-1 accuracy of the rows kept")
    marks.few_ticks(axes.xaxis, as_percent=True)
    marks.few_ticks(axes.yaxis, as_percent=True)
    marks.grid(axes)
    marks.legend(axes, handles)
