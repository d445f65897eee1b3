"""The breakdown that groups rows by the model's confidence."""

from typing import Any

from keras_topk import _options
from keras_topk._metric import SummedMetric, serializable
from keras_topk._scoring import groups
from keras_topk.breakdowns.base import GroupedMetric, scorer_of


@serializable
class ByConfidence(GroupedMetric):
    """Breaks a metric down by the model's confidence, which is its largest probability.

    Around `TopKLabelShare()` or top-1 accuracy, the groups are a reliability curve: a calibrated
    model's value in each bin lies within that bin. `breakdown()` gives every group. The value in
    the logs is::

        the plain mean of the groups' values, over the groups that have rows

    A bin with one row therefore counts as much as a bin with thousands, so read the bins with their
    support.

    Args:
        metric: The keras_topk metric to break down. Its own sums stay as they are.
        bins: Into how many bins of equal width the range from 0 to 1 is cut. Each bin includes its
            lower edge, and the last also includes 1.
        from_logits: Whether `y_pred` holds logits instead of probabilities. The default, `None`,
            follows the metric's own `from_logits`, and means `False` if it has none.
        name: The key in the logs. By default it is `<metric's name>_by_confidence`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        log_groups: Whether to log each group too, under the key `<name>_<group>`. `result()` then
            returns a dict.

    Example:
        The model is right where it is 80% confident, and wrong where it is 40% confident.

        >>> top_1 = keras_topk.TopKCategoricalAccuracy(k=1)
        >>> metric = keras_topk.ByConfidence(top_1, bins=2)
        >>> metric.update_state([0, 0], [[0.8, 0.1, 0.1], [0.3, 0.4, 0.3]])
        >>> labels, values, support = metric.breakdown()
        >>> dict(zip(labels, values.tolist()))
        {'0.0-0.5': 0.0, '0.5-1.0': 1.0}

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.ByConfidence(top_1, bins=5)
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        metric: SummedMetric,
        bins: int = 10,
        *,
        from_logits: bool | None = None,
        name: str | None = None,
        dtype: Any = None,
        log_groups: bool = False,
    ) -> None:
        scorer = scorer_of(metric)
        if scorer.layout.list_length:
            raise ValueError(
                "ByConfidence needs scores, but with from_sorted_ids=True `y_pred` holds ids. Pass "
                "the scores, and remove from_sorted_ids=True."
            )
        if from_logits is None:
            is_logits = bool(scorer.from_logits)
        else:
            from_logits = _options.checked("from_logits", from_logits)
            is_logits = bool(from_logits)
        grouping = groups.ConfidenceBins(_options.checked("bins", bins), is_logits)
        arguments = {
            "bins": grouping.count,
            "from_logits": from_logits,
            "metric": metric,
            "log_groups": _options.checked("log_groups", log_groups),
        }
        name = name or f"{metric.name}_by_confidence"
        super().__init__(scorer, grouping, name, dtype, arguments, grouping.labels())
