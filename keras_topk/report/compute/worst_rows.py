"""The rows that a model gets most wrong, and those where it falls furthest behind a reference."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.mistakes import LISTED
from keras_topk.report.compute.row_scores import predicted_shares
from keras_topk.report.compute.sums import ROUNDING, Columns
from keras_topk.report.compute.votes import Votes
from keras_topk.report.read.chunks import Chunk, joined
from keras_topk.report.read.samples import as_text

_CLASSES_LISTED = 5
_OVERLAP, _VOTES_TIMES_KL = "distribution_overlap", "votes_times_kl"


def _to_six_digits(x: np.ndarray) -> np.ndarray:
    """So that float32's last digit does not decide between rows that are equally bad."""
    scale = 10 ** (5 - np.floor(np.log10(abs(x).clip(1e-45, 1e300))))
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


def _worst_of_each_sample(keys: np.ndarray, samples: np.ndarray) -> np.ndarray:
    order = np.lexsort(-keys)
    return order[np.sort(np.unique(samples[order], return_index=True)[1])[:LISTED]]


class _Shortlist:
    """The worst rows so far, and at most one of each sample."""

    def __init__(self) -> None:
        self._rows: list[Chunk] = []
        self._keys: np.ndarray = np.zeros((4, 0))  # the last line sorts first

    def add(self, chunk: Chunk, badness: np.ndarray, scores: Columns, votes: Votes) -> None:
        limit = self._keys[-1, -1] if self._keys.shape[1] == LISTED else -np.inf
        # Sorting is slow, so first drop the rows that cannot make the list even once rounded.
        new = np.flatnonzero(badness >= min(limit * (1 - 1e-5), limit * (1 + 1e-5)))
        if not len(new):
            return
        badness, samples = _to_six_digits(badness[new]), chunk.positions[new, 0]
        starts = np.flatnonzero(np.diff(samples, prepend=-1))
        worst = np.maximum.reduceat(badness, starts)
        needed = np.maximum(worst, np.sort(worst)[-LISTED:][0])
        is_candidate = badness >= needed.repeat(np.diff(starts, append=len(new)))
        new, badness = new[is_candidate], badness[is_candidate]

        squared_distance = (scores["brier_score"] - 1 + votes.sum(votes.share**2))[new].round(5)
        overlap = _to_six_digits(scores[_OVERLAP][new].astype(float))
        keys = np.array([-overlap, votes.total[new], squared_distance, badness])
        chosen = _worst_of_each_sample(keys, chunk.positions[new, 0])
        keys = np.hstack([self._keys, keys[:, chosen]])
        rows = joined([*self._rows, chunk.select(new[chosen])])
        kept = _worst_of_each_sample(keys, rows.positions[:, 0])
        self._rows, self._keys = [rows.select(kept)], keys[:, kept]

    def finish(
        self, names: Sequence[str], models: Sequence[str], from_logits: bool, are_counts: bool
    ) -> list[Entry]:
        if not self._rows:
            return []
        (chunk,), (minus_overlap, votes, *_) = self._rows, self._keys.tolist()
        padded = chunk.select(np.arange(LISTED) % len(votes))  # one shape, so one compiled step
        shares = {key: predicted_shares(padded, i, from_logits) for i, key in enumerate(models)}
        return [
            {
                "index": chunk.position(row),
                "id": None if chunk.ids is None else _as_json(chunk.ids[row]),
                _OVERLAP: -minus_overlap[row],
                "votes": votes[row] if are_counts else None,
                "label": {names[int(label[0])]: 1.0}
                if len(label) == 1
                else _largest(label / label.sum(), names),
                **{key: _largest(x[row], names) for key, x in shares.items()},
            }
            for row, label in enumerate(chunk.labels.astype(float))
        ]


class WorstRows:
    """Vote counts have their own measure, so both are kept until the kind of label is settled."""

    def __init__(self, is_paired: bool) -> None:
        self._is_paired = is_paired
        self._worst = {_OVERLAP: _Shortlist(), _VOTES_TIMES_KL: _Shortlist()}
        self._worsened = {_OVERLAP: _Shortlist(), _VOTES_TIMES_KL: _Shortlist()}

    @np.errstate(invalid="ignore")  # two infinite cross-entropies differ by NaN, which is no rise
    def add(
        self, chunk: Chunk, scores: Sequence[Columns], votes: Votes, may_be_counts: bool
    ) -> None:
        measures = {_OVERLAP: [-x[_OVERLAP].astype(float) for x in scores]}
        if may_be_counts and chunk.labels.shape[1] > 1:
            entropy = -votes.sum(votes.share * np.log(votes.share))
            kl = [x["cross_entropy"] - entropy for x in scores]
            measures[_VOTES_TIMES_KL] = [votes.total * x for x in kl]
        for measure, (ours, *theirs) in measures.items():
            self._worst[measure].add(chunk, ours, scores[0], votes)
            if theirs:
                size = abs(theirs[0]) + (1 if measure == _OVERLAP else votes.total)
                rise = np.where(ours - theirs[0] > ROUNDING * size, ours - theirs[0], np.nan)
                self._worsened[measure].add(chunk, rise, scores[0], votes)

    def finish(self, names: Sequence[str], from_logits: bool, are_counts: bool) -> Entry:
        by, options = _VOTES_TIMES_KL if are_counts else _OVERLAP, (from_logits, are_counts)
        result = {
            "worst_rows_by": by,
            "worst_rows": self._worst[by].finish(names, ["prediction"], *options),
        }
        if self._is_paired:
            both = "prediction", "reference"
            result["worsened_rows"] = self._worsened[by].finish(names, both, *options)
        return result
