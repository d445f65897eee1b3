"""The row scores of the accuracies, and of agreement and margin."""

from typing import Any

from keras_topk._backend.ops import Tensor
from keras_topk._metric import serializable
from keras_topk._options import IgnoreClass, Ties
from keras_topk._scoring import formulas
from keras_topk.functional._rows import score_each_row


@serializable
def top_k_categorical_accuracy(
    y_true: Any,
    y_pred: Any,
    k: int = 5,
    *,
    ties: Ties = "average",
    ignore_class: IgnoreClass = None,
    axis: int = -1,
) -> Tensor:
    """Whether the true class of each row is among its `k` highest scores.

    Each row scores::

        1 if the class with the most weight is among the k highest scores, else 0

    `keras_topk.TopKCategoricalAccuracy` is the mean of these scores, and says more about them.

    Args:
        y_true: Class ids of shape `(samples,)`, or a weight for each class of shape `(samples,
            classes)`: one-hot, shares or vote counts.
        y_pred: A score for each class, of shape `(samples, classes)`.
        k: How many of the highest scores count.
        ties: How equal scores are ranked. `"average"` gives the expected result of breaking ties at
            random, so a constant model scores no better than chance. `"optimistic"` and
            `"pessimistic"` break them for and against the model, and `"first"` lets the lowest
            index win.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Returns:
        A float32 tensor with the shape of `y_pred` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> y_true = [1, 2]
        >>> y_pred = [[0.6, 0.3, 0.1], [0.6, 0.3, 0.1]]
        >>> scores = keras_topk.functional.top_k_categorical_accuracy(y_true, y_pred, k=2)
        >>> [round(float(score), 4) for score in scores]
        [1.0, 0.0]
    """
    options = {"k": k, "ties": ties}
    return score_each_row(formulas.top_k, options, y_true, y_pred, ignore_class, axis)


@serializable
def soft_top_k_accuracy(
    y_true: Any,
    y_pred: Any,
    k: int = 2,
    *,
    ties: Ties = "average",
    ignore_class: IgnoreClass = None,
    axis: int = -1,
) -> Tensor:
    """Whether the predicted class of each row is among the `k` that its label weighs most.

    Each row scores::

        1 if the class with the highest score is among the label's k largest weights, else 0

    `keras_topk.SoftTopKAccuracy` is the mean of these scores, and says more about them.

    Args:
        y_true: Class ids of shape `(samples,)`, or a weight for each class of shape `(samples,
            classes)`: one-hot, shares or vote counts.
        y_pred: A score for each class, of shape `(samples, classes)`.
        k: How many of the label's classes count as right.
        ties: How equal scores are ranked. `"average"` gives the expected result of breaking ties at
            random, so a constant model scores no better than chance. `"optimistic"` and
            `"pessimistic"` break them for and against the model, and `"first"` lets the lowest
            index win.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Returns:
        A float32 tensor with the shape of `y_pred` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> y_true = [[6, 3, 1], [6, 3, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3], [0.3, 0.1, 0.6]]
        >>> scores = keras_topk.functional.soft_top_k_accuracy(y_true, y_pred, k=2)
        >>> [round(float(score), 4) for score in scores]
        [1.0, 0.0]
    """
    options = {"k": k, "ties": ties}
    return score_each_row(formulas.soft_top_k, options, y_true, y_pred, ignore_class, axis)


@serializable
def top_k_label_share(
    y_true: Any,
    y_pred: Any,
    k: int = 1,
    *,
    ignore_class: IgnoreClass = None,
    axis: int = -1,
) -> Tensor:
    """The share of each row's label that lies on the `k` classes with the highest scores.

    Each row scores::

        sum of the label's shares over the k classes with the highest scores

    `keras_topk.TopKLabelShare` is the mean of these scores, and says more about them.

    Args:
        y_true: Class ids of shape `(samples,)`, or a weight for each class of shape `(samples,
            classes)`: one-hot, shares or vote counts.
        y_pred: A score for each class, of shape `(samples, classes)`.
        k: How many of the highest scores count.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Returns:
        A float32 tensor with the shape of `y_pred` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> y_true = [[6, 3, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3]]
        >>> scores = keras_topk.functional.top_k_label_share(y_true, y_pred, k=1)
        >>> [round(float(score), 4) for score in scores]
        [0.3]
    """
    options = {"k": k}
    return score_each_row(formulas.label_share, options, y_true, y_pred, ignore_class, axis)


@serializable
def agreement(
    x: Any,
    *,
    from_logits: bool = False,
    axis: int = -1,
) -> Tensor:
    """How much of each distribution lies on one class: 1 if all does, 0 if it is spread evenly.

    Each row scores::

        1 - entropy / log(number of classes)

    `keras_topk.MeanAgreement` is the mean of these scores, and says more about them.

    Args:
        x: Votes, probabilities or logits, of shape `(samples, classes)`.
        from_logits: Whether `x` holds logits. Otherwise each row is scaled to sum to 1.
        axis: The axis of `x` that holds the classes.

    Returns:
        A float32 tensor with the shape of `x` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> x = [[10, 0, 0, 0], [5, 5, 0, 0]]
        >>> scores = keras_topk.functional.agreement(x)
        >>> [round(float(score), 4) for score in scores]
        [1.0, 0.5]
    """
    options = {"from_logits": from_logits}
    return score_each_row(
        formulas.agreement, options, y_true=None, y_pred=x, ignore_class=None, axis=axis
    )


@serializable
def margin(
    x: Any,
    *,
    from_logits: bool = False,
    axis: int = -1,
) -> Tensor:
    """By how much each distribution's first class beats its second.

    Each row scores::

        largest share - second largest share

    Args:
        x: Votes, probabilities or logits, of shape `(samples, classes)`.
        from_logits: Whether `x` holds logits. Otherwise each row is scaled to sum to 1.
        axis: The axis of `x` that holds the classes.

    Returns:
        A float32 tensor with the shape of `x` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> x = [[6, 3, 1]]
        >>> scores = keras_topk.functional.margin(x)
        >>> [round(float(score), 4) for score in scores]
        [0.3]
    """
    options = {"from_logits": from_logits}
    return score_each_row(
        formulas.margin, options, y_true=None, y_pred=x, ignore_class=None, axis=axis
    )
