"""The section that lists single rows: the worst, and those furthest behind the reference."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_topk._adapters.frames import as_text
from keras_topk._batch.arrays import to_host
from keras_topk._scoring import formulas
from keras_topk._scoring.scorer import Scorer
from keras_topk.report.compute.driver import ScoredChunk, Section
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.labels import LabelSummary
from keras_topk.report.compute.mistakes import LISTED
from keras_topk.report.compute.sums import ROUNDING
from keras_topk.report.read.chunks import Chunk, joined

_CLASSES_LISTED = 5

# The two ways to measure how bad a row is.
_OVERLAP = "distribution_overlap"
_VOTES_TIMES_KL = "votes_times_kl"

# What rows are sorted by, highest first. A later field only decides ties in the earlier ones.
_SORT_KEY = np.dtype(
    [("badness", float), ("squared_distance", float), ("votes", float), ("minus_overlap", float)]
)


class WorstRows(Section):
    """Keeps the worst rows so far.

    Vote counts are ranked by votes times KL divergence, and other labels by overlap. Only the last
    row settles the kind of label, so there is a list for each measure until then.
    """

    def __init__(
        self, class_names: Sequence[str], labels: LabelSummary, from_logits: bool, models: int
    ) -> None:
        self._names = class_names
        self._labels = labels
        self._has_reference = models > 1
        self._shares = Scorer.of(formulas.predicted_shares, {"from_logits": from_logits})
        self._worst = {_OVERLAP: _Shortlist(), _VOTES_TIMES_KL: _Shortlist()}
        self._worsened = {_OVERLAP: _Shortlist(), _VOTES_TIMES_KL: _Shortlist()}

    def add(self, scored: ScoredChunk) -> None:
        by_model = scored.rows.scores
        badness = [-scores[_OVERLAP].astype(float) for scores in by_model]
        self._add_measure(_OVERLAP, scored, badness, scale=1)

        if self._labels.may_be_counts and scored.chunk.labels.shape[1] > 1:
            votes = scored.votes
            entropy = -votes.sum(votes.share * np.log(votes.share))
            badness = [votes.total * (scores["cross_entropy"] - entropy) for scores in by_model]
            self._add_measure(_VOTES_TIMES_KL, scored, badness, scale=votes.total)

    @np.errstate(invalid="ignore")  # Two infinite cross-entropies differ by NaN, which is no rise.
    def _add_measure(
        self, measure: str, scored: ScoredChunk, badness: list[np.ndarray], scale: Any
    ) -> None:
        """`badness` has each model's values, and `scale` says how large their rounding can be."""
        self._worst[measure].add(scored, badness[0])
        if self._has_reference:
            ours, theirs = badness
            has_risen = ours - theirs > ROUNDING * (abs(theirs) + scale)
            self._worsened[measure].add(scored, np.where(has_risen, ours - theirs, np.nan))

    def finish(self) -> Entry:
        measure = _VOTES_TIMES_KL if self._labels.are_counts else _OVERLAP
        mistakes = {
            "worst_rows_by": measure,
            "worst_rows": self._entries(self._worst[measure], ["prediction"]),
        }
        if self._has_reference:
            both = ["prediction", "reference"]
            mistakes["worsened_rows"] = self._entries(self._worsened[measure], both)
        return {"mistakes": mistakes}

    def _entries(self, shortlist: "_Shortlist", model_keys: Sequence[str]) -> list[Entry]:
        """An entry for each listed row, with the first models' predictions under `model_keys`."""
        chunk = shortlist.rows
        if chunk is None:
            return []
        # With always the same number of rows, the backend compiles the step only once.
        padded = chunk.select(np.arange(LISTED) % len(shortlist.keys))
        shares = {
            key: to_host(self._shares.layout.run(self._shares.score_or_nan, padded.models[model]))
            for model, key in enumerate(model_keys)
        }
        return [
            {
                "index": chunk.position(row),
                "id": None if chunk.ids is None else _as_json(chunk.ids[row]),
                _OVERLAP: -float(key["minus_overlap"]),
                "votes": float(key["votes"]) if self._labels.are_counts else None,
                "label": self._label(chunk.labels[row].astype(float)),
                **{name: self._largest(of_model[row]) for name, of_model in shares.items()},
                "example": None if chunk.examples is None else chunk.examples[row],
            }
            for row, key in enumerate(shortlist.keys)
        ]

    def _label(self, label: np.ndarray) -> dict[str, float]:
        if len(label) == 1:
            return {self._names[int(label[0])]: 1.0}
        return self._largest(label / label.sum())

    def _largest(self, shares: np.ndarray) -> dict[str, float]:
        """The few largest shares above 0, by the name of their class."""
        largest = np.argsort(-shares, kind="stable")[:_CLASSES_LISTED].tolist()
        return {self._names[i]: float(shares[i]) for i in largest if shares[i] > 0}


class _Shortlist:
    """The worst rows so far by one measure, worst first, with at most one row of each sample.

    Attributes:
        rows: The rows, or None if there are none yet.
        keys: The `_SORT_KEY` of each.
    """

    def __init__(self) -> None:
        self.rows: Chunk | None = None
        self.keys = np.zeros(0, _SORT_KEY)

    def add(self, scored: ScoredChunk, badness: np.ndarray) -> None:
        """A row whose `badness` is NaN is never listed."""
        chunk = scored.chunk
        new = self._candidates(badness, chunk.positions[:, 0])
        if not len(new):
            return
        scores = scored.rows.scores[0]
        votes = scored.votes
        keys = np.zeros(len(new), _SORT_KEY)
        keys["badness"] = _to_six_digits(badness[new])
        squared_distance = scores["brier_score"] - 1 + votes.sum(votes.share**2)
        keys["squared_distance"] = squared_distance[new].round(5)
        keys["votes"] = votes.total[new]
        keys["minus_overlap"] = -_to_six_digits(scores[_OVERLAP][new].astype(float))

        worst = _worst_of_each_sample(keys, chunk.positions[new, 0])
        keys = np.concatenate([self.keys, keys[worst]])
        rows = chunk.select(new[worst])
        if self.rows is not None:
            rows = joined([self.rows, rows])
        kept = _worst_of_each_sample(keys, rows.positions[:, 0])
        self.rows = rows.select(kept)
        self.keys = keys[kept]

    def _candidates(self, badness: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """The few rows that could make the list. Sorting all of a chunk's rows would be slow."""
        least = self.keys["badness"][-1] if len(self.keys) == LISTED else -np.inf
        # The margin lets through a row that ties with the list's last once it is rounded.
        rows = np.flatnonzero(badness >= min(least * (1 - 1e-5), least * (1 + 1e-5)))
        if not len(rows):
            return rows
        # A row must be the worst of its sample, and its sample among the worst of the chunk.
        badness = _to_six_digits(badness[rows])
        starts = np.flatnonzero(np.diff(samples[rows], prepend=-1))
        worst_of_sample = np.maximum.reduceat(badness, starts)
        needed = np.maximum(worst_of_sample, np.sort(worst_of_sample)[-LISTED:][0])
        return rows[badness >= needed.repeat(np.diff(starts, append=len(rows)))]


def _worst_of_each_sample(keys: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """The places of the rows to list, worst first. Of equal rows, the earlier comes first."""
    order = np.lexsort([-keys[field] for field in reversed(_SORT_KEY.names or ())])
    _, first_of_sample = np.unique(samples[order], return_index=True)
    return order[np.sort(first_of_sample)[:LISTED]]


def _to_six_digits(values: np.ndarray) -> np.ndarray:
    """Rounds, so that float32's last digit does not decide between rows that are equally bad."""
    scale = 10 ** (5 - np.floor(np.log10(abs(values).clip(1e-45, 1e300))))
    return np.round(values * scale) / scale


def _as_json(row_id: Any) -> Any:
    """A finite number stays a number, and any other id becomes text."""
    if isinstance(row_id, np.number | np.bool_):
        row_id = row_id.item()
    is_number = isinstance(row_id, int) or (isinstance(row_id, float) and math.isfinite(row_id))
    return row_id if is_number else as_text(row_id)
