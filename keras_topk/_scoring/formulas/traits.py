"""What a formula returns, and what it declares about itself."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from keras_topk._backend.ops import Tensor
from keras_topk._options import Direction

FRACTION = (0.0, 1.0)
POSITIVE = (0.0, math.inf)
ANY = (-math.inf, math.inf)


class Score(NamedTuple):
    """A formula's result, with one line for each row."""

    value: Tensor
    # False where the prediction cannot be scored, as with a negative probability. Such a row is
    # invalid. None means that the formula can score any prediction.
    is_defined: Tensor | None = None
    # The probability by which calibration error puts the row in a bin.
    confidence: Tensor | None = None


class Traits(NamedTuple):
    """What the metrics and the report need to know about a formula. Use it as a decorator.

    Attributes:
        range: The lowest and highest score. A report keeps its intervals within them.
        direction: "up" if higher is better, "down" if lower is, and None if neither is.
        needs_label: Whether the formula reads `y_true`.
        needs_prediction: Whether the formula reads `y_pred`.
        takes_relevant: Whether the label may be a `Relevant`.
        takes_teacher: Whether the label may be a teacher's `DotProduct`.
        ranks_items: Whether every class with weight in the label is relevant, as for recall.
            Otherwise only the classes with the most weight are right.
        k_is_optional: Whether `k` may be None, for no cut-off.
        rewards_order: Whether the order within the top k matters. The score then means something
            even if the top k holds every class.
        columns: How many scores the formula gives each row.
    """

    range: tuple[float, float] = ANY
    direction: Direction | None = None
    needs_label: bool = True
    needs_prediction: bool = True
    takes_relevant: bool = False
    takes_teacher: bool = True
    ranks_items: bool = False
    k_is_optional: bool = False
    rewards_order: bool = False
    columns: int = 1

    def __call__(self, formula: Any) -> Callable[..., Score]:
        formula.traits = self
        return formula


def traits_of(formula: Callable[..., Score]) -> Traits:
    """The traits that a formula declares, or the defaults if it declares none."""
    return getattr(formula, "traits", Traits())
