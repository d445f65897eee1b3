"""The row scores of the metrics for search and recommendation."""

from typing import Any

from keras_topk._backend.ops import Tensor
from keras_topk._metric import serializable
from keras_topk._options import IgnoreClass, Ties
from keras_topk._scoring import formulas
from keras_topk.functional._rows import score_each_row


@serializable
def recall_at_k(
    y_true: Any,
    y_pred: Any,
    k: int = 10,
    *,
    from_sorted_ids: bool = False,
    ignore_class: IgnoreClass = None,
    axis: int = -1,
) -> Tensor:
    """The share of each row's relevant items that are among its `k` highest scores.

    Each row scores::

        relevant items in the top k / all relevant items

    `keras_topk.RecallAtK` is the mean of these scores, and says more about them.

    Args:
        y_true: A `Relevant` with several ids for each row, or one class id for each row, or a
            weight for each item, in which every positive weight is relevant.
        y_pred: A score for each item, of shape `(samples, items)`, or a `DotProduct` or
            `Retrieved`.
        k: How many of the highest scores count.
        from_sorted_ids: Whether `y_pred` holds at least `k` ids for each row, with the best first,
            instead of scores.
        ignore_class: An id, or a list of ids, that is never relevant, such as 0 where that is
            padding. A row with no other relevant item is skipped. `float("nan")` skips missing
            labels.
        axis: The axis of `y_pred` that holds the classes.

    Returns:
        A float32 tensor with the shape of `y_pred` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> y_true = keras_topk.Relevant([[0, 2, 3]])
        >>> y_pred = [[0.1, 0.6, 0.3, 0.0]]
        >>> scores = keras_topk.functional.recall_at_k(y_true, y_pred, k=2)
        >>> [round(float(score), 4) for score in scores]
        [0.3333]
    """
    options = {"k": k, "from_sorted_ids": from_sorted_ids}
    return score_each_row(formulas.recall, options, y_true, y_pred, ignore_class, axis)


@serializable
def precision_at_k(
    y_true: Any,
    y_pred: Any,
    k: int = 10,
    *,
    from_sorted_ids: bool = False,
    ignore_class: IgnoreClass = None,
    axis: int = -1,
) -> Tensor:
    """The share of each row's `k` best-scored items that are relevant.

    Each row scores::

        relevant items in the top k / k

    `keras_topk.PrecisionAtK` is the mean of these scores, and says more about them.

    Args:
        y_true: A `Relevant` with several ids for each row, or one class id for each row, or a
            weight for each item, in which every positive weight is relevant.
        y_pred: A score for each item, of shape `(samples, items)`, or a `DotProduct` or
            `Retrieved`.
        k: How many of the highest scores count.
        from_sorted_ids: Whether `y_pred` holds at least `k` ids for each row, with the best first,
            instead of scores.
        ignore_class: An id, or a list of ids, that is never relevant, such as 0 where that is
            padding. A row with no other relevant item is skipped. `float("nan")` skips missing
            labels.
        axis: The axis of `y_pred` that holds the classes.

    Returns:
        A float32 tensor with the shape of `y_pred` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> y_true = keras_topk.Relevant([[0, 2, 3]])
        >>> y_pred = [[0.1, 0.6, 0.3, 0.0]]
        >>> scores = keras_topk.functional.precision_at_k(y_true, y_pred, k=2)
        >>> [round(float(score), 4) for score in scores]
        [0.5]
    """
    options = {"k": k, "from_sorted_ids": from_sorted_ids}
    return score_each_row(formulas.precision, options, y_true, y_pred, ignore_class, axis)


