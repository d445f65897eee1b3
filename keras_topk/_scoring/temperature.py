"""Finds the best temperature from the mean cross-entropy at each of a few fixed temperatures.

The `TEMPERATURES` are evenly spaced in log T. The best one is the lowest point of the quartic
through the five losses around the lowest loss.
"""

from typing import NamedTuple

import keras
import numpy as np

from keras_topk._backend import ops
from keras_topk._backend.kernels import TEMPERATURES
from keras_topk._backend.ops import Tensor
from keras_topk._batch.arrays import to_host

__all__ = ["TEMPERATURES", "BestTemperature", "best_temperature", "lowest_loss"]

_DEGREE = 4
_POINTS_IN_A_STEP = 256  # from one fixed temperature to the next, which resolves T to 0.14%
_ROUNDING = 1e-6  # losses that differ by less than this share are taken to be equal


class BestTemperature(NamedTuple):
    temperature: float | None  # None if the loss is lowest at an end of the range
    loss: float


def lowest_loss(mean_losses: Tensor) -> Tensor:
    """The loss at the best temperature. It also works in compiled code."""
    _, losses = _curve_near_lowest(mean_losses)
    return ops.reshape(ops.row_min(losses), ())


def best_temperature(mean_losses: np.ndarray) -> BestTemperature:
    """The best temperature and the loss there, as Python numbers."""
    on_device = keras.ops.convert_to_tensor(mean_losses, "float32")
    steps, losses = (to_host(x)[0] for x in _curve_near_lowest(on_device))
    loss = float(losses.min())
    lowest_end = min(mean_losses[0], mean_losses[-1])
    if not lowest_end > mean_losses.min() * (1 + _ROUNDING):
        return BestTemperature(None, loss)
    ratio = TEMPERATURES[1] / TEMPERATURES[0]
    return BestTemperature(TEMPERATURES[0] * ratio ** float(steps[losses.argmin()]), loss)


def _curve_near_lowest(mean_losses: Tensor) -> tuple[Tensor, Tensor]:
    """Two rows: points between the neighbours of the best fixed temperature, and the loss there.

    A point is a fractional index into `TEMPERATURES`.
    """
    last = len(TEMPERATURES) - 1
    losses = ops.reshape(mean_losses, (1, last + 1))
    best = ops.row_argmax(-losses)
    first = ops.clip(best - _DEGREE // 2, 0, last - _DEGREE)
    differences = ops.take(losses, first + ops.positions(losses[:, : _DEGREE + 1]))

    grid = ops.positions(ops.broadcast_to(best, (1, 2 * _POINTS_IN_A_STEP + 1)))
    offsets = ops.cast(grid, losses.dtype) / _POINTS_IN_A_STEP - 1
    steps = ops.clip(ops.cast(best, losses.dtype) + offsets, 0.0, float(last))

    # Newton's forward formula: the sum of comb(x, n) times the n-th difference.
    x = steps - ops.cast(first, losses.dtype)
    curve = differences[:, :1]
    binomial = 1.0
    for n in range(1, _DEGREE + 1):
        differences = differences[:, 1:] - differences[:, :-1]
        binomial = binomial * (x - (n - 1)) / n
        curve = curve + binomial * differences[:, :1]
    return steps, ops.maximum(curve, 0.0)
