"""Metrics for search and recommendation, where a model ranks many items for each query."""

from typing import Any

from keras_topk._metric import RankingMetric, serializable
from keras_topk._options import IgnoreClass, Ties
from keras_topk._scoring import formulas


@serializable
class RecallAtK(RankingMetric):
    """How many of the relevant items are among the `k` highest scores, as a share of them all.

    Each row, which is one query or one user, scores::

        relevant items in the top k / all relevant items

    The label is a `Relevant` with several ids for each row, or one class id, or a weight for each
    item, in which every positive weight is relevant. Tied scores give the expected result over
    their possible orders. Higher is better.

    Args:
        k: How many of the highest scores count.
        name: The key in the logs. By default it is `recall_at_<k>`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        from_sorted_ids: Whether `y_pred` holds at least `k` ids for each row, with the best first,
            instead of scores.
        ignore_class: An id, or a list of ids, that is never relevant, such as 0 where that is
            padding. A row with no other relevant item is skipped. `float("nan")` skips missing
            labels.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        Items 0, 2 and 3 are relevant, and the model ranks the items in the order 1, 2, 0, 3.

        >>> metric = keras_topk.RecallAtK(k=2)
        >>> y_true = keras_topk.Relevant([[0, 2, 3]])
        >>> y_pred = [[0.1, 0.6, 0.3, 0.0]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.3333

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.RecallAtK(k=5)
        >>> model.compile("adam", "sparse_categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        k: int = 10,
        name: str | None = None,
        dtype: Any = None,
        *,
        from_sorted_ids: bool = False,
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        super().__init__(
            formulas.recall,
            options={"k": k, "from_sorted_ids": from_sorted_ids},
            name=name or f"recall_at_{k}",
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )


@serializable
class PrecisionAtK(RankingMetric):
    """How many of the `k` items with the highest scores are relevant, as a share of `k`.

    Each row, which is one query or one user, scores::

        relevant items in the top k / k

    The label is a `Relevant` with several ids for each row, or one class id, or a weight for each
    item, in which every positive weight is relevant. Tied scores give the expected result over
    their possible orders. Higher is better.

    Args:
        k: How many of the highest scores count.
        name: The key in the logs. By default it is `precision_at_<k>`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        from_sorted_ids: Whether `y_pred` holds at least `k` ids for each row, with the best first,
            instead of scores.
        ignore_class: An id, or a list of ids, that is never relevant, such as 0 where that is
            padding. A row with no other relevant item is skipped. `float("nan")` skips missing
            labels.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        Items 0, 2 and 3 are relevant, and the model ranks the items in the order 1, 2, 0, 3.

        >>> metric = keras_topk.PrecisionAtK(k=2)
        >>> y_true = keras_topk.Relevant([[0, 2, 3]])
        >>> y_pred = [[0.1, 0.6, 0.3, 0.0]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.5

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.PrecisionAtK(k=5)
        >>> model.compile("adam", "sparse_categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        k: int = 10,
        name: str | None = None,
        dtype: Any = None,
        *,
        from_sorted_ids: bool = False,
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        super().__init__(
            formulas.precision,
            options={"k": k, "from_sorted_ids": from_sorted_ids},
            name=name or f"precision_at_{k}",
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )


@serializable
class NDCG(RankingMetric):
    """Normalised discounted cumulative gain: how near the top the most relevant items are.

    An item's grade says how relevant it is, and its place counts from 1. Each row scores::

        sum of grade / log2(1 + place) over the top k, divided by the best possible sum

    The gain is the grade itself, as in trec_eval and scikit-learn. A label's weights are its
    grades.

    The label is a `Relevant` with several ids for each row, or one class id, or a weight for each
    item, in which every positive weight is relevant. Tied scores give the expected result over
    their possible orders. Higher is better.

    Args:
        k: How many of the highest scores count.
        name: The key in the logs. By default it is `ndcg_at_<k>`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        from_sorted_ids: Whether `y_pred` holds at least `k` ids for each row, with the best first,
            instead of scores.
        ignore_class: An id, or a list of ids, that is never relevant, such as 0 where that is
            padding. A row with no other relevant item is skipped. `float("nan")` skips missing
            labels.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        The grades are 3, 0, 1 and 1. The only relevant item in the top two is second, with grade 1.

        >>> metric = keras_topk.NDCG(k=2)
        >>> y_true = [[3, 0, 1, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3, 0.0]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.1738

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.NDCG(k=5)
        >>> model.compile("adam", "sparse_categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        k: int = 10,
        name: str | None = None,
        dtype: Any = None,
        *,
        from_sorted_ids: bool = False,
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        super().__init__(
            formulas.ndcg,
            options={"k": k, "from_sorted_ids": from_sorted_ids},
            name=name or f"ndcg_at_{k}",
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )


@serializable
class MeanAveragePrecision(RankingMetric):
    """Mean average precision (MAP): the precision at the place of each relevant item.

    Each row, which is one query or one user, scores::

        sum of the precision at each relevant item in the top k / all relevant items

    This is trec_eval's `map_cut`, or with `k=None` its `map`.

    The label is a `Relevant` with several ids for each row, or one class id, or a weight for each
    item, in which every positive weight is relevant. Tied scores give the expected result over
    their possible orders. Higher is better.

    Args:
        k: How many of the highest scores count. `None` counts them all.
        name: The key in the logs. By default it is `map_at_<k>`, or `map` if `k` is `None`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        from_sorted_ids: Whether `y_pred` holds at least `k` ids for each row, with the best first,
            instead of scores.
        ignore_class: An id, or a list of ids, that is never relevant, such as 0 where that is
            padding. A row with no other relevant item is skipped. `float("nan")` skips missing
            labels.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        The relevant items are first and third, where the precision is 1 and 2/3.

        >>> metric = keras_topk.MeanAveragePrecision(k=10)
        >>> y_true = keras_topk.Relevant([[0, 2]])
        >>> y_pred = [[4.0, 3.0, 2.0, 1.0]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.8333

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.MeanAveragePrecision(k=5)
        >>> model.compile("adam", "sparse_categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        k: int | None = 10,
        name: str | None = None,
        dtype: Any = None,
        *,
        from_sorted_ids: bool = False,
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        super().__init__(
            formulas.average_precision,
            options={"k": k, "from_sorted_ids": from_sorted_ids},
            name=name or ("map" if k is None else f"map_at_{k}"),
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )


@serializable
class MeanReciprocalRank(RankingMetric):
    """Mean reciprocal rank (MRR): how near the top the first right answer is.

    Places count from 1 for the highest score. Each row scores::

        1 / the place of the first right answer, or 0 if that place is past k

    The label is a class id, or a `Relevant` with several right ids for each row, or a weight for
    each class. With weights, the right answer is the class with the most weight. Higher is better.

    Args:
        k: How many of the highest scores count. `None` counts them all.
        name: The key in the logs. By default it is `mrr_at_<k>`, or `mrr` if `k` is `None`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        ties: How equal scores are ranked. `"average"` gives the expected result of breaking ties at
            random, so a constant model scores no better than chance. `"optimistic"` and
            `"pessimistic"` break them for and against the model, and `"first"` lets the lowest
            index win.
        from_sorted_ids: Whether `y_pred` holds at least `k` ids for each row, with the best first,
            instead of scores.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        The right answer is first in one row, and second in the other.

        >>> metric = keras_topk.MeanReciprocalRank(k=10)
        >>> y_true = [0, 1]
        >>> y_pred = [[0.6, 0.3, 0.1], [0.6, 0.3, 0.1]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.75

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.MeanReciprocalRank(k=5)
        >>> model.compile("adam", "sparse_categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        k: int | None = 10,
        name: str | None = None,
        dtype: Any = None,
        *,
        ties: Ties = "average",
        from_sorted_ids: bool = False,
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        super().__init__(
            formulas.reciprocal_rank,
            options={"k": k, "ties": ties, "from_sorted_ids": from_sorted_ids},
            name=name or ("mrr" if k is None else f"mrr_at_{k}"),
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )
