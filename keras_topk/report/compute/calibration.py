"""A model's confidence against the share of the label that its guess earns."""

from typing import Any

import numpy as np

from keras_topk.report.compute.estimates import FRACTION, Sampling, beside
from keras_topk.report.compute.row_scores import CALIBRATION_BINS, CONFIDENCE_BINS, Rows
from keras_topk.report.compute.sums import Unit
from keras_topk.report.compute.tally import Tally, breakdown

KEYS = "calibration_error", "top_1_label_share_by_confidence"


class Calibration:
    """For one model. A reference bins the rows by its own confidence, so nothing is paired."""

    def __init__(self, unit: Unit) -> None:
        kinds = {"top_1_label_share": FRACTION, "confidence": FRACTION}
        self._curve = Tally(kinds, CONFIDENCE_BINS.count, unit, is_paired=False)
        self._gaps = np.zeros(CALIBRATION_BINS.count)
        self._total = 0.0

    def add(self, rows: Rows, weights: np.ndarray, units: np.ndarray) -> None:
        entries = self._curve.entries([rows.scores], weights, units)
        self._curve.add(entries, rows.groups["confidence"])
        share, confidence = entries.values
        gaps = weights * (confidence - share)
        self._gaps += np.bincount(rows.groups["calibration"], gaps, len(self._gaps))
        self._total += weights.sum()

    def finish(self, sampling: Sampling) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        shares, confidences = (self._curve.figures(name, sampling) for name in self._curve.kinds)
        error = {"value": float(abs(self._gaps).sum() / self._total), "interval": None}
        error |= {key: sum(share[key] for share in shares) for key in ("rows", "support")}
        curve = [a | {"confidence": b["value"]} for a, b in zip(shares, confidences, strict=True)]
        return error, curve


def finish(models: list[Calibration], sampling: Sampling) -> dict[str, Any]:
    (error, curve), *others = (model.finish(sampling) for model in models)
    for their_error, their_curve in others:
        error, curve = beside(error, their_error), list(map(beside, curve, their_curve))
    return dict(zip(KEYS, (error, breakdown(CONFIDENCE_BINS.labels(), curve)), strict=True))
