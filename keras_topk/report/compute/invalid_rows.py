"""Says why a row is invalid, and what to do about it.

The backend only reports that a row is invalid. These functions look at that one row on the host,
and each returns the end of the sentence "Row 7 is invalid: ...".
"""

import numpy as np

from keras_topk._batch.inputs import Inputs
from keras_topk._batch.layout import sums_to_1
from keras_topk._batch.ragged import entries
from keras_topk._scoring import formulas
from keras_topk._scoring.scorer import Scorer
from keras_topk.report.read.flat import with_stored_scores

# What to do about negative predictions. The numbers do not show what kind of output they are, and
# the softmax of a regression head's outputs would give plausible but wrong results.
_FOR_REGRESSION = (
    "If they come from a regression head that estimates each class's share, set the negative "
    "ones to 0 with `np.maximum(y_pred, 0)`, because reading them as logits would give wrong "
    "values."
)
_FOR_LOGITS = "If the predictions are logits, pass from_logits=True."
_FOR_RANKING = "If they are cosines or other scores that only rank,"
FOR_REPORT = (
    f"{_FOR_LOGITS} {_FOR_REGRESSION} {_FOR_RANKING} use keras_topk.compare with `metrics=`."
)
FOR_DEFAULT_METRICS = (
    f"{_FOR_LOGITS} {_FOR_REGRESSION} {_FOR_RANKING} choose metrics that rank with `metrics=`, as "
    "in [keras_topk.TopKCategoricalAccuracy(1)]."
)
FOR_OWN_METRIC = (
    f"If the predictions are logits, give the metric from_logits=True. {_FOR_REGRESSION}"
)
_MISSING_LABEL = 'its label is missing. To skip such rows, pass ignore_class=float("nan").'


def fault_in_label(row: Inputs, scorer: Scorer) -> str | None:
    """What is wrong with the row's label or weight, or None if both are good."""
    weight = np.ravel(row.weights)[0]
    if not 0 <= weight < np.inf:
        return f"its sample_weight is {weight}, but a weight must be finite and not negative."
    if row.teacher is not None:
        is_finite = np.isfinite(with_stored_scores(row).y_true).all()
        return None if is_finite else "its teacher's scores are not finite."

    last_id = np.inf if scorer.layout.list_length else row.shape_of_scores()[1] - 1
    if row.y_true is None:
        if np.isnan(entries(with_stored_scores(row).y_pred)).any():
            return None
        return (
            f"its relevant ids must be whole numbers from 0 to {last_id}, or -1 for padding, and "
            "their grades must be finite."
        )
    label = row.y_true[0, _columns_of(scorer)]
    return _fault_in_class_id(label, last_id) if len(label) == 1 else _fault_in_votes(label)


def _columns_of(scorer: Scorer) -> list[int] | slice:
    return list(scorer.layout.columns) if scorer.layout.columns else slice(None)


def _fault_in_class_id(label: np.ndarray, last_id: float) -> str | None:
    class_id = label[0]
    if np.isnan(class_id):
        return _MISSING_LABEL
    if class_id == last_id + 1:
        return (
            f"its class id is {class_id}, but an id must be in the range 0 to {last_id}. If your "
            "classes start at 1, subtract 1. If that id marks padding, pass it as `ignore_class`."
        )
    if not (0 <= class_id <= last_id and class_id % 1 == 0):
        return (
            f"its class id is {class_id}, but an id must be a whole number in the range 0 to "
            f"{last_id}. If that id marks padding, pass it as `ignore_class`."
        )
    if "float" in label.dtype.name and class_id + label.dtype.type(1) == class_id:
        return (
            f"its class id is {class_id}, which {label.dtype} may have rounded. Keep the labels "
            "as integers."
        )
    return None


def _fault_in_votes(label: np.ndarray) -> str | None:
    if np.isnan(label).all():
        return _MISSING_LABEL
    if np.isnan(label).any():
        return (
            "its label holds NaN for some classes. If that means no votes, replace it by 0, as "
            "with `y_true.fillna(0)`."
        )
    if np.isinf(label).any():
        return "its label holds infinity, which is no weight for a class."
    if label[0] < 0 and (label == label[0]).all():
        return (
            f"its label is {label[0]:g} for every class. If that marks a missing label, pass "
            f"ignore_class={label[0]:g}."
        )
    if _is_bad_sigmoid(label):
        return (
            f"its label is {label[1]:g}, but the label of a yes-or-no output must be from 0 to 1. "
            "If `y_true` holds a teacher's logits, pass `keras.ops.sigmoid(y_true)`."
        )
    if (label < 0).any():
        return (
            f"its label holds a negative value, {label.min():g}, but a label gives each class a "
            "weight of 0 or more. If `y_true` holds a teacher's logits, turn them into "
            "probabilities with `keras.ops.softmax(y_true)`."
        )
    return None


def _is_bad_sigmoid(row: np.ndarray) -> bool:
    """Whether this is [1 - x, x], as a sigmoid's row is, but for an x outside [0, 1]."""
    return len(row) == 2 and row.min() < 0 and abs(row.sum() - 1) < 1e-4


def fault_in_prediction(row: Inputs, scorer: Scorer, advice: str) -> str:
    """What is wrong with the row's prediction. `advice` says what to do about negative ones."""
    needs_scores = scorer.formula is formulas.has_scores and not scorer.layout.list_length
    if not needs_scores and scorer.from_logits is None:
        if scorer.function:
            return "the metric's function gave it a score of NaN or infinity."
        return "its predicted ids must be whole numbers."

    scores = with_stored_scores(row).y_pred[0, _columns_of(scorer)]
    if np.isnan(scores).any():
        if row.exclude is None:
            return "its prediction holds NaN."
        return "its prediction holds NaN, or `exclude` holds an id that no candidate has."
    if scorer.from_logits:
        return _fault_in_logits(scores)
    return _fault_in_probabilities(scores, advice)


def _fault_in_logits(logits: np.ndarray) -> str:
    if logits.min() >= 0 and sums_to_1(logits.sum()):
        return (
            "its prediction holds probabilities, which sum to 1, but it is read as logits. Pass "
            "from_logits=False, and give it to any metrics too. If another model has logits, "
            "apply a softmax to those first, as all models must be in one form."
        )
    if np.isfinite(logits.max()):
        return "a class of its label has a logit of -inf, so its loss would be infinite."
    return "its logits hold +inf, or nothing but -inf, so they have no softmax."


def _fault_in_probabilities(scores: np.ndarray, advice: str) -> str:
    if _is_bad_sigmoid(scores):
        return (
            f"its probability is {scores[1]:g}, which is not from 0 to 1. {_FOR_LOGITS} If they "
            "come from a regression head that estimates the share of yes, pass "
            "`np.clip(y_pred, 0, 1)`."
        )
    if (scores < 0).any():
        return (
            f"its prediction holds a negative value, {scores.min():g}, which cannot be a "
            f"probability. {advice}"
        )
    if scores.max() > 1:
        return "its probabilities have an infinite sum."
    return "its probabilities are all zero, so they cannot be scaled to sum to 1."
