"""What no model at all would score: the best constant guess, and a single voter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_topk.report._chunks import Chunk
from keras_topk.report._means import Means
from keras_topk.report._rows import Rows


class Baselines:
    def __init__(self, classes: int) -> None:
        self._constant = np.zeros((2, classes))  # top-1 and soft top-2 of always guessing a class
        self._total = self._most_votes = 0.0
        self._voter = Means()
        self._is_whole = True

    def add(self, chunk: Chunk, rows: Rows) -> None:
        self._total += rows.weights.sum()
        if rows.leaders is None:
            ids = chunk.labels[:, 0].astype("int64")
            self._constant += np.bincount(ids, rows.weights, self._constant.shape[1])
            return
        self._constant += [rows.weights @ rows.leaders, rows.weights @ rows.soft_credit]

        votes = chunk.labels.astype("float64")
        self._is_whole = self._is_whole and bool((votes == votes.round()).all())
        self._most_votes = max(self._most_votes, votes.max())
        # Once a vote is taken out, its class leads the rest only if it led alone before.
        voters = votes.sum(1)
        agrees = (rows.leaders.sum(1) == 1) * votes.max(1) / voters
        self._voter.add(agrees[voters >= 2], rows.weights[voters >= 2])

    def finish(self, names: Sequence[str]) -> dict[str, Any]:
        top_1, soft_top_2 = (
            {"value": float(sums.max() / self._total), "class": names[int(sums.argmax())]}
            for sums in self._constant
        )
        # Labels of only 0 and 1 are multi-hot, not votes.
        is_counts = self._is_whole and self._most_votes >= 2
        return {
            "best_constant_guess": {"top_1_accuracy": top_1, "soft_top_2_accuracy": soft_top_2},
            "one_voter": {"top_1_accuracy": self._voter.group()} if is_counts else None,
        }
