"""What all breakdowns share: a mean for each group, and the mean of those means."""

from typing import Any, NamedTuple

import numpy as np

from keras_topk._backend import ops
from keras_topk._backend.ops import Tensor
from keras_topk._metric import (
    SummedMetric,
    require_stock_methods,
)
from keras_topk._metric.base import is_invalid_or_overflowed
from keras_topk._scoring.scorer import Scorer
from keras_topk._scoring.state import Sums


class Breakdown(NamedTuple):
    """A breakdown's groups, as `breakdown()` returns them.

    Attributes:
        labels: The name of each group.
        values: The metric's value in each group. It is NaN for a group with no rows.
        support: The sum of each group's weights. With no weights, it is its number of rows.
    """

    labels: list[str]
    values: np.ndarray
    support: np.ndarray


def scorer_of(metric: Any) -> Scorer:
    """How a metric scores each row, so that a breakdown can average those scores by group."""
    if not isinstance(metric, SummedMetric):
        raise ValueError(
            "`metric` must be an instance of a keras_topk metric, such as "
            f"keras_topk.TopKCategoricalAccuracy(1). Received: metric={metric!r}"
        )
    if not metric._update.is_mean_of_rows:
        raise ValueError(
            f"{metric.name} cannot be broken down, because it is not a mean of row scores. That "
            "is so for breakdowns, CalibrationError and CalibratedCrossEntropy. Update a separate "
            "instance for each group."
        )
    require_stock_methods(metric)
    return metric._update.scorer


class GroupedMetric(SummedMetric):
    """The base class of the breakdowns. `arguments` holds the wrapped `metric` and `log_groups`."""

    def _value_of(self, sums: Sums) -> Tensor:
        """The plain mean over the groups that have rows."""
        has_rows = sums.weights != 0
        total = ops.total(ops.where(has_rows, self._means(sums), 0.0), 0)
        count = ops.total(ops.cast(has_rows, total.dtype), 0)
        return self._mean(total, count, is_invalid_or_overflowed(sums))

    def _group_values_of(self, sums: Sums) -> Tensor:
        has_no_value = (sums.weights == 0) | is_invalid_or_overflowed(sums)
        return ops.nan_where(has_no_value, self._means(sums))

    def _means(self, sums: Sums) -> Tensor:
        means = sums.scores / ops.where(sums.weights == 0, 1.0, sums.weights)
        return ops.exp(means) if self._update.scorer.is_log else means

    def breakdown(self) -> Breakdown:
        """Gives the value of every group so far. Call it outside compiled code.

        Returns:
            A named tuple with each group's label, value and support, which is its sum of weights.
            An empty group's value is NaN, and after an invalid row all the values are.

        Example:
            >>> top_1 = keras_topk.TopKCategoricalAccuracy(k=1)
            >>> metric = keras_topk.ByClass(top_1, num_classes=2)
            >>> metric.update_state([0, 0, 1], [[0.9, 0.1]] * 3)
            >>> metric.breakdown()
            Breakdown(labels=['0', '1'], values=array([1., 0.]), support=array([2., 1.]))
        """
        sums = self._host_sums()
        self._explain_nan(sums)
        return self._breakdown_of(sums)

    def _breakdown_of(self, host_sums: np.ndarray) -> Breakdown:
        sums = self._update.split(host_sums)
        is_valid = sums.invalid_rows == 0 and np.isfinite(host_sums).all()
        means = sums.scores / np.where((sums.weights > 0) & is_valid, sums.weights, np.nan)
        values = np.exp(means) if self._update.scorer.is_log else means
        return Breakdown(list(self._group_labels), values, sums.weights)
