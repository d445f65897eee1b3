"""Panels of where the model is wrong: its accuracy by group, and its top-1 mistakes."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from keras_topk.report.compute.figures import FIGURES
from keras_topk.report.draw import marks
from keras_topk.report.draw.marks import Panel, style_of
from keras_topk.report.text import choice
from keras_topk.report.text.formats import Data, clipped, compact, count, percent
from keras_topk.report.text.sentences import WRONG

# For each way of grouping rows by their label: the axis's name, and a definition.
_OF_THE_LABEL = {
    "agreement": ("Agreement of the label", "Agreement is 1 if unanimous, 0 if split evenly."),
    "margin": ("Margin of the label", "The margin is the largest share minus the second largest."),
    "class_count": ("Classes in the label", "Labels by how many classes have any weight in them."),
}
_LABELS = {
    "unanimous": "Unanimous: one class has all the votes",
    "majority": "Majority: one class has more than half",
    "split": "Split: no class has more than half",
}
_GUESSES = {
    "runner_up": ("Runner-up", "#CCCCCC"),
    "other_voted": ("Another voted", "#888888"),
    "unvoted": ("Unvoted", "#222222"),
}


def _worst_first(groups: Sequence[Data], overall: float, axes: Axes) -> None:
    handles = {}
    for line, group in enumerate(groups):
        handles["Model"] = marks.dot(axes, group, line, style_of("top_1_accuracy"))
        if "reference" in group:
            theirs = group["reference"]["value"]
            (handles["Reference"],) = axes.plot(theirs, line, linestyle="", **marks.REFERENCE)
    handles["All rows"] = axes.axvline(overall, color=marks.LIGHT, linestyle="--", zorder=0)
    values = [f"{percent(group['value'])} of {compact(group['rows'])}" for group in groups]
    marks.name_lines(axes, [clipped(group["label"], 42) for group in groups], values)
    marks.few_ticks(axes.xaxis, as_percent=True)
    axes.set(xlim=(-0.02, 1.02), xlabel="Top-1 accuracy")
    marks.legend(axes, handles)


def _bin_centres(axes: Axes, groups: Sequence[Data]) -> np.ndarray:
    axes.set_xlim(0, 1)
    return (np.arange(len(groups)) + 0.5) / len(groups)


def _histogram(data: Data, by: str, axes: Axes) -> None:
    groups = choice.groups_by(data, by)
    rows = [group["rows"] for group in groups]
    bars = axes.bar(_bin_centres(axes, groups), rows, 0.9 / len(groups), color="#999999")
    axes.bar_label(bars, [compact(count) for count in rows], fontsize=7)
    axes.margins(y=0.1)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(lambda rows, _: compact(rows))
    axes.set(xlabel=_OF_THE_LABEL[by][0], ylabel="Rows")


def _accuracy_against(data: Data, by: str, axes: Axes) -> None:
    groups = choice.groups_by(data, by)
    centres = _bin_centres(axes, groups)
    if by == "class_count":
        axes.set_xticks(centres, [group["label"].replace("_", " ") for group in groups])
    keys = [key for key in FIGURES if f"{key}_by_{by}" in data and choice.is_telling(data, key)]
    handles: dict[str, object] = {}
    for place, key in enumerate(keys):
        places = (centres + 0.03 * (place - (len(keys) - 1) / 2)).tolist()  # side by side
        bins = data[f"{key}_by_{by}"]["groups"]
        handles |= marks.binned_curve(axes, places, bins, FIGURES[key].title, style_of(key))
    counts = axes.secondary_xaxis("top")
    counts.set_xticks(centres, [compact(group["rows"]) for group in groups], fontsize=7)
    counts.set_xlabel("Rows", fontsize=8)
    axes.set(xlabel=_OF_THE_LABEL[by][0], ylabel="Accuracy")
    marks.legend(axes, handles)


def _varies(data: Data, by: str) -> bool:
    return len(choice.with_rows(choice.groups_by(data, by))) > 1


def _group_panels(data: Data) -> Iterator[tuple[str, Panel]]:
    # The page unfolds one grouping: the first with a group that stands out, else the first.
    groupings = [by for by in (*data["groupings"], "class") if _varies(data, by)]
    groupings.sort(key=lambda by: data["standouts"][by]["lowest"] is None)
    for place, by in enumerate(groupings):
        title, order = choice.worst_groups(data, by)
        groups = [choice.groups_by(data, by)[index] for index in order]
        definition = "Worst first, with 95% intervals and the number of rows."
        draw = partial(_worst_first, groups, data["top_1_accuracy"]["value"])
        height = marks.height_for(len(groups)) + 0.3
        yield f"by_{by}", Panel(WRONG, title, definition, draw, place > 0, height)
    for by, (_, definition) in _OF_THE_LABEL.items():
        if _varies(data, by):
            title = f"Accuracy by {by.replace('_', ' ')}"
            draw = partial(_accuracy_against, data, by)
            yield f"by_{by}", Panel(WRONG, title, definition, draw, is_minor=True)
            if by != "class_count":
                title, draw = f"Rows by {by}", partial(_histogram, data, by)
                yield f"rows_by_{by}", Panel(WRONG, title, definition, draw, is_minor=True)


def _kinds(kinds: dict[str, dict[str, float]], axes: Axes) -> None:
    handles, totals = {}, np.zeros(len(kinds))
    for guess, (name, shade) in _GUESSES.items():
        counts = np.array([line[guess] for line in kinds.values()])
        handles[name] = axes.barh(range(len(kinds)), counts, 0.28, totals.copy(), color=shade)
        totals += counts
    marks.name_lines(axes, [_LABELS[label] for label in kinds], list(map(count, totals)))
    marks.few_ticks(axes.xaxis)
    axes.set_xlabel("Top-1 mistakes")
    marks.legend(axes, handles)


def _pair_name(pair: Data) -> str:
    room = max(24, 48 - min(len(pair["label"]), len(pair["guess"])))
    return f"{clipped(pair['label'], room)} → {clipped(pair['guess'], room)}"


def _pairs(pairs: Sequence[Data], axes: Axes) -> None:
    counts = [pair["count"] for pair in pairs]
    marks.bars(axes, list(map(_pair_name, pairs)), counts, list(map(count, counts)), "#999999")
    axes.set_xlabel("Top-1 mistakes")


def _confusion(data: Data, axes: Axes) -> None:
    matrix = np.array(data["mistakes"]["confusion_matrix"])
    shades = matrix / matrix.sum(1, keepdims=True).clip(1e-300)
    names = [clipped(group["label"], 12) for group in choice.groups_by(data, "class")]
    places, size = np.arange(len(names)), 8 if len(names) <= 10 else 5.5
    axes.pcolormesh(places, places, np.ma.masked_equal(shades, 0), cmap="Blues", vmin=-0.05, vmax=1)
    for (label, guess), rows in np.ndenumerate(matrix):
        # A large matrix has room for two characters a cell.
        text = "<1" if rows < 1 else compact(round(rows))
        if rows and (len(names) <= 12 or len(text) < 3):
            color = "white" if shades[label, guess] > 0.55 else "black"
            axes.text(guess, label, text, ha="center", va="center", color=color, fontsize=size - 1)
    axes.set_xticks(places, names, rotation=90, fontsize=size)
    axes.set_yticks(places, names, fontsize=size)
    axes.set(xlabel="Guess", ylabel="Label", ylim=(len(names) - 0.5, -0.5))


def panels(data: Data) -> Iterator[tuple[str, Panel]]:
    yield from _group_panels(data)
    mistakes, is_legible = data["mistakes"], 2 < len(data["class_names"]) <= 12
    if mistakes["total"] and mistakes["confusion_matrix"]:
        texts = "Confusion matrix", "Rows by label and guess, shaded as shares of the label."
        draw = partial(_confusion, data)
        yield "confusion_matrix", Panel(WRONG, *texts, draw, is_minor=not is_legible, height=4.2)
    if pairs := mistakes["confused_pairs"][: choice.SHOWN]:
        texts = "Most confused pairs", "The label → the guess. A tied guess makes no pair."
        draw, height = partial(_pairs, pairs), marks.height_for(len(pairs))
        yield "confused_pairs", Panel(WRONG, *texts, draw, is_minor=is_legible, height=height)
    kinds = {label: x for label, x in mistakes["by_label"].items() if any(x.values())}
    if sum(n > 0 for line in kinds.values() for n in line.values()) > 1:
        texts = "How wrong the mistakes are", "Which class the wrong guess was, by its votes."
        yield "mistakes", Panel(WRONG, *texts, partial(_kinds, kinds), is_minor=True, height=2.6)
