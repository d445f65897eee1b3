"""Tables for pandas: the lines of `to_frame()`, and the columns of `report.rows`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from keras_topk.report.compute.entries import Entry, key_of
from keras_topk.report.compute.figures import FIGURES
from keras_topk.report.compute.sums import Columns
from keras_topk.report.compute.votes import TopGuesses, Votes
from keras_topk.report.read.chunks import Chunk

TEXT_COLUMNS = "model", "metric", "grouping", "group"
_OUR_GROUPINGS = "class", "agreement", "margin", "class_count", "confidence", "probability"


def line(names: Sequence[str | None], figure: Entry, runs: int, difference: Entry | None) -> Entry:
    """`names` has a value for each of `TEXT_COLUMNS`."""
    difference = difference or dict.fromkeys(["value", "interval", "p_value"])
    low, high = figure["interval"] or (None, None)
    difference_low, difference_high = difference["interval"] or (None, None)
    return dict(
        zip(TEXT_COLUMNS, names, strict=True),
        value=figure["value"], low=low, high=high, rows=figure["rows"], runs=runs,
        difference=difference["value"], difference_low=difference_low,
        difference_high=difference_high, p_value=difference["p_value"],
        adjusted_p_value=difference.get("adjusted_p_value", difference["p_value"]),
    )  # fmt: skip


def _figures_in(data: Entry) -> Iterator[tuple[tuple[str, str | None, str | None], Entry]]:
    """Each figure of a report, with its metric, grouping and group."""
    own, groupings = data["own_metrics"], dict.fromkeys([None, *data["groupings"], *_OUR_GROUPINGS])
    for metric in dict.fromkeys([*FIGURES, "precision", "f1", "yes_share", *own]):
        source = data["own"] if metric in own else data
        for by in groupings:
            entry = source.get(key_of(metric, by))
            if entry and (by is None) != ("groups" in entry):
                for figure in entry.get("groups", [entry]):
                    yield (metric, by, figure.get("label")), figure


def lines_of_report(data: Entry) -> list[Entry]:
    figures = list(_figures_in(data))
    ours = [line(("model", *at), x, 1, x.get("difference")) for at, x in figures]
    return ours + [
        line(("reference", *at), x["reference"], 1, None) for at, x in figures if "reference" in x
    ]


def _first_of_each_row(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return classes[np.unique(rows, return_index=True)[1]]


class KeptRows:
    """The only part of a report whose memory grows with the rows."""

    def __init__(self, names: Sequence[str], groupings: Mapping[str, Sequence[str]]) -> None:
        self._names = np.array(names, object)
        self._groups = {name: np.array(labels, object) for name, labels in groupings.items()}
        self._chunks: list[tuple[Columns, Columns]] = []  # our columns, and the user's
        self._positions: list[np.ndarray] = []

    def add(
        self,
        chunk: Chunk,
        votes: Votes,
        guesses: Sequence[TopGuesses],
        scores: Sequence[Columns],
        own_scores: Sequence[Columns],
    ) -> None:
        guessed = [_first_of_each_row(x.row, x.column) for x in guesses]
        # Of tied leaders, the label is the one guessed, so that label != guess finds the mistakes.
        is_right = votes.at(np.arange(len(votes.most)), guessed[0]) == votes.most
        label = np.where(is_right, guessed[0], _first_of_each_row(votes.leader_row, votes.leader))
        ours = {
            "id": chunk.positions[:, 0] if chunk.ids is None else chunk.ids,
            "label": self._names[label],
            "guess": self._names[guessed[0]],
            "votes": votes.total,
            "weight": chunk.weights,
        }
        users = {name: self._groups[name][codes] for name, codes in chunk.groups.items()}
        ours |= dict.fromkeys(users, votes.total)  # holds the groups' place among the columns
        for model, prefix in enumerate(["", "reference_"][: len(guesses)]):
            ours[f"{prefix}guess"] = self._names[guessed[model]]
            ours |= {prefix + key: scores[model][key] for key in FIGURES if key in scores[model]}
            (ours if model else users).update({prefix + k: x for k, x in own_scores[model].items()})
        # Copies, as a view would keep its whole batch alive, or change with it.
        self._chunks.append(({k: x.copy() for k, x in ours.items()}, users))
        self._positions.append(chunk.positions.copy())

    def finish(self, are_counts: bool) -> tuple[dict[str, Any], np.ndarray]:
        """The columns, and each row's position in the input."""
        ours, users = (
            {key: np.concatenate([x[key] for x in part]) for key in part[0]}
            for part in zip(*self._chunks, strict=True)
        )
        if not are_counts:
            ours["votes"] = ours["votes"] * np.nan
        return ours | users, np.concatenate(self._positions)
