"""`MeanOfRows`: the base class of every metric that is the weighted mean of one row score."""

from collections.abc import Callable
from typing import Any

from keras_topk import _options
from keras_topk._backend import ops
from keras_topk._backend.ops import Tensor
from keras_topk._metric.base import SummedMetric
from keras_topk._options import IgnoreClass
from keras_topk._scoring.formulas import Score
from keras_topk._scoring.scorer import Scorer
from keras_topk._scoring.state import Sums


class MeanOfRows(SummedMetric):
    """The weighted mean of a formula's row scores.

    Args:
        formula: One of the functions in `_scoring/formulas`.
        options: The public class's own arguments, such as `k`. The formula gets them too.
        name: The key in the logs.
        dtype: The type of the result.
        ignore_class: The labels whose rows are skipped.
        axis: The axis that holds the classes.
    """

    def __init__(
        self,
        formula: Callable[..., Score],
        options: dict[str, Any],
        name: str,
        dtype: Any,
        ignore_class: IgnoreClass,
        axis: int,
    ) -> None:
        every_option = options | {"ignore_class": ignore_class, "axis": axis}
        arguments = _options.all_checked(every_option, k_is_optional=True)
        scorer = self._scorer(formula, options, arguments["ignore_class"], axis)
        super().__init__(scorer, None, name, dtype, arguments)

    def _scorer(
        self,
        formula: Callable[..., Score],
        options: dict[str, Any],
        ignore_class: IgnoreClass,
        axis: int,
    ) -> Scorer:
        """A subclass overrides this if its options are not simply those of its formula."""
        return Scorer.of(formula, options, ignore_class, axis)

    def _value_of(self, sums: Sums) -> Tensor:
        mean = self._mean(sums.scores, sums.weights, sums.invalid_rows > 0)
        return ops.exp(mean) if self._update.scorer.is_log else mean


class RankingMetric(MeanOfRows):
    """A metric with a `k`. It has the attributes that Keras's top-k metrics have."""

    @property
    def k(self) -> int | None:
        """The `k` that the metric was built with."""
        return self._arguments.k

    @property
    def from_sorted_ids(self) -> bool:
        """Whether `y_pred` holds lists of ids, with the best first, instead of scores."""
        return self._layout.list_length is not None
