"""What a kernel's primitives return: a few values for each row of the matrices that they read.

Counts are float32. Values taken from a matrix have the type that `ops.comparable` gives it.
Finite input yields no NaN or infinity on the way, so that a user's checks of numerics stay quiet.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

from keras_topk._backend import ops
from keras_topk._backend.ops import Tensor

LAST_PLACE = 2**31  # a `k` beyond any that a user can give
Measure: TypeAlias = Literal["entropy", "squares", "confidence"]
Term: TypeAlias = Callable[[Tensor, Tensor], Tensor]


class Span(NamedTuple):
    """A matrix, with each row's lowest and highest value. `high` is NaN if the row holds one."""

    matrix: Tensor
    low: Tensor
    high: Tensor
    notes: Any = None  # what else a kernel learned in that pass, for its own use


class Rank(NamedTuple):
    """Where the best-scored of a label's leaders stands. From k on, the counts may be too low."""

    above: Tensor
    tied: Tensor  # itself included
    leaders: Tensor | None  # among the tied; None stands for 1, as with a class id
    has_nan: Tensor


class Cut(NamedTuple):
    """The value in k-th place, or last in a shorter row, and what lies above it and on it."""

    value: Tensor
    above: Tensor
    on: Tensor
    share_above: Tensor = None  # the sum of the given shares over the classes above
    share_on: Tensor = None


class Top(NamedTuple):
    """Each row's k highest values, or all of a shorter row's, in falling order."""

    values: Tensor
    columns: Tensor  # where they are; among equal values, any
    on_last: Tensor  # how many in the whole row equal the last of them
    has_nan: Tensor


class Guesses(NamedTuple):
    """How many classes have the best score, and how many of them have votes above or on a value."""

    tied: Tensor
    above: Tensor
    on: Tensor
    has_nan: Tensor


class Shares(NamedTuple):
    """A matrix read as one distribution a row. The shares themselves are never stored."""

    matrix: Tensor
    from_logits: bool
    unit: Tensor | None  # the highest logit, or a factor that keeps the total in range
    total: Tensor
    valid: Tensor | None  # whether the row is a distribution at all
    # The measures, each of which is present if it was asked for.
    entropy: Tensor = None  # -sum(share log share)
    squares: Tensor = None  # the sum of squared shares
    confidence: Tensor = None  # the largest share

    def mass(self, values: Tensor) -> Tensor:
        x = ops.promotable(values)
        if self.from_logits:
            return ops.exp(ops.cast(x - self.unit, ops.float32))
        return x if self.unit is None else x * self.unit

    def of(self, values: Tensor) -> Tensor:
        """The share of each of `values`, which come from the matrix."""
        return ops.cast(self.mass(values) / self.total, ops.float32)

    def log_of(self, logits: Tensor) -> Tensor:
        """The logarithm of `of(logits)`, even where that would round to 0."""
        return ops.cast(ops.promotable(logits) - self.unit, ops.float32) - ops.log(self.total)
