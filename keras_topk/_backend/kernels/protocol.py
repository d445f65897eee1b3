"""What a kernel offers: a few primitives that read matrices and return a few values a row.

Counts are float32. Values taken from a matrix have the type that `ops.comparable` gives it.
Finite input yields no NaN or infinity on the way, so that a user's checks of numerics stay quiet.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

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


class Kernel(Protocol):
    def extremes(self, x: Tensor) -> Span: ...

    def first_highest(self, x: Tensor) -> Tensor:
        """The lowest index that has the row's highest value."""

    def rank(self, scores: Tensor, label: Tensor | Span, k: int, by_index: bool = False) -> Rank:
        """For class ids or votes. With `by_index`, earlier ties are above, and `tied` is 1."""

    def cut(self, x: Span, k: int, shares: Shares | None = None) -> Cut: ...

    def top(self, x: Tensor, k: int, count_ties: bool = True) -> Top: ...

    def places(self, top: Top, values: Tensor) -> Rank:
        """A column for each of `values`, which come from the same rows. Those below are past k."""

    def votes_on(self, scores: Tensor, value: Tensor, votes: Shares) -> tuple[Tensor, Tensor]:
        """Of the classes with this score: how many have votes, and their share of the votes."""

    def guesses(self, scores: Tensor, votes: Tensor, value: Tensor) -> Guesses: ...

    def softmax_sums(self, x: Tensor, from_logits: bool, *measures: Measure) -> Shares:
        """For logits, or for probabilities of any scale."""

    def vote_sums(self, votes: Span, *measures: Measure) -> Shares:
        """The same for a label, which may have any scale and is checked elsewhere."""

    def class_sum(self, term: Term, p: Tensor | Shares, q: Shares, log_q: bool = False) -> Tensor:
        """The sum over the classes of `term(p, q)`, or of `term(p, log q)`. `p` may be class ids.

        `term` uses only arithmetic, literals and `ops`, so that a kernel can compile it.
        """

    def leader_sums(self, votes: Span, terms: Tensor) -> Tensor:
        """For each class, the sum of `terms` over the rows that it leads: (classes, terms)."""
