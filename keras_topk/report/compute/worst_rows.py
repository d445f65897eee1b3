"""The rows whose prediction overlaps least with their label."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_topk.report.compute.mistakes import LISTED
from keras_topk.report.compute.row_scores import Rows, predicted_shares
from keras_topk.report.compute.votes import Votes
from keras_topk.report.read.chunks import Chunk, joined
from keras_topk.report.read.samples import IDS, as_text

_CLASSES_LISTED = 5


def _to_six_digits(x: np.ndarray) -> np.ndarray:
    """So that float32's last digit does not decide between rows that are equally bad."""
    scale = 10 ** (5 - np.floor(np.log10(np.maximum(x, 1e-45))))
    return np.round(x * scale) / scale


def _as_json(value: Any) -> Any:
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if is_number else as_text(value)


def _largest(shares: np.ndarray, names: Sequence[str]) -> dict[str, float]:
    lowest = np.partition(shares, -min(_CLASSES_LISTED, len(shares)))[-_CLASSES_LISTED:].min()
    best = np.flatnonzero((shares >= lowest) & (shares > 0))
    best = best[np.argsort(-shares[best], kind="stable")[:_CLASSES_LISTED]]
    return {names[c]: float(shares[c]) for c in best.tolist()}


class WorstRows:
    def __init__(self) -> None:
        self._rows: list[Chunk] = []
        self._keys: np.ndarray = np.zeros((3, 0))  # the last line sorts first

    def add(self, chunk: Chunk, rows: Rows, votes: Votes) -> None:
        overlap = _to_six_digits(rows.scores["distribution_overlap"].astype(float))
        if self._keys.shape[1] == LISTED:
            limit = self._keys[-1, -1]
        else:
            limit = np.partition(overlap, min(LISTED, len(overlap)) - 1)[:LISTED].max()
        new = np.flatnonzero(overlap <= limit)
        if not len(new):
            return
        squared_distance = rows.scores["brier_score"] - 1 + votes.sum(votes.share**2)
        keys = np.array([-votes.total[new], -squared_distance[new].round(5), overlap[new]])
        worst = np.lexsort(keys)[:LISTED]
        keys = np.hstack([self._keys, keys[:, worst]])
        kept = np.lexsort(keys)[:LISTED]
        self._rows = [joined([*self._rows, chunk.select(new[worst])]).select(kept)]
        self._keys = keys[:, kept]

    def finish(self, names: Sequence[str], from_logits: bool) -> list[dict[str, Any]]:
        (chunk,) = self._rows
        padded = chunk.scores[np.arange(LISTED) % len(chunk.scores)]  # one shape, one program
        predicted = predicted_shares(padded, from_logits)
        return [
            {
                "index": chunk.position(row),
                "id": _as_json(chunk.known[IDS][row]) if IDS in chunk.known else None,
                "distribution_overlap": float(self._keys[-1, row]),
                "label": {names[int(label[0])]: 1.0}
                if len(label) == 1
                else _largest(label / label.sum(), names),
                "prediction": _largest(predicted[row], names),
            }
            for row, label in enumerate(chunk.labels.astype(float))
        ]
