"""Adds a batch's terms to sums that stay exact over a long run.

A float32 sum stops counting at 2^24 rows, and not every backend can store float64. So the state is
a float32 array of shape (2, n), whose two lines add up to the true sums. That gives about 48 bits.
Adding two states merges them, which is how replicas combine. A sum that overflows becomes NaN.
"""

from collections.abc import Callable

from keras_topk._backend import ops
from keras_topk._backend.ops import Tensor

_EXPONENT_BITS = 0x7F80_0000


def add(state: Tensor, terms: Tensor, total: Callable[[Tensor], Tensor]) -> Tensor:
    """`state` plus `total(terms)`, where the function `total` does nothing but add terms up."""
    if ops.may_use_float64(terms):
        sums = state.sum(0, dtype=ops.float64) + total(ops.cast(terms, ops.float64))
        high = ops.cast(sums, ops.float32)
        return ops.stack([high, ops.cast(sums - high, ops.float32)])
    high, low = ops.unstack(state)
    for part in _exact_parts(terms, total):
        high, error = ops.two_sum(high, part)
        low += error
    return ops.stack(ops.two_sum(high, low))


def _exact_parts(terms: Tensor, total: Callable[[Tensor], Tensor]) -> list[Tensor]:
    """float32 vectors that add up to `total(terms)`, most of which is summed as integers."""
    # In this unit, which is a power of 2, all the terms together stay below 2**30.
    size = ops.cast(ops.total(ops.total(abs(terms) * 2.0**-29, 0), 0), ops.float32)
    unit = ops.bitcast(ops.maximum(size, 2.0**-90), ops.int32) & _EXPONENT_BITS
    unit = ops.bitcast(unit, ops.float32)
    units = ops.cast(terms / ops.cast(unit, terms.dtype), ops.summed_integer)
    remainders = terms - ops.cast(units, terms.dtype) * ops.cast(unit, terms.dtype)
    whole = ops.cast(total(units), ops.int32)
    halves = [ops.cast(whole & bits, ops.float32) * unit for bits in (~0xFFFF, 0xFFFF)]
    return [*halves, ops.cast(total(remainders), ops.float32)]
