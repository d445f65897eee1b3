"""What holds for all the figures of a test set: its units, and the scale of its weights."""

import math
from typing import Any

from keras_topk.report.compute.sums import Rows, Sums, Unit
from keras_topk.report.read.chunks import Chunk

_INDEPENDENT = {
    "row": "Rows are taken as independent; if they are not, pass `clusters`.",
    "sample": "The rows of one sample may be correlated; samples are taken as independent.",
    "cluster": "The rows of one cluster may be correlated; clusters are taken as independent.",
}


class Sampling:
    def __init__(self, first: Chunk) -> None:
        unit: Unit = "sample" if first.positions.shape[1] > 1 else "row"
        self.unit: Unit = unit if first.clusters is None else "cluster"
        self.weight_scale = 0.0  # weights are divided by this, so their squares stay in range
        self._lightest, self._heaviest = math.inf, 0.0
        self._counts = Sums([], self.unit)

    def add(self, chunk: Chunk, counted: Any) -> Rows:
        """The counted rows, as yet without scores."""
        weights = chunk.weights[counted]
        self._lightest = min(self._lightest, weights.min())
        self._heaviest = max(self._heaviest, weights.max())
        self.weight_scale = self.weight_scale or 2.0 ** (math.frexp(self._heaviest)[1] - 1)
        if self._heaviest > min(1e100 * self.weight_scale, 1e290):
            raise ValueError(
                f"`sample_weight` runs from {self._lightest:.3g} to {self._heaviest:.3g}, which is "
                "too much to add up. Scale the weights, and set the negligible ones to 0."
            )
        units = chunk.positions[:, 0] if chunk.clusters is None else chunk.clusters
        rows = Rows((), chunk.weights / self.weight_scale, units, chunk.groups).select(counted)
        self._counts.add(rows)
        return rows

    @property
    def is_plain(self) -> bool:
        """Each row is a unit of its own, and all weigh the same."""
        self._counts.close()
        return self._lightest == self._heaviest and self._counts.units[0] == self._counts.rows[0]

    def describe(self, given_rows: int) -> dict[str, Any]:
        rows = int(self._counts.rows[0])
        if not rows:
            raise no_usable_rows(given_rows)
        method = (
            "95% intervals: Wilson's for accuracies, on the effective number of rows; Student's t "
            f"for other means and for paired differences. {_INDEPENDENT[self.unit]}"
        )
        return {"rows": rows, "skipped_rows": given_rows - rows, "interval_method": method}


def no_usable_rows(given_rows: int) -> ValueError:
    return ValueError(
        f"There are no usable rows among the {given_rows} given. A row is skipped if it is masked, "
        "has weight 0, has an all-zero label or is in `ignore_class`."
    )
