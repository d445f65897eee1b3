"""Panels of the top-1 mistakes."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from keras_topk.report.draw import marks as _marks
from keras_topk.report.draw.marks import Panel
from keras_topk.report.text import choice as _choice
from keras_topk.report.text import tables as _tables
from keras_topk.report.text.formats import Data, clipped, count

_LABELS = {
    "unanimous": "Unanimous: one class has all the votes",
    "majority": "Majority: one class has more than half",
    "split": "Split: no class has more than half",
}
_SHADES = {"runner_up": "#CCCCCC", "other_voted": "#888888", "unvoted": "#222222"}


def _kinds(kinds: dict[str, dict[str, float]], axes: Axes) -> None:
    handles, totals = {}, np.zeros(len(kinds))
    for guess, shade in _SHADES.items():
        counts = np.array([line[guess] for line in kinds.values()])
        bars = axes.barh(range(len(kinds)), counts, 0.3, totals.copy(), color=shade)
        handles[_tables.GUESS_NAMES[guess]], totals = bars, totals + counts
    _marks.name_lines(axes, [_LABELS[label] for label in kinds], list(map(count, totals)))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.set(xlabel="Top-1 mistakes", ylabel="Label")
    _marks.legend(axes, handles)


def _pair_name(pair: Data) -> str:
    room = max(24, 48 - min(len(pair["label"]), len(pair["guess"])))
    return f"{clipped(pair['label'], room)} → {clipped(pair['guess'], room)}"


def _pairs(pairs: Sequence[Data], axes: Axes) -> None:
    counts = [pair["count"] for pair in pairs]
    axes.barh(range(len(pairs)), counts, 0.3, color="#999999")
    _marks.name_lines(axes, list(map(_pair_name, pairs)), list(map(count, counts)))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.set(xlabel="Top-1 mistakes", ylabel="Label → guess")


def _confusion(data: Data, axes: Axes) -> None:
    matrix = np.array(data["mistakes"]["confusion_matrix"])
    totals = matrix.sum(1, keepdims=True)
    shares = matrix / np.where(totals > 0, totals, 1)
    names = [clipped(group["label"], 12) for group in data["top_1_accuracy_by_class"]["groups"]]
    places, size = np.arange(len(names)), 8 if len(names) <= 10 else 5.5
    # The root keeps rare confusions visible.
    axes.pcolormesh(places, places, np.sqrt(shares), cmap="Greys", vmin=0, vmax=1.15)
    for (label, guess), share in np.ndenumerate(shares):
        if share >= 0.005:
            color = "white" if share > 0.45 else "black"
            text = f"{100 * share:.0f}"
            axes.text(guess, label, text, ha="center", va="center", color=color, fontsize=size - 1)
    axes.set_xticks(places, names, rotation=90, fontsize=size)
    axes.set_yticks(places, names, fontsize=size)
    axes.set(xlabel="Guess", ylabel="Label", ylim=(len(names) - 0.5, -0.5))


def panels(data: Data) -> Iterator[tuple[str, Panel]]:
    mistakes = data["mistakes"]
    if kinds := _tables.mistake_kinds(data):
        definition = "Which class the wrong guess was, by the label's votes."
        yield "mistakes", Panel("How wrong the mistakes are", definition, partial(_kinds, kinds))
    if mistakes["total"] and mistakes["confusion_matrix"]:
        definition = "Where each label's rows went, in per cent."
        yield "confusion_matrix", Panel("Confusion matrix", definition, partial(_confusion, data))
    if pairs := mistakes["confused_pairs"][: _choice.SHOWN]:
        definition = "The label's leading class, and the guess made instead."
        yield "confused_pairs", Panel("Most confused pairs", definition, partial(_pairs, pairs))
