"""From sums to means, their 95% intervals, and paired tests: the rules of docs/reference.md.

Every array has a value for each group, and NaN for a gap.
"""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from keras_topk.report.compute.figures import FRACTION
from keras_topk.report.compute.sums import Sums

LEVEL = 0.05
_Z = NormalDist().inv_cdf(1 - LEVEL / 2)


class Estimate(NamedTuple):
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Variance(NamedTuple):
    """Of a mean, from one source of chance, with its degrees of freedom."""

    value: np.ndarray
    freedom: np.ndarray | float


Test = tuple[Estimate, np.ndarray]  # a difference, and its two-sided p-value


def without_interval(value: np.ndarray) -> Estimate:
    return Estimate(value, value * np.nan, value * np.nan)


def _between_units(sums: Sums, series: int, column: int) -> tuple[np.ndarray, Variance]:
    """The mean, and G / (G - 1) * the sum over the units of (S - mean W)² / (sum W)².

    G is Kish's count of the units, as one that outweighs the rest leaves little to vary.
    """
    sums.close()
    s, sw, ss = (x[series, column] for x in (sums.s, sums.sw, sums.ss))
    mean, units = s / sums.w, sums.w**2 / sums.ww
    freedom = np.where((sums.units > 1) & (units > 1), units - 1, np.nan)
    spread = ss - 2 * mean * sw + mean**2 * sums.ww
    spread = np.where(spread < 1e-13 * ss, 0, spread)  # what is left is rounding
    variance = units / freedom * spread / sums.w**2
    return mean, Variance(np.where(sums.ww > 1e-280, variance, np.nan), freedom)


def _between_runs(*models: np.ndarray) -> list[Variance]:
    """s² / runs, for each model that has several. A model has a line for each of its runs."""
    return [Variance(x.var(0, ddof=1) / len(x), len(x) - 1) for x in models if len(x) > 1]


@np.errstate(all="ignore")
def jackknife(left_out: np.ndarray, weights: np.ndarray) -> Variance:
    """From a figure without each block in turn. The freedom goes by Kish's count of the blocks."""
    blocks, shares = len(weights), weights / weights.sum()
    variance = (blocks - 1) / blocks * ((left_out - left_out.mean()) ** 2).sum(keepdims=True)
    return Variance(variance, np.array([1 / (shares @ shares) - 1 if blocks > 1 else np.nan]))


def _added(first: Variance, *others: Variance) -> Variance:
    """The degrees of freedom are Welch and Satterthwaite's."""
    if not others:
        return first
    total = first.value + sum(x.value for x in others)
    freedom = 1 / sum((x.value / total) ** 2 / x.freedom for x in (first, *others))
    return Variance(total, np.where(total > 0, freedom, first.freedom))


def _t(freedom: np.ndarray | float) -> np.ndarray:
    from scipy.special import stdtrit

    distinct, places = np.unique(freedom, return_inverse=True)  # stdtrit is slow
    return np.where(np.isinf(distinct), _Z, stdtrit(distinct, 1 - LEVEL / 2))[places]


def _student(mean: np.ndarray, variance: Variance) -> tuple[np.ndarray, np.ndarray]:
    reach = _t(variance.freedom) * np.sqrt(variance.value)
    return mean - reach, mean + reach


