"""A metric's state for some rows, as one vector, and the metric's value for a sum of such vectors.

There is a class for each kind of metric, and `states_for` chooses among them. None of them changes
the user's instance of the metric.
"""

from typing import Any

import keras
import numpy as np

from keras_topk._batch.arrays import to_host
from keras_topk._batch.inputs import Inputs
from keras_topk._scoring import groups
from keras_topk._scoring.state import Update
from keras_topk.report.compute import keras_metrics
from keras_topk.report.compute.chosen import ChosenMetric
from keras_topk.report.compute.keras_inputs import Adapter, LabelKind
from keras_topk.report.compute.passed_inputs import Arguments, as_passed
from keras_topk.report.compute.row_scores import for_chunks
from keras_topk.report.compute.stateless import StatelessMetric, stand_in
from keras_topk.report.read.batches import Reader
from keras_topk.report.read.chunks import Chunk

_BY_LABEL = (groups.TrueClass, groups.LabelBins, groups.ClassCounts)
_SURE_LOGIT = 10.0


class States:
    """What `BlockStates` needs of a metric. An error continues "In the metric 'x': ..."."""

    takes_whole_samples = False  # If not, it takes any of the counted rows.
    allows_swap = False  # If not, a difference is tested by the jackknife.

    @property
    def takes_empty_labels(self) -> bool:
        """Whether a row whose dense label is all zeros counts."""
        return False

    def require_fitting_labels(self, classes: int) -> None:
        """Refuses the labels that have been read so far, if the metric would misread them."""

    def of_rows(self, chunk: Chunk, run: int) -> np.ndarray:
        """What one run's predictions for these rows add to the state."""
        raise NotImplementedError

    def value_of(self, state: np.ndarray) -> float:
        """The metric's value for a sum of states."""
        raise NotImplementedError

    def label_weights(self, state: np.ndarray) -> np.ndarray:
        """For a metric that sets positives against negatives, as AUC does, the weight of each."""
        return np.zeros(0)


def states_for(chosen: ChosenMetric, reader: Reader, labels: LabelKind) -> States:
    """Chooses how to keep the state of a metric that is no mean of our row scores."""
    if chosen.scorer is not None:
        return OurStates(chosen, reader)
    if not keras_metrics.is_adapted(chosen.metric):
        return UsersStates(chosen.metric, reader)
    adapter = Adapter(chosen.metric, reader, labels)
    if isinstance(chosen.metric, keras.metrics.IoU):
        return IoUStates(chosen.metric, adapter, reader)
    return BuiltInStates(chosen.metric, adapter)


class OurStates(States):
    """For a keras_topk metric that is no mean of rows, such as a breakdown."""

    def __init__(self, chosen: ChosenMetric, reader: Reader) -> None:
        assert chosen.scorer is not None
        self._reader = reader
        self._metric = chosen.metric
        self._grouping = chosen.metric._update.grouping
        self._update = Update(for_chunks(chosen.scorer, reader), self._grouping)
        self._find_groups = None
        self.allows_swap = isinstance(self._grouping, _BY_LABEL)
        if isinstance(self._grouping, groups.Given):
            self._find_groups = _group_function(chosen.metric, reader)
            self.allows_swap = self._groups_ignore_predictions(reader.first_rows)

    def of_rows(self, chunk: Chunk, run: int) -> np.ndarray:
        inputs = chunk.models[run]
        if self._find_groups is not None:
            inputs = inputs._replace(groups=self._groups_of(as_passed(chunk, run, self._reader)))
        inputs = self._update.scorer.with_own_scores(_padded_to_power_of_2(inputs))
        layout = self._update.scorer.layout
        if self._grouping is not None:
            layout = self._grouping.layout(layout)
        empty = keras.ops.array(np.zeros((2, self._update.size), "float32"))
        # The sums come as two lines of float32, which together are more exact than one.
        return to_host(layout.run(self._update.add_batch, inputs, empty)).sum(0, dtype=float)

    def value_of(self, state: np.ndarray) -> float:
        sums = keras.ops.array(state.astype("float32"))
        return float(self._metric._value_of(self._update.split(sums)))

    def _groups_of(self, arguments: Arguments) -> np.ndarray:
        assert self._find_groups is not None
        return to_host(self._find_groups(arguments.y_true, arguments.y_pred)).ravel()

    def _groups_ignore_predictions(self, chunk: Chunk) -> bool:
        """Whether the user's function groups these rows by their label alone."""
        arguments = as_passed(chunk.select(slice(256)), 0, self._reader)
        moved = arguments._replace(y_pred=np.roll(arguments.y_pred, 1, axis=0))
        return np.array_equal(self._groups_of(arguments), self._groups_of(moved))


