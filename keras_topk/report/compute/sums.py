"""The one accumulator: sums behind weighted means and their variances, by model and group.

A unit is a row, a sample or a cluster: whatever is taken as independent. Its rows may be
correlated, so they are added up before anything is squared.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from keras_topk.report.compute.figures import ANY, Figure
from keras_topk.report.read.chunks import Chunk

Columns: TypeAlias = Mapping[str, np.ndarray]  # a value for each row, by name

ALL = slice(None)
ROUNDING = 1e-6  # row scores are float32, so a smaller relative difference means nothing


class Models(NamedTuple):
    """For each model, which of a chunk's predictions are its training runs."""

    runs: Sequence[list[int]] = ([0],)
    reference: int = 0

    def compared(self) -> list[int]:
        return [model for model in range(len(self.runs)) if model != self.reference]


ONE_MODEL, TWO_MODELS = Models(), Models([[0], [1]], reference=1)


class CountedRows(NamedTuple):
    """A chunk's counted rows."""

    scores: Sequence[Columns]  # one entry for each run
    weights: np.ndarray
    units: np.ndarray
    groups: Columns

    def with_scores(self, *scores: Columns) -> "CountedRows":
        return self._replace(scores=scores)


def _by_group(terms: np.ndarray, groups: np.ndarray | None, count: int) -> np.ndarray:
    """From (..., rows) to (..., groups)."""
    if groups is None:
        return terms.sum(-1, keepdims=True)
    sums = [np.bincount(groups, terms[line], count) for line in np.ndindex(terms.shape[:-1])]
    return np.array(sums, float).reshape(*terms.shape[:-1], count)


class KeyedSums:
    """Sums of some lines of terms, for each integer key that has come up."""

    def __init__(self, lines: int) -> None:
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []
        self.replace(np.zeros(0, int), np.zeros((lines, 0)))

    def replace(self, keys: np.ndarray, sums: np.ndarray) -> None:
        self._parts, self.size, self._added = [(keys, sums)], len(keys), 0

    def add(self, keys: np.ndarray, terms: np.ndarray) -> None:
        self._parts.append((keys, terms))
        self._added += len(keys)
        if self._added > self.size:  # so the time spent merging stays linear in the rows
            self.merged()

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys in order, and their sums."""
        if self._added:
            keys, terms = (np.concatenate(x, axis=-1) for x in zip(*self._parts, strict=True))
            keys, slots = np.unique(keys, return_inverse=True)
            self.replace(keys, _by_group(terms, slots, len(keys)))
        return self._parts[0]


class Sums:
    """With a unit's weight W and weighted score S, this sums 1, W, W², S, S W and S² over units.

    The sums of S have the axes (series, figure, group). The series are each model's row scores,
    averaged over its runs, and then each compared model's minus the reference's. With
    `unit=None` only W and S are summed, which gives means without intervals.
    """

    def __init__(
        self, figures: list[Figure], unit: str | None, models: Models = ONE_MODEL, groups: int = 1
    ) -> None:
        self.figures, self.models, self._unit, self._groups = figures, models, unit, groups
        self._shape = 2 * len(models.runs) - 1, len(figures)
        self.rows, self.units, self.w, self.ww = np.zeros((4, groups))
        self.s, self.sw, self.ss = np.zeros((3, *self._shape, groups))
        self.differing_units = np.zeros((len(models.compared()), len(figures), groups))
        self.s_by_run = np.zeros((sum(map(len, models.runs)), len(figures), groups))
        self._open = KeyedSums(1 + self._shape[0] * len(figures))  # units that may yet gain rows

    @np.errstate(invalid="ignore")  # two infinite cross-entropies differ by NaN, which is a gap
    def add(
        self, rows: CountedRows, groups: Any = None, chosen: Any = ALL, parts: Any = None
    ) -> None:
        """Adds the `chosen` rows. One that several groups share is chosen once for each part."""
        weights = rows.weights[chosen] if parts is None else rows.weights[chosen] * parts
        if not len(weights):
            return
        self.rows += len(weights) if groups is None else np.bincount(groups, parts, self._groups)
        terms = self._series(rows, chosen, weights, groups)
        if self._unit in ("row", None):
            self._add_units(weights, terms, groups)
            return
        units = rows.units[chosen]
        keys = units * self._groups + (0 if groups is None else groups)
        self._open.add(keys, np.vstack([weights, terms.reshape(-1, len(weights))]))
        if self._unit == "sample":  # samples come in order, so all before the last are complete
            self.close(units[-1] * self._groups)

    def _series(self, rows: CountedRows, chosen: Any, weights: Any, groups: Any) -> np.ndarray:
        terms, runs = np.empty((*self._shape, len(weights))), self.models.runs
        for model, column in np.ndindex(len(runs), len(self.figures)):
            scores = [rows.scores[run][self.figures[column].key][chosen] for run in runs[model]]
            if len(scores) > 1:
                by_run = _by_group(np.multiply(scores, weights), groups, self._groups)
                self.s_by_run[runs[model], column] += by_run
                scores = [np.mean(scores, 0, float)]
            np.multiply(scores[0], weights, out=terms[model, column])
        for series, model in enumerate(self.models.compared(), len(runs)):
            np.subtract(terms[model], terms[self.models.reference], out=terms[series])
        return terms

    def by_run(self, column: int, model: int) -> np.ndarray:
        """Each run's mean in each group, for a model that has several runs."""
        return self.s_by_run[self.models.runs[model], column] / self.w

    @np.errstate(invalid="ignore")
    def close(self, below: float = np.inf) -> None:
        """Adds the units that are complete: by default, all."""
        keys, sums = self._open.merged()
        if end := np.searchsorted(keys, below):
            groups = keys[:end] % self._groups if self._groups > 1 else None
            self._add_units(sums[0, :end], sums[1:, :end].reshape(*self._shape, end), groups)
            self._open.replace(keys[end:], sums[:, end:].copy())

    def _add_units(self, w: np.ndarray, s: np.ndarray, groups: np.ndarray | None) -> None:
        def total(a: np.ndarray, b: np.ndarray | None = None) -> np.ndarray:
            if groups is None and b is not None:
                return np.einsum("...i,...i->...", a, b)[..., None]  # without storing a * b
            return _by_group(a if b is None else a * b, groups, self._groups)

        self.w += total(w)
        self.s += total(s)
        if self._unit is None:
            return
        self.units += len(w) if groups is None else np.bincount(groups, minlength=self._groups)
        self.ww += total(w, w)
        self.sw += total(s, w)
        self.ss += total(s, s)
        for column, figure in enumerate(self.figures if self.models.compared() else ()):
            # Our formulas work with numbers near 1, but a user's function may have any scale.
            size = abs(s[self.models.reference, column]) + (0 if figure.range == ANY else w)
            differs = abs(s[len(self.models.runs) :, column]) > ROUNDING * size
            self.differing_units[:, column] += total(differs)


