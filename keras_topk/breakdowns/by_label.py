"""Breakdowns that group rows by their label."""

from collections.abc import Iterable
from typing import Any

from keras_topk import _options
from keras_topk._metric import (
    SummedMetric,
    serializable,
)
from keras_topk._scoring import formulas, groups
from keras_topk.breakdowns.base import GroupedMetric, scorer_of


@serializable
class ByClass(GroupedMetric):
    """Breaks a metric down by the true class of each row.

    With a soft label, the true class is the one with the most weight. Classes that tie for that
    split the row evenly. `breakdown()` gives every group. The value in the logs is::

        the plain mean of the groups' values, over the groups that have rows

    Around top-1 accuracy, each group is that class's recall, and their mean is the balanced
    accuracy.

    Args:
        metric: The keras_topk metric to break down. Its own sums stay as they are.
        num_classes: The number of classes in `y_pred`.
        class_names: A name for each class, to label the groups with. By default they are labelled
            0, 1, 2 and so on. If the names are numbers, then numbers in `y_true` are read as those
            names, and not as positions.
        name: The key in the logs. By default it is `<metric's name>_by_class`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        log_groups: Whether to log each group too, under the key `<name>_<group>`. `result()` then
            returns a dict.

    Example:
        The model calls everything a cat.

        >>> top_1 = keras_topk.TopKCategoricalAccuracy(k=1)
        >>> metric = keras_topk.ByClass(top_1, num_classes=2, class_names=["cat", "dog"])
        >>> metric.update_state([0, 0, 0, 1], [[0.9, 0.1]] * 4)
        >>> labels, values, support = metric.breakdown()
        >>> dict(zip(labels, values.tolist()))
        {'cat': 1.0, 'dog': 0.0}
        >>> float(metric.result())
        0.5

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.ByClass(top_1, num_classes=10, log_groups=True)
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        metric: SummedMetric,
        num_classes: int,
        *,
        class_names: Iterable[Any] | None = None,
        name: str | None = None,
        dtype: Any = None,
        log_groups: bool = False,
    ) -> None:
        scorer = scorer_of(metric)
        grouping = groups.TrueClass(_options.checked("num_classes", num_classes))
        names = None if class_names is None else _options.name_list("class", class_names)
        labels = _options.names("class", names, grouping.count)
        arguments = {
            "num_classes": grouping.count,
            "class_names": names,
            "metric": metric,
            "log_groups": _options.checked("log_groups", log_groups),
        }
        name = name or f"{metric.name}_by_class"
        super().__init__(scorer, grouping, name, dtype, arguments, labels)


@serializable
class ByAgreement(GroupedMetric):
    """Breaks a metric down by how unanimous the label is.

    It shows whether the model's mistakes are on rows that people found hard too. Rows go into bins
    by the label's agreement, `1 - entropy / log(number of classes)`, which is 1 for a unanimous
    label and 0 for an even split. `breakdown()` gives every group. The value in the logs is::

        the plain mean of the groups' values, over the groups that have rows

    A bin with one row therefore counts as much as a bin with thousands, so read the bins with their
    support.

    Args:
        metric: The keras_topk metric to break down. Its own sums stay as they are.
        bins: Into how many bins of equal width the range from 0 to 1 is cut. Each bin includes its
            lower edge, and the last also includes 1.
        name: The key in the logs. By default it is `<metric's name>_by_agreement`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        log_groups: Whether to log each group too, under the key `<name>_<group>`. `result()` then
            returns a dict.

    Example:
        The model is right where the voters were unanimous, and wrong where they were split.

        >>> top_1 = keras_topk.TopKCategoricalAccuracy(k=1)
        >>> metric = keras_topk.ByAgreement(top_1, bins=2)
        >>> metric.update_state([[10, 0], [4, 6]], [[0.9, 0.1], [0.9, 0.1]])
        >>> labels, values, support = metric.breakdown()
        >>> dict(zip(labels, values.tolist()))
        {'0.0-0.5': 0.0, '0.5-1.0': 1.0}

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.ByAgreement(top_1, bins=5)
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        metric: SummedMetric,
        bins: int = 10,
        *,
        name: str | None = None,
        dtype: Any = None,
        log_groups: bool = False,
    ) -> None:
        scorer = scorer_of(metric)
        grouping = groups.LabelBins(_options.checked("bins", bins), formulas.label_agreement)
        arguments = {
            "bins": grouping.count,
            "metric": metric,
            "log_groups": _options.checked("log_groups", log_groups),
        }
        name = name or f"{metric.name}_by_agreement"
        super().__init__(scorer, grouping, name, dtype, arguments, grouping.labels())


