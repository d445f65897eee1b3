"""Paired tests of a model against the reference, by the rules of docs/reference/statistics.md.

Every array has a value for each group, and NaN where there is no answer.
"""

from typing import NamedTuple

import numpy as np

from keras_topk.report.compute import intervals
from keras_topk.report.compute.intervals import LEVEL, Estimate, Variance
from keras_topk.report.compute.sums import Sums


class Test(NamedTuple):
    """The model's value minus the reference's, and the two-sided p-value of that difference."""

    difference: Estimate
    p_value: np.ndarray


@np.errstate(all="ignore")
def t_test(value: np.ndarray, variance: Variance, differing_units: np.ndarray | float) -> Test:
    """Tests whether a mean difference is 0.

    A few units that all differ alike have no variance, and would give a p-value of 0. So the
    p-value is never below the lowest that a sign test could give on the `differing_units`.
    """
    from scipy.special import stdtr

    t = np.where((value == 0) & (variance.value == 0), 0, value / np.sqrt(variance.value))
    of_sign_test = np.minimum(2.0 ** (1 - differing_units), 1)
    p_value = np.maximum(2 * stdtr(variance.freedom, -abs(t)), of_sign_test)

    # The interval must hold 0 wherever the p-value claims no difference.
    interval = intervals.student(value, variance)
    low = np.where(p_value >= LEVEL, np.minimum(interval.low, 0), interval.low)
    high = np.where(p_value >= LEVEL, np.maximum(interval.high, 0), interval.high)
    return Test(Estimate(value, low, high), p_value)


@np.errstate(all="ignore")
def of_means(sums: Sums, column: int, model: int) -> Test:
    """Tests a metric that is a mean of rows."""
    info = sums.metrics[column]
    reference = sums.models.reference
    value, of_units = intervals.between_units(sums, sums.series_of_difference(model), column)
    if info.is_accuracy:  # Rows that never differ are no proof that none could.
        of_units = of_units._replace(value=of_units.value + 1 / sums.rows**2)
    of_training = intervals.between_runs(sums.by_run(column, model), sums.by_run(column, reference))
    differing_units = sums.differing_units[sums.models.compared().index(model), column]
    difference, p_value = t_test(value, intervals.added(of_units, *of_training), differing_units)

    if info.is_log:  # A difference of exponentials is no mean of rows, but it has the mean's sign.
        ours, theirs = np.exp(sums.s[[model, reference], column] / sums.w)
        return Test(intervals.without_interval(ours - theirs), p_value)
    widest = info.range[1] - info.range[0]
    low, high = np.clip([difference.low, difference.high], -widest, widest)
    return Test(Estimate(value, low, high), p_value)


@np.errstate(all="ignore")
def of_runs(ours: np.ndarray, theirs: np.ndarray, variance: Variance, differing: int) -> Test:
    """Tests a metric that is no mean of rows.

    Args:
        ours: The value of each of the model's runs, of shape (runs, 1).
        theirs: The same for the reference.
        variance: What the choice of the test set adds to the variance of the difference.
        differing: In how many blocks of rows the two models differ.
    """
    variance = intervals.added(variance, *intervals.between_runs(ours, theirs))
    return t_test(ours.mean(0) - theirs.mean(0), variance, differing)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's adjusted p-values, along the first axis. A NaN does not count as a test."""
    order = np.argsort(p_values, 0)  # NaN comes last.
    ascending = np.take_along_axis(p_values, order, 0)
    tests_left = np.isfinite(ascending)[::-1].cumsum(0)[::-1]
    adjusted = np.minimum(np.maximum.accumulate(ascending * tests_left), 1)
    return np.take_along_axis(adjusted, np.argsort(order, 0), 0)
