"""The building blocks of the primitives, which are what a tuned kernel replaces.

A *pass* reads a matrix once, and reduces each row to a few numbers. A primitive only describes its
passes, by a function that returns a `Pass`. The kernel decides how to run them: XLA fuses each into
one loop, and eager torch runs it on a few rows at a time, which stay in the cache::

    def count_higher(scores, target):
        return Pass(counts=[self.greater(self.keys(scores), target)])

    (above,) = self.reduce(count_higher, scores, self.keys(true_score))

A *key* is anything that sorts as the value that it stands for. A *flag* is the result of comparing
two keys. Here they are the values themselves and booleans, but a kernel may find integer keys or
float flags faster. A primitive therefore handles both through the methods below.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from keras_topk._backend import ops
from keras_topk._backend.kernels.results import LOG_OF_ZERO, Shares, Span, Tempered
from keras_topk._backend.ops import Tensor

# One turn of a loop: from (carry, index) to (the next carry, a few columns).
Turn: TypeAlias = Callable[[Any, Any], tuple[Any, Tensor]]


class Pass(NamedTuple):
    """Matrices to reduce along their rows. `reduce` returns a column for each, in this order."""

    counts: Sequence[Tensor] = ()  # flags, to count
    highest: Sequence[Tensor] = ()  # keys, to find the highest of; a NaN beats any number
    lowest: Sequence[Tensor] = ()  # keys, to find the lowest of
    fractions: Sequence[Tensor] = ()  # numbers to sum, where a row adds up to 1 at most
    sums: Sequence[Tensor] = ()  # any numbers to sum; the pass may then hold nothing else
    selects: bool = False  # a hint that there is one sum, of a cheap choice between values


class Passes:
    """Runs passes with plain array operations, on all the rows at once."""

    def reduce(self, describe: Callable[..., Pass], *arrays: Any) -> list[Tensor]:
        """Runs the pass `describe(*arrays)`, and returns a column for each of its matrices.

        The first of `arrays` is a matrix, or has one. `describe` may be given only some of the
        rows, so everything with a value for each row must reach it through `arrays`.
        """
        matrices = describe(*arrays)
        return [
            *[self.count(flags) for flags in matrices.counts],
            *[self.highest(keys) for keys in matrices.highest],
            *[ops.row_min(keys) for keys in matrices.lowest],
            *[self.sum(x) for x in (*matrices.fractions, *matrices.sums)],
        ]

    def in_pieces(self, function: Callable[..., Tensor], *arrays: Any) -> Tensor:
        """Returns `function(*arrays)`, which a kernel may compute for a few rows at a time.

        This is for work that reads a matrix many times. `arrays` are as for `reduce`.
        """
        return function(*arrays)

    def loop(self, turn: Turn, carry: Any, turns: int) -> Tensor:
        """Runs `carry, columns = turn(carry, index)` for each index, and joins all the columns."""
        results = []
        for index in range(turns):
            carry, columns = turn(carry, index)
            results.append(columns)
        return ops.concat(results, 1)

    def unless(self, is_known: Tensor, known: Tensor, find: Callable[[], Tensor]) -> Tensor:
        """Returns `find()`. A kernel that can branch skips that if every row's answer is known."""
        return find()

    def rounded_once(self, x: Tensor) -> Tensor:
        """Returns `x`, such that every pass sees the same values even in half precision."""
        return x

    # Keys.

    def keys(self, x: Tensor) -> Tensor:
        """Returns something that sorts as `x` does."""
        return ops.comparable(x)

    def values(self, keys: Tensor, x: Tensor) -> Tensor:
        """Returns the values that some of the keys of `x` stand for."""
        return keys

    def top_keys(self, x: Tensor, k: int) -> Tensor:
        """Returns the keys of the k highest values of each row, in falling order."""
        return ops.top(self.keys(x), k)[0]

    def highest_key(self, x: Tensor) -> Tensor:
        """Returns the key of each row's highest value, or of a NaN if it holds one."""
        return self.reduce(lambda x: Pass(highest=[self.keys(x)]), x)[0]

    def extremes(self, x: Tensor) -> Span:
        """Finds the lowest and the highest value of each row."""

        def both_ends(x: Tensor) -> Pass:
            keys = self.keys(x)
            return Pass(highest=[keys], lowest=[keys])

        high, low = self.reduce(both_ends, x)
        return Span(x, self.values(low, x), self.values(high, x))

    # Flags.

    def greater(self, a: Tensor, b: Tensor) -> Tensor:
        return a > b

    def equal(self, a: Tensor, b: Tensor) -> Tensor:
        return a == b

    def both(self, a: Tensor, b: Tensor) -> Tensor:
        return a & b

    def only(self, flags: Tensor, keys: Tensor) -> Tensor:
        """Keeps the flagged keys, and replaces the others by a key that is no higher than any."""
        return ops.where(flags, keys, ops.row_min(keys))

    # Reductions, each from a matrix to a column.

    def count(self, flags: Tensor) -> Tensor:
        return ops.row_sum(ops.cast(flags, ops.float32))

    def sum(self, x: Tensor) -> Tensor:
        return ops.row_sum(ops.as_float(x))

    def highest(self, keys: Tensor) -> Tensor:
        if not ops.is_float(keys):
            return ops.row_max(keys)
        # XLA's `max` may skip a NaN.
        return ops.nan_where(self.count(ops.isnan(keys)) > 0, ops.row_max(keys))

    # Blocks of neighbouring columns, by which most of a wide row can be ruled out.

    def block_maxima(self, x: Tensor, size: int) -> Tensor:
        """Returns the highest value of each whole block of `size` columns, or its NaN."""
        blocks = x.shape[1] // size
        highest = self.highest_key(ops.reshape(x[:, : blocks * size], (-1, size)))
        return ops.reshape(self.values(highest, x), (-1, blocks))

    def take_blocks(self, x: Tensor, blocks: Tensor, size: int) -> Tensor:
        """Returns the blocks that `blocks` lists for each row, side by side."""
        columns = blocks[:, :, None] * size + ops.positions(x[:, :size])[None]
        return ops.take(x, ops.reshape(columns, (-1, blocks.shape[1] * size)))

    # Arithmetic on each entry.

    def entropy_term(self, x: Tensor) -> Tensor:
        """Returns -x log x, which is 0 at 0, and is not finite below 0."""
        return -x * ops.log(x + 1e-37)

    def masses(self, logits: Shares, with_entropy: bool) -> list[Tensor]:
        """Returns exp(logit - highest logit) and, if asked for, the `entropy_term` of that."""
        mass = logits.mass(logits.matrix)
        return [mass, self.entropy_term(mass)] if with_entropy else [mass]

    def gaps(self, q: Tempered) -> Tensor:
        """Returns the gap of every class."""
        return q.gap_of(q.matrix)

    def without_mass(self, flags: Tensor, gaps: Tensor) -> Tensor:
        """Returns the gaps with log(0) where they are flagged, and may overwrite them."""
        return ops.where(flags, LOG_OF_ZERO, gaps)

    def tempered_masses(self, gaps: Tensor, temperature: float) -> Tensor:
        """Returns exp(gap / temperature). Below 1e-18 the result may be 0."""
        return ops.exp(gaps * (1 / temperature))

    def square(self, x: Tensor) -> Tensor:
        """Returns x * x, and may overwrite `x`. Below 1e-18 the result may be 0."""
        return x * x


def matrix_of(x: Tensor | Shares | Tempered) -> Tensor:
    """Returns the matrix in the first of the arrays of a pass."""
    return x.matrix if isinstance(x, Shares | Tempered) else x
