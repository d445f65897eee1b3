"""The breakdown that groups rows by the user's own ids."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import keras

from keras_topk import _options
from keras_topk._backend.ops import Tensor
from keras_topk._batch.arrays import as_array
from keras_topk._batch.inputs import Inputs
from keras_topk._batch.ragged import padded
from keras_topk._metric import (
    SummedMetric,
    serializable,
)
from keras_topk._scoring.groups import Given
from keras_topk._scoring.products import stored_pieces
from keras_topk.breakdowns.base import GroupedMetric, scorer_of


@serializable
class ByGroup(GroupedMetric):
    """Breaks a metric down by groups of your own, such as a site, a language or a token's place.

    Pass each row's group id to `update_state` as `groups=`. `fit` cannot pass them, so there give
    the constructor a function `fn` that finds them. `breakdown()` gives every group. The value in
    the logs is::

        the plain mean of the groups' values, over the groups that have rows

    Args:
        metric: The keras_topk metric to break down. Its own sums stay as they are.
        num_groups: The number of groups. Their ids run from 0 to `num_groups - 1`, and any other id
            makes the result NaN.
        group_names: A name for each group, to label it with. By default it is labelled with its id.
        fn: A function of `(y_true, y_pred)` that returns the group ids, for when `update_state`
            gets no `groups`. It sees the tensors in the shapes that were passed. It sees a
            `DotProduct` as its scores, a few samples at a time.
        name: The key in the logs. By default it is `<metric's name>_by_group`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        log_groups: Whether to log each group too, under the key `<name>_<group>`. `result()` then
            returns a dict.

    Example:
        The model is right on one of two rows from the north, and on the one from the south.

        >>> top_1 = keras_topk.TopKCategoricalAccuracy(k=1)
        >>> metric = keras_topk.ByGroup(top_1, num_groups=2, group_names=["north", "south"])
        >>> metric.update_state([0, 1, 0], [[0.9, 0.1]] * 3, groups=[0, 0, 1])
        >>> labels, values, support = metric.breakdown()
        >>> dict(zip(labels, values.tolist()))
        {'north': 0.5, 'south': 1.0}

        With `compile()`:

        >>> def is_animal(y_true, y_pred):
        ...     return keras.ops.cast(keras.ops.argmax(y_true, axis=-1) >= 5, "int32")
        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.ByGroup(top_1, num_groups=2, fn=is_animal)
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        metric: SummedMetric,
        num_groups: int,
        *,
        group_names: Iterable[Any] | None = None,
        fn: Callable[[Tensor, Tensor], Tensor] | None = None,
        name: str | None = None,
        dtype: Any = None,
        log_groups: bool = False,
    ) -> None:
        scorer = scorer_of(metric)
        if fn is not None:
            fn = _options.checked("fn", fn)
            scorer = replace(scorer, layout=replace(scorer.layout, needs_prediction=True))
        grouping = Given(_options.checked("num_groups", num_groups))
        labels = _options.names("group", group_names, grouping.count)
        arguments = {
            "num_groups": grouping.count,
            "group_names": None if group_names is None else list(labels),
            "fn": fn,
            "metric": metric,
            "log_groups": _options.checked("log_groups", log_groups),
        }
        name = name or f"{metric.name}_by_group"
        super().__init__(scorer, grouping, name, dtype, arguments, labels)

    def update_state(
        self, y_true: Any, y_pred: Any = None, sample_weight: Any = None, *, groups: Any = None
    ) -> None:
        """Adds a batch of labels and predictions, with their groups, to the metric.

        Args:
            y_true: The labels, in any form that the wrapped metric takes.
            y_pred: The predictions, in any form that the wrapped metric takes.
            sample_weight: A weight for each sample, or for each token or pixel. By default it is 1.
            groups: Integer group ids. Shape `(samples,)` gives one to each sample, `(samples,
                tokens)` to each token, and `(1, tokens)` to each place in the sequence. By default
                they come from the constructor's `fn`.

        Example:
            >>> metric = keras_topk.ByGroup(keras_topk.TopKCategoricalAccuracy(k=1), num_groups=2)
            >>> metric.update_state([0, 1], [[0.9, 0.1], [0.9, 0.1]], groups=[0, 1])
            >>> metric.breakdown().values.tolist()
            [1.0, 0.0]
        """
        self._add(self._gather(self._layout, y_true, y_pred, sample_weight, groups))

    def _find_groups(self, inputs: Inputs) -> Tensor:
        if self._arguments.fn is None:
            raise ValueError(
                "ByGroup needs group ids. Pass `groups=` to `update_state`. In `fit`, which cannot "
                "pass them, give the constructor `fn=`, a function that finds them from "
                "(y_true, y_pred)."
            )
        pieces = stored_pieces(inputs) if inputs.has_product else [inputs]
        found = [(self._call_fn(piece), piece.y_pred.shape[0]) for piece in pieces]
        if len(found) == 1:
            return found[0][0]
        # `fn` may give one line of ids for all samples, as it does for places in a sequence.
        return keras.ops.concatenate(
            [keras.ops.broadcast_to(ids, (samples, *ids.shape[1:])) for ids, samples in found]
        )

    def _call_fn(self, inputs: Inputs) -> Tensor:
        y_true = inputs.y_true if inputs.relevant is None else padded(inputs.relevant)
        return as_array(self._arguments.fn(y_true, inputs.y_pred), "groups")
