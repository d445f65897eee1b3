"""Runs a formula on each row, by the same rules for input as the metrics have."""

from collections.abc import Callable
from typing import Any

from keras_topk._adapters.gather import gather
from keras_topk._backend.ops import Tensor, without_autograph
from keras_topk._options import IgnoreClass
from keras_topk._scoring.formulas import Score
from keras_topk._scoring.scorer import Scorer


@without_autograph
def score_each_row(
    formula: Callable[..., Score],
    options: dict[str, Any],
    y_true: Any,
    y_pred: Any,
    ignore_class: IgnoreClass,
    axis: int,
) -> Tensor:
    scorer = Scorer.of(formula, options, ignore_class, axis)
    inputs = gather(scorer.layout, y_true, y_pred, ignore=scorer.ignore_class)
    return scorer.each_row(inputs)
