"""What the primitives return.

Unless a field says otherwise it is a *column*: a (rows, 1) tensor with one value for each row.
Counts are float32. Values taken from a matrix have the type that `ops.comparable` gives it.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

from keras_topk._backend import ops
from keras_topk._backend.ops import Tensor

# As the `k` of a `Cut`, this asks for the row's lowest value. No user can give so large a `k`.
LAST_PLACE = 2**31
# The temperatures of `Tempered`: 17 of them, half an octave apart, from 1/16 to 16.
TEMPERATURES = tuple(2 ** (step / 2) for step in range(-8, 9))
# This stands for log(0), because -inf would trip a user's checks of numerics.
LOG_OF_ZERO = -1e30

Measure: TypeAlias = Literal["entropy", "squares", "confidence"]
Term: TypeAlias = Callable[[Tensor, Tensor], Tensor]  # works on each entry of two matrices


class Span(NamedTuple):
    """A matrix, with the lowest and the highest value of each row."""

    matrix: Tensor
    low: Tensor
    high: Tensor  # NaN if the row holds a NaN
    block_maxima: Any = None  # kept by the kernel for wide rows, for its own later use


class Rank(NamedTuple):
    """Where the true class stands among a row's scores.

    A soft label can have several true classes, which tie for the most weight. The rank is then that
    of the one with the best score. A kernel may stop counting once it knows that the class is
    outside the top k, so `above` is exact only while it is below k.
    """

    above: Tensor  # how many classes have a higher score
    tied: Tensor  # how many have the same score, the true class included
    tied_true: Tensor | None  # how many of the tied are true classes; None stands for 1
    is_miss: Tensor  # the row holds a NaN, or the true class has a score of -inf


class Cut(NamedTuple):
    """A row cut at the value in k-th place, or at its lowest value if it has fewer than k."""

    value: Tensor
    above: Tensor  # how many classes have a higher value
    on: Tensor  # how many have exactly this value
    share_above: Tensor = None  # if shares were given, their sum over the classes above
    share_on: Tensor = None  # the same for the classes on the cut


class Top(NamedTuple):
    """The k highest values of each row, or all of them if it has fewer than k."""

    values: Tensor  # (rows, k), in falling order
    columns: Tensor  # (rows, k): where the values are. Of equal values, any may be chosen.
    on_last: Tensor  # how many values in the whole row equal the last of these
    has_nan: Tensor


class PredictedClasses(NamedTuple):
    """The classes that tie for a row's best score, counted against a number of votes."""

    tied: Tensor  # how many classes have the best score, which is usually 1
    above: Tensor  # how many of them have more votes than that number
    on: Tensor  # how many of them have exactly that number
    is_miss: Tensor  # the row holds a NaN, or every score is -inf


class Shares(NamedTuple):
    """A matrix of logits, probabilities or votes, read as one distribution for each row.

    A class's *mass* is its share before the row is divided by its total. The shares would be as
    large as the matrix, so they are not stored: `of` computes those that are needed.
    """

    matrix: Tensor
    from_logits: bool
    unit: Tensor | None  # the highest logit, or else a factor that keeps the total in range
    total: Tensor  # the sum of the masses
    valid: Tensor | None  # whether the row is a distribution at all; None for a label
    # Each of these measures is present if it was asked for.
    entropy: Tensor = None  # -sum(share * log(share))
    squares: Tensor = None  # the sum of the squared shares
    confidence: Tensor = None  # the largest share
    highest: Tensor = None  # the value that it is the share of, unless that is a logit

    def mass(self, values: Tensor) -> Tensor:
        """Returns the mass of each of `values`, which come from the matrix."""
        x = ops.promotable(values)
        if self.from_logits:
            return ops.exp(ops.cast(x - self.unit, ops.float32))
        return x if self.unit is None else x * self.unit

    def of(self, values: Tensor) -> Tensor:
        """Returns the share of each of `values`, which come from the matrix."""
        return ops.cast(self.mass(values) / self.total, ops.float32)

    def log_of(self, values: Tensor) -> Tensor:
        """Returns the logarithm of `of(values)`, even where that share would round to 0.

        A probability of exactly 0 gives `LOG_OF_ZERO`.
        """
        if self.from_logits:
            return ops.cast(ops.promotable(values) - self.unit, ops.float32) - ops.log(self.total)
        mass = ops.as_float(self.mass(values))
        is_zero = mass <= 0
        log_share = ops.log(ops.where(is_zero, 1.0, mass)) - ops.log(self.total)
        return ops.where(is_zero, LOG_OF_ZERO, ops.cast(log_share, ops.float32))


class Tempered(NamedTuple):
    """A prediction at each of the `TEMPERATURES`: softmax(logits / T), or q ** (1 / T) rescaled.

    A class's *gap* is its logit minus the row's highest, or log(q / max(q)). Then::

        log(share at temperature T) = gap / T - log(sum(exp(gaps / T)))

    The last term is the row's log-normaliser at that temperature.
    """

    matrix: Tensor
    from_logits: bool
    high: Tensor  # the row's highest logit or probability
    log_normalisers: Tensor  # (rows, 17)

    def gap_of(self, values: Tensor) -> Tensor:
        """Returns the gap of each of `values`, which come from the matrix."""
        x = ops.promotable(values)
        if self.from_logits:
            return ops.cast(x - self.high, ops.float32)
        ratio = x / self.high
        # XLA may multiply by a reciprocal, so the highest probability's ratio need not be 1.
        gap = ops.log(ops.where((ratio > 0) & (x < self.high), ratio, 1.0))
        return ops.where(ratio > 0, ops.cast(gap, ops.float32), LOG_OF_ZERO)

    def log_of(self, column: Tensor) -> Tensor:
        """Returns the log of the share of one value of each row, at each temperature."""
        return self.log_share(self.gap_of(column))

    def log_share(self, gap: Tensor) -> Tensor:
        """Returns gap / T minus the log-normaliser, as a (rows, 17) matrix."""
        return gap / self.temperatures() - self.log_normalisers

    def temperatures(self) -> Tensor:
        """Returns the `TEMPERATURES` as one row, on the device of the matrix."""
        steps = ops.cast(ops.positions(self.log_normalisers), ops.float32)
        return ops.exp((steps - 8) * (math.log(2) / 2))