@serializable
class ByMargin(GroupedMetric):
    """Breaks a metric down by how clearly the label's first choice beats its second.

    Rows go into bins by the label's margin, which is its largest share minus its second largest.
    `breakdown()` gives every group. The value in the logs is::

        the plain mean of the groups' values, over the groups that have rows

    A bin with one row therefore counts as much as a bin with thousands, so read the bins with their
    support.

    Args:
        metric: The keras_topk metric to break down. Its own sums stay as they are.
        bins: Into how many bins of equal width the range from 0 to 1 is cut. Each bin includes its
            lower edge, and the last also includes 1.
        name: The key in the logs. By default it is `<metric's name>_by_margin`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        log_groups: Whether to log each group too, under the key `<name>_<group>`. `result()` then
            returns a dict.

    Example:
        The margins are 0.8 and 0.2, and the model is wrong on the close vote.

        >>> top_1 = keras_topk.TopKCategoricalAccuracy(k=1)
        >>> metric = keras_topk.ByMargin(top_1, bins=2)
        >>> metric.update_state([[9, 1], [4, 6]], [[0.9, 0.1], [0.9, 0.1]])
        >>> labels, values, support = metric.breakdown()
        >>> dict(zip(labels, values.tolist()))
        {'0.0-0.5': 0.0, '0.5-1.0': 1.0}

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.ByMargin(top_1, bins=5)
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        metric: SummedMetric,
        bins: int = 10,
        *,
        name: str | None = None,
        dtype: Any = None,
        log_groups: bool = False,
    ) -> None:
        scorer = scorer_of(metric)
        grouping = groups.LabelBins(_options.checked("bins", bins), formulas.label_margin)
        arguments = {
            "bins": grouping.count,
            "metric": metric,
            "log_groups": _options.checked("log_groups", log_groups),
        }
        name = name or f"{metric.name}_by_margin"
        super().__init__(scorer, grouping, name, dtype, arguments, grouping.labels())


@serializable
class ByClassCount(GroupedMetric):
    """Breaks a metric down by how many classes the label gives any weight to.

    With votes, the groups are the rows where everyone chose one class, where they chose two
    classes, and so on. `breakdown()` gives every group. The value in the logs is::

        the plain mean of the groups' values, over the groups that have rows

    Args:
        metric: The keras_topk metric to break down. Its own sums stay as they are.
        max_count: The number of groups. The last holds the labels with this many classes or more.
        name: The key in the logs. By default it is `<metric's name>_by_class_count`.
        dtype: The type of the result. The sums keep their own precision, whatever this is.
        log_groups: Whether to log each group too, under the key `<name>_<group>`. `result()` then
            returns a dict.

    Example:
        The model is right where all the votes went to one class.

        >>> top_1 = keras_topk.TopKCategoricalAccuracy(k=1)
        >>> metric = keras_topk.ByClassCount(top_1, max_count=2)
        >>> metric.update_state([[9, 0, 0], [1, 5, 3]], [[0.8, 0.1, 0.1]] * 2)
        >>> labels, values, support = metric.breakdown()
        >>> dict(zip(labels, values.tolist()))
        {'1': 1.0, '2_or_more': 0.0}

        With `compile()`:

        >>> model = keras.Sequential([keras.layers.Dense(10, activation="softmax")])
        >>> metric = keras_topk.ByClassCount(top_1)
        >>> model.compile("adam", "categorical_crossentropy", metrics=[metric])
    """

    def __init__(
        self,
        metric: SummedMetric,
        max_count: int = 4,
        *,
        name: str | None = None,
        dtype: Any = None,
        log_groups: bool = False,
    ) -> None:
        scorer = scorer_of(metric)
        grouping = groups.ClassCounts(_options.checked("max_count", max_count))
        arguments = {
            "max_count": grouping.count,
            "metric": metric,
            "log_groups": _options.checked("log_groups", log_groups),
        }
        name = name or f"{metric.name}_by_class_count"
        super().__init__(scorer, grouping, name, dtype, arguments, grouping.labels())
