"""The row scores that compare a predicted distribution with the label."""

from typing import Any

from keras_topk._backend.ops import Tensor
from keras_topk._metric import serializable
from keras_topk._options import IgnoreClass
from keras_topk._scoring import formulas
from keras_topk.functional._rows import score_each_row


@serializable
def cross_entropy(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    ignore_class: IgnoreClass = None,
    axis: int = -1,
) -> Tensor:
    """The log loss of each row. Probabilities are raised to at least 1e-7.

    For a label `p` and a prediction `q`, both scaled to sum to 1, each row scores::

        -sum(p * log(q))

    `keras_topk.CrossEntropy` is the mean of these scores, and says more about them.

    Args:
        y_true: Class ids of shape `(samples,)`, or a weight for each class of shape `(samples,
            classes)`: one-hot, shares or vote counts.
        y_pred: Probabilities or logits, of shape `(samples, classes)`.
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Returns:
        A float32 tensor with the shape of `y_pred` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> y_true = [[6, 3, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3]]
        >>> scores = keras_topk.functional.cross_entropy(y_true, y_pred)
        >>> [round(float(score), 4) for score in scores]
        [1.6552]
    """
    options = {"from_logits": from_logits}
    return score_each_row(formulas.cross_entropy, options, y_true, y_pred, ignore_class, axis)


@serializable
def kl_divergence(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    ignore_class: IgnoreClass = None,
    axis: int = -1,
) -> Tensor:
    """The Kullback-Leibler divergence of each row. Only a probability of exactly 0 is floored.

    For a label `p` and a prediction `q`, both scaled to sum to 1, each row scores::

        sum(p * log(p / q))

    `keras_topk.KLDivergence` is the mean of these scores, and says more about them.

    Args:
        y_true: Class ids of shape `(samples,)`, or a weight for each class of shape `(samples,
            classes)`: one-hot, shares or vote counts.
        y_pred: Probabilities or logits, of shape `(samples, classes)`.
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Returns:
        A float32 tensor with the shape of `y_pred` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> y_true = [[6, 3, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3]]
        >>> scores = keras_topk.functional.kl_divergence(y_true, y_pred)
        >>> [round(float(score), 4) for score in scores]
        [0.7573]
    """
    options = {"from_logits": from_logits}
    return score_each_row(formulas.kl_divergence, options, y_true, y_pred, ignore_class, axis)


@serializable
def brier_score(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    ignore_class: IgnoreClass = None,
    axis: int = -1,
) -> Tensor:
    """The squared error of each row's probabilities, averaged over its voters.

    For a label `p` and a prediction `q`, both scaled to sum to 1, each row scores::

        1 - 2 * sum(p * q) + sum(q ** 2)

    `keras_topk.BrierScore` is the mean of these scores, and says more about them.

    Args:
        y_true: Class ids of shape `(samples,)`, or a weight for each class of shape `(samples,
            classes)`: one-hot, shares or vote counts.
        y_pred: Probabilities or logits, of shape `(samples, classes)`.
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Returns:
        A float32 tensor with the shape of `y_pred` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> y_true = [[6, 3, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3]]
        >>> scores = keras_topk.functional.brier_score(y_true, y_pred)
        >>> [round(float(score), 4) for score in scores]
        [0.92]
    """
    options = {"from_logits": from_logits}
    return score_each_row(formulas.brier, options, y_true, y_pred, ignore_class, axis)


@serializable
def distribution_overlap(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    ignore_class: IgnoreClass = None,
    axis: int = -1,
) -> Tensor:
    """How much of each row's prediction coincides with its label, from 0 to 1.

    For a label `p` and a prediction `q`, both scaled to sum to 1, each row scores::

        sum(minimum(p, q))

    `keras_topk.DistributionOverlap` is the mean of these scores, and says more about them.

    Args:
        y_true: Class ids of shape `(samples,)`, or a weight for each class of shape `(samples,
            classes)`: one-hot, shares or vote counts.
        y_pred: Probabilities or logits, of shape `(samples, classes)`.
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Returns:
        A float32 tensor with the shape of `y_pred` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> y_true = [[6, 3, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3]]
        >>> scores = keras_topk.functional.distribution_overlap(y_true, y_pred)
        >>> [round(float(score), 4) for score in scores]
        [0.5]
    """
    options = {"from_logits": from_logits}
    return score_each_row(formulas.overlap, options, y_true, y_pred, ignore_class, axis)


@serializable
def jensen_shannon_distance(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    ignore_class: IgnoreClass = None,
    axis: int = -1,
) -> Tensor:
    """The Jensen-Shannon distance between each row's prediction and label, in natural logs.

    For a label `p` and a prediction `q`, both scaled to sum to 1, each row scores::

        sqrt((KL(p, m) + KL(q, m)) / 2), where m = (p + q) / 2

    `keras_topk.JensenShannonDistance` is the mean of these scores, and says more about them.

    Args:
        y_true: Class ids of shape `(samples,)`, or a weight for each class of shape `(samples,
            classes)`: one-hot, shares or vote counts.
        y_pred: Probabilities or logits, of shape `(samples, classes)`.
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Returns:
        A float32 tensor with the shape of `y_pred` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> y_true = [[6, 3, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3]]
        >>> scores = keras_topk.functional.jensen_shannon_distance(y_true, y_pred)
        >>> [round(float(score), 4) for score in scores]
        [0.3882]
    """
    options = {"from_logits": from_logits}
    return score_each_row(formulas.jensen_shannon, options, y_true, y_pred, ignore_class, axis)


@serializable
def agreement_error(
    y_true: Any,
    y_pred: Any,
    *,
    from_logits: bool = False,
    ignore_class: IgnoreClass = None,
    axis: int = -1,
) -> Tensor:
    """How much more or less confident each row's prediction is than its label.

    For a label `p` and a prediction `q`, both scaled to sum to 1, each row scores::

        abs(agreement(p) - agreement(q)), where agreement = 1 - entropy / log(number of classes)

    `keras_topk.AgreementError` is the mean of these scores, and says more about them.

    Args:
        y_true: Class ids of shape `(samples,)`, or a weight for each class of shape `(samples,
            classes)`: one-hot, shares or vote counts.
        y_pred: Probabilities or logits, of shape `(samples, classes)`.
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Returns:
        A float32 tensor with the shape of `y_pred` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> y_true = [[5, 5, 0, 0]]
        >>> y_pred = [[1.0, 0.0, 0.0, 0.0]]
        >>> scores = keras_topk.functional.agreement_error(y_true, y_pred)
        >>> [round(float(score), 4) for score in scores]
        [0.5]
    """
    options = {"from_logits": from_logits}
    return score_each_row(formulas.agreement_error, options, y_true, y_pred, ignore_class, axis)
