"""`SummedMetric`: a Keras metric whose state is one vector of sums."""

import contextlib
import threading
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import keras
import numpy as np

from keras_topk._adapters.gather import gather
from keras_topk._adapters.seen_labels import SeenLabels
from keras_topk._backend import ops, run
from keras_topk._backend.ops import Tensor
from keras_topk._batch.arrays import to_host
from keras_topk._batch.inputs import Inputs
from keras_topk._batch.layout import Layout, sums_to_1
from keras_topk._metric import saving
from keras_topk._metric.nan_warning import NanWatch
from keras_topk._scoring.groups import Grouping
from keras_topk._scoring.scorer import Scorer
from keras_topk._scoring.state import Sums, Update

_RESULT_DTYPES = ("float16", "bfloat16", "float32", "float64")


class Counts(NamedTuple):
    """The sums behind a metric's result, which is usually `correct / total`.

    Attributes:
        correct: The weighted sum of the row scores. For an accuracy, it is the number of hits.
        total: The sum of the weights. With no weights, it is the number of rows that counted.
        invalid: The number of rows that could not be scored. Any of them makes the result NaN.
    """

    correct: float
    total: float
    invalid: int


class SummedMetric(keras.metrics.Metric):
    """Updates, reads, merges and saves the sums. A subclass defines its value, in `_value_of`.

    Args:
        scorer: Gives each row its score.
        grouping: Puts the rows into groups, each with its own sums. None keeps one sum for all.
        name: The key in the logs.
        dtype: The type of the result.
        arguments: The other arguments of the public class, which `get_config` returns.
        group_labels: For a breakdown, the name of each group.
    """

    def __init__(
        self,
        scorer: Scorer,
        grouping: Grouping | None,
        name: str,
        dtype: Any,
        arguments: dict[str, Any],
        group_labels: tuple[str, ...] = (),
    ) -> None:
        if not isinstance(name, str):
            raise ValueError(f"`name` must be a string. Received: name={name!r}")
        super().__init__(name=name, dtype=dtype)
        if self.dtype not in _RESULT_DTYPES:
            raise ValueError(f"`dtype` must be one of {_RESULT_DTYPES}. Received: dtype={dtype!r}")
        self._update = Update(scorer, grouping)
        self._layout = grouping.layout(scorer.layout) if grouping else scorer.layout
        # Keras searches every dict and tuple attribute for things to track. It would find a
        # wrapped metric and reset it, and it would be slow over a million labels.
        self._arguments = SimpleNamespace(**arguments)
        self._group_labels = np.array(group_labels, object)
        self._logs_groups = arguments.get("log_groups", False)
        self._nan_watch = NanWatch()
        self._seen_labels = SeenLabels()
        self._warned = ""
        self._lock = threading.RLock()  # an update reads the sums and then writes them

        # Callbacks with mode="auto" read `_direction`, and need it absent if neither way is better.
        direction = arguments.get("direction", scorer.traits.direction)
        if "metric" in arguments:
            direction = getattr(arguments["metric"], "_direction", None)
        if direction is not None:
            self._direction = direction

        # `add_variable` would let a mixed-precision layer read the sums as float16.
        with keras.name_scope(name.replace("/", ">")):
            self._state = keras.Variable(
                "zeros",
                shape=(2, self._update.size),  # see `_scoring/exact_sums.py` for the two lines
                dtype="float32",
                trainable=False,
                autocast=False,
                aggregation="sum",
                synchronization="on_read",
                name="sums",
            )

    # Updating.

    def update_state(self, y_true: Any, y_pred: Any = None, sample_weight: Any = None) -> None:
        """Adds a batch of labels and predictions to the metric.

        A wrong shape raises `ValueError`. A wrong value, such as a class id that is out of range,
        makes `result()` NaN until the metric is reset, and a warning says why. The exception is a
        NaN among a row's scores, which the metrics that have a `k` count as a miss.

        Args:
            y_true: The labels. They are class ids of shape `(samples,)`, or a weight for each
                class of shape `(samples, classes)`: one-hot, shares or vote counts. Sequences and
                images add axes. Ranking metrics also take a `Relevant`, and a `DotProduct` stands
                for the softmax of a teacher model's scores.
            y_pred: A score for each class, of shape `(samples, classes)`. It may also be a
                `DotProduct`, or beside a `Relevant`, a `Retrieved`. Only a metric that describes
                the labels alone can do without it.
            sample_weight: A weight for each sample, or for each token or pixel. A row with the
                weight 0 is skipped. By default every row has the weight 1.

        Example:
            >>> metric = keras_topk.TopKCategoricalAccuracy(k=1)
            >>> metric.update_state([0, 1], [[0.9, 0.1], [0.9, 0.1]], sample_weight=[3, 1])
            >>> float(metric.result())
            0.75
        """
        self._add(self._gather(self._layout, y_true, y_pred, sample_weight))

    def _gather(
        self, layout: Layout, y_true: Any, y_pred: Any, sample_weight: Any, groups: Any = None
    ) -> Inputs:
        """Turns the user's arguments, which may be frames or hold names, into plain arrays."""
        has_prediction = y_pred is not None
        if not has_prediction:
            y_pred = _in_place_of_prediction(y_true, layout)
        inputs = gather(
            layout,
            y_true,
            y_pred,
            sample_weight=sample_weight,
            groups=groups,
            ignore=self._update.scorer.ignore_class,
            class_names=self._class_names,
            find_groups=self._find_groups,
            seen_labels=self._seen_labels,
        )
        if not has_prediction:
            _require_dense_label(inputs.shape_of_scores(), layout)
        elif len(inputs.y_pred.shape) == 1 and inputs.candidates is None:
            _require_one_row(inputs)
        return inputs

    @property
    def _class_names(self) -> list[Any] | None:
        """The names of all the columns of `y_pred`, if the user gave them to `ByClass`."""
        return None if self._layout.columns else getattr(self._arguments, "class_names", None)

    def _find_groups(self, inputs: Inputs) -> Tensor | None:
        """Each row's group, if the user passed no `groups`. Only `ByGroup` finds any."""
        return None

    def _add(self, inputs: Inputs) -> None:
        """Scores the rows, and adds them to the sums."""
        inputs = self._update.scorer.with_own_scores(inputs)
        is_eager = ops.has_value(self._state.value)
        with self._lock if is_eager else contextlib.nullcontext():
            state = self._layout.run(self._update.add_batch, inputs, self._state.value)
            self._warn_once(self._update.scorer.k_warning(inputs))
            self._state.assign(state)
        self._nan_watch.note_update(inputs, self._layout.axis, is_eager)

    def _warn_once(self, warning: str | None) -> None:
        if warning and warning not in self._warned:
            run.warn(warning)
            self._warned += warning

    def reset_state(self) -> None:
        """Forgets all rows so far. Keras calls it at the start of each epoch and evaluation.

        Example:
            >>> metric = keras_topk.TopKCategoricalAccuracy(k=1)
            >>> metric.update_state([0], [[0.9, 0.1]])
            >>> metric.reset_state()
            >>> metric.counts()
            Counts(correct=0.0, total=0.0, invalid=0)
        """
        super().reset_state()
        self._nan_watch.reset()
        self._seen_labels.clear()

    # Reading.

    def result(self) -> Any:
        """Computes the metric over all rows since the last reset.

        Returns:
            A scalar tensor, which is NaN if any row was invalid. With no rows it is 0, or NaN for
            a metric where lower is better. A breakdown with `log_groups=True` returns a dict that
            also has each group's value.

        Example:
            >>> metric = keras_topk.TopKCategoricalAccuracy(k=1)
            >>> metric.update_state([0, 1], [[0.9, 0.1], [0.9, 0.1]])
            >>> float(metric.result())
            0.5
        """
        state = self._state.value
        if self.dtype == "float64":
            state = keras.ops.cast(state, "float64")
        sums = self._update.split(ops.total(state, 0))
        value = self._value_of(sums)
        if self._nan_watch.sees_nan(value):
            self._explain_nan(self._host_sums())
        if not self._logs_groups:
            return self._as_result(value)
        of_groups = ops.unstack(self._as_result(self._group_values_of(sums)))
        return dict(zip(self._log_keys(), [self._as_result(value), *of_groups], strict=True))

    def _value_of(self, sums: Sums) -> Tensor:
        """The number that `result()` gives. It must be NaN if any row was invalid."""
        raise NotImplementedError

    def _group_values_of(self, sums: Sums) -> Tensor:
        """For a breakdown, a vector with each group's value."""
        raise NotImplementedError

    def _mean(self, total: Tensor, weight: Tensor, is_invalid: Tensor) -> Tensor:
        """`total / weight`. With no rows that is 0, but NaN where 0 would be a perfect score."""
        if getattr(self, "_direction", None) != "down":
            weight = ops.where(weight == 0, 1.0, weight)
        return ops.nan_where(is_invalid, total / weight)

    def _as_result(self, x: Tensor) -> Tensor:
        return x if self.dtype == "float32" else keras.ops.cast(x, self.dtype)

    def _log_keys(self) -> list[str]:
        labels = self._group_labels if self._logs_groups else ()
        return [self.name, *(f"{self.name}_{label}" for label in labels)]

    def _explain_nan(self, sums: np.ndarray) -> None:
        if cause := self._nan_watch.new_cause(self._update, sums):
            run.warn(f"{self.name} is NaN until it is reset. {cause}")

    def counts(self) -> Counts:
        """Gives the sums behind the result, as Python numbers. Call it outside compiled code.

        Returns:
            A named tuple of `correct`, `total` and `invalid`. For a breakdown it raises
            `ValueError`; call `breakdown()` there.

        Example:
            >>> metric = keras_topk.TopKCategoricalAccuracy(k=1)
            >>> metric.update_state([0, 1], [[0.9, 0.1], [0.9, 0.1]])
            >>> metric.counts()
            Counts(correct=1.0, total=2.0, invalid=0)
        """
        if self._group_labels.size:
            raise ValueError(
                f"{self.name} is a breakdown, which has sums for each group. Call `breakdown()`."
            )
        sums = self._update.split(self._host_sums())
        invalid = round(np.nan_to_num(sums.invalid_rows))
        return Counts(float(self._correct_of(sums)), float(sums.weights.sum()), invalid)

    def _correct_of(self, sums: Sums) -> float:
        """What `counts()` gives as `correct`, from sums on the host."""
        return sums.scores

    def _host_sums(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.asarray(keras.ops.convert_to_numpy(self._state.value), "float64").sum(axis=0)

    def _set_host_sums(self, sums: np.ndarray) -> None:
        with np.errstate(over="ignore"):
            high = sums.astype("float32")
            self._state.assign(np.stack([high, (sums - high).astype("float32")]))

    # Merging and saving.

    def merge_state(self, others: Iterable["SummedMetric"]) -> None:
        """Adds the rows that other metrics have seen, such as those of other workers, to this one.

        Args:
            others: Metrics of the same class with the same options. Their names and dtypes may
                differ, and they stay as they are. If one does not fit, `ValueError` is raised and
                nothing is merged.

        Example:
            >>> first = keras_topk.TopKCategoricalAccuracy(k=1)
            >>> second = keras_topk.TopKCategoricalAccuracy(k=1)
            >>> first.update_state([0], [[0.9, 0.1]])
            >>> second.update_state([1], [[0.9, 0.1]])
            >>> first.merge_state([second])
            >>> float(first.result())
            0.5
        """
        if not isinstance(others, Iterable):
            raise ValueError(f"`merge_state` takes a list of metrics. Received: {others!r}")
        sums = np.zeros(self._update.size)
        for other in others:
            if other is self:
                raise ValueError(
                    "`others` holds this metric itself, which would count its rows twice. "
                    "Use `metrics[0].merge_state(metrics[1:])`."
                )
            is_alike = type(other) is type(self) and other._update == self._update
            if not (is_alike and np.array_equal(other._group_labels, self._group_labels)):
                raise ValueError(
                    "Only metrics of one class with the same options can be merged. "
                    f"This is {_described(self)}. Received: {_described(other)}"
                )
            sums += other._host_sums()
        with self._lock:
            self._set_host_sums(self._host_sums() + sums)

    def _all_arguments(self) -> dict[str, Any]:
        """The constructor's arguments, with any function or metric among them as it is."""
        return super().get_config() | vars(self._arguments)

    def get_config(self) -> dict[str, Any]:
        """Gives the metric's options, from which Keras builds it again when it loads a model.

        Returns:
            A dict of the constructor's arguments. It does not hold the sums; a pickle does.

        Example:
            >>> keras_topk.TopKCategoricalAccuracy(k=3).get_config()["k"]
            3
        """
        return saving.to_config(self._all_arguments())

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Builds a metric with the same options as another, and with no rows.

        Args:
            config: What the other metric's `get_config()` returned.

        Returns:
            The new metric.

        Example:
            >>> config = keras_topk.TopKCategoricalAccuracy(k=3).get_config()
            >>> keras_topk.TopKCategoricalAccuracy.from_config(config).name
            'top_3_accuracy'
        """
        return cls(**saving.from_config(config))

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]:
        # Keras's own way of pickling would drop the sums.
        config = self.get_config() | saving.left_to_pickle(self._all_arguments())
        return type(self).from_config, (config,), saving.to_pickled_state(self._host_sums())

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set_host_sums(saving.from_pickled_state(state))


def is_invalid_or_overflowed(sums: Sums) -> Tensor:
    """For a metric with several sums, whose total can overflow even if none of them does."""
    # Halving keeps two sums that each fit into float32 from overflowing together.
    size = ops.total(abs(sums.scores) * 0.5 + sums.weights * 0.5, 0)
    return (sums.invalid_rows > 0) | ~ops.isfinite(size)


def require_stock_methods(metric: SummedMetric) -> None:
    """Refuses a subclass with methods of its own, where other code will keep the sums for it."""
    for method in ("update_state", "result"):
        if not getattr(type(metric), method).__module__.startswith("keras_topk."):
            raise ValueError(
                f"{type(metric).__name__} has its own `{method}`, which would not be called here. "
                "To average a row score of your own, use keras_topk.RowMean(fn)."
            )


def _in_place_of_prediction(y_true: Any, layout: Layout) -> Any:
    """A metric that describes only the labels needs `y_pred` for nothing but its shape."""
    if layout.needs_prediction or y_true is None:
        raise ValueError(
            "This metric needs predictions, second in `update_state(y_true, y_pred)`. "
            "Received: y_pred=None"
        )
    return y_true


def _require_dense_label(shape: tuple[Any, ...], layout: Layout) -> None:
    if len(shape) < 2 or shape[layout.axis % len(shape)] == 1:
        raise ValueError(
            f"With y_pred=None, `y_true` needs a column for each class, but it has shape {shape}. "
            "Pass votes or shares of shape (samples, classes), or pass `y_pred` too."
        )


def _require_one_row(inputs: Inputs) -> None:
    """Two vectors are one row of classes, unless they look like a sigmoid model's samples."""
    label = inputs.y_true
    if label is None or label.shape != inputs.y_pred.shape or not ops.is_at_hand(label):
        return
    if not sums_to_1(to_host(label).sum(dtype=float)):
        raise ValueError(
            f"Received vectors of shape {tuple(label.shape)}, but the metric needs a column for "
            "each class. If `y_pred` has a sigmoid's output p for each sample, wrap the metric in "
            "`keras_topk.Binary`, or pass [1 - p, p]. If it has predicted class ids, pass the "
            "scores instead. If the vectors are the classes of one sample, add a batch axis."
        )


def _described(x: Any) -> str:
    arguments = x._all_arguments() if isinstance(x, SummedMetric) else {}
    options = {name: _described(y) if name == "metric" else y for name, y in arguments.items()}
    return f"{x!r} {options or ''!s:.600}"