def _group_function(metric: Any, reader: Reader) -> Any:
    """The `fn` of a `ByGroup`, which may lie inside a wrapper such as `Binary`."""
    while not hasattr(metric._arguments, "fn"):
        metric = metric._arguments.metric
    if metric._arguments.fn is None or reader.first_rows.positions.shape[1] > 1:
        raise ValueError(
            "it needs a group for each row, which it can find here only with `fn`, and only if "
            "each sample is one row. Put the metric that it wraps in `metrics` instead, and pass "
            "`groups=`."
        )
    return metric._arguments.fn


def _padded_to_power_of_2(inputs: Inputs) -> Inputs:
    """Repeats rows with the weight 0, so that few sizes come up and few steps are compiled."""
    count = len(inputs.weights)
    places = np.arange(2 ** (count - 1).bit_length())
    weights = np.where(places < count, inputs.weights[places % count], 0)
    return inputs.select(places % count)._replace(weights=weights)


class _AdaptedStates(States):
    """For a class in the table of Keras's own metrics."""

    def __init__(self, adapter: Adapter) -> None:
        self._adapter = adapter
        self.takes_whole_samples = adapter.joins_outputs
        self.allows_swap = adapter.form.reads_only_classes

    @property
    def takes_empty_labels(self) -> bool:
        return self._adapter.takes_empty_labels

    def require_fitting_labels(self, classes: int) -> None:
        self._adapter.require_fitting_labels(classes)


class BuiltInStates(_AdaptedStates):
    """Runs a new instance of one of Keras's metrics, on the input that the table gives it."""

    def __init__(self, metric: keras.metrics.Metric, adapter: Adapter) -> None:
        super().__init__(adapter)
        config = metric.get_config()
        config["dtype"] = "float32"  # Half precision cannot count beyond 2,048.
        if "axis" in config:
            config["axis"] = -1  # Flat rows have their classes last.
        self._metric = StatelessMetric(type(metric).from_config(config))

    def of_rows(self, chunk: Chunk, run: int) -> np.ndarray:
        return self._metric.state_for(self._adapter.arguments(chunk, run))

    def value_of(self, state: np.ndarray) -> float:
        return self._metric.value_of(state)

    def label_weights(self, state: np.ndarray) -> np.ndarray:
        return self._metric.label_weights(state)


