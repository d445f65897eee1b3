"""Panels of the top-1 mistakes: which classes are confused, and how wrong the mistakes are."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from keras_topk.report.draw import marks, style
from keras_topk.report.draw.panel import Panel, Place, height_for
from keras_topk.report.text import choice
from keras_topk.report.text.formats import Data, clipped, compact, count
from keras_topk.report.text.sentences import WRONG

_MOST_LEGIBLE_CLASSES = 12  # in a confusion matrix

_KINDS_OF_LABEL = {
    "unanimous": "Unanimous label: one class has all of it",
    "majority": "Majority: one class has more than half",
    "split": "Split: no class has more than half",
}
# The legend's entry and the shade for each place that the predicted class can have in the label.
_KINDS_OF_MISTAKE = {
    "runner_up": ("Second", style.LIGHT),
    "other_voted": ("Further down", style.GREY),
    "unvoted": ("Not in it", style.INK),
}


def panels(data: Data) -> Iterator[tuple[str, Panel]]:
    """Yields each panel with its name."""
    mistakes = data["mistakes"]
    # The matrix and the list of pairs say the same, so only the clearer one is in front.
    is_matrix_clearer = len(data["class_names"]) <= _MOST_LEGIBLE_CLASSES
    if mistakes["total"] and mistakes["confusion_matrix"]:
        matrix = Panel(
            question=WRONG,
            title="Confusion matrix",
            caption="A darker cell holds a larger share of its true class.",
            draw=partial(_draw_confusion_matrix, data),
            place=Place.FRONT if is_matrix_clearer else Place.PAGE_ONLY,
            height=4.2 if len(data["class_names"]) > 4 else 3.0,
        )
        yield "confusion_matrix", matrix
    if pairs := mistakes["confused_pairs"][: choice.SHOWN]:
        listed = Panel(
            question=WRONG,
            title="Most confused pairs",
            caption="True class → predicted class, unless the top scores tie.",
            draw=partial(_draw_pairs, pairs),
            place=Place.PAGE_ONLY if is_matrix_clearer else Place.FRONT,
            height=height_for(len(pairs)),
        )
        yield "confused_pairs", listed
    kinds = {
        label: counts for label, counts in mistakes["by_label"].items() if any(counts.values())
    }
    if sum(rows > 0 for counts in kinds.values() for rows in counts.values()) > 1:
        by_kind = Panel(
            question=WRONG,
            title="How wrong the mistakes are",
            caption="The shade is the predicted class's place in the label.",
            draw=partial(_draw_kinds, kinds),
            place=Place.PAGE_ONLY,
            height=2.6,
        )
        yield "mistakes", by_kind


def _draw_confusion_matrix(data: Data, axes: Axes) -> None:
    matrix = np.array(data["mistakes"]["confusion_matrix"])
    shares = matrix / matrix.sum(1, keepdims=True).clip(1e-300)
    names = [clipped(group["label"], 12) for group in choice.groups_by(data, "class")]
    places = np.arange(len(names))
    font_size = np.interp(len(names), [5, 10, 13], [9.5, 8, 5.5])  # smaller for more classes
    # The square root makes a confusion of a few per cent visible beside the diagonal.
    shading = PowerNorm(0.5, vmin=0, vmax=1)
    axes.pcolormesh(places, places, shares, cmap="Blues", norm=shading)
    for (true, predicted), rows in np.ndenumerate(matrix):
        text = compact(rows)
        fits = len(names) <= _MOST_LEGIBLE_CLASSES or len(text) <= 2
        if rows and fits:
            colour = "white" if shares[true, predicted] > 0.35 else style.INK
            axes.text(
                predicted, true, text, ha="center", va="center", color=colour, size=font_size - 1
            )
    as_typed: style.Style = {"fontsize": font_size, "parse_math": False, "usetex": False}
    axes.set_xticks(places, names, rotation=90 if len(names) > 3 else 0, **as_typed)
    axes.set_yticks(places, names, **as_typed)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.set(xlabel="Predicted class", ylabel="True class", ylim=(len(names) - 0.5, -0.5))


def _pair_name(pair: Data) -> str:
    """A short name leaves its spare room to the other one."""
    room = max(24, 48 - min(len(pair["label"]), len(pair["guess"])))
    return f"{clipped(pair['label'], room)} → {clipped(pair['guess'], room)}"


def _draw_pairs(pairs: Sequence[Data], axes: Axes) -> None:
    counts = [pair["count"] for pair in pairs]
    marks.bars(axes, list(map(_pair_name, pairs)), counts, list(map(count, counts)), style.BARS)
    axes.set_xlabel("Top-1 mistakes")


def _draw_kinds(kinds: dict[str, dict[str, float]], axes: Axes) -> None:
    """Draws a stacked bar for each kind of label, with a part for each kind of mistake."""
    handles = {}
    totals = np.zeros(len(kinds))
    for mistake, (name, shade) in _KINDS_OF_MISTAKE.items():
        counts = np.array([of_label[mistake] for of_label in kinds.values()])
        handles[name] = axes.barh(range(len(kinds)), counts, 0.28, left=totals, color=shade)
        totals = totals + counts
    marks.name_lines(axes, [_KINDS_OF_LABEL[label] for label in kinds], list(map(count, totals)))
    marks.few_ticks(axes.xaxis)
    axes.set_xlabel("Top-1 mistakes")
    marks.legend(axes, handles)
