"""`RowMean`, which makes a metric of the user's own row score."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from keras_topk._backend.ops import Tensor
from keras_topk._metric import (
    MeanOfRows,
    serializable,
)
from keras_topk._options import Direction, IgnoreClass
from keras_topk._scoring import formulas
from keras_topk._scoring.formulas import Score
from keras_topk._scoring.scorer import Scorer


@serializable
class RowMean(MeanOfRows):
    """Makes a metric of your own score for each row.

    The result is::

        the weighted mean over the rows of fn(y_true, y_pred)

    It handles padding, masks and sequences as the other metrics do, and can be broken down, merged
    and compared as they can.

    Args:
        fn: A function of `(y_true, y_pred)` that returns one score for each row, of shape
            `(rows,)`. `y_true` is class ids of shape `(rows,)`, which are safe to index with, or
            shares of shape `(rows, classes)`. `y_pred` is float32, of shape `(rows, classes)`. A
            score that is not finite makes the result NaN. Write `fn` with `keras.ops`, and to save
            the metric in a model, decorate it with `@keras.saving.register_keras_serializable()`.
        direction: `"up"` if higher is better, and `"down"` if lower is. Callbacks and `compare`
            read it.
        name: The key in the logs. By default it is the name of `fn`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        ignore_class: Skips rows whose true class is this id or one of these ids, such as -100 for
            padding. `float("nan")` skips rows whose label is missing.
        axis: The axis of `y_pred` that holds the classes.

    Example:
        >>> def top_score(y_true, y_pred):
        ...     return keras.ops.max(y_pred, axis=-1)
        >>> metric = keras_topk.RowMean(top_score, ignore_class=-100)
        >>> metric.update_state([0, -100], [[0.75, 0.25], [0.5, 0.5]])
        >>> metric.name, float(metric.result())
        ('top_score', 0.75)

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.RowMean(top_score)
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        fn: Callable[[Tensor, Tensor], Tensor],
        direction: Direction = "up",
        *,
        name: str | None = None,
        dtype: Any = None,
        ignore_class: IgnoreClass = None,
        axis: int = -1,
    ) -> None:
        function = getattr(fn, "func", fn)  # the function inside a `functools.partial`
        super().__init__(
            formulas.users_score,
            options={"fn": fn, "direction": direction},
            name=name or getattr(function, "__name__", "row_mean").strip("<>"),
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
        return replace(Scorer.of(formula, {}, ignore_class, axis), function=options["fn"])
