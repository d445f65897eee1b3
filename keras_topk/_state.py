"""Sums that stay exact over a long run, and the base class that keeps them.

The state is a (2, n) float32 array whose two lines add up to the true sums, which gives about
48 bits on backends that store no float64. Its columns are (correct, total) for each group, then
the number of invalid rows. Adding two states merges them, on any engine.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from keras_topk import _inputs
from keras_topk._backends import Tensor, ops
from keras_topk._inputs import Batch, Flatten
from keras_topk._scorer import SKIPPED, Scorer

_PICKLE_FORMAT = 1
_RESULT_DTYPES = ("float16", "bfloat16", "float32", "float64")


def tally(score: Tensor, weights: Tensor | None) -> Tensor:
    """(correct, total, invalid) for each row. Skipped rows hold zeros, whatever their values."""
    counted, invalid = score >= 0, ops.isnan(score)
    if weights is None:
        columns = [ops.where(counted, score, 0.0), counted, invalid]
        return ops.concat([ops.cast(column, ops.wide) for column in columns], 1)
    weights = ops.cast(weights, ops.wide)
    usable = (weights >= 0) & (weights < math.inf)
    invalid = (invalid | ~usable) & (weights != 0) & (score != SKIPPED)
    weights = ops.where(counted & usable, weights, 0.0)
    correct = ops.cast(ops.where(counted, score, 0.0), ops.wide) * weights
    return ops.concat([correct, weights, ops.cast(invalid, ops.wide)], 1)


def add(state: Tensor, sums: Tensor) -> Tensor:
    """Kahan's summation: `high` takes what float32 can hold and `low` keeps the remainder."""
    high, low = ops.unstack(ops.cast(state, ops.wide))
    pending = sums + low
    rounded = high + pending
    if ops.wide == ops.float64:
        # Veltkamp's split rounds to 24 bits. XLA may drop a cast to float32 and back.
        spread = rounded * 2.0**29 + rounded
        rounded = spread - (spread - rounded)
    return ops.cast(ops.stack([rounded, pending - (rounded - high)]), ops.float32)


@dataclass(frozen=True)
class Update:
    """One step over all rows: from a batch and the old state to the new state."""

    scorer: Scorer

    def __call__(self, batch: Batch, state: Tensor) -> Tensor:
        return add(state, self.sums(batch, self.scorer(batch)))

    def sums(self, batch: Batch, score: Tensor) -> Tensor:
        return ops.total(tally(score, batch.weights), 0)


class SummedMetric(keras.metrics.Metric):
    """What metrics and breakdowns share: updating, merging and pickling their sums."""

    def __init__(
        self, update: Update, flatten: Flatten, groups: int, name: str, dtype: Any
    ) -> None:
        if not isinstance(name, str):
            raise ValueError(f"`name` must be a string. Received: name={name!r}")
        super().__init__(name=name, dtype=dtype)
        if self.dtype not in _RESULT_DTYPES:
            raise ValueError(f"`dtype` must be one of {_RESULT_DTYPES}. Received: dtype={dtype!r}")
        self._update, self._flatten, self._has_warned = update, flatten, False
        # `add_variable` would let a mixed-precision layer read the sums as float16.
        with keras.name_scope(name.replace("/", ">")):
            self._state = keras.Variable(
                "zeros",
                shape=(2, 2 * groups + 1),
                dtype="float32",
                trainable=False,
                autocast=False,
                aggregation="sum",
                synchronization="on_read",
                name="sums",
            )

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        """Adds a batch. Bad shapes raise `ValueError`; bad values make `result()` NaN.

        Args:
            y_true: Class ids, or a weight for each class: one-hot, shares or vote counts.
            y_pred: A score for each class.
            sample_weight: A scalar, or weights aligned with the rows from the batch axis.
        """
        inputs = _inputs.gather(y_true, y_pred, sample_weight)
        state = ops.run(self._flatten, self._update, inputs, self._state.value)
        if not self._has_warned and self._update.scorer.warn_if_k_says_little(inputs[1]):
            self._has_warned = True
        self._state.assign(state)

    def merge_state(self, others: Iterable["SummedMetric"]) -> None:
        """Adds the counts of other metrics to this one's, and leaves theirs alone.

        Args:
            others: Metrics of this class with the same options. Names and dtypes may differ.

        Raises:
            ValueError: If any of them is unlike this one, or is this one. Nothing is merged then.
        """
        if not isinstance(others, Iterable):
            raise ValueError(f"`merge_state` takes a list of metrics. Received: {others!r}")
        sums = self._host_sums()
        for other in others:
            if other is self:
                raise ValueError(
                    "`others` holds this metric itself, which would count its rows twice. "
                    "Use `metrics[0].merge_state(metrics[1:])`."
                )
            if type(other) is not type(self) or other._update != self._update:
                config = other.get_config() if isinstance(other, keras.metrics.Metric) else ""
                raise ValueError(
                    "Only metrics of one class with the same options can be merged. "
                    f"This is {self!r} {self.get_config()!s:.600}. "
                    f"Received: {other!r} {config!s:.600}"
                )
            sums += other._host_sums()
        self._set_host_sums(sums)

    def _ratio(self, correct: Tensor, total: Tensor, invalid: Tensor) -> Tensor:
        # With no rows, 0 would be a perfect score where lower is better.
        ratio = correct / total
        if getattr(self, "_direction", None) != "down":
            ratio = ops.where(total > 0, ratio, 0.0)
        return self._as_result(ops.where(invalid > 0, math.nan, ratio))

    def _as_result(self, x: Tensor) -> Tensor:
        return x if self.dtype == "float32" else keras.ops.cast(x, self.dtype)

    def _device_sums(self) -> Tensor:
        state = self._state.value
        return ops.total(self._as_result(state) if self.dtype == "float64" else state, 0)

    def _host_sums(self) -> np.ndarray:
        return np.asarray(keras.ops.convert_to_numpy(self._state.value), "float64").sum(axis=0)

    def _set_host_sums(self, sums: np.ndarray) -> None:
        high = sums.astype("float32")
        self._state.assign(np.stack([high, (sums - high).astype("float32")]))

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]:
        # Keras's own pickle drops the counts. Plain floats load on any backend.
        state = {"format": _PICKLE_FORMAT, "sums": self._host_sums().tolist()}
        return type(self).from_config, (self.get_config(),), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] != _PICKLE_FORMAT:
            raise ValueError(
                f"This metric was pickled in format {state['format']}, by a newer keras_topk. "
                "Upgrade keras_topk to load it."
            )
        self._set_host_sums(np.array(state["sums"]))
