"""Metrics that say how closely a prediction has the shape of a soft label."""

from typing import Any

from keras_topk._metric import MeanOfRows, serializable
from keras_topk._options import IgnoreClass
from keras_topk._scoring import formulas


@serializable
class DistributionOverlap(MeanOfRows):
    """How much of the predicted distribution coincides with the label, from 0 to 1.

    For a label `p` and a prediction `q`, both scaled to sum to 1, each row scores::

        sum(minimum(p, q))

    That is 1 minus the total variation distance. It equals accuracy when both sides are one-hot.
    With few votes a row it favours an over-confident model, so prefer `BrierScore` there. Higher is
    better.

    Args:
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        name: The key in the logs. By default it is `distribution_overlap`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        Ten people voted 6, 3 and 1, and the model prefers the second class.

        >>> metric = keras_topk.DistributionOverlap()
        >>> y_true = [[6, 3, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.5

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.DistributionOverlap()
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        *,
        from_logits: bool = False,
        name: str | None = None,
        dtype: Any = None,
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        super().__init__(
            formulas.overlap,
            options={"from_logits": from_logits},
            name=name or "distribution_overlap",
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )


@serializable
class JensenShannonDistance(MeanOfRows):
    """A symmetric distance between the prediction and the label, from 0 to 0.8326.

    For a label `p` and a prediction `q`, both scaled to sum to 1, each row scores::

        sqrt((KL(p, m) + KL(q, m)) / 2), where m = (p + q) / 2

    `KL` is the Kullback-Leibler divergence in natural logs, as in SciPy's `jensenshannon`. With few
    votes a row it favours an over-confident model, so prefer `BrierScore` there. Lower is better.

    Args:
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        name: The key in the logs. By default it is `jensen_shannon_distance`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        Ten people voted 6, 3 and 1, and the model prefers the second class.

        >>> metric = keras_topk.JensenShannonDistance()
        >>> y_true = [[6, 3, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.3882

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.JensenShannonDistance()
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        *,
        from_logits: bool = False,
        name: str | None = None,
        dtype: Any = None,
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        super().__init__(
            formulas.jensen_shannon,
            options={"from_logits": from_logits},
            name=name or "jensen_shannon_distance",
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )


@serializable
class AgreementError(MeanOfRows):
    """Whether the model is as confident as the voters were unanimous, whichever class it chose.

    For a label `p` and a prediction `q`, both scaled to sum to 1, each row scores::

        abs(agreement(p) - agreement(q)), where agreement = 1 - entropy / log(number of classes)

    It needs soft labels, and many votes a row. Lower is better.

    Args:
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        name: The key in the logs. By default it is `agreement_error`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        The voters were split between two of four classes, but the model is certain.

        >>> metric = keras_topk.AgreementError()
        >>> y_true = [[5, 5, 0, 0]]
        >>> y_pred = [[1.0, 0.0, 0.0, 0.0]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.5

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.AgreementError()
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        *,
        from_logits: bool = False,
        name: str | None = None,
        dtype: Any = None,
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        super().__init__(
            formulas.agreement_error,
            options={"from_logits": from_logits},
            name=name or "agreement_error",
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )
