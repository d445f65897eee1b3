"""The kernel interface, in plain operations. The tuned forms are tested against this one."""

import math
from collections.abc import Sequence

from keras_topk._backends import Tensor, ops


def as_float(x: Tensor) -> Tensor:
    """`x` in the narrowest of float32 and float64 that keeps its values apart."""
    needs_float64 = ops.item_size(x) > (4 if ops.is_float(x) else 2)
    return ops.cast(x, ops.wide if needs_float64 else ops.float32)


class Portable:
    """Compares and counts along rows.

    Values are first turned into *keys*, which sort as the values do, with 0 at 0. Comparing
    keys gives *flags*: numbers that are 0 or 1, so that a product means "both". Make the keys
    anew for each `reduce`: a compiler would store a matrix that two reductions share.
    """

    def keys(self, x: Tensor) -> Tensor:
        return as_float(x)

    def is_nan(self, largest_key: Tensor) -> Tensor:
        """Whether the row with this largest key holds a NaN."""
        return ops.isnan(largest_key)

    def is_below_infinity(self, largest_key: Tensor) -> Tensor:
        """Whether the row with this largest key is free of NaN and +inf."""
        return largest_key < math.inf

    def greater(self, a: Tensor, b: Tensor) -> Tensor:
        return ops.cast(a > b, ops.int32)

    def less(self, a: Tensor, b: Tensor) -> Tensor:
        return ops.cast(a < b, ops.int32)

    def equal(self, a: Tensor, b: Tensor) -> Tensor:
        return ops.cast(a == b, ops.int32)

    def only(self, flags: Tensor, keys: Tensor) -> Tensor:
        """The flagged keys, and the lowest possible key elsewhere."""
        return ops.where(flags > 0, keys, -math.inf)

    def top_keys(self, x: Tensor, k: int) -> Tensor:
        return ops.top_values(self.keys(x), k)

    def narrow(self, k: int, x: Tensor, *others: Tensor, positive: bool = False) -> list[Tensor]:
        """The same matrices, possibly without some entries that rank below the top k of `x`.

        NaN and ties for k-th place are kept; with `positive`, ties at 0 or below need not be.
        """
        return [x, *others]

    def reduce(
        self,
        count: Sequence[Tensor] = (),
        largest: Sequence[Tensor] = (),
        smallest: Sequence[Tensor] = (),
    ) -> list[Tensor]:
        """One column for each matrix, in order: float32 counts of flags, then extreme keys."""
        return (
            [ops.cast(ops.row_sum(flags), ops.float32) for flags in count]
            + [self._largest(keys) for keys in largest]
            + [ops.row_min(keys) for keys in smallest]
        )

    def _largest(self, keys: Tensor) -> Tensor:
        if not ops.is_float(keys):
            return ops.row_max(keys)
        # XLA's `max` may skip NaN.
        has_nan = ops.row_max(ops.cast(ops.isnan(keys), ops.int32)) > 0
        return ops.where(has_nan, math.nan, ops.row_max(keys))
