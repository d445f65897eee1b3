"""The sums behind weighted means and their variances, for each model, metric and group.

A unit is whatever is taken as independent: a row, a sample or a cluster. The rows of one unit may
be correlated, so they are added up before anything is squared.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from keras_topk._scoring.formulas import ANY
from keras_topk.report.compute.keyed_sums import KeyedSums, sum_by_group
from keras_topk.report.compute.metric_table import MetricInfo
from keras_topk.report.compute.models import ONE_MODEL, Models

Columns: TypeAlias = Mapping[str, np.ndarray]  # arrays with a value for each row, by name

ALL = slice(None)
ROUNDING = 1e-6  # Row scores are float32, so a smaller relative difference means nothing.


class CountedRows(NamedTuple):
    """The rows of a chunk that count, with what `Sums` needs to know about each.

    Attributes:
        scores: For each run, its row scores by the key of the metric.
        weights: Each row's weight.
        units: Each row's unit.
        groups: Each row's group, by the name of the user's grouping.
    """

    scores: Sequence[Columns]
    weights: np.ndarray
    units: np.ndarray
    groups: Columns

    def with_scores(self, *scores: Columns) -> "CountedRows":
        """The same rows with other scores, one argument for each run."""
        return self._replace(scores=scores)


class Sums:
    """Adds up, over the units, a unit's weight W, its weighted score S, and their products.

    The sums of S have the axes (series, metric, group). The first series are the models, each with
    its row scores averaged over its runs. Then comes each compared model minus the reference.

    Attributes:
        metrics: What is summed. A metric's place in this list is called its column.
        models: Whose scores are summed.
        rows: The number of rows in each group. A row that groups share counts in part.
        units: The number of units in each group.
        w: The sum of W in each group.
        ww: The sum of W * W in each group.
        row_ww: The sum of the rows' squared weights in each group, if a unit is larger than a row.
        s: The sum of S.
        sw: The sum of S * W.
        ss: The sum of S * S.
        differing_units: For each compared model, metric and group, in how many units the model's
            score is not the reference's.
    """

    def __init__(
        self,
        metrics: list[MetricInfo],
        unit: str | None,
        models: Models = ONE_MODEL,
        groups: int = 1,
    ) -> None:
        """`unit` is "row", "sample" or "cluster", or None to sum only what a mean needs."""
        self.metrics = metrics
        self.models = models
        self._unit = unit
        self._groups = groups
        compared = len(models.compared())
        self._shape = (len(models.runs) + compared, len(metrics))

        self.rows = np.zeros(groups)
        self.units = np.zeros(groups)
        self.w = np.zeros(groups)
        self.ww = np.zeros(groups)
        self.row_ww = np.zeros(groups)
        self.s = np.zeros((*self._shape, groups))
        self.sw = np.zeros((*self._shape, groups))
        self.ss = np.zeros((*self._shape, groups))
        self.differing_units = np.zeros((compared, len(metrics), groups))
        self._s_by_run = np.zeros((sum(map(len, models.runs)), len(metrics), groups))
        # W and every S, for each unit and group that may still gain rows.
        self._open_units = KeyedSums(1 + self._shape[0] * len(metrics))

    def column_of(self, key: str) -> int:
        return [info.key for info in self.metrics].index(key)

    def series_of_difference(self, model: int) -> int:
        """The series that holds this model's scores minus the reference's."""
        return len(self.models.runs) + self.models.compared().index(model)

    @np.errstate(invalid="ignore")  # Two infinite cross-entropies differ by NaN, shown as None.
    def add(
        self, rows: CountedRows, groups: Any = None, chosen: Any = ALL, parts: Any = None
    ) -> None:
        """Adds some of a chunk's rows.

        Args:
            rows: The chunk's counted rows.
            groups: The group of each chosen row, or None if there is only one group.
            chosen: Which of `rows` to add. A row that groups share is chosen once for each.
            parts: For each chosen row, the part of it that goes to that group. By default, all.
        """
        weights = rows.weights[chosen] if parts is None else rows.weights[chosen] * parts
        if not len(weights):
            return
        self.rows += len(weights) if groups is None else np.bincount(groups, parts, self._groups)
        terms = self._weighted_scores(rows, chosen, weights, groups)
        if self._unit in ("row", None):
            self._add_units(weights, terms, groups)
            return
        self.row_ww += sum_by_group(weights**2, groups, self._groups)
        units = rows.units[chosen]
        keys = units * self._groups + (0 if groups is None else groups)
        self._open_units.add(keys, np.vstack([weights, terms.reshape(-1, len(weights))]))
        if self._unit == "sample":  # Samples come in order, so all but the last are complete.
            self.close(below=units[-1] * self._groups)

    def _weighted_scores(
        self, rows: CountedRows, chosen: Any, weights: np.ndarray, groups: np.ndarray | None
    ) -> np.ndarray:
        """Each score times its weight, of shape (series, metric, row). Sums each run on the way."""
        terms = np.empty((*self._shape, len(weights)))
        for model, runs in enumerate(self.models.runs):
            for column, info in enumerate(self.metrics):
                by_run = [rows.scores[run][info.key][chosen] for run in runs]
                scores = by_run[0]
                if len(runs) > 1:
                    weighted = np.multiply(by_run, weights)
                    self._s_by_run[runs, column] += sum_by_group(weighted, groups, self._groups)
                    scores = np.mean(by_run, axis=0, dtype=float)
                np.multiply(scores, weights, out=terms[model, column])
        for model in self.models.compared():
            difference = terms[self.series_of_difference(model)]
            np.subtract(terms[model], terms[self.models.reference], out=difference)
        return terms

    def by_run(self, column: int, model: int) -> np.ndarray:
        """Each run's mean in each group. Only a model with several runs has them summed."""
        return self._s_by_run[self.models.runs[model], column] / self.w

    @np.errstate(invalid="ignore")
    def close(self, below: float = np.inf) -> None:
        """Takes the open units whose keys are `below` this as complete: by default, all of them."""
        keys, sums = self._open_units.merged()
        end = np.searchsorted(keys, below)
        if not end:
            return
        groups = keys[:end] % self._groups if self._groups > 1 else None
        self._add_units(sums[0, :end], sums[1:, :end].reshape(*self._shape, end), groups)
        self._open_units.replace(keys[end:], sums[:, end:].copy())

    def _add_units(self, w: np.ndarray, s: np.ndarray, groups: np.ndarray | None) -> None:
        """Adds complete units, which lie along the last axis."""

        def total(terms: np.ndarray) -> np.ndarray:
            return sum_by_group(terms, groups, self._groups)

        def total_of_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            if groups is None:  # `einsum` does not store the products.
                return np.einsum("...i,...i->...", a, b)[..., None]
            return total(a * b)

        self.w += total(w)
        self.s += total(s)
        if self._unit is None:
            return
        self.units += len(w) if groups is None else np.bincount(groups, minlength=self._groups)
        self.ww += total_of_products(w, w)
        self.sw += total_of_products(s, w)
        self.ss += total_of_products(s, s)
        if not self.models.compared():
            return
        differences = s[len(self.models.runs) :]
        for column, info in enumerate(self.metrics):
            # Our formulas work with numbers near 1, but a user's function may have any scale.
            scale = abs(s[self.models.reference, column]) + (0 if info.range == ANY else w)
            self.differing_units[:, column] += total(abs(differences[:, column]) > ROUNDING * scale)
