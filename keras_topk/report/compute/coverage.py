"""The section behind `Report.threshold`: the accuracy of the rows above each confidence.

It counts rows and hits between fixed thresholds, so it stores no prediction.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_topk._backend import ops
from keras_topk._scoring.formulas import Score
from keras_topk._scoring.labels import Label
from keras_topk._scoring.scores import Scores
from keras_topk.report.compute import intervals
from keras_topk.report.compute.driver import ScoredChunk, Section
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.metric_table import REPORT_METRICS
from keras_topk.report.compute.sampling import Sampling
from keras_topk.report.compute.sums import Sums

_TOP_1 = "top_1_accuracy"
_TARGETS = (0.9, 0.95, 0.98, 0.99)

# Even steps in log-odds are fine near a confidence of 1, where most of a good model's rows lie.
_LOG_ODDS = np.arange(-8 * 16, 16 * 16 + 1) / 16
# As float32 values, they accept the same rows whether a user compares in float32 or in float64.
_THRESHOLDS = np.append(0.0, 1 / (1 + np.exp(-_LOG_ODDS))).astype("float32")


CONFIDENCE = "stated_confidence"  # the key of the next function's row scores


def stated_confidence(label: Label, scores: Scores, from_logits: bool) -> Score:
    """The highest probability as the user's own code will find it, which is without rescaling.

    Rounded probabilities, as in float16, sum to almost 1. Rescaling them would set apart rows that
    have the same highest value, and that the user's threshold therefore accepts together.
    """
    q = scores.shares(from_logits, "confidence")
    if from_logits:
        return Score(q.confidence)
    highest = ops.cast(q.highest, ops.float32)
    are_probabilities = abs(q.total - 1) <= 0.1  # and not percentages or counts of votes
    return Score(ops.where(are_probabilities, highest, q.confidence))


class Threshold(NamedTuple):
    """A confidence above which the predictions reach a target accuracy.

    Attributes:
        confidence: Accept a prediction if its highest probability is at least this.
        coverage: The share of the report's rows that are accepted, by their weight.
        accuracy: The top-1 accuracy of the accepted rows.
    """

    confidence: float
    coverage: float
    accuracy: float


def lowest_threshold(curve: Sequence[Entry], target: float) -> Threshold | None:
    """The first point of the curve whose whole 95% interval reaches the target accuracy, if any.

    Among hundreds of points, one may get there by luck although the model is just short of the
    target at any confidence. So unless all the rows together get there, some point must also reach
    the target with a 98% interval.
    """
    reaching = [point for point in curve if point["interval"][0] >= target]
    if not reaching:
        return None
    accuracy = np.array([point["accuracy"] for point in reaching])
    rows = np.array([point["effective_rows"] for point in reaching])
    is_beyond_luck = (intervals.wilson(accuracy, rows, level=0.02).low >= target).any()
    first = reaching[0]
    if first is not curve[0] and not is_beyond_luck:
        return None
    return Threshold(first["confidence"], first["coverage"], first["accuracy"])


class Coverage(Section):
    """Sums the model's top-1 hits in bins of confidence. A bin reaches up to the next threshold."""

    def __init__(self, overall: Sums, sampling: Sampling, prediction_dtype: str) -> None:
        """`overall` holds the top-1 accuracy of the whole test set, once all rows are added."""
        self._is_half_precision = prediction_dtype in ("float16", "bfloat16")
        self._overall = overall
        self._sampling = sampling
        self._bins = Sums([REPORT_METRICS[_TOP_1]], "row", groups=len(_THRESHOLDS))

    def add(self, scored: ScoredChunk) -> None:
        confidence = scored.rows.scores[0][CONFIDENCE]
        self._bins.add(scored.rows, np.searchsorted(_THRESHOLDS, confidence, side="right") - 1)

    def finish(self) -> Entry:
        curve = self._curve()
        thresholds = []
        for target in _TARGETS:
            if curve[0]["accuracy"] < target:
                found = lowest_threshold(curve, target)
                values = found._asdict() if found else dict.fromkeys(Threshold._fields)
                thresholds.append({"target": target, **values})
        return {"coverage": {"curve": curve, "thresholds": thresholds}}

    def _curve(self) -> list[Entry]:
        """A point for each threshold that accepts some rows, and fewer than the one before it."""
        bins = self._bins
        used = np.flatnonzero(bins.rows)
        points = used[:-1] + 1
        if self._is_half_precision:
            # The user's comparison rounds the threshold, and would round this one down onto the
            # rows below it. Across empty bins, a higher one accepts the same rows.
            points = np.maximum(points, used[1:] - 1)
        points = np.append(0, points)

        def accepted(by_bin: np.ndarray) -> np.ndarray:
            return by_bin[::-1].cumsum()[::-1][points]

        rows = accepted(bins.rows)
        weight = accepted(bins.w)
        accuracy = np.clip(accepted(bins.s[0, 0]) / weight, 0, 1)
        # The rows above a threshold are taken to be as dependent as all rows are. If a few of
        # them outweigh the rest, Kish's count of them is lower still.
        with np.errstate(all="ignore"):
            kish_count = weight**2 / accepted(bins.ww)
        effective_rows = np.fmin(rows * self._worth_of_a_row(), kish_count)
        interval = intervals.wilson(accuracy, effective_rows)
        return [
            {
                "confidence": float(_THRESHOLDS[point]),
                "coverage": float(weight[i] / weight[0]),
                "accuracy": float(accuracy[i]),
                "interval": [max(float(interval.low[i]), 0.0), min(float(interval.high[i]), 1.0)],
                "rows": int(rows[i]),
                "effective_rows": float(effective_rows[i]),
            }
            for i, point in enumerate(points)
        ]

    def _worth_of_a_row(self) -> float:
        """What part of an independent row each row counts for, given the clusters and weights."""
        column = self._overall.column_of(_TOP_1)
        effective = intervals.effective_rows(self._overall, column, 0, self._sampling.is_plain)
        # One cluster that outweighs all others leaves next to no degrees of freedom, and no rows.
        return float(np.fmax(effective.item(), 1e-6) / self._overall.rows.item())
