"""What holds for every metric of a test set: its units, and the scale of its weights."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_topk.report.compute.sums import Columns, CountedRows, Sums
from keras_topk.report.read.chunks import Chunk

CLUSTER_ADVICE = "; if they are not, pass `clusters`"
_WHAT_IS_INDEPENDENT = {
    "row": f"Rows are taken as independent{CLUSTER_ADVICE}.",
    "sample": "The rows of one sample may be correlated; samples are taken as independent.",
    "cluster": "The rows of one cluster may be correlated; clusters are taken as independent.",
}


def selected(columns: Columns, rows: Any) -> dict[str, np.ndarray]:
    """These rows of every column."""
    return {key: column[rows] for key, column in columns.items()}


class Sampling:
    """Picks out the counted rows of each chunk, and keeps track of their weights and units.

    Attributes:
        unit: What is taken as independent: "row", "sample" or "cluster".
        weight_scale: What all weights are divided by, so that their squares stay within float64.
    """

    def __init__(self, unit: str) -> None:
        self.unit = unit
        self.weight_scale = 0.0
        self._lightest = math.inf
        self._heaviest = 0.0
        self._counts = Sums([], unit)

    def add(self, chunk: Chunk, counted: Any, scores: Sequence[Columns]) -> CountedRows:
        """Returns the `counted` rows of a chunk, given each run's `scores` for all its rows."""
        weights = chunk.weights[counted]
        if len(weights):
            self._note_weights(weights)
        rows = CountedRows(
            scores=[selected(columns, counted) for columns in scores],
            weights=weights / self.weight_scale,
            units=chunk.units[counted],
            groups=selected(chunk.groups, counted),
        )
        self._counts.add(rows)
        return rows

    def _note_weights(self, weights: np.ndarray) -> None:
        self._lightest = min(self._lightest, weights.min())
        self._heaviest = max(self._heaviest, weights.max())
        if not self.weight_scale:  # Dividing by a power of 2 is exact.
            _, exponent = math.frexp(self._heaviest)
            self.weight_scale = 2.0 ** (exponent - 1)
        if self._heaviest > min(1e100 * self.weight_scale, 1e290):
            raise ValueError(
                f"`sample_weight` runs from {self._lightest:.3g} to {self._heaviest:.3g}, which is "
                "too much to add up. Scale the weights down, and set the negligible ones to 0."
            )

    @property
    def is_plain(self) -> bool:
        """Whether each row is a unit of its own, and all rows weigh the same."""
        self._counts.close()
        return self._lightest == self._heaviest and self._counts.units[0] == self._counts.rows[0]

    def describe(self, given_rows: int) -> dict[str, Any]:
        """The entries that say what was counted. Raises if nothing was."""
        rows = int(self._counts.rows[0])
        if not rows:
            raise ValueError(
                f"There are no usable rows among the {given_rows} given. A row is skipped if it is "
                "masked, has weight 0, has an all-zero label or is in `ignore_class`."
            )
        method = (
            "All intervals are 95% intervals: Wilson's for accuracies, and Student's t for other "
            f"means and for differences. {_WHAT_IS_INDEPENDENT[self.unit]}"
        )
        return {"rows": rows, "skipped_rows": given_rows - rows, "interval_method": method}
