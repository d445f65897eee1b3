"""Gives one of Keras's own metrics the form of input that `keras_metrics` names, or refuses it."""

import keras
import numpy as np

from keras_topk._batch.layout import SHARE_ROUNDING
from keras_topk.report.compute import keras_metrics
from keras_topk.report.compute.keras_metrics import Label, Prediction
from keras_topk.report.compute.passed_inputs import Arguments, dense_inputs
from keras_topk.report.read.batches import Reader
from keras_topk.report.read.chunks import Chunk

_LARGEST_SUM_OF_SHARES = 1.1  # Rounded shares may sum to a little more than 1.
_NOT_FOR_MULTI_LABEL = (
    "it takes the classes of a row to exclude each other, but the labels mark several as true. For "
    'multi-label data, use a metric with a threshold, such as `F1Score(average="macro", '
    "threshold=0.5)`. If the labels are votes, divide each row by its sum."
)


class LabelKind:
    """What the labels read so far show about the test set.

    One row cannot tell: `[1, 1, 0]` may be two votes, or two classes that are both true.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._has_several_classes = False
        self.are_counts = False

    @property
    def is_multi_label(self) -> bool:
        """Whether a row may have several true classes, each with an output of its own."""
        return self._has_several_classes and not self.are_counts

    def look_at(self, chunk: Chunk, is_counted: np.ndarray) -> None:
        """Takes note of the labels of a chunk's counted rows."""
        if self._reader.is_binary or not self._reader.has_dense_labels:
            return
        labels = chunk.labels[is_counted]
        self.are_counts |= chunk.voters is not None
        self.are_counts |= bool(labels.max(initial=0) > 1 + SHARE_ROUNDING)
        self._has_several_classes |= bool(labels.sum(1).max(initial=0) > _LARGEST_SUM_OF_SHARES)


