"""Losses: metrics that are best when the predicted probabilities are the true ones."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from keras_topk._metric import MeanOfRows, serializable
from keras_topk._options import IgnoreClass
from keras_topk._scoring import formulas
from keras_topk._scoring.formulas import Score
from keras_topk._scoring.scorer import Scorer


@serializable
class CrossEntropy(MeanOfRows):
    """The log loss: how little probability the model gives to the label.

    For a label `p` and a prediction `q`, both scaled to sum to 1, each row scores::

        -sum(p * log(q))

    The label is a class id, or a weight for each class. Unlike in Keras, vote counts are scaled to
    shares, and padding is left out of the mean. As in Keras, probabilities are raised to at least
    1e-7, while logits have no floor. Lower is better.

    Args:
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        name: The key in the logs. By default it is `cross_entropy`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        Ten people voted 6, 3 and 1, and the model prefers the second class.

        >>> metric = keras_topk.CrossEntropy()
        >>> y_true = [[6, 3, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        1.6552

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.CrossEntropy()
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
            formulas.cross_entropy,
            options={"from_logits": from_logits},
            name=name or "cross_entropy",
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )


@serializable
class Perplexity(MeanOfRows):
    """Among how many classes or tokens the model is in effect choosing at random.

    For a label `p` and a prediction `q`, both scaled to sum to 1, the result is::

        exp(mean over the rows of -sum(p * log(q)))

    That is `exp` of `CrossEntropy` over all the rows so far, and not a mean of each batch's
    perplexity. `counts()` gives the sums of the cross-entropy. Probabilities are raised to at least
    1e-7, while logits have no floor. Lower is better.

    Args:
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        name: The key in the logs. By default it is `perplexity`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        Ten people voted 6, 3 and 1, and the model prefers the second class.

        >>> metric = keras_topk.Perplexity()
        >>> y_true = [[6, 3, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        5.2341

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.Perplexity()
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
            formulas.cross_entropy,
            options={"from_logits": from_logits},
            name=name or "perplexity",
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
        return replace(Scorer.of(formula, options, ignore_class, axis), is_log=True)


@serializable
class KLDivergence(MeanOfRows):
    """The Kullback-Leibler divergence: how far the prediction is from a soft label or a teacher.

    For a label `p` and a prediction `q`, both scaled to sum to 1, each row scores::

        sum(p * log(p / q))

    It is the cross-entropy minus the label's own entropy, so it is 0 when the prediction equals the
    label. A probability of exactly 0 is raised to 1e-7, or to the label's share if that is smaller.
    Other probabilities and logits have no floor. Lower is better.

    Args:
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        name: The key in the logs. By default it is `kl_divergence`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        Ten people voted 6, 3 and 1, and the model prefers the second class.

        >>> metric = keras_topk.KLDivergence()
        >>> y_true = [[6, 3, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.7573

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.KLDivergence()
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
            formulas.kl_divergence,
            options={"from_logits": from_logits},
            name=name or "kl_divergence",
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )


@serializable
class BrierScore(MeanOfRows):
    """The squared error of the predicted probabilities, from 0 to 2.

    For a label `p` and a prediction `q`, both scaled to sum to 1, each row scores::

        1 - 2 * sum(p * q) + sum(q ** 2)

    That is the squared distance from `q` to one voter's one-hot vote, averaged over the voters. It
    is a fair way to choose between models even with few votes a row. Where voters differ, even `q =
    p` scores above 0. Lower is better.

    Args:
        from_logits: Whether `y_pred` holds logits. Otherwise it holds probabilities, which are
            scaled to sum to 1.
        name: The key in the logs. By default it is `brier_score`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        Ten people voted 6, 3 and 1, and the model prefers the second class.

        >>> metric = keras_topk.BrierScore()
        >>> y_true = [[6, 3, 1]]
        >>> y_pred = [[0.1, 0.6, 0.3]]
        >>> metric.update_state(y_true, y_pred)
        >>> round(float(metric.result()), 4)
        0.92

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.BrierScore()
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
            formulas.brier,
            options={"from_logits": from_logits},
            name=name or "brier_score",
            dtype=dtype,
            ignore_class=ignore_class,
            axis=axis,
        )