def _wilson(mean: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre = mean + _Z**2 / (2 * rows)
    reach = _Z * np.sqrt(np.maximum(mean * (1 - mean), 0) / rows + (_Z / (2 * rows)) ** 2)
    low, high = ((centre + side * reach) / (1 + _Z**2 / rows) for side in (-1, 1))
    return np.minimum(low, mean), np.maximum(high, mean)


@np.errstate(all="ignore")
def effective_rows(sums: Sums, column: int, model: int, is_plain: bool) -> np.ndarray:
    """How many independent rows of equal weight would leave an accuracy this uncertain."""
    mean, units = _between_units(sums, model, column)
    of_one_row, rows = mean * (1 - mean), sums.rows
    if not is_plain:  # where the variance says nothing, Kish's count stands in
        rows = np.where(units.value > 0, of_one_row / units.value, sums.w**2 / sums.ww)
        rows = np.minimum(rows, sums.rows)
    # Wilson's formula takes the variance as known. One that is estimated from a few clusters or
    # runs is not, so the rows are scaled down until z reaches as far as t would.
    has_larger_units = (sums.units > 1) & (sums.units < sums.rows - 1e-6)
    runs = [
        Variance(np.where(of_one_row > 0, x.value / of_one_row, 0), x.freedom)
        for x in _between_runs(sums.by_run(column, model))
    ]
    total = _added(Variance(1 / rows, np.where(has_larger_units, units.freedom, np.inf)), *runs)
    return (_Z / _t(total.freedom)) ** 2 / total.value


@np.errstate(all="ignore")
def mean(sums: Sums, column: int, model: int, is_plain: bool) -> Estimate:
    figure, (value, units) = sums.figures[column], _between_units(sums, model, column)
    if figure.is_accuracy:
        bounds = _wilson(value, effective_rows(sums, column, model, is_plain))
    else:
        bounds = _student(value, _added(units, *_between_runs(sums.by_run(column, model))))
        # Rows that are all 0 or all 1 have no variance, which is no proof that none could differ.
        is_extreme = (units.value == 0) & np.isin(value, (0, 1))
        if figure.range == FRACTION and is_extreme.any():
            as_accuracy = _wilson(value, effective_rows(sums, column, model, is_plain))
            bounds = tuple(np.where(is_extreme, as_accuracy, bounds))
    estimate = np.clip([value, *bounds], *figure.range)
    return Estimate(*(np.exp(estimate) if figure.is_log else estimate))


def _tested(value: np.ndarray, variance: Variance, differing: Any) -> Test:
    """A difference with its interval and two-sided p-value, where `differing` units differ."""
    from scipy.special import stdtr

    t = np.where((value == 0) & (variance.value == 0), 0, value / np.sqrt(variance.value))
    least = np.minimum(2.0 ** (1 - differing), 1)  # a sign test's lowest
    p_value = np.maximum(2 * stdtr(variance.freedom, -abs(t)), least)
    low, high = _student(value, variance)
    stretched = np.where(p_value >= LEVEL, [np.minimum(low, 0), np.maximum(high, 0)], [low, high])
    return Estimate(value, *stretched), p_value


@np.errstate(all="ignore")
def of_runs(ours: np.ndarray, theirs: np.ndarray, variance: Variance, differing: int) -> Test:
    """As `difference`, from each run's figure and the `variance` that the test set adds."""
    variance = _added(variance, *_between_runs(ours, theirs))
    return _tested(ours.mean(0) - theirs.mean(0), variance, differing)


@np.errstate(all="ignore")
def difference(sums: Sums, column: int, model: int) -> Test:
    """The model minus the reference, and the two-sided p-value."""
    figure, models, place = sums.figures[column], sums.models, sums.models.compared().index(model)
    value, units = _between_units(sums, len(models.runs) + place, column)
    if figure.is_accuracy:  # rows that never differ are no proof that none could
        units = units._replace(value=units.value + 1 / sums.rows**2)
    runs = _between_runs(sums.by_run(column, model), sums.by_run(column, models.reference))
    change, p_value = _tested(value, _added(units, *runs), sums.differing_units[place, column])
    if figure.is_log:  # a difference of exponentials is no mean of rows, but has the mean's sign
        ours, theirs = np.exp(sums.s[[model, models.reference], column] / sums.w)
        return without_interval(ours - theirs), p_value
    widest = figure.range[1] - figure.range[0]
    return Estimate(value, *np.clip(change[1:], -widest, widest)), p_value


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's adjusted p-values, along the first axis. A gap is no test."""
    order = np.argsort(p_values, 0)  # NaN comes last
    ascending = np.take_along_axis(p_values, order, 0)
    tests_left = np.isfinite(ascending)[::-1].cumsum(0)[::-1]
    adjusted = np.minimum(np.maximum.accumulate(ascending * tests_left), 1)
    return np.take_along_axis(adjusted, np.argsort(order, 0), 0)


def standouts(sums: Sums, overall: float, is_plain: bool) -> dict[str, Any]:
    """Indices of groups, by top-1 accuracy. `overall` is the whole set's."""
    from scipy.special import betainc

    column = [figure.key for figure in sums.figures].index("top_1_accuracy")
    accuracy = mean(sums, column, 0, is_plain).value
    rows = effective_rows(sums, column, 0, is_plain)
    # The binomial chance of so few hits or fewer, in a form that takes fractions of a row.
    tail = betainc(rows * (1 - accuracy), rows * accuracy + 1, 1 - overall)
    low = np.flatnonzero((accuracy < overall) & (tail < LEVEL / np.count_nonzero(sums.rows)))
    lowest = min(low.tolist(), key=lambda group: (accuracy[group], tail[group]), default=None)
    worsened = []
    if sums.models.compared():
        change, p_values = difference(sums, column, 0)
        fell = np.flatnonzero((change.value < 0) & (holm(p_values) < LEVEL))
        worsened = sorted(fell.tolist(), key=change.value.__getitem__)
    return {"lowest": lowest, "worsened": worsened}
