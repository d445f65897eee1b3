"""Panels of the top-1 mistakes."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from keras_topk.report.draw import marks
from keras_topk.report.draw.marks import Panel
from keras_topk.report.text import choice
from keras_topk.report.text.formats import Data, clipped, compact, count
from keras_topk.report.text.sentences import WRONG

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
    """Only mistakes: with tied leaders, the diagonal would imply a second recall for a class."""
    matrix = np.array(data["mistakes"]["confusion_matrix"])
    np.fill_diagonal(matrix, 0)
    shades = matrix / matrix.max()
    names = [clipped(group["label"], 12) for group in choice.groups_by(data, "class")]
    places, size = np.arange(len(names)), 8 if len(names) <= 10 else 5.5
    axes.pcolormesh(places, places, np.ma.masked_equal(shades, 0), cmap="Blues", vmin=-0.05, vmax=1)
    for (label, guess), mistakes in np.ndenumerate(matrix):
        # A large matrix has room for two characters a cell.
        text = "<1" if mistakes < 1 else compact(round(mistakes))
        if mistakes and (len(names) <= 12 or len(text) < 3):
            color = "white" if shades[label, guess] > 0.55 else "black"
            axes.text(guess, label, text, ha="center", va="center", color=color, fontsize=size - 1)
    axes.set_xticks(places, names, rotation=90, fontsize=size)
    axes.set_yticks(places, names, fontsize=size)
    axes.set(xlabel="Guess", ylabel="Label", ylim=(len(names) - 0.5, -0.5))


def panels(data: Data) -> Iterator[tuple[str, Panel]]:
    mistakes, is_legible = data["mistakes"], 2 < len(data["class_names"]) <= 12
    if mistakes["total"] and mistakes["confusion_matrix"]:
        texts = "Confusion matrix", "How many mistakes took each label for each class."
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
