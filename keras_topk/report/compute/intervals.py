"""Means with their 95% intervals, by the rules of docs/reference/statistics.md.

Every array has a value for each group, and NaN where there is no answer.
"""

import itertools
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from keras_topk._scoring.formulas import FRACTION
from keras_topk.report.compute.sums import Sums

LEVEL = 0.05
_Z = NormalDist().inv_cdf(1 - LEVEL / 2)
_FEW_MISTAKES = 5
_SMALLEST_SQUARES = 1e-280  # Below this, the squares of the weights have lost their digits.


class Estimate(NamedTuple):
    """A value, and the ends of its interval."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Variance(NamedTuple):
    """The variance of a mean from one source of chance, with its degrees of freedom."""

    value: np.ndarray
    freedom: np.ndarray | float


def without_interval(value: np.ndarray) -> Estimate:
    return Estimate(value, value * np.nan, value * np.nan)


def between_units(sums: Sums, series: int, column: int) -> tuple[np.ndarray, Variance]:
    """A mean, and the variance that it owes to the choice of the test set's units::

        G / (G - 1) * sum((S - mean * W)^2) / sum(W)^2

    G is Kish's count of the units, because a unit that outweighs the rest leaves little to vary.
    """
    sums.close()
    value = sums.s[series, column] / sums.w
    squares = sums.ss[series, column]
    spread = squares - 2 * value * sums.sw[series, column] + value**2 * sums.ww
    spread = np.where(spread < 1e-13 * squares, 0, spread)  # So little is only rounding.

    units = sums.w**2 / sums.ww
    freedom = np.where((sums.units > 1) & (units > 1), units - 1, np.nan)
    variance = units / freedom * spread / sums.w**2
    return value, Variance(np.where(sums.ww > _SMALLEST_SQUARES, variance, np.nan), freedom)


def between_runs(*models: np.ndarray) -> list[Variance]:
    """The variance that training adds, for each of the models that has several runs.

    Each argument holds one model's values, of shape (runs, groups).
    """
    return [
        Variance(runs.var(0, ddof=1) / len(runs), len(runs) - 1) for runs in models if len(runs) > 1
    ]


def added(first: Variance, *others: Variance) -> Variance:
    """The sum of independent variances, with Welch and Satterthwaite's degrees of freedom."""
    if not others:
        return first
    total = first.value + sum(other.value for other in others)
    freedom = 1 / sum((part.value / total) ** 2 / part.freedom for part in (first, *others))
    return Variance(total, np.where(total > 0, freedom, first.freedom))


def _critical_t(freedom: np.ndarray | float) -> np.ndarray:
    """How many standard errors a 95% interval reaches to each side."""
    from scipy.special import stdtrit

    distinct, places = np.unique(freedom, return_inverse=True)  # `stdtrit` is slow.
    return np.where(np.isinf(distinct), _Z, stdtrit(distinct, 1 - LEVEL / 2))[places]


def student(value: np.ndarray, variance: Variance) -> Estimate:
    """Student's interval for a mean."""
    reach = _critical_t(variance.freedom) * np.sqrt(variance.value)
    return Estimate(value, value - reach, value + reach)


def wilson(value: np.ndarray, rows: np.ndarray, level: float = LEVEL) -> Estimate:
    """Wilson's interval for a rate of hits among this many independent rows."""
    z = NormalDist().inv_cdf(1 - level / 2)
    centre = value + z**2 / (2 * rows)
    reach = z * np.sqrt(np.maximum(value * (1 - value), 0) / rows + (z / (2 * rows)) ** 2)
    scale = 1 + z**2 / rows
    low = np.minimum((centre - reach) / scale, value)
    high = np.maximum((centre + reach) / scale, value)
    return Estimate(value, low, high)


def _rows_by_shared_correlation(sums: Sums) -> np.ndarray:
    """The effective rows of each group, if its hits are as correlated as those beside them.

    With a correlation of r between the rows of a unit, and Kish's counts of the rows and units::

        1 / effective rows = (1 - r) / rows + r / units

    Each accuracy in `sums`, of any model and group, gives an r. These are averaged by the number
    of mistakes behind each. If there are no mistakes at all, r is taken to be 1.
    """
    rows = sums.w**2 / sums.row_ww
    units = sums.w**2 / sums.ww
    columns = [column for column, info in enumerate(sums.metrics) if info.is_accuracy]
    total = 0.0
    total_mistakes = 0.0
    for model, column in itertools.product(range(len(sums.models.runs)), columns):
        accuracy, variance = between_units(sums, model, column)
        per_effective_row = variance.value / (accuracy * (1 - accuracy))
        correlation = (per_effective_row - 1 / rows) / (1 / units - 1 / rows)
        mistakes = np.minimum(accuracy, 1 - accuracy) * sums.rows
        is_telling = np.isfinite(correlation) & (mistakes > 1e-6) & (units < rows * (1 - 1e-9))
        total += (correlation * mistakes)[is_telling].sum()
        total_mistakes += mistakes[is_telling].sum()
    shared = np.clip(total / total_mistakes, 0, 1) if total_mistakes else 1.0
    return 1 / ((1 - shared) / rows + shared / units)


@np.errstate(all="ignore")
def effective_rows(sums: Sums, column: int, model: int, is_plain: bool) -> np.ndarray:
    """How many independent rows of equal weight would leave an accuracy this uncertain.

    `is_plain` says that the rows really are independent and of equal weight.
    """
    accuracy, of_units = between_units(sums, model, column)
    of_one_row = accuracy * (1 - accuracy)
    has_larger_units = (sums.units > 1) & (sums.units < sums.rows - 1e-6)
    rows = sums.rows
    if not is_plain:
        rows = np.where(of_units.value > 0, of_one_row / of_units.value, sums.w**2 / sums.ww)
        # A few mistakes, or none, cannot show whether mistakes come in clusters.
        has_few = np.minimum(accuracy, 1 - accuracy) * sums.rows < _FEW_MISTAKES - 1e-6
        borrows = has_few & has_larger_units
        if borrows.any():
            borrowed = _rows_by_shared_correlation(sums)
            cautious = np.where(of_units.value > 0, np.minimum(rows, borrowed), borrowed)
            rows = np.where(borrows, cautious, rows)
        rows = np.minimum(rows, sums.rows)

    # Wilson's formula takes the variance as known. One that is estimated from a few clusters or
    # runs is not, so the rows are scaled down until z reaches as far as t would.
    of_test_set = Variance(1 / rows, np.where(has_larger_units, of_units.freedom, np.inf))
    of_training = [
        Variance(np.where(of_one_row > 0, runs.value / of_one_row, 0), runs.freedom)
        for runs in between_runs(sums.by_run(column, model))
    ]
    total = added(of_test_set, *of_training)
    return (_Z / _critical_t(total.freedom)) ** 2 / total.value


@np.errstate(all="ignore")
def mean(sums: Sums, column: int, model: int, is_plain: bool) -> Estimate:
    """One model's value of one metric, with the interval that suits the metric."""
    info = sums.metrics[column]
    value, of_units = between_units(sums, model, column)
    if info.is_accuracy:
        ends = np.array(wilson(value, effective_rows(sums, column, model, is_plain)))
    else:
        ends = np.array(student(value, added(of_units, *between_runs(sums.by_run(column, model)))))
        # Shares that are all 0 or all 1 have no variance, which is no proof that none could differ.
        is_extreme = (of_units.value == 0) & np.isin(value, (0, 1))
        if info.range == FRACTION and is_extreme.any():
            as_accuracy = wilson(value, effective_rows(sums, column, model, is_plain))
            ends = np.where(is_extreme, as_accuracy, ends)
    # The range limits the interval. It never changes the value, which is what was measured.
    _, low, high = ends
    low = np.minimum(np.clip(low, *info.range), value)
    high = np.maximum(np.clip(high, *info.range), value)
    ends = np.array([value, low, high])
    return Estimate(*(np.exp(ends) if info.is_log else ends))
