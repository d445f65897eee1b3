"""Panels of the accuracy by class, by the user's groups, and by how split the label is."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from keras_topk.report.compute.metric_table import REPORT_METRICS
from keras_topk.report.draw import marks, style
from keras_topk.report.draw.panel import Panel, Place, height_for
from keras_topk.report.draw.style import style_of
from keras_topk.report.text import choice
from keras_topk.report.text.formats import Data, clipped, compact, percent, row_count
from keras_topk.report.text.sentences import WRONG


class _LabelGrouping(NamedTuple):
    """A way to group rows by how split their label is."""

    axis_label: str
    caption: str
    place: Place  # of the panel of accuracies
    has_histogram: bool


_LABEL_GROUPINGS = {
    "agreement": _LabelGrouping(
        axis_label="Agreement of the label",
        caption="1 for a unanimous label, 0 if all classes have equal shares.",
        place=Place.SECOND,
        has_histogram=True,
    ),
    "margin": _LabelGrouping(
        axis_label="Margin of the label",
        caption="The margin is the label's largest share minus its second.",
        place=Place.PAGE_ONLY,
        has_histogram=True,
    ),
    "class_count": _LabelGrouping(
        axis_label="Classes in the label (rows)",
        caption="By the number of classes that have any weight in the label.",
        place=Place.PAGE_ONLY,
        has_histogram=False,
    ),
}


def panels(data: Data) -> Iterator[tuple[str, Panel]]:
    """Yields each panel with its name."""
    groupings = [by for by in choice.groupings(data) if _has_several_groups(data, by)]
    # The page opens only the first, so a grouping in which some group stands out goes first.
    groupings.sort(key=lambda by: data["standouts"][by]["lowest"] is None)
    for by in groupings:
        title, order = choice.worst_groups(data, by)
        groups = [choice.groups_by(data, by)[index] for index in order]
        worst_first = Panel(
            question=WRONG,
            title=title,
            caption="Worst first, with 95% intervals and the number of rows.",
            draw=partial(_draw_worst_first, groups, data["top_1_accuracy"]["value"]),
            place=Place.FRONT if by == groupings[0] else Place.SECOND,
            height=height_for(len(groups)) + 0.3,
        )
        yield f"by_{by}", worst_first


def label_panels(data: Data) -> Iterator[tuple[str, Panel]]:
    """Yields the panels about how split the labels are, each with its name."""
    for by, grouping in _LABEL_GROUPINGS.items():
        if not _has_several_groups(data, by):
            continue
        title = f"Accuracy by {by.replace('_', ' ')}"
        draw = partial(_draw_accuracy_by_label, data, by)
        yield f"by_{by}", Panel(WRONG, title, grouping.caption, draw, grouping.place)
        if grouping.has_histogram:
            title = f"Rows by {by}"
            draw = partial(_draw_histogram, data, by)
            yield f"rows_by_{by}", Panel(WRONG, title, grouping.caption, draw, Place.SECOND)


def _has_several_groups(data: Data, by: str) -> bool:
    return len(choice.with_rows(choice.groups_by(data, by))) > 1


def _draw_worst_first(groups: Sequence[Data], overall: float, axes: Axes) -> None:
    handles = {}
    values = []
    for line, group in enumerate(groups):
        handles["Model"] = marks.dot(axes, group, line, style_of("top_1_accuracy"))
        if "reference" in group:
            theirs = group["reference"]["value"]
            handles["Reference"] = axes.plot(theirs, line, linestyle="", **style.REFERENCE)[0]
        rows = row_count(group["rows"]) if group["rows"] < 1e5 else compact(group["rows"])
        values.append(f"{percent(group['value'])} of {rows}")
    handles["All rows"] = axes.axvline(overall, color=style.LIGHT, linestyle="--", zorder=0)
    marks.name_lines(axes, [clipped(group["label"], 40) for group in groups], values)

    # Dots need no zero to stand on, so the axis spans only the tenths that hold something.
    left = np.floor(10 * min(axes.dataLim.x0, overall) - 0.2).clip(min=0) / 10
    right = np.ceil(10 * max(axes.dataLim.x1, overall) + 0.2).clip(max=10) / 10
    margin = 0.02 * (right - left)
    axes.set_xlim(left - margin, right + margin)
    axes.set_xlabel("Top-1 accuracy")
    marks.few_ticks(axes.xaxis, as_percent=True)
    marks.legend(axes, handles)


def _bin_centres(bins: Sequence[Data]) -> np.ndarray:
    return (np.arange(len(bins)) + 0.5) / len(bins)


def _draw_histogram(data: Data, by: str, axes: Axes) -> None:
    bins = choice.groups_by(data, by)
    rows = [group["rows"] for group in bins]
    bars = axes.bar(_bin_centres(bins), rows, 0.9 / len(bins), color=style.BARS)
    axes.bar_label(bars, [compact(count) for count in rows], fontsize=7, padding=1)
    axes.margins(y=0.1)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda rows, _: compact(rows))
    axes.set(xlim=(0, 1), xlabel=_LABEL_GROUPINGS[by].axis_label, ylabel="Rows")


def _draw_accuracy_by_label(data: Data, by: str, axes: Axes) -> None:
    bins = choice.groups_by(data, by)
    centres = _bin_centres(bins)
    if by == "class_count":
        # It has no histogram, so its ticks give the number of rows.
        ticks = [f"{x['label'].replace('_or_more', '+')} ({compact(x['rows'])})" for x in bins]
        axes.set_xticks(centres, ticks, fontsize=8)
    keys = [
        key
        for key in REPORT_METRICS
        if f"{key}_by_{by}" in data and choice.is_worth_showing(data, key)
    ]
    handles: marks.Handles = {}
    for position, key in enumerate(keys):
        shift = 0.02 * (position - (len(keys) - 1) / 2)  # so that the intervals lie side by side
        curve = data[f"{key}_by_{by}"]["groups"]
        title = REPORT_METRICS[key].title
        handles |= marks.binned_curve(axes, list(centres + shift), curve, title, style_of(key))
    axes.set(xlim=(0, 1), xlabel=_LABEL_GROUPINGS[by].axis_label, ylabel="Accuracy")
    marks.legend(axes, handles)
