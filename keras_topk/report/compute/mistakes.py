"""The top-1 mistakes: how wrong they are, which classes they confuse, and precision and F1."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_topk.report.compute import entries
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.estimates import without_interval
from keras_topk.report.compute.figures import column
from keras_topk.report.compute.labels import TopGuesses, VoteEntries
from keras_topk.report.compute.sums import CountedRows, KeyedSums, Sampling, Sums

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

    def add(self, votes: VoteEntries, guesses: TopGuesses, weights: np.ndarray) -> None:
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

    def _add_pairs(self, votes: VoteEntries, guesses: TopGuesses, missed: np.ndarray) -> None:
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
        matrix = None if self._matrix is None else (self._matrix * weight_scale).tolist()
        return {
            "total": float(kinds.sum()),
            "chose_some_votes": float(kinds[:, :2].sum()),
            "chose_no_votes": float(kinds[:, 2].sum()),
            "by_label": {
                label: dict(zip(GUESS_KINDS, line, strict=True))
                for label, line in zip(LABEL_KINDS, kinds.tolist(), strict=True)
            },
            "confusion_matrix": matrix,
            "confused_pairs": [
                {"label": names[label], "guess": names[guess], "count": float(count * weight_scale)}
                for label, guess, count in zip(labels, guesses, counts[top], strict=True)
            ],
            **self._changes,
        }


class Precision:
    """For one model. It keeps only the confusion matrix's diagonal and margins.

    A right guess counts for its class. A wrong one is missed by the label's leaders, in parts.
    """

    def __init__(self, classes: int, sampling: Sampling) -> None:
        self._sampling = sampling
        self._guessed = Sums([column("is_right")], None, groups=classes)
        self._missed = Sums([], None, groups=classes)

    def add(self, rows: CountedRows, votes: VoteEntries, guesses: TopGuesses) -> None:
        weights = rows.weights[guesses.row]
        by_guess = CountedRows([{"is_right": guesses.is_right}], weights, guesses.row, {})
        self._guessed.add(by_guess, guesses.column, parts=guesses.part)
        missed = guesses.mean(~guesses.is_right)[votes.leader_row] * votes.leader_part
        self._missed.add(rows, votes.leader, votes.leader_row, missed)

    @np.errstate(invalid="ignore")  # a class that is neither a label nor a guess is a gap
    def finish(self, ignored: Sequence[int]) -> tuple[list[Entry], list[Entry], Entry]:
        """Precision and F1 for each class, and macro F1. An ignored class has no F1."""
        guessed, missed, scale = self._guessed, self._missed, self._sampling.weight_scale
        right, involved = guessed.s[0, 0], guessed.w + missed.w
        f1 = np.where(np.isin(range(len(right)), ignored), np.nan, 2 * right / (right + involved))
        macro = {"value": float(np.nanmean(f1)), "interval": None}
        macro |= {"rows": float(guessed.rows.sum()), "support": float(guessed.w.sum() * scale)}
        rows = guessed.rows + missed.rows
        by_class = entries.listed(without_interval(f1), rows=rows, support=involved * scale)
        return entries.of_model(guessed, 0, 0, self._sampling), by_class, macro


def precision_entries(models: list[Precision], names: list[str], ignored: Sequence[int]) -> Entry:
    precision, f1, macro = zip(*(model.finish(ignored) for model in models), strict=True)
    return {
        "macro_f1": entries.unpaired(*macro),
        "precision_by_class": entries.breakdown(names, list(map(entries.unpaired, *precision))),
        "f1_by_class": entries.breakdown(names, list(map(entries.unpaired, *f1))),
    }
