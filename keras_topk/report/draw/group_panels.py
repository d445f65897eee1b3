"""Panels of accuracy by group: where the model is wrong."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from keras_topk.report.draw import marks as _marks
from keras_topk.report.draw.marks import STYLES, Panel
from keras_topk.report.text import choice as _choice
from keras_topk.report.text.formats import Data, clipped, compact

_OF_THE_LABEL = {
    "agreement": (
        "Agreement of the label",
        "Agreement is 1 for a unanimous label and 0 for an even one.",
    ),
    "margin": ("Margin of the label", "The margin is the largest share minus the second largest."),
    "class_count": ("Classes in the label", "Labels by how many classes have any weight in them."),
}


def _worst_first(groups: Sequence[Data], by: str, axes: Axes) -> None:
    handles = {}
    for line, group in enumerate(groups):
        handles["Model"] = _marks.dot(axes, group, line, STYLES["top_1_accuracy"])
        if "reference" in group:
            place = group["reference"]["value"], line + 0.27
            (handles["Reference"],) = axes.plot(*place, linestyle="", **_marks.REFERENCE)
    _marks.rules(axes, len(groups))
    counts = [f"n={compact(group['rows'])}" for group in groups]
    _marks.name_lines(axes, [clipped(group["label"]) for group in groups], counts)
    axes.set(xlim=(-0.02, 1.02), xlabel="Top-1 accuracy", ylabel=clipped(by, 32))
    if len(handles) > 1:
        _marks.legend(axes, handles)


def _bin_centres(axes: Axes, groups: Sequence[Data]) -> np.ndarray:
    axes.set_xlim(0, 1)
    return (np.arange(len(groups)) + 0.5) / len(groups)


def _histogram(data: Data, by: str, axes: Axes) -> None:
    groups = data[f"top_1_accuracy_by_{by}"]["groups"]
    rows = [group["rows"] for group in groups]
    bars = axes.bar(_bin_centres(axes, groups), rows, 0.9 / len(groups), color="#999999")
    axes.bar_label(bars, [compact(count) for count in rows], fontsize=7)
    axes.margins(y=0.1)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(lambda rows, _: compact(rows))
    axes.set(xlabel=_OF_THE_LABEL[by][0], ylabel="Rows")


def _accuracy_against(data: Data, by: str, axes: Axes) -> None:
    groups = data[f"top_1_accuracy_by_{by}"]["groups"]
    centres = _bin_centres(axes, groups)
    if by == "class_count":
        axes.set_xticks(centres, [group["label"].replace("_", " ") for group in groups])
    handles = {}
    for side, name, label in [(-1, "top_1", "Top-1"), (1, "soft_top_2", "Soft top-2")]:
        values, reach = _marks.estimates(data[f"{name}_accuracy_by_{by}"]["groups"])
        style = STYLES[f"{name}_accuracy"]
        handles[label] = axes.errorbar(centres + side * 0.015, values, reach, linewidth=1, **style)
    counts = axes.secondary_xaxis("top")
    counts.set_xticks(centres, [compact(group["rows"]) for group in groups], fontsize=7)
    counts.set_xlabel("Rows", fontsize=8)
    axes.set(xlabel=_OF_THE_LABEL[by][0], ylabel="Accuracy", ylim=(-0.03, 1.03))
    _marks.legend(axes, handles)


def _says_something(data: Data, by: str) -> bool:
    return len(_choice.with_rows(data[f"top_1_accuracy_by_{by}"])) > 1


def panels(data: Data) -> Iterator[tuple[str, Panel]]:
    for by in (*data["groupings"], "class"):
        if _says_something(data, by):
            title, groups = _choice.worst_groups(data, by)
            definition = "Worst first, with 95% intervals and the number of rows."
            yield f"by_{by}", Panel(title, definition, partial(_worst_first, groups, by))
    varied = {by: texts[1] for by, texts in _OF_THE_LABEL.items() if _says_something(data, by)}
    for by, definition in varied.items():
        title = f"Accuracy by {by.replace('_', ' ')}"
        yield f"by_{by}", Panel(title, definition, partial(_accuracy_against, data, by))
    for by, definition in varied.items():
        if by != "class_count":
            yield f"rows_by_{by}", Panel(f"Rows by {by}", definition, partial(_histogram, data, by))
