"""Says why a metric is NaN, without making each training step wait for the GPU."""

import math

import numpy as np

from keras_topk._backend import ops
from keras_topk._backend.ops import Tensor
from keras_topk._batch.inputs import Inputs
from keras_topk._scoring.state import Update

# What may be wrong with a label, and what to do about it, for each form of label.
_BAD_IDS = (
    "the label is not a class id from 0 to the number of classes minus 1. If your classes start at "
    "1, subtract 1. To skip padding such as -100, pass ignore_class=-100. To skip missing labels, "
    'pass ignore_class=float("nan").'
)
_BAD_VOTES = (
    "the label has a negative, infinite or missing value. If an empty cell means no votes, use "
    '`fillna(0)`. To skip rows whose whole label is missing, pass ignore_class=float("nan"), or '
    "the negative value that fills them. If `y_true` holds a teacher's logits, apply a softmax to "
    "them first."
)
_BAD_SIGMOID_LABEL = (
    'the label is not 0, 1 or a share of "yes" between them. To skip rows that have no label, pass '
    'their value as `ignore_class`, such as -1 or float("nan").'
)
_BAD_VECTORS = (
    "the label is negative or missing, or is a vector that does not sum to 1. If `y_pred` has a "
    "sigmoid's output for each sample, wrap the metric in keras_topk.Binary."
)
_BAD_RELEVANT = (
    "the label has a relevant id that is out of range or a grade that is not finite, or it repeats "
    "the id 0. Pad lists of ids with -1."
)
_BAD_TEACHER = "the label, which is a teacher's DotProduct, has a score that is not finite."
_BAD_LABEL = "the label is out of range, negative or NaN. To skip padding, pass `ignore_class`."

# The same for a prediction.
_BAD_LOGITS = (
    "`y_pred` cannot be logits. Either it holds probabilities, and you should remove "
    "from_logits=True, or it holds NaN or +inf, or -inf for the true class."
)
_BAD_PROBABILITIES = (
    "`y_pred` cannot be probabilities: it has a negative value or NaN, or only zeros. If the model "
    "outputs logits, pass from_logits=True. If it is a regression head that was trained to output "
    "the shares themselves, they are not logits: clip them at 0 instead."
)
_BAD_SIGMOID_OUTPUT = (
    "`y_pred` cannot be a sigmoid's probability, as it is NaN or outside [0, 1]. If the model "
    "outputs logits, pass from_logits=True. If it is a regression head, clip it to [0, 1] instead."
)
_BAD_LISTED_ID = (
    "`y_pred` lists an id that is not a whole number. For scores, remove from_sorted_ids."
)
_BAD_OWN_SCORE = "`fn` returned NaN or infinity."


class NanWatch:
    """Decides when a metric looks for a NaN result, and words the warning. It warns only once."""

    def __init__(self) -> None:
        self._bad_label = _BAD_LABEL
        self._other_arguments = ""
        self._has_warned = False
        self.reset()

    def reset(self) -> None:
        self._has_been_read = False
        self._updates_since_reading = 0

    def note_update(self, inputs: Inputs, axis: int, is_eager: bool) -> None:
        """Remembers the form of the input, so that the warning names only causes that fit it."""
        self._bad_label = _bad_label(inputs, axis)
        self._other_arguments = _other_arguments(inputs)
        if is_eager:
            self._updates_since_reading += 1

    def sees_nan(self, result: Tensor) -> bool:
        """Whether the result is NaN. It is False wherever looking is impossible or costly.

        Looking at a value on a GPU waits for all the work before it. An eager `fit` calls
        `result()` after every update, so there only the first step's result is looked at, and then
        the one at the end of the epoch, which follows no new update.
        """
        if not ops.has_value(result):
            return False
        is_in_training_loop = self._has_been_read and self._updates_since_reading == 1
        self._has_been_read = True
        self._updates_since_reading = 0
        if self._has_warned or (is_in_training_loop and not ops.is_on_cpu(result)):
            return False
        return math.isnan(float(result))

    def new_cause(self, update: Update, sums: np.ndarray) -> str | None:
        """Why these sums give NaN. It is None if they are sound, or if that was said before."""
        parts = update.split(np.nan_to_num(sums))
        has_overflowed = not abs(sums).sum() / 2 <= np.finfo("float32").max
        if self._has_warned or not (parts.invalid_rows or has_overflowed):
            return None
        self._has_warned = True
        causes = []
        if rows := parts.invalid_predictions:
            causes.append(f"In {rows:,.0f} of its rows, {_bad_prediction(update)}")
        if rows := parts.invalid_rows - parts.invalid_predictions:
            bad_label = _BAD_SIGMOID_LABEL if update.scorer.layout.sigmoid else self._bad_label
            causes.append(f"In {rows:,.0f} of its rows, {self._other_arguments}{bad_label}")
        return " ".join(causes) or "Its sums passed 3.4e38. Scale the weights down."


def _bad_label(inputs: Inputs, axis: int) -> str:
    if inputs.relevant is not None:
        return _BAD_RELEVANT
    if inputs.teacher is not None:
        return _BAD_TEACHER
    if inputs.y_true is None:
        return "`y_pred` has fewer than 2 classes."
    shape = inputs.y_true.shape
    if len(shape) < len(inputs.y_pred.shape) or shape[axis] == 1:
        return _BAD_IDS
    return _BAD_VECTORS if len(shape) == 1 else _BAD_VOTES


def _other_arguments(inputs: Inputs) -> str:
    """The start of a sentence, with the arguments beside the label that can make a row invalid."""
    text = ""
    if inputs.weights is not None:
        text += "`sample_weight` is negative or not finite, or "
    if inputs.groups is not None:
        text += "the group id is out of range, or "
    if inputs.exclude is not None:
        text += "`exclude` has an id that is out of range, or "
    return f"either {text}" if text else ""


def _bad_prediction(update: Update) -> str:
    scorer = update.scorer
    if update.from_logits is None:
        return _BAD_OWN_SCORE if scorer.function else _BAD_LISTED_ID
    if update.from_logits:
        cause = _BAD_LOGITS
    else:
        cause = _BAD_SIGMOID_OUTPUT if scorer.layout.sigmoid else _BAD_PROBABILITIES
    return f"{cause} The cause may also be that {_BAD_OWN_SCORE}" if scorer.function else cause
