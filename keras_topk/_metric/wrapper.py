"""`Wrapper`: the base class of `Binary` and `Columns`, which change what a metric is given."""

from typing import Any

from keras_topk._backend.ops import Tensor
from keras_topk._batch.inputs import Inputs
from keras_topk._batch.layout import Layout
from keras_topk._metric.base import SummedMetric, require_stock_methods
from keras_topk._scoring.groups import Given, Grouping
from keras_topk._scoring.scorer import Scorer
from keras_topk._scoring.state import Sums


def require_our_metric(metric: Any) -> None:
    if not isinstance(metric, SummedMetric):
        raise ValueError(
            "`metric` must be an instance of a keras_topk metric or breakdown, such as "
            f"keras_topk.TopKCategoricalAccuracy(1). Received: metric={metric!r}"
        )
    require_stock_methods(metric)


class Wrapper(SummedMetric):
    """Keeps its own sums, and lets the metric inside, `arguments["metric"]`, interpret them."""

    def __init__(
        self, scorer: Scorer, grouping: Grouping | None, name: str, arguments: dict[str, Any]
    ) -> None:
        metric = arguments["metric"]
        super().__init__(
            scorer, grouping, name, metric.dtype, arguments, tuple(metric._group_labels)
        )
        self._logs_groups = metric._logs_groups

    def update_state(
        self, y_true: Any, y_pred: Any = None, sample_weight: Any = None, *, groups: Any = None
    ) -> None:
        """Adds a batch of labels and predictions to the metric.

        Args:
            y_true: The labels, in the form that this class describes.
            y_pred: The model's outputs.
            sample_weight: A weight for each sample or each row. By default it is 1.
            groups: If the metric inside is a `ByGroup`, the group id of each sample or each row.

        Example:
            >>> metric = keras_topk.Binary(keras_topk.TopKCategoricalAccuracy(k=1))
            >>> metric.update_state([1, 0], [0.9, 0.8])
            >>> float(metric.result())
            0.5
        """
        if groups is not None and not isinstance(self._update.grouping, Given):
            raise ValueError(f"Only a `ByGroup` reads `groups`, and {self.name} does not wrap one.")
        self._add(self._gather(self._layout, y_true, y_pred, sample_weight, groups))

    def breakdown(self) -> Any:
        """Gives the value of every group so far, if the metric inside is a breakdown.

        Returns:
            A named tuple with each group's label, value and support.

        Example:
            >>> top_1 = keras_topk.TopKCategoricalAccuracy(k=1)
            >>> metric = keras_topk.Binary(keras_topk.ByClass(top_1, num_classes=2))
            >>> metric.update_state([0, 1, 1], [0.2, 0.9, 0.4])
            >>> metric.breakdown()
            Breakdown(labels=['0', '1'], values=array([1. , 0.5]), support=array([1., 2.]))
        """
        if not self._group_labels.size:
            raise ValueError(
                f"{self.name} wraps no breakdown, so it has no groups. Call `counts()`."
            )
        sums = self._host_sums()
        self._explain_nan(sums)
        return self._arguments.metric._breakdown_of(sums)

    def temperature(self) -> float:
        """Gives the best temperature so far, if the metric inside is a `CalibratedCrossEntropy`.

        Returns:
            The number to divide the logits by.

        Example:
            >>> metric = keras_topk.Binary(keras_topk.CalibratedCrossEntropy())
            >>> metric.update_state([1, 1, 1, 0], [0.9, 0.9, 0.9, 0.9])
            >>> round(metric.temperature(), 1)
            2.0
        """
        if not hasattr(self._arguments.metric, "_temperature_of"):
            raise ValueError(
                f"{self.name} does not wrap a CalibratedCrossEntropy, so it has no temperature."
            )
        sums = self._host_sums()
        self._explain_nan(sums)
        return self._arguments.metric._temperature_of(sums)

    def _gather(
        self, layout: Layout, y_true: Any, y_pred: Any, sample_weight: Any, groups: Any = None
    ) -> Inputs:
        if layout.sigmoid:
            self._update.scorer.refuse_sigmoid_column()
        return super()._gather(layout, y_true, y_pred, sample_weight, groups)

    @property
    def _class_names(self) -> list[Any] | None:
        return None if self._layout.columns else self._arguments.metric._class_names

    def _find_groups(self, inputs: Inputs) -> Tensor | None:
        return self._arguments.metric._find_groups(inputs)

    def _value_of(self, sums: Sums) -> Tensor:
        return self._arguments.metric._value_of(sums)

    def _group_values_of(self, sums: Sums) -> Tensor:
        return self._arguments.metric._group_values_of(sums)

    def _correct_of(self, sums: Sums) -> float:
        return self._arguments.metric._correct_of(sums)

    def _all_arguments(self) -> dict[str, Any]:
        return dict(vars(self._arguments))  # without a dtype, as that is the wrapped metric's
