"""Metrics that ask whether a model's confidence can be trusted. Neither is a mean of rows."""

from typing import Any

import numpy as np

from keras_topk import _options
from keras_topk._backend import ops
from keras_topk._backend.ops import Tensor
from keras_topk._metric import (
    SummedMetric,
    serializable,
)
from keras_topk._metric.base import is_invalid_or_overflowed
from keras_topk._options import IgnoreClass
from keras_topk._scoring import formulas, groups
from keras_topk._scoring.scorer import Scorer
from keras_topk._scoring.state import Sums
from keras_topk._scoring.temperature import best_temperature, lowest_loss


@serializable
class CalibrationError(SummedMetric):
    """The gap between how confident the model is and how often it is right.

    A row's confidence is its largest probability. The rows are put into bins by confidence, and the
    result is::

        sum over the bins of (the bin's share of the rows) * abs(mean confidence - accuracy)

    On hard labels that is the expected calibration error (ECE). With a soft label, a row's accuracy
    is the predicted class's share of the label. The result is not a mean of row scores, so it
    cannot be broken down. Lower is better.

    Args:
        bins: Into how many bins of equal width the confidences from 0 to 1 are cut.
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        name: The key in the logs. By default it is `calibration_error`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        The model is 90% confident, but right only half of the time.

        >>> metric = keras_topk.CalibrationError()
        >>> y_true = [0, 1]
        >>> y_pred = [[0.9, 0.1], [0.9, 0.1]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.4

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.CalibrationError()
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        bins: int = 15,
        *,
        from_logits: bool = False,
        name: str | None = None,
        dtype: Any = None,
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        scorer = Scorer.of(
            formulas.overconfidence, {"from_logits": from_logits}, ignore_class, axis
        )
        arguments = _options.all_checked(
            {
                "from_logits": from_logits,
                "ignore_class": scorer.ignore_class,
                "axis": axis,
                "bins": bins,
            }
        )
        grouping = groups.ConfidenceBins(arguments["bins"], arguments["from_logits"])
        super().__init__(scorer, grouping, name or "calibration_error", dtype, arguments)

    def _value_of(self, sums: Sums) -> Tensor:
        gaps = ops.total(abs(sums.scores), 0)
        return self._mean(gaps, ops.total(sums.weights, 0), is_invalid_or_overflowed(sums))

    def _correct_of(self, sums: Sums) -> float:
        return abs(sums.scores).sum()


@serializable
class CalibratedCrossEntropy(SummedMetric):
    """The cross-entropy that the model would have after temperature scaling.

    Dividing the logits by one number, the temperature, makes a model more or less confident without
    changing its predicted classes. This metric finds the best temperature `T`, and gives the loss
    there::

        min over T of the mean of -sum(p * log(softmax(logits / T)))

    Here `p` is the label, scaled to sum to 1. For probabilities `q`, the logits are `log(q)`, and
    the scaled probabilities are raised to at least 1e-7, as in `CrossEntropy`. Call `temperature()`
    for `T`, and choose it on validation data.

    The metric stores no predictions. It sums the loss at 17 temperatures from 1/16 to 16, and
    interpolates between them. The result is not a mean of row scores, so it cannot be broken down.
    Lower is better.

    Args:
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        name: The key in the logs. By default it is `calibrated_cross_entropy`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        The model is 90% confident, but right only 75% of the time.

        >>> metric = keras_topk.CalibratedCrossEntropy()
        >>> y_true = [0, 0, 0, 1]
        >>> y_pred = [[0.9, 0.1]] * 4
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.5623
        >>> round(metric.temperature(), 1)
        2.0

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.CalibratedCrossEntropy()
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        *,
        from_logits: bool = False,
        name: str | None = None,
        dtype: Any = None,
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        options = {"from_logits": from_logits}
        scorer = Scorer.of(formulas.cross_entropy_by_temperature, options, ignore_class, axis)
        arguments = _options.all_checked(
            options | {"ignore_class": scorer.ignore_class, "axis": axis}
        )
        super().__init__(scorer, None, name or "calibrated_cross_entropy", dtype, arguments)

    def _value_of(self, sums: Sums) -> Tensor:
        is_invalid = is_invalid_or_overflowed(sums) | (sums.weights == 0)
        mean_losses = sums.scores / ops.where(is_invalid, 1.0, sums.weights)
        return ops.nan_where(is_invalid, lowest_loss(mean_losses))

    def _correct_of(self, sums: Sums) -> float:
        return best_temperature(sums.scores / (sums.weights or 1)).loss * sums.weights

    def temperature(self) -> float:
        """Gives the best temperature for the rows so far. Call it outside compiled code.

        Returns:
            The number to divide the logits by. Above 1 the model is over-confident, and below 1 it
            is under-confident. For probabilities `q`, use `softmax(log(q) / temperature)`.

        Raises:
            ValueError: If there are no rows, if a row was invalid, or if the loss is lowest at an
                end of the range from 1/16 to 16.

        Example:
            >>> metric = keras_topk.CalibratedCrossEntropy(from_logits=True)
            >>> metric.update_state([0, 0, 0, 1], [[3.3, 0.0]] * 4)
            >>> round(metric.temperature(), 1)
            3.0
        """
        sums = self._host_sums()
        self._explain_nan(sums)
        return self._temperature_of(sums)

    def _temperature_of(self, host_sums: np.ndarray) -> float:
        sums = self._update.split(host_sums)
        if sums.invalid_rows or not np.isfinite(host_sums).all():
            raise ValueError(
                "There is no temperature, because the metric is NaN. Its warning says why. Correct "
                "the input, and call `reset_state()`."
            )
        if not sums.weights:
            raise ValueError(
                "There is no temperature, because the metric has seen no rows. Call "
                "`update_state()` or `model.evaluate()` first."
            )
        temperature = best_temperature(sums.scores / sums.weights).temperature
        if temperature is not None:
            return temperature
        if np.allclose(sums.scores, sums.scores[0], rtol=1e-5, atol=0):
            raise ValueError(
                "There is no best temperature, because the loss is the same at every one. The "
                "predictions are either uniform or completely certain, so scaling changes nothing."
            )
        if sums.scores[0] < sums.scores[-1]:
            raise ValueError(
                "There is no best temperature, because the loss is lowest at 1/16, the coldest "
                "that is tried. That happens when the model is right on nearly every row, so use "
                "more or harder rows. If the scores are cosines, multiply them by 20 first."
            )
        raise ValueError(
            "There is no best temperature, because the loss is lowest at 16, the hottest that is "
            "tried. Either the scores say almost nothing about the labels, or they are so large "
            "that you should divide them by 16 and measure again."
        )