class Adapter:
    """Makes the arguments of `update_state` for a metric whose class is in the table."""

    def __init__(self, metric: keras.metrics.Metric, reader: Reader, labels: LabelKind) -> None:
        self.form = keras_metrics.form_of(metric)
        self._metric = metric
        self._options = metric.get_config()
        self._reader = reader
        self._labels = labels
        self._began_as_multi_label: bool | None = None
        self._refuse_options()
        # The reader makes a row of each sigmoid output, so the columns may need putting back.
        self.joins_outputs = reader.is_binary and self._must_join_outputs()

    @property
    def takes_empty_labels(self) -> bool:
        """Whether a row whose label is all zeros has no true class, and is not just padding."""
        return not (self.form.label.is_exclusive or self._labels.are_counts)

    def arguments(self, chunk: Chunk, run: int) -> Arguments:
        """One run's rows as the metric needs them."""
        inputs = dense_inputs(chunk, run)
        if np.isnan(inputs.y_pred).any():
            raise ValueError(
                "the predictions hold NaN, which Keras's metrics would count as a number. Find "
                "where the NaN comes from, or give those rows a `sample_weight` of 0."
            )
        y_true = self._label(inputs.y_true, classes=inputs.y_pred.shape[1])
        y_pred = self._prediction(inputs.y_pred)
        weights = inputs.weights.astype("float32")
        if self.joins_outputs:
            y_true, y_pred, weights = _joined_outputs(y_true, y_pred, weights, chunk.positions)
        if isinstance(self._metric, keras.metrics.FBetaScore) and not self._reader.is_binary:
            ignored = [int(i) for i in self._reader.ignore_class if 0 <= i < y_pred.shape[1]]
            y_true = np.delete(y_true, ignored, 1)
            y_pred = np.delete(y_pred, ignored, 1)
        if not self.form.label.is_exclusive:
            self._require_columns(y_pred.shape[1])
        return Arguments(y_true, y_pred, None if (weights == 1).all() else weights)

    def require_fitting_labels(self, classes: int) -> None:
        """Refuses a kind of label that the metric would misread. Call it after each chunk."""
        if self._reader.is_binary:
            return
        is_multi_label = self._labels.is_multi_label
        self._require_one_reading(is_multi_label)
        if is_multi_label:
            if self.form.label.is_exclusive:
                raise ValueError(_NOT_FOR_MULTI_LABEL)
            return
        if self.form.pools_positives and classes == 2:
            if self._reader.from_logits:
                output = "the logit of yes, `y_pred[:, 1] - y_pred[:, 0]`"
            else:
                output = "the probability of yes, `y_pred[:, 1]`"
            raise ValueError(
                "it would count both columns of a softmax as positives, and so pool the classes "
                f"no and yes. Pass the labels as 0 and 1, and {output}."
            )
        if isinstance(self._metric, keras.metrics.AUC) and self._options["from_logits"]:
            raise ValueError(
                "with from_logits=True it takes the sigmoid of each logit, but each row has one "
                "true class, so the logits need the softmax. Remove from_logits=True from the "
                "metric, and pass it to the comparison or report instead."
            )

    def _require_one_reading(self, is_multi_label: bool) -> None:
        """Refuses labels that turn out to be of another kind than the earlier rows were read as."""
        if self._began_as_multi_label is None:
            self._began_as_multi_label = is_multi_label
        takes_probabilities = self.form.prediction is Prediction.PROBABILITIES
        used_softmax = self._reader.from_logits and takes_probabilities
        if self._began_as_multi_label and not is_multi_label:
            raise ValueError(
                "the first labels look like multi-label data, but later ones hold counts of "
                "votes. If all are votes, divide each row by its sum."
            )
        if is_multi_label and not self._began_as_multi_label and used_softmax:
            raise ValueError(
                "the first labels have one true class each, so their logits went through a "
                "softmax, but later ones have several. Pass the sigmoid of the logits instead."
            )

    def _refuse_options(self) -> None:
        if self._options.get("from_sorted_ids") or self._reader.layout.list_length:
            raise ValueError(
                "Keras's metrics are given scores here, but from_sorted_ids=True says that the "
                "predictions are lists of ids. Use only keras_topk's metrics for those, such as "
                "`keras_topk.SparseTopKCategoricalAccuracy(from_sorted_ids=True)`."
            )
        given = self._reader.given[0]
        axis = self._options.get("axis", -1)
        rank = len(given.prediction_shape)
        if axis != -1 and axis % rank != given.axis % rank:
            raise ValueError(
                f"it has axis={axis}, but the classes are read along axis={given.axis}. Pass the "
                "same `axis` to the comparison or report."
            )

    def _must_join_outputs(self) -> bool:
        """Whether the last axis of a sample's sigmoid outputs holds labels to be kept apart."""
        given = self._reader.given[0]
        shape = given.prediction_shape
        has_axis_for_output = shape[given.axis] == 1
        axes_of_rows = len(shape) - has_axis_for_output
        if axes_of_rows <= 1:
            return False
        if has_axis_for_output:
            if self.form.averages_labels and axes_of_rows > 2:
                raise ValueError(
                    f"it averages over labels, but in sigmoid outputs of shape {shape} no axis is "
                    'clearly the labels. For one value over all outputs, use average="micro" or '
                    "multi_label=False. Otherwise put the labels on the last axis."
                )
            return self.form.averages_labels

        # Only a `Binary` among the metrics makes the reader take such a shape for sigmoid outputs.
        is_last_axis = given.axis % len(shape) == len(shape) - 1
        if self.form.label.is_exclusive or (self.form.tells_columns_apart and not is_last_axis):
            raise ValueError(
                f"it reads axis={given.axis} of the predictions, of shape {shape}, as classes, "
                "but a metric in `Binary` reads each entry as a separate yes or no. Compare the "
                "two metrics in separate calls, or pass `y_pred[..., None]` if both should score "
                "each entry."
            )
        return self.form.tells_columns_apart

    def _require_columns(self, columns: int) -> None:
        if self.form.needs_several_columns and columns == 1:
            raise ValueError(
                "it sets the outputs of a row against each other, but each row has one output. "
                "Pass a column for each class, or choose a metric for sigmoid outputs."
            )
        class_id = self._options.get("class_id")
        if class_id is not None and not -columns <= class_id < columns:
            raise ValueError(
                f"it has class_id={class_id}, but the last column of the predictions is "
                f"{columns - 1}. Correct `class_id`, or leave it out for a sigmoid output."
            )

    def _label(self, labels: np.ndarray, classes: int) -> np.ndarray:
        """`labels` is a column of class ids, or has a column for each class."""
        form = self.form.label
        if labels.shape[1] == 1:
            if form in (Label.CLASS_ID, Label.MAJORITY_CLASS_ID):
                return labels[:, 0].astype("int32")
            return (labels == np.arange(classes)).astype("float32")

        if form in (Label.CLASS_ID, Label.ONE_HOT) and (np.count_nonzero(labels, 1) > 1).any():
            if self._labels.is_multi_label:
                raise ValueError(_NOT_FOR_MULTI_LABEL)
            raise ValueError(
                "it needs one true class a row, but some labels are split between classes. "
                + self._advice_for_split_labels()
            )
        if form in (Label.CLASS_ID, Label.MAJORITY_CLASS_ID):
            return labels.argmax(1).astype("int32")
        if form.is_exclusive or self._labels.are_counts or self._reader.is_binary:
            totals = labels.sum(1, keepdims=True, dtype=float)
            labels = labels / np.where(totals > 0, totals, 1)
        if form is Label.ZERO_OR_ONE and ((labels != 0) & (labels != 1)).any():
            raise ValueError(
                "it needs labels of 0 and 1, but some are votes or shares. "
                + self._advice_for_split_labels()
            )
        return self._outputs(labels).astype("float32")

    def _advice_for_split_labels(self) -> str:
        if self._reader.is_binary or self._labels.is_multi_label:
            return "To score against the majority, pass whether the share of yes is above 0.5."
        return (
            "To score against the majority class, pass `y_true.idxmax(axis=1)` for a DataFrame, "
            "which keeps its index and its class names, or `y_true.argmax(-1)` for an array."
        )

    def _prediction(self, scores: np.ndarray) -> np.ndarray:
        form = self.form.prediction
        if form is Prediction.CLASS_ID:
            return scores.argmax(1).astype("int32")
        if form is Prediction.ONE_HOT:
            # Keras would count every tied class as predicted, which rewards a constant model, and
            # it never takes a score of 0 for the highest.
            return (scores.argmax(1)[:, None] == np.arange(scores.shape[1])).astype("float32")
        if form is Prediction.PROBABILITIES:
            scores = self._probabilities(scores)
        return self._outputs(scores).astype("float32")

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        from scipy.special import expit, softmax

        if self._reader.from_logits:
            # A sigmoid model's rows are [0, logit], whose softmax is [1 - sigmoid, sigmoid].
            return expit(scores) if self._labels.is_multi_label else softmax(scores, 1)
        if scores.min() < 0 or scores.max() > 1 + SHARE_ROUNDING:
            raise ValueError(
                f"it needs probabilities, but the predictions run from {scores.min():.3g} to "
                f"{scores.max():.3g}. For logits, pass from_logits=True. For counts, divide each "
                "row by its sum. To score a regression head's outputs as they are, wrap a "
                "function in `keras.metrics.MeanMetricWrapper`."
            )
        return scores

    def _outputs(self, matrix: np.ndarray) -> np.ndarray:
        """Drops a sigmoid model's column for "no", unless the metric reads two classes."""
        if self._reader.is_binary and not self.form.label.is_exclusive:
            return matrix[:, 1:]
        return matrix


def _joined_outputs(
    y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turns whole samples with a row for each output into matrices with a column for each."""
    outputs = positions[-1, -1] + 1
    weights = weights.reshape(-1, outputs)
    if (weights != weights[:, :1]).any():
        raise ValueError(
            "it keeps the labels of a sample apart, so it needs one weight for all of them, but "
            "some are masked, ignored or weighted differently. For one value over all outputs, as "
            'for the tokens of a text, use average="micro" or multi_label=False.'
        )
    is_counted = weights[:, 0] > 0
    return (
        y_true.reshape(-1, outputs)[is_counted],
        y_pred.reshape(-1, outputs)[is_counted],
        weights[is_counted, 0],
    )
