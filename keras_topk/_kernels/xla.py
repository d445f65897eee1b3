"""The kernel for JAX and TensorFlow: integer keys, and one pass for several reductions.

A variadic reduce is fused with the comparisons that feed it, so no matrix of flags is stored.
Integer keys let XLA vectorise it. They also keep what its float comparisons lose on a CPU:
subnormal numbers, which tie with 0, and NaN, which TensorFlow's compiled `max` skips.
"""

import operator
from collections.abc import Sequence

from keras_topk._backends import Tensor, ops
from keras_topk._kernels.portable import Portable, as_float

_INFINITY_BITS = {4: 0x7F80_0000, 8: 0x7FF0_0000_0000_0000}


def _highest(keys: Tensor) -> int:
    return 2 ** (8 * ops.item_size(keys) - 1) - 1


def _comparable(x: Tensor) -> Tensor:
    is_long_integer = not ops.is_float(x) and ops.item_size(x) > 2
    return ops.cast(x, ops.int64) if is_long_integer else as_float(x)


class Xla(Portable):
    def keys(self, x: Tensor) -> Tensor:
        x = _comparable(ops.unshared(x))
        if not ops.is_float(x):
            return x
        size = ops.item_size(x)
        bits = ops.bitcast(x, ops.int32 if size == 4 else ops.int64)
        magnitude = bits & _highest(bits)
        # A NaN of either sign lands above +inf.
        return ops.where((bits < 0) & (magnitude <= _INFINITY_BITS[size]), -magnitude, magnitude)

    def is_nan(self, largest_key: Tensor) -> Tensor:
        return largest_key > _INFINITY_BITS[ops.item_size(largest_key)]

    def is_below_infinity(self, largest_key: Tensor) -> Tensor:
        return largest_key < _INFINITY_BITS[ops.item_size(largest_key)]

    def only(self, flags: Tensor, keys: Tensor) -> Tensor:
        # Selecting the keys themselves would make their load conditional, which is not vectorised.
        return ops.minimum(keys, ops.cast(2 * flags - 1, keys.dtype) * _highest(keys))

    def top_keys(self, x: Tensor, k: int) -> Tensor:
        if not ops.in_xla():
            return super().top_keys(x, k)
        # XLA selects among floats, but would sort integers.
        return self.keys(ops.top_values(_comparable(x), k))

    def reduce(
        self,
        count: Sequence[Tensor] = (),
        largest: Sequence[Tensor] = (),
        smallest: Sequence[Tensor] = (),
    ) -> list[Tensor]:
        if not ops.in_xla():
            return super().reduce(count, largest, smallest)
        parts = (
            [(flags, 0, operator.add) for flags in count]
            + [(keys, -_highest(keys), ops.maximum) for keys in largest]
            + [(keys, _highest(keys), ops.minimum) for keys in smallest]
        )
        # XLA stores the input of a lone reduction, so that one is done, and used, twice.
        arrays, starts, merges = zip(*(parts * 2 if len(parts) == 1 else parts), strict=True)

        def combine(left: Sequence[Tensor], right: Sequence[Tensor]) -> tuple[Tensor, ...]:
            return tuple(merge(a, b) for merge, a, b in zip(merges, left, right, strict=True))

        columns = ops.reduce_together(arrays, starts, combine)
        if len(parts) == 1:
            columns = [ops.maximum(*columns)]
        return [ops.cast(x, ops.float32) for x in columns[: len(count)]] + columns[len(count) :]