CLUSTER_ADVICE = "; if they are not, pass `clusters`"
_INDEPENDENT = {
    "row": f"Rows are taken as independent{CLUSTER_ADVICE}.",
    "sample": "The rows of one sample may be correlated; samples are taken as independent.",
    "cluster": "The rows of one cluster may be correlated; clusters are taken as independent.",
}


class Sampling:
    """What holds for all the figures of a test set: its units, and the scale of its weights."""

    def __init__(self, unit: str) -> None:
        self.unit = unit
        self.weight_scale = 0.0  # weights are divided by this, so their squares stay in range
        self._lightest, self._heaviest = math.inf, 0.0
        self._counts = Sums([], self.unit)

    def add(self, chunk: Chunk, counted: Any, scores: Sequence[Columns]) -> CountedRows:
        weights = chunk.weights[counted]
        self._lightest = min(self._lightest, weights.min())
        self._heaviest = max(self._heaviest, weights.max())
        self.weight_scale = self.weight_scale or 2.0 ** (math.frexp(self._heaviest)[1] - 1)
        if self._heaviest > min(1e100 * self.weight_scale, 1e290):
            raise ValueError(
                f"`sample_weight` runs from {self._lightest:.3g} to {self._heaviest:.3g}, which is "
                "too much to add up. Scale the weights, and set the negligible ones to 0."
            )
        groups, *scores = ({key: x[key][counted] for key in x} for x in (chunk.groups, *scores))
        rows = CountedRows(scores, weights / self.weight_scale, chunk.units[counted], groups)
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
            raise ValueError(
                f"There are no usable rows among the {given_rows} given. A row is skipped if it is "
                "masked, has weight 0, has an all-zero label or is in `ignore_class`."
            )
        method = (
            "95% intervals: Wilson's for accuracies, on the effective number of rows; Student's t "
            f"for other means and for paired differences. {_INDEPENDENT[self.unit]}"
        )
        return {"rows": rows, "skipped_rows": given_rows - rows, "interval_method": method}
