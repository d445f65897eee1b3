"""`Columns`, which applies a metric to one question of several in the same output."""

from collections.abc import Iterable
from dataclasses import replace

from keras_topk import _options
from keras_topk._metric import SummedMetric, serializable
from keras_topk._metric.wrapper import Wrapper, require_our_metric


@serializable
class Columns(Wrapper):
    """Applies a metric or a breakdown to some columns of the label and of the predictions.

    Use it where one output answers several questions, such as a galaxy's shape in columns 0 to 2
    and whether it has a bar in columns 3 and 4. A metric over all the columns would make the
    answers to different questions compete. `Columns` computes::

        metric(y_true[..., columns], y_pred[..., columns])

    The label must have a column for every class, as votes or one-hot. A row with no votes in these
    columns is skipped, because nobody was asked that question. The wrapped metric sees only these
    columns, so its `ignore_class`, `num_classes` and `class_names` count from the first of them.

    Args:
        metric: The keras_topk metric or breakdown to apply. Its own sums stay as they are.
        columns: The positions of the question's columns in `y_pred`, such as `[0, 1, 2]` or
            `range(3, 5)`.
        name: The key in the logs. Give each question its own.

    Example:
        The model is right about the first question, and wrong about the second.

        >>> votes = [[8, 1, 1, 2, 6]]
        >>> predictions = [[0.7, 0.2, 0.1, 0.9, 0.1]]
        >>> top_1 = keras_topk.TopKCategoricalAccuracy(k=1)
        >>> shape = keras_topk.Columns(top_1, [0, 1, 2], name="shape_accuracy")
        >>> bar = keras_topk.Columns(top_1, [3, 4], name="bar_accuracy")
        >>> float(shape(votes, predictions)), float(bar(votes, predictions))
        (1.0, 0.0)

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(5, activation="sigmoid")])
        >>> model.compile("adam", "mean_squared_error", metrics=[shape, bar])
    """

    def __init__(self, metric: SummedMetric, columns: Iterable[int], name: str) -> None:
        require_our_metric(metric)
        layout = metric._update.scorer.layout
        if layout.columns:
            raise ValueError(f"{metric.name} is already wrapped in Columns. Wrap it only once.")
        if layout.sigmoid:
            raise ValueError(
                "`Columns` picks the classes of one question, but `Binary` reads each column as a "
                "question of its own. If the columns are the answers to one question, remove "
                "`Binary`. To score one sigmoid output, give the model a separate output for it."
            )
        if layout.ids_only:
            raise ValueError(
                f"`Columns` needs a label with a column for every class, but {metric.name} takes "
                "only class ids. Use TopKCategoricalAccuracy, without from_sorted_ids."
            )
        positions = _options.checked("columns", columns)
        layout = replace(layout, columns=positions, takes_relevant=False)
        scorer = replace(metric._update.scorer, layout=layout)
        arguments = {"metric": metric, "columns": list(positions), "name": name}
        super().__init__(scorer, metric._update.grouping, name, arguments)
