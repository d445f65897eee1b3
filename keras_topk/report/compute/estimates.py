"""From sums to figures: means, their 95% intervals, and paired differences."""

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from keras_topk.report.compute.sums import Sums, Unit

Figure = dict[str, Any]
_Z = NormalDist().inv_cdf(0.975)


class Kind(NamedTuple):
    """What a figure is the mean of."""

    is_accuracy: bool = False
    low: float = -math.inf
    high: float = math.inf
    is_log: bool = False  # then the figure is exp(mean)


ACCURACY, FRACTION = Kind(True, 0, 1), Kind(False, 0, 1)


class Sampling(NamedTuple):
    """What holds for all the figures of a report."""

    unit: Unit
    is_plain: bool  # each row is a unit of its own, and all weigh the same
    weight_scale: float  # the weights in the sums were divided by this


def method(unit: Unit) -> str:
    independent = {
        "row": "Rows are taken as independent; if they are not, pass `clusters`.",
        "sample": "The rows of one sample may be correlated; samples are taken as independent.",
        "cluster": "The rows of one cluster may be correlated; clusters are taken as independent.",
    }
    return (
        "95% intervals: Wilson's for accuracies, on the effective number of rows; Student's t for "
        f"other means and for paired differences. {independent[unit]}"
    )


def number(x: float) -> float | None:
    return float(x) if math.isfinite(x) else None


def _numbers(x: np.ndarray) -> list[Any]:
    return np.where(np.isfinite(x), x, np.array(None)).tolist()


def _intervals(low: np.ndarray, high: np.ndarray) -> list[list[float] | None]:
    known, result = np.flatnonzero(np.isfinite(low + high)), [None] * len(low)
    for group, interval in zip(known.tolist(), np.c_[low, high][known].tolist(), strict=True):
        result[group] = interval
    return result  # type: ignore[return-value]


def _mean_and_variance(sums: Sums, series: int) -> tuple[np.ndarray, np.ndarray]:
    """The variance of the mean: G / (G - 1) * sum over the G units of (S - mean W)² / (sum W)²."""
    mean = sums.s[series] / sums.w
    spread = sums.ss[series] - 2 * mean * sums.sw[series] + mean**2 * sums.ww
    spread = np.where(spread < 1e-13 * sums.ss[series], 0, spread)  # what is left is rounding
    variance = sums.units / (sums.units - 1) * spread / sums.w**2
    return mean, np.where((sums.units > 1) & (sums.ww > 1e-280), variance, np.nan)


def _reach(sums: Sums, variance: np.ndarray) -> np.ndarray:
    from scipy.special import stdtrit

    return stdtrit(np.where(sums.units > 1, sums.units - 1, np.nan), 0.975) * np.sqrt(variance)


def _effective_rows(sums: Sums, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """How many plain rows would give this variance; where it says nothing, Kish's count."""
    kish = sums.w**2 / sums.ww
    return np.minimum(np.where(variance > 0, mean * (1 - mean) / variance, kish), sums.rows)


def _wilson(mean: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre = mean + _Z**2 / (2 * rows)
    reach = _Z * np.sqrt(np.maximum(mean * (1 - mean), 0) / rows + (_Z / (2 * rows)) ** 2)
    low, high = ((centre + side * reach) / (1 + _Z**2 / rows) for side in (-1, 1))
    return np.minimum(low, mean), np.maximum(high, mean)


@np.errstate(all="ignore")  # an empty group is NaN, and then None
def figures(sums: Sums, series: int, kind: Kind, sampling: Sampling) -> list[Figure]:
    """One for each group."""
    mean, variance = _mean_and_variance(sums, series)
    if kind.is_accuracy:
        rows = sums.rows if sampling.is_plain else _effective_rows(sums, mean, variance)
        low, high = _wilson(mean, rows)
    else:
        low, high = mean + np.outer([-1, 1], _reach(sums, variance))
    mean, low, high = np.clip([mean, low, high], kind.low, kind.high)
    if kind.is_log:
        mean, low, high = np.exp([mean, low, high])
    support = sums.w * sampling.weight_scale
    columns = _numbers(mean), _intervals(low, high), sums.rows.tolist(), _numbers(support)
    return [
        {"value": value, "interval": interval, "rows": rows, "support": support}
        for value, interval, rows, support in zip(*columns, strict=True)
    ]


@np.errstate(all="ignore")
def differences(sums: Sums, series: int) -> list[Figure]:
    """For each group, the paired t-test of a series of differences."""
    from scipy.special import stdtr

    mean, variance = _mean_and_variance(sums, series)
    reach = _reach(sums, variance)
    t = np.where((mean == 0) & (variance == 0), 0, mean / np.sqrt(variance))
    columns = _numbers(mean), _intervals(mean - reach, mean + reach)
    return [
        {"value": value, "interval": interval, "p_value": p}
        for value, interval, p in zip(
            *columns, _numbers(2 * stdtr(sums.units - 1, -abs(t))), strict=True
        )
    ]


def beside(figure: Figure, reference: Mapping[str, Any]) -> Figure:
    """A comparison that is no mean of the rows' differences, and so has no interval."""
    values = figure["value"], reference["value"]
    value = None if None in values else values[0] - values[1]
    difference = {"value": value, "interval": None, "p_value": None}
    return figure | {"reference": reference, "difference": difference}
