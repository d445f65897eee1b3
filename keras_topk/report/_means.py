"""Weighted means by group, with 95% intervals."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

METHOD = (
    "95% intervals: Wilson's for accuracies, with Kish's effective number of rows under weights; "
    "mean ± 1.96 standard errors for the other metrics. Rows are taken as independent."
)
_Z = NormalDist().inv_cdf(0.975)


def wilson(mean: float, rows: float) -> list[float]:
    centre = mean + _Z**2 / (2 * rows)
    reach = _Z * math.sqrt(max(mean * (1 - mean), 0) / rows + (_Z / (2 * rows)) ** 2)
    low, high = ((centre + side * reach) / (1 + _Z**2 / rows) for side in (-1, 1))
    return [min(max(low, 0.0), mean), max(min(high, 1.0), mean)]


class Means:
    def __init__(self, groups: int = 1, is_accuracy: bool = True) -> None:
        self._sums = np.zeros((6, groups))
        self._is_accuracy = is_accuracy

    def add(self, x: np.ndarray, weights: np.ndarray, groups: Any = 0, part: Any = 1.0) -> None:
        """Counts the given `part` of each row in its group."""
        x, groups = x.ravel().astype("float64"), np.broadcast_to(np.ravel(groups), len(weights))
        squares = weights**2
        terms = np.ones_like(x), weights, weights * x, squares, squares * x, squares * x**2
        for sums, term in zip(self._sums, terms, strict=True):
            sums += np.bincount(groups, term * part, len(sums))

    def group(self, index: int = 0) -> dict[str, Any]:
        rows, total, correct, squares, squares_x, squares_xx = self._sums[:, index].tolist()
        mean, interval = (correct / total if total else None), None
        if mean is not None and self._is_accuracy:
            interval = wilson(mean, total**2 / squares)
        elif mean is not None and rows > 1:
            spread = max(squares_xx - 2 * mean * squares_x + mean**2 * squares, 0)
            reach = _Z * math.sqrt(spread * rows / (rows - 1)) / total
            interval = [max(mean - reach, 0.0), min(mean + reach, 1.0)]
        return {"value": mean, "interval": interval, "rows": rows, "support": total}

    def breakdown(self, labels: Sequence[str]) -> dict[str, Any]:
        groups = [{"label": label, **self.group(index)} for index, label in enumerate(labels)]
        values = [group["value"] for group in groups if group["value"] is not None]
        return {"value": sum(values) / len(values), "groups": groups}