class IoUStates(_AdaptedStates):
    """Keras's IoU metrics, from each class's intersection and union.

    Keras keeps a confusion matrix of integers. That would cut off fractional weights, and a matrix
    for each block would take gigabytes at 1,000 classes.
    """

    def __init__(self, metric: keras.metrics.IoU, adapter: Adapter, reader: Reader) -> None:
        super().__init__(adapter)
        self._classes = metric.num_classes
        self._targets = list(metric.target_class_ids)
        self._ignore_class = metric.ignore_class
        self._threshold = metric.threshold if isinstance(metric, keras.metrics.BinaryIoU) else None
        if self._threshold is None:
            self._require_fitting_classes(reader)

    def _require_fitting_classes(self, reader: Reader) -> None:
        classes = reader.first_rows.models[0].shape_of_scores()[1]
        if classes > self._classes:
            raise ValueError(
                f"it has num_classes={self._classes}, but the predictions have {classes} classes, "
                f"so it would leave some out. Give it num_classes={classes}."
            )
        ignored_targets = [i for i in self._targets if i in reader.ignore_class and i < classes]
        if ignored_targets:
            raise ValueError(
                f"its mean includes the class {ignored_targets[0]}, which is in `ignore_class` and "
                "so would score 0. Use `keras.metrics.IoU`, and leave that class out of "
                "`target_class_ids`."
            )

    def of_rows(self, chunk: Chunk, run: int) -> np.ndarray:
        true, predicted, sample_weight = self._adapter.arguments(chunk, run)
        weights = np.ones(len(true)) if sample_weight is None else sample_weight
        if self._threshold is not None:
            weights = weights.repeat(true.shape[1])
            true = true.ravel().astype(int)
            predicted = (predicted.ravel() >= self._threshold).astype(int)
        if self._ignore_class is not None:
            weights = np.where(true == self._ignore_class, 0, weights)
        intersection = np.bincount(true, np.where(true == predicted, weights, 0), self._classes)
        as_true = np.bincount(true, weights, self._classes)
        as_predicted = np.bincount(predicted, weights, self._classes)
        return np.concatenate([intersection, as_true + as_predicted - intersection])

    def value_of(self, state: np.ndarray) -> float:
        """As in Keras, the mean is over the target classes that are true or predicted somewhere."""
        intersection, union = state.reshape(2, self._classes)[:, self._targets]
        occurs = union > 1e-12 * union.sum()  # Taking a block out of a sum may leave rounding.
        return float((intersection[occurs] / union[occurs]).mean()) if occurs.any() else 0.0


class UsersStates(States):
    """For any other Keras metric. It gets whole samples, as the user passed them."""

    takes_whole_samples = True

    def __init__(self, metric: keras.metrics.Metric, reader: Reader) -> None:
        takes_one_array = (keras.metrics.Mean, keras.metrics.Sum, keras.metrics.Metric)
        if any(type(metric).update_state is kind.update_state for kind in takes_one_array):
            raise ValueError(
                f"a {type(metric).__name__} does not compare labels with predictions. To average "
                "a function of both, use `keras_topk.RowMean(fn)`."
            )
        self._metric = StatelessMetric(stand_in(metric))
        self._reader = reader
        self._is_examined = False

    @property
    def takes_empty_labels(self) -> bool:
        return True

    def of_rows(self, chunk: Chunk, run: int) -> np.ndarray:
        arguments = as_passed(chunk, run, self._reader)
        state = self._metric.state_for(arguments)
        if not self._is_examined:
            self._require_sums(arguments, state)
            self.allows_swap = self._reads_only_classes(arguments, state)
            self._is_examined = True
        return state

    def value_of(self, state: np.ndarray) -> float:
        return self._metric.value_of(state)

    def label_weights(self, state: np.ndarray) -> np.ndarray:
        return self._metric.label_weights(state)

    def _require_sums(self, arguments: Arguments, state: np.ndarray) -> None:
        """Checks that one update on two batches gives the sum of the states of each."""
        samples = np.arange(len(arguments.y_pred))
        half = samples[: (len(samples) + 1) // 2]
        together = self._metric.state_for(arguments.select(np.append(samples, half)))
        apart = state + self._metric.state_for(arguments.select(half))
        if not (state.size and np.allclose(together, apart, 1e-3, 1e-4 * abs(apart).max())):
            raise ValueError(
                "its variables do not add up over batches, so its value would depend on how the "
                "test set is cut up. Keep only sums over the samples in its variables, or use "
                "`keras_topk.RowMean(fn)` for a score of each row. If the metric averages over the "
                "last axis, pass sigmoid outputs and their labels as columns, not as vectors."
            )

    def _reads_only_classes(self, arguments: Arguments, state: np.ndarray) -> bool:
        """Whether the state stays the same when the model is made sure of what it predicts."""
        scores = arguments.y_pred
        no, yes = (-_SURE_LOGIT, _SURE_LOGIT) if self._reader.from_logits else (0.0, 1.0)
        choices = [scores > (no + yes) / 2]
        if not self._reader.is_binary:
            choices.append(scores == scores.max(self._reader.given[0].axis, keepdims=True))
        for is_predicted in choices:
            sure = np.where(is_predicted, yes, no).astype(scores.dtype)
            if np.allclose(self._metric.added_by(arguments._replace(y_pred=sure)), state, 1e-6, 0):
                return True
        return False
