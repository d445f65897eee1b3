"""The three main metrics, top-k accuracy, soft top-k accuracy and agreement, and their kin."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from keras_topk import _options
from keras_topk._metric import (
    MeanOfRows,
    RankingMetric,
    serializable,
)
from keras_topk._options import IgnoreClass, Source, Ties
from keras_topk._scoring import formulas
from keras_topk._scoring.formulas import Score
from keras_topk._scoring.scorer import Scorer


@serializable
class TopKCategoricalAccuracy(RankingMetric):
    """How often the true class is among the `k` highest scores.

    With `k=1` this is plain accuracy. Each row scores::

        1 if the true class is among the k highest scores, else 0

    The label is a class id, or a weight for each class: one-hot, shares or vote counts. With a soft
    label, the true class is the one with the most weight. If several classes tie for that, any of
    them is right. Only the order of the scores matters, so they may be probabilities or logits.
    A row with a NaN score counts as a miss. Higher is better.

    Args:
        k: How many of the highest scores count.
        name: The key in the logs. By default it is `top_<k>_accuracy`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        ties: How equal scores are ranked. `"average"` gives the expected result of breaking ties at
            random, so a constant model scores no better than chance. `"optimistic"` and
            `"pessimistic"` break them for and against the model, and `"first"` lets the lowest
            index win.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        The true class has the second highest score in the first row, and the lowest in the second.

        >>> metric = keras_topk.TopKCategoricalAccuracy(k=2)
        >>> y_true = [1, 2]
        >>> y_pred = [[0.6, 0.3, 0.1], [0.6, 0.3, 0.1]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.5

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.TopKCategoricalAccuracy(k=5)
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        k: int = 5,
        name: str | None = None,
        dtype: Any = None,
        *,
        ties: Ties = "average",
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        super().__init__(
            formulas.top_k,
            options={"k": k, "ties": ties},
            name=name or f"top_{k}_accuracy",
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )


@serializable
class SoftTopKAccuracy(RankingMetric):
    """How often the predicted class is among the `k` classes that the label weighs most.

    It is for soft labels, such as crowd votes. It forgives a prediction that many voters shared,
    although it was not their first choice. The predicted class is the one with the highest score,
    and each row scores::

        1 if the predicted class is among the label's k largest weights, else 0

    This is the opposite direction to `TopKCategoricalAccuracy`, which takes `k` classes from the
    model and one from the label. A class with no weight is never right, so on hard labels this
    equals top-1 accuracy. Classes that tie for the label's k-th place share it: with votes of 3,
    1 and 1, each runner-up scores 0.5. Higher is better.

    Args:
        k: How many of the label's classes count as right.
        name: The key in the logs. By default it is `soft_top_<k>_accuracy`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        ties: How equal scores are ranked. `"average"` gives the expected result of breaking ties at
            random, so a constant model scores no better than chance. `"optimistic"` and
            `"pessimistic"` break them for and against the model, and `"first"` lets the lowest
            index win.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        The model predicts the voters' second choice in the first row, and their third in the
        second.

        >>> metric = keras_topk.SoftTopKAccuracy(k=2)
        >>> y_true = [[6, 3, 1], [6, 3, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3], [0.3, 0.1, 0.6]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.5

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.SoftTopKAccuracy(k=2)
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        k: int = 2,
        name: str | None = None,
        dtype: Any = None,
        *,
        ties: Ties = "average",
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        super().__init__(
            formulas.soft_top_k,
            options={"k": k, "ties": ties},
            name=name or f"soft_top_{k}_accuracy",
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )


@serializable
class MeanAgreement(MeanOfRows):
    """How confident the predictions are. It does not compare them with the labels.

    For a predicted distribution `q`, each row scores::

        1 - entropy(q) / log(number of classes)

    That is 1 when all the probability is on one class, and 0 when it is spread evenly. With
    `source="y_true"` it measures the labels instead, which tells how unanimous the voters were. A
    more confident model is not always a better one, so a callback that monitors this metric needs
    `mode=`.

    Args:
        source: What to measure. With `"y_pred"` it is the predictions, and `y_true` may be `None`.
            With `"y_true"` it is the labels, and `y_pred` may be `None` if they have a column for
            each class.
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        name: The key in the logs. By default it is `mean_agreement`, or `mean_label_agreement` for
            the labels.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        The model hesitates between two of four classes.

        >>> metric = keras_topk.MeanAgreement()
        >>> y_true = [0]
        >>> y_pred = [[0.5, 0.5, 0.0, 0.0]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.5

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.MeanAgreement()
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        *,
        source: Source = "y_pred",
        from_logits: bool = False,
        name: str | None = None,
        dtype: Any = None,
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        of_labels = _options.checked("source", source) == "y_true"
        if of_labels and _options.checked("from_logits", from_logits):
            raise ValueError(
                "With source='y_true' the metric measures the labels, which cannot be logits. "
                "Remove from_logits=True."
            )
        super().__init__(
            formulas.label_agreement if of_labels else formulas.agreement,
            options={"source": source, "from_logits": from_logits},
            name=name or ("mean_label_agreement" if of_labels else "mean_agreement"),
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )

    def _scorer(
        self,
        formula: Callable[..., Score],
        options: dict[str, Any],
        ignore_class: IgnoreClass,
        axis: int,
    ) -> Scorer:
        of_labels = options["source"] == "y_true"
        of_formula = {} if of_labels else {"from_logits": options["from_logits"]}
        return Scorer.of(formula, of_formula, ignore_class, axis)


@serializable
class TopKLabelShare(RankingMetric):
    """The share of the label that lies on the `k` classes with the highest scores.

    For a label `p` that is scaled to sum to 1, each row scores::

        sum of p over the k classes with the highest scores

    With votes and `k=1`, it is how often the predicted class matches a random voter's. With mixup,
    it is the usual mixup accuracy. On hard labels it equals top-k accuracy. Tied scores share their
    places. Higher is better.

    Args:
        k: How many of the highest scores count.
        name: The key in the logs. By default it is `top_<k>_label_share`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        Ten people voted 6, 3 and 1, and the model prefers the second class.

        >>> metric = keras_topk.TopKLabelShare(k=1)
        >>> y_true = [[6, 3, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.3

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.TopKLabelShare(k=1)
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        k: int = 1,
        name: str | None = None,
        dtype: Any = None,
        *,
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        super().__init__(
            formulas.label_share,
            options={"k": k},
            name=name or f"top_{k}_label_share",
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )


@serializable
class SparseTopKCategoricalAccuracy(RankingMetric):
    """How often the true class is among the `k` highest scores, for labels that are class ids.

    It replaces Keras's metric of the same name. Each row scores::

        1 if the true class is among the k highest scores, else 0

    `TopKCategoricalAccuracy` takes class ids too, and gives the same result. This class refuses any
    other label, and can read lists of predicted ids in place of scores. Higher is better.

    Args:
        k: How many of the highest scores count.
        name: The key in the logs. By default it is `top_<k>_accuracy`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        from_sorted_ids: Whether `y_pred` holds at least `k` ids for each row, with the best first,
            instead of scores.
        ties: How equal scores are ranked. `"average"` gives the expected result of breaking ties at
            random, so a constant model scores no better than chance. `"optimistic"` and
            `"pessimistic"` break them for and against the model, and `"first"` lets the lowest
            index win.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        The true id is second in the first list, and third in the second.

        >>> metric = keras_topk.SparseTopKCategoricalAccuracy(k=2, from_sorted_ids=True)
        >>> y_true = [70, 90]
        >>> y_pred = [[30, 70, 90], [30, 70, 90]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.5

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.SparseTopKCategoricalAccuracy(k=5)
        >>> model.compile("adam", "sparse_categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        k: int = 5,
        name: str | None = None,
        dtype: Any = None,
        from_sorted_ids: bool = False,
        *,
        ties: Ties = "average",
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        super().__init__(
            formulas.top_k,
            options={"k": k, "ties": ties, "from_sorted_ids": from_sorted_ids},
            name=name or f"top_{k}_accuracy",
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )

    def _scorer(
        self,
        formula: Callable[..., Score],
        options: dict[str, Any],
        ignore_class: IgnoreClass,
        axis: int,
    ) -> Scorer:
        scorer = Scorer.of(formula, options, ignore_class, axis)
        return replace(scorer, layout=replace(scorer.layout, ids_only=True))
