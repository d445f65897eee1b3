"""The top-1 mistakes: how wrong they are, and which classes they confuse."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_topk.report.compute.sums import KeyedSums
from keras_topk.report.compute.votes import TopGuesses, Votes

LISTED = 20
LABEL_KINDS = "unanimous", "majority", "split"
GUESS_KINDS = "runner_up", "other_voted", "unvoted"
_MAX_PAIRS = 2**20  # every pair of 1,024 classes
_MAX_MATRIX_CLASSES = 20


class Mistakes:
    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._kinds = np.zeros(len(LABEL_KINDS) * len(GUESS_KINDS))
        self._pairs = KeyedSums(1)
        self._matrix = np.zeros((classes, classes)) if classes <= _MAX_MATRIX_CLASSES else None
        self._changes: Counter[str] = Counter()

    def add_changes(self, ours: TopGuesses, theirs: TopGuesses) -> None:
        """Counts rows, whatever they weigh, that only one of the two models gets right."""
        gains = ours.mean(ours.is_right) - theirs.mean(theirs.is_right)
        fixed, broken = float(gains.clip(min=0).sum()), float((-gains).clip(min=0).sum())
        self._changes.update({"fixed": fixed, "broken": broken})

    def add(self, votes: Votes, guesses: TopGuesses, weights: np.ndarray) -> None:
        weight = weights[guesses.row] * guesses.part
        missed = weight * ~guesses.is_right
        has_majority = votes.most > (0.5 + 1e-6) * votes.total
        label_kind = np.where(votes.classes == 1, 0, np.where(has_majority, 1, 2))
        is_runner_up = guesses.votes == votes.runner_up[guesses.row]
        guess_kind = np.where(guesses.votes == 0, 2, np.where(is_runner_up, 0, 1))
        kinds = label_kind[guesses.row] * len(GUESS_KINDS) + guess_kind
        self._kinds += np.bincount(kinds, missed, len(self._kinds))
        self._add_pairs(votes, guesses, missed)
        if self._matrix is not None:
            leaders, wrong = np.zeros((2, len(weights), self._classes))
            leaders[votes.leader_row, votes.leader] = votes.leader_part
            wrong[guesses.row, guesses.column] = missed
            right = np.bincount(guesses.column, weight - missed, self._classes)
            self._matrix += leaders.T @ wrong + np.diag(right)

    def _add_pairs(self, votes: Votes, guesses: TopGuesses, missed: np.ndarray) -> None:
        # A tie for the best score names no class to be confused with.
        guess, weight = np.zeros(len(votes.total), int), np.zeros(len(votes.total))
        guess[guesses.row], weight[guesses.row] = guesses.column, missed * (guesses.part == 1)
        pairs = votes.leader * self._classes + guess[votes.leader_row]
        weights = weight[votes.leader_row] * votes.leader_part
        self._pairs.add(pairs[weights > 0], weights[None, weights > 0])
        if self._pairs.size > _MAX_PAIRS:
            pairs, sums = self._pairs.merged()
            kept = np.sort(np.argpartition(-sums[0], _MAX_PAIRS // 2)[: _MAX_PAIRS // 2])
            self._pairs.replace(pairs[kept], sums[:, kept])

    def finish(self, names: Sequence[str], weight_scale: float) -> dict[str, Any]:
        kinds = self._kinds.reshape(len(LABEL_KINDS), -1) * weight_scale
        pairs, (counts,) = self._pairs.merged()
        top = np.argsort(-counts, kind="stable")[:LISTED]
        labels, guesses = np.divmod(pairs[top], self._classes)
        return {
            "total": float(kinds.sum()),
            "chose_some_votes": float(kinds[:, :2].sum()),
            "chose_no_votes": float(kinds[:, 2].sum()),
            "by_label": {
                label: dict(zip(GUESS_KINDS, line, strict=True))
                for label, line in zip(LABEL_KINDS, kinds.tolist(), strict=True)
            },
            "confusion_matrix": None
            if self._matrix is None
            else (self._matrix * weight_scale).tolist(),
            "confused_pairs": [
                {"label": names[label], "guess": names[guess], "count": float(count * weight_scale)}
                for label, guess, count in zip(labels, guesses, counts[top], strict=True)
            ],
            **self._changes,
        }
