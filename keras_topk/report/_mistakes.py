"""The review of the mistakes, in memory that does not grow with the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_topk.report._chunks import Chunk
from keras_topk.report._rows import Rows

_LISTED, _CLASSES_LISTED = 20, 5
_MAX_PAIRS = 2**20  # every pair of 1,024 classes


def leader_entries(chunk: Chunk, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each leader of each label: its row, its class, and its even part of the row."""
    if rows.leaders is None:
        count = len(chunk.labels)
        return np.arange(count), chunk.labels[:, 0].astype("int64"), np.ones(count)
    row, leader = np.nonzero(rows.leaders)
    return row, leader, 1 / np.bincount(row)[row]


class Mistakes:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._total = self._some_votes = 0.0
        self._pairs: np.ndarray = np.zeros(0, "int64")
        self._pair_weights: np.ndarray = np.zeros(0)
        self._worst: list[dict[str, Any]] = []

    def add(self, chunk: Chunk, rows: Rows) -> None:
        missed = rows.weights * (1 - rows.scores["top_1_accuracy"][:, 0].astype("float64"))
        guesses = rows.guessed.sum(1)
        self._total += missed.sum()
        if rows.leaders is not None:
            runners_up = (chunk.labels > 0) & (rows.leaders == 0)
            self._some_votes += rows.weights @ ((rows.guessed * runners_up).sum(1) / guesses)
        # A tie for the best score names no class to be confused with.
        self._add_pairs(chunk, rows, missed * (guesses == 1))
        self._add_worst(chunk, rows)

    def _add_pairs(self, chunk: Chunk, rows: Rows, missed: np.ndarray) -> None:
        row, leader, part = leader_entries(chunk, rows)
        pairs, weights = leader * len(self._names) + rows.guessed.argmax(1)[row], missed[row] * part
        self._pairs, slots = np.unique(
            np.concatenate([self._pairs, pairs[weights > 0]]), return_inverse=True
        )
        weights = np.concatenate([self._pair_weights, weights[weights > 0]])
        self._pair_weights = np.bincount(slots, weights)
        if len(self._pairs) > _MAX_PAIRS:
            kept = np.argpartition(-self._pair_weights, _MAX_PAIRS // 2)[: _MAX_PAIRS // 2]
            self._pairs, self._pair_weights = self._pairs[kept], self._pair_weights[kept]

    def _add_worst(self, chunk: Chunk, rows: Rows) -> None:
        overlap = rows.scores["distribution_overlap"][:, 0]
        for row in np.argsort(overlap, kind="stable")[:_LISTED]:
            label = chunk.labels[row].astype("float64")
            self._worst.append(
                {
                    "index": chunk.position(row),
                    "distribution_overlap": float(overlap[row]),
                    "label": {self._names[int(label[0])]: 1.0}
                    if rows.leaders is None
                    else self._largest(label / label.sum()),
                    "prediction": self._largest(rows.predicted[row]),
                }
            )
        self._worst = sorted(self._worst, key=lambda row: row["distribution_overlap"])[:_LISTED]

    def _largest(self, shares: np.ndarray) -> dict[str, float]:
        best = np.argsort(-shares, kind="stable")[:_CLASSES_LISTED]
        return {self._names[c]: float(shares[c]) for c in best if shares[c] > 0}

    def finish(self) -> dict[str, Any]:
        top = np.argsort(-self._pair_weights, kind="stable")[:_LISTED]
        labels, guesses = np.divmod(self._pairs[top], len(self._names))
        return {
            "total": float(self._total),
            "chose_some_votes": float(self._some_votes),
            "chose_no_votes": max(float(self._total - self._some_votes), 0.0),
            "confused_pairs": [
                {"label": self._names[label], "guess": self._names[guess], "count": float(count)}
                for label, guess, count in zip(
                    labels, guesses, self._pair_weights[top], strict=True
                )
            ],
            "worst_rows": self._worst,
        }
