"""The section on top-1 mistakes: how wrong they are, and which classes they confuse."""

from collections.abc import Sequence

import numpy as np

from keras_topk.report.compute.driver import ScoredChunk, Section
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.keyed_sums import KeyedSums
from keras_topk.report.compute.sampling import Sampling
from keras_topk.report.compute.vote_entries import PredictedClasses, VoteEntries

LISTED = 20  # how many pairs of classes, or how many rows, a report lists
_LABEL_KINDS = ("unanimous", "majority", "split")
_PREDICTION_KINDS = ("runner_up", "other_voted", "unvoted")
_MOST_PAIRS = 2**20  # every pair of 1,024 classes
_MOST_CLASSES_IN_MATRIX = 20


class Mistakes(Section):
    """Sums the weight of the mistakes by their kind, and by their true and predicted class."""

    def __init__(self, class_names: Sequence[str], sampling: Sampling) -> None:
        self._names = class_names
        self._classes = len(class_names)
        self._sampling = sampling
        self._kinds = np.zeros((len(_LABEL_KINDS), len(_PREDICTION_KINDS)))
        self._pairs = KeyedSums(1)
        has_matrix = self._classes <= _MOST_CLASSES_IN_MATRIX
        self._matrix = np.zeros((self._classes, self._classes)) if has_matrix else None

    def add(self, scored: ScoredChunk) -> None:
        votes = scored.votes
        predicted = scored.predicted[0]
        # These two have a value for each predicted class, so a row with tied scores has several.
        weights = scored.rows.weights[predicted.row] * predicted.part
        missed = np.where(predicted.is_right, 0.0, weights)

        self._add_kinds(votes, predicted, missed)
        self._add_pairs(votes, predicted, missed)
        if self._matrix is not None:
            true = np.zeros((len(votes.total), self._classes))
            true[votes.true_row, votes.true_class] = votes.true_part
            wrong = np.zeros_like(true)
            wrong[predicted.row, predicted.column] = missed
            right = np.bincount(predicted.column, weights - missed, self._classes)
            self._matrix += true.T @ wrong + np.diag(right)

    def _add_kinds(
        self, votes: VoteEntries, predicted: PredictedClasses, missed: np.ndarray
    ) -> None:
        """The kinds are numbered by their places in `_LABEL_KINDS` and `_PREDICTION_KINDS`."""
        has_majority = votes.most > (0.5 + 1e-6) * votes.total
        label_kind = np.where(votes.voted_class_count == 1, 0, np.where(has_majority, 1, 2))
        is_runner_up = predicted.votes == votes.runner_up[predicted.row]
        prediction_kind = np.where(predicted.votes == 0, 2, np.where(is_runner_up, 0, 1))
        cells = label_kind[predicted.row] * len(_PREDICTION_KINDS) + prediction_kind
        self._kinds += np.bincount(cells, missed, self._kinds.size).reshape(self._kinds.shape)

    def _add_pairs(
        self, votes: VoteEntries, predicted: PredictedClasses, missed: np.ndarray
    ) -> None:
        predicted_class = np.zeros(len(votes.total), int)
        predicted_class[predicted.row] = predicted.column
        # A tie for the highest score names no class to be confused with.
        row_weights = np.zeros(len(votes.total))
        row_weights[predicted.row] = np.where(predicted.part == 1, missed, 0.0)

        pairs = votes.true_class * self._classes + predicted_class[votes.true_row]
        weights = row_weights[votes.true_row] * votes.true_part
        self._pairs.add(pairs[weights > 0], weights[None, weights > 0])
        if self._pairs.size > _MOST_PAIRS:  # To bound the memory, forget the rarer half.
            pairs, sums = self._pairs.merged()
            kept = np.sort(np.argpartition(-sums[0], _MOST_PAIRS // 2)[: _MOST_PAIRS // 2])
            self._pairs.replace(pairs[kept], sums[:, kept])

    def _confused_pairs(self) -> list[Entry]:
        pairs, (weights,) = self._pairs.merged()
        return [
            {
                "label": self._names[pairs[i] // self._classes],
                "guess": self._names[pairs[i] % self._classes],
                "count": float(weights[i] * self._sampling.weight_scale),
            }
            for i in np.argsort(-weights, kind="stable")[:LISTED]
        ]

    def finish(self) -> Entry:
        scale = self._sampling.weight_scale
        kinds = self._kinds * scale
        runner_up, other_voted, unvoted = kinds.sum(0).tolist()
        mistakes = {
            "total": float(kinds.sum()),
            "chose_some_votes": runner_up + other_voted,
            "chose_no_votes": unvoted,
            "by_label": {
                label_kind: dict(zip(_PREDICTION_KINDS, line, strict=True))
                for label_kind, line in zip(_LABEL_KINDS, kinds.tolist(), strict=True)
            },
            "confusion_matrix": None if self._matrix is None else (self._matrix * scale).tolist(),
            "confused_pairs": self._confused_pairs(),
        }
        return {"mistakes": mistakes}


class FixedAndBroken(Section):
    """Counts the rows that only the model, or only the reference, gets right, unweighted."""

    def __init__(self) -> None:
        self._fixed = 0.0
        self._broken = 0.0

    def add(self, scored: ScoredChunk) -> None:
        ours, theirs = scored.predicted
        gains = ours.mean(ours.is_right) - theirs.mean(theirs.is_right)
        self._fixed += float(gains.clip(min=0).sum())
        self._broken += float((-gains).clip(min=0).sum())

    def finish(self) -> Entry:
        return {"mistakes": {"fixed": self._fixed, "broken": self._broken}}
