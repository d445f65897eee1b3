"""The metrics that the user passed as `metrics=`, and what they say about the predictions."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import keras

from keras_topk._batch.layout import WHOLE_LIST, Layout
from keras_topk._metric import SummedMetric, require_stock_methods
from keras_topk._scoring.formulas import ANY
from keras_topk._scoring.scorer import Scorer
from keras_topk.report.compute import keras_metrics
from keras_topk.report.compute.metric_table import REPORT_METRICS, MetricInfo


class ChosenMetric(NamedTuple):
    """One of the user's `metrics`.

    Attributes:
        info: How to test and show it. The key is the metric's name.
        scorer: How it scores a row, or None for a metric that is not from this library.
        metric: The user's instance, which is never updated.
    """

    info: MetricInfo
    scorer: Scorer | None
    metric: Any

    @property
    def key(self) -> str:
        return self.info.key

    @property
    def columns(self) -> tuple[int, ...]:
        """The columns that `Columns` picks for it, which are none if it reads whole rows."""
        return (self.scorer.layout.columns or ()) if self.scorer else ()

    @property
    def is_mean(self) -> bool:
        """Whether it is a mean of our row scores. Any other metric is compared by blocks."""
        return self.scorer is not None and self.metric._update.is_mean_of_rows


def read_metrics(metrics: Iterable[Any]) -> list[ChosenMetric]:
    """Checks the argument `metrics`, and describes each metric in it."""
    if not isinstance(metrics, Iterable) or isinstance(metrics, str):
        raise ValueError(
            "`metrics` must be a list of metrics, even if there is only one, as in "
            f"[keras_topk.TopKCategoricalAccuracy(1)]. Received: metrics={metrics!r}"
        )
    metrics = list(metrics)
    if any(getattr(metric, "name", None) == "compile_metrics" for metric in metrics):
        raise ValueError(
            "`metrics` comes from `model.metrics`, which holds Keras's own containers for the loss "
            "and the metrics. Pass the list of metrics that you gave to `model.compile`."
        )
    return [_described(metric) for metric in metrics]


def _described(metric: Any) -> ChosenMetric:
    if not isinstance(metric, keras.metrics.Metric):
        raise ValueError(
            "Each of `metrics` must be a Keras metric object, such as "
            "keras_topk.TopKCategoricalAccuracy(1), and not a name, a class or a function. Wrap a "
            f"function that scores each row in keras_topk.RowMean. Received: {metric!r}"
        )
    direction = getattr(metric, "_direction", None)
    info = MetricInfo(metric.name, "", "", formula=None, direction=direction, range=ANY)
    if not isinstance(metric, SummedMetric):
        return ChosenMetric(info, None, metric)

    require_stock_methods(metric)
    scorer = metric._update.scorer
    # A metric is tested like the one in the report's table that has the same formula.
    alike = [known for known in REPORT_METRICS.values() if known.formula is scorer.formula]
    info = info._replace(
        formula=scorer.formula,
        range=scorer.traits.range,
        is_accuracy=any(known.is_accuracy for known in alike),
        many_votes=any(known.many_votes for known in alike),
        is_log=scorer.is_log,
    )
    return ChosenMetric(info, scorer, metric)


def layout_for(metrics: Sequence[ChosenMetric], axis: int) -> Layout:
    """The one way in which the predictions are read for all the metrics."""
    layouts = [chosen.scorer.layout for chosen in metrics if chosen.scorer]
    reads_ids = [bool(layout.list_length) for layout in layouts]
    if any(reads_ids) and not all(reads_ids):
        raise ValueError(
            "Some of `metrics` have from_sorted_ids=True and some do not, but the predictions are "
            "either ids or scores. Give all or none of them from_sorted_ids=True."
        )
    if any(reads_ids):
        return Layout(axis, ids_only=True, list_length=WHOLE_LIST, takes_relevant=True)
    # One `Binary` among other metrics must not change how those others read the predictions.
    are_all_binary = bool(layouts) and all(layout.sigmoid for layout in layouts)
    return Layout(axis, takes_relevant=True, sigmoid=layouts[0].sigmoid if are_all_binary else None)


def columns_read(metrics: Sequence[ChosenMetric]) -> tuple[int, ...] | None:
    """If every metric is inside `Columns`, all the columns that they read. Otherwise None."""
    if not all(chosen.columns for chosen in metrics):
        return None
    return tuple(sorted({column for chosen in metrics for column in chosen.columns}))


def ignored_by_all(metrics: Sequence[ChosenMetric]) -> list[float]:
    """The labels that are in the `ignore_class` of every metric."""
    first, *others = (chosen.scorer.ignore_class if chosen.scorer else () for chosen in metrics)
    return [label for label in first if all(label in ignored for ignored in others)]


def refuse_binary(metrics: Sequence[ChosenMetric]) -> None:
    """Raises for a metric in `Binary`, once the predictions have been read as classes."""
    layouts = {chosen.key: chosen.scorer.layout for chosen in metrics if chosen.scorer}
    binary = [key for key, layout in layouts.items() if layout.sigmoid]
    others = [key for key, layout in layouts.items() if not layout.sigmoid]
    if binary:
        raise ValueError(
            f"The metric {binary[0]!r} is wrapped in Binary, so it reads each column of the "
            f"predictions as a separate yes-or-no output, but {others[0]!r} reads the columns as "
            "classes. Wrap both in Binary, or compare them in separate calls."
        )


def takes_logits(metric: Any) -> bool | None:
    """The metric's `from_logits`, or None if it has none, as a metric that only ranks does not."""
    if isinstance(metric, SummedMetric):
        return metric._update.from_logits
    with warnings.catch_warnings(action="ignore"):  # Keras warns of saving a lambda. None is saved.
        from_logits = metric.get_config().get("from_logits")
    if not from_logits and keras_metrics.is_adapted(metric):
        return None  # Keras's own metrics are given probabilities, even if the scores are logits.
    return from_logits


def are_logits(metrics: Sequence[ChosenMetric], stated_by: str | None) -> bool:
    """Whether the predictions are logits. They are if anything says so, and then all must agree.

    Args:
        metrics: The chosen metrics.
        stated_by: What says that they are logits, apart from the metrics, in the words of an
            error. None if nothing does.
    """
    for chosen in metrics:
        if stated_by is None and takes_logits(chosen.metric):
            stated_by = f"the metric {chosen.key!r} has from_logits=True"
    if stated_by is None:
        return False
    for chosen in metrics:
        if takes_logits(chosen.metric) is False:
            raise ValueError(
                f"The metric {chosen.key!r} has from_logits=False, so it expects probabilities. "
                f"But the predictions are read as logits, because {stated_by}. If they are "
                f"logits, give {chosen.key!r} from_logits=True too."
            )
    return True
