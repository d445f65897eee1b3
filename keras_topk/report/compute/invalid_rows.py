"""Why a row is invalid, in words that say what to change."""

import numpy as np

from keras_topk._inputs import Inputs
from keras_topk._scorer import Scorer
from keras_topk.report.read.flat import with_stored_scores

# What to do about negative scores.
FOR_REPORT = (
    "For logits, pass from_logits=True. For cosines and other scores that only rank, use "
    "keras_topk.compare with `metrics=`."
)
FOR_DEFAULT_METRICS = (
    "For logits, pass from_logits=True. For cosines and other scores that only rank, pass "
    "`metrics=`, such as [keras_topk.TopKCategoricalAccuracy(1)]."
)
FOR_OWN_METRIC = "For logits, give the metric from_logits=True."


def _is_no_and_yes(row: np.ndarray) -> bool:
    """Whether it is [1 - x, x] for an x outside [0, 1], as a sigmoid model's rows may be."""
    return len(row) == 2 and row.min() < 0 and abs(row.sum() - 1) < 1e-4


def cause(row: Inputs, scorer: Scorer, advice: str) -> str:
    """For inputs of a single row."""
    if in_label := _in_label(row, bool(scorer.layout.list_length)):
        return in_label
    if scorer.from_logits is not None:
        return in_distribution(with_stored_scores(row).y_pred[0], scorer.from_logits, advice)
    return "its score is not finite." if scorer.function else "its ids must be whole numbers."


def _in_label(row: Inputs, lists_ids: bool) -> str | None:
    """None if the row's label and weight are good."""
    weight, last = np.ravel(row.weights)[0], np.inf if lists_ids else row.shape_of_scores()[1] - 1
    if not 0 <= weight < np.inf:
        return f"its sample_weight is {weight}, and must be finite and not negative."
    if row.y_true is None:
        return f"it needs whole ids from 0 to {last}, or -1 for padding, and no negative grade."
    if len(label := row.y_true[0]) > 1:
        if not np.isfinite(label).all():
            return "its label holds NaN or infinity."
        if _is_no_and_yes(label):
            return f"its label is {label[1]:g}, and must be from 0 to 1."
        return "its label holds a negative value." if (label < 0).any() else None
    if not (0 <= label[0] <= last and label[0] % 1 == 0):
        return (
            f"its class id is {label[0]}, and must be a whole number in the range 0 to {last}. "
            "To skip padding, pass `ignore_class`."
        )
    if "float" in label.dtype.name and label[0] + label.dtype.type(1) == label[0]:
        return f"its class id is {label[0]}, which {label.dtype} may have rounded."
    return None


def in_distribution(scores: np.ndarray, from_logits: bool, advice: str) -> str:
    if np.isnan(scores).any():
        return "its prediction holds NaN."
    if from_logits:
        if np.isfinite(scores.max()):
            return "a class of its label has a logit of -inf."
        return "its logits hold +inf, or nothing but -inf."
    if _is_no_and_yes(scores):
        return f"its probability is {scores[1]:g}. For logits, pass from_logits=True."
    if (scores < 0).any():
        return f"its prediction holds a negative probability. {advice}"
    if scores.max() > 1:
        return "its probabilities have an infinite sum."
    return "its probabilities are all zero."