@serializable
def ndcg(
    y_true: Any,
    y_pred: Any,
    k: int = 10,
    *,
    from_sorted_ids: bool = False,
    ignore_class: IgnoreClass = None,
    axis: int = -1,
) -> Tensor:
    """The normalised discounted cumulative gain of each row.

    Each row scores::

        sum of grade / log2(1 + place) over the top k, divided by the best possible sum

    `keras_topk.NDCG` is the mean of these scores, and says more about them.

    Args:
        y_true: A `Relevant` with several ids for each row, or one class id for each row, or a
            weight for each item, in which every positive weight is relevant.
        y_pred: A score for each item, of shape `(samples, items)`, or a `DotProduct` or
            `Retrieved`.
        k: How many of the highest scores count.
        from_sorted_ids: Whether `y_pred` holds at least `k` ids for each row, with the best first,
            instead of scores.
        ignore_class: An id, or a list of ids, that is never relevant, such as 0 where that is
            padding. A row with no other relevant item is skipped. `float("nan")` skips missing
            labels.
        axis: The axis of `y_pred` that holds the classes.

    Returns:
        A float32 tensor with the shape of `y_pred` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> y_true = [[3, 0, 1, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3, 0.0]]
        >>> scores = keras_topk.functional.ndcg(y_true, y_pred, k=2)
        >>> [round(float(score), 4) for score in scores]
        [0.1738]
    """
    options = {"k": k, "from_sorted_ids": from_sorted_ids}
    return score_each_row(formulas.ndcg, options, y_true, y_pred, ignore_class, axis)


@serializable
def average_precision(
    y_true: Any,
    y_pred: Any,
    k: int | None = 10,
    *,
    from_sorted_ids: bool = False,
    ignore_class: IgnoreClass = None,
    axis: int = -1,
) -> Tensor:
    """The average precision of each row.

    Each row scores::

        sum of the precision at each relevant item in the top k / all relevant items

    `keras_topk.MeanAveragePrecision` is the mean of these scores, and says more about them.

    Args:
        y_true: A `Relevant` with several ids for each row, or one class id for each row, or a
            weight for each item, in which every positive weight is relevant.
        y_pred: A score for each item, of shape `(samples, items)`, or a `DotProduct` or
            `Retrieved`.
        k: How many of the highest scores count. `None` counts them all.
        from_sorted_ids: Whether `y_pred` holds at least `k` ids for each row, with the best first,
            instead of scores.
        ignore_class: An id, or a list of ids, that is never relevant, such as 0 where that is
            padding. A row with no other relevant item is skipped. `float("nan")` skips missing
            labels.
        axis: The axis of `y_pred` that holds the classes.

    Returns:
        A float32 tensor with the shape of `y_pred` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> y_true = keras_topk.Relevant([[0, 2]])
        >>> y_pred = [[4.0, 3.0, 2.0, 1.0]]
        >>> scores = keras_topk.functional.average_precision(y_true, y_pred)
        >>> [round(float(score), 4) for score in scores]
        [0.8333]
    """
    options = {"k": k, "from_sorted_ids": from_sorted_ids}
    return score_each_row(formulas.average_precision, options, y_true, y_pred, ignore_class, axis)


@serializable
def reciprocal_rank(
    y_true: Any,
    y_pred: Any,
    k: int | None = 10,
    *,
    ties: Ties = "average",
    from_sorted_ids: bool = False,
    ignore_class: IgnoreClass = None,
    axis: int = -1,
) -> Tensor:
    """How near the top each row's first right answer is.

    Each row scores::

        1 / the place of the first right answer, or 0 if that place is past k

    `keras_topk.MeanReciprocalRank` is the mean of these scores, and says more about them.

    Args:
        y_true: One class id for each row, or a `Relevant` with several, or a weight for each class,
            in which the class with the most weight is the right answer.
        y_pred: A score for each item, of shape `(samples, items)`, or a `DotProduct` or
            `Retrieved`.
        k: How many of the highest scores count. `None` counts them all.
        ties: How equal scores are ranked. `"average"` gives the expected result of breaking ties at
            random, so a constant model scores no better than chance. `"optimistic"` and
            `"pessimistic"` break them for and against the model, and `"first"` lets the lowest
            index win.
        from_sorted_ids: Whether `y_pred` holds at least `k` ids for each row, with the best first,
            instead of scores.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Returns:
        A float32 tensor with the shape of `y_pred` without its class axis. A row that is skipped or
        invalid gets NaN.

    Example:
        >>> y_true = [0, 1]
        >>> y_pred = [[0.6, 0.3, 0.1], [0.6, 0.3, 0.1]]
        >>> scores = keras_topk.functional.reciprocal_rank(y_true, y_pred)
        >>> [round(float(score), 4) for score in scores]
        [1.0, 0.5]
    """
    options = {"k": k, "ties": ties, "from_sorted_ids": from_sorted_ids}
    return score_each_row(formulas.reciprocal_rank, options, y_true, y_pred, ignore_class, axis)
