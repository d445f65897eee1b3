"""Runs a Keras metric without writing to its variables, with its state as one NumPy vector."""

import math
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np

from keras_topk._batch.arrays import to_host
from keras_topk.report.compute.passed_inputs import Arguments


def _flattened(variables: Iterable[Any]) -> np.ndarray:
    """The values of several variables, end to end in float64."""
    return np.concatenate([[], *(to_host(values).ravel() for values in variables)], dtype=float)


_COUNTS = ("true_positives", "false_negatives", "true_negatives", "false_positives")


def stand_in(metric: keras.metrics.Metric) -> keras.metrics.Metric:
    """A copy to run in place of the user's metric, which need not have a `get_config`.

    The copy shares the metric's variables, which a stateless update leaves alone. An update may
    also set attributes or make new variables, and those then belong to the copy.
    """
    copy = object.__new__(type(metric))
    keras.metrics.Metric.__init__(copy, name=metric.name, dtype=metric.dtype)
    for name, value in vars(metric).items():
        if name not in vars(copy):
            setattr(copy, name, _copied(value))
    return copy


def _copied(value: Any) -> Any:
    if isinstance(value, keras.metrics.Metric):
        return stand_in(value)
    if isinstance(value, list):
        return [_copied(item) for item in value]
    if type(value) is tuple:
        return tuple(_copied(item) for item in value)
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return value.copy() if isinstance(value, np.ndarray) else value


class StatelessMetric:
    """A state here is what some rows add to the variables of a metric that was just reset."""

    def __init__(self, metric: keras.metrics.Metric) -> None:
        self._metric = metric
        self._reset()

    def _reset(self) -> None:
        self._empty = self._metric.stateless_reset_state()
        self._flat_empty = _flattened(self._empty)

    def added_by(self, arguments: Arguments) -> np.ndarray:
        """The state after one update."""
        y_true, y_pred, weights = arguments
        keywords = {} if weights is None else {"sample_weight": weights}
        variables = self._metric.stateless_update_state(self._empty, y_true, y_pred, **keywords)
        if len(variables) > len(self._empty):  # Some metrics make variables in their first update.
            self._reset()
            variables = self._metric.stateless_update_state(self._empty, y_true, y_pred, **keywords)
        return _flattened(variables) - self._flat_empty

    def state_for(self, arguments: Arguments) -> np.ndarray:
        """The state after one update, which must be finite."""
        state = self.added_by(arguments)
        if not np.isfinite(state).all():
            raise ValueError(
                "its sums are NaN or infinite, so it is not defined for some of the rows. A "
                "correlation, for one, is not defined where all of a row's classes have the same "
                "label. Leave such rows out, or choose another metric."
            )
        return state

    def value_of(self, state: np.ndarray) -> float:
        """The metric's result for a sum of states, which must be one number."""
        parts = self._by_variable(state + self._flat_empty)
        variables = [keras.ops.array(parts[id(x)], x.dtype) for x in self._metric.variables]
        result = self._metric.stateless_result(variables)
        if isinstance(result, dict) or to_host(result).size != 1:
            raise ValueError(
                "its result is not one number, so two models cannot be ranked by it. Give an "
                'F-score average="macro", and give other metrics a single threshold or class.'
            )
        return float(to_host(result).item())

    def label_weights(self, state: np.ndarray) -> np.ndarray:
        """The weight of the positives and of the negatives, if the metric counts them as AUC does.

        A multi-label metric gives both for each label, and any other metric gives none.
        """
        parts = self._by_variable(state)
        counts = [parts.get(id(getattr(self._metric, name, None))) for name in _COUNTS]
        at_first_threshold = [np.atleast_1d(x)[0] for x in counts if x is not None]
        if len(at_first_threshold) < len(_COUNTS):
            return np.zeros(0)
        true_positives, false_negatives, true_negatives, false_positives = at_first_threshold
        return np.append(true_positives + false_negatives, true_negatives + false_positives)

    def _by_variable(self, state: np.ndarray) -> dict[int, np.ndarray]:
        """Each variable's part of a state, by the variable's `id`."""
        parts = {}
        start = 0
        for variable in self._metric.variables:
            end = start + math.prod(variable.shape)
            parts[id(variable)] = state[start:end].reshape(variable.shape)
            start = end
        return parts
