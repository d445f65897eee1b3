"""The functions of `interface.py`, for TensorFlow."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import keras
import tensorflow as tf
from tensorflow import Tensor

float32 = tf.float32
float64 = tf.float64
float_types = {"bfloat16": tf.bfloat16, "float16": tf.float16}
int32 = tf.int32
usual_integer = tf.int32
# TensorFlow takes int32 tensors for shapes, so without XLA it sums and multiplies them on the host.
summed_integer = tf.int64

cast = tf.cast
bitcast = tf.bitcast
exp = tf.math.exp
expm1 = tf.math.expm1
log = tf.math.log
log1p = tf.math.log1p
sqrt = tf.math.sqrt
floor = tf.math.floor
isnan = tf.math.is_nan
isfinite = tf.math.is_finite
ones_like = tf.ones_like
minimum = tf.minimum
maximum = tf.maximum
add_to = tf.add
reshape = tf.reshape
broadcast_to = tf.broadcast_to
moveaxis = keras.ops.moveaxis
concat = tf.concat
stack = tf.stack
unstack = tf.unstack
total = tf.reduce_sum
snapshot = tf.convert_to_tensor
no_gradient = nullcontext
without_autograph = tf.autograph.experimental.do_not_convert

# XLA compares every pair in `tf.searchsorted`, and stores the results. Rows up to this width may.
_WIDEST_TO_COMPARE_ALL = 32


def as_integer(x: Tensor) -> Tensor:
    return tf.cast(x, tf.int64)


def is_float(x: Tensor) -> bool:
    return x.dtype.is_floating


def item_size(x: Tensor) -> int:
    return x.dtype.size


def is_tensor(x: Any) -> bool:
    is_dense = isinstance(x, tf.Tensor | tf.Variable)
    return is_dense and x.dtype != tf.string and x.shape.rank is not None


def has_value(x: Tensor) -> bool:
    return tf.executing_eagerly()


def is_on_cpu(x: Tensor) -> bool:
    return "CPU" in x.device


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def may_have_mask(x: Tensor) -> bool:
    return any("mask" in attribute for attribute in vars(x))


def shape(x: Tensor) -> Sequence[Any]:
    sizes = tuple(x.shape)
    return keras.ops.shape(x) if None in sizes else sizes


def isneginf(x: Tensor) -> Tensor:
    return tf.math.is_inf(x) & (x < 0)


def clip(x: Tensor, low: float, high: float) -> Tensor:
    return tf.minimum(tf.maximum(x, low), high)


def where(flags: Tensor, x: Any, y: Any) -> Tensor:
    dtype = x.dtype if tf.is_tensor(x) else y.dtype
    return tf.where(flags, tf.convert_to_tensor(x, dtype), tf.convert_to_tensor(y, dtype))


def nan_where(flags: Tensor, x: Tensor) -> Tensor:
    # The NaN is made as 0 / 0, because a NaN constant would trip `enable_check_numerics`.
    return where(flags, 0.0, x) / tf.cast(~flags, x.dtype)


def as_column(x: Tensor) -> Tensor:
    # An eager reshape takes twice as long, as it first converts the shape to a tensor.
    return tf.expand_dims(x, 1) if len(x.shape) == 1 else tf.reshape(x, (-1, 1))


def side_by_side(matrices: Sequence[Tensor]) -> Tensor:
    # TensorFlow does not know the width of a column that was cut from a matrix of unknown width.
    matrices = [as_column(x) if x.shape[1] is None else x for x in matrices]
    return tf.concat([tf.cast(x, matrices[0].dtype) for x in matrices], 1)


def row_sum(x: Tensor) -> Tensor:
    return tf.reduce_sum(x, axis=1, keepdims=True)


def row_max(x: Tensor) -> Tensor:
    return tf.reduce_max(x, axis=1, keepdims=True)


def row_min(x: Tensor) -> Tensor:
    return tf.reduce_min(x, axis=1, keepdims=True)


def row_argmax(x: Tensor) -> Tensor:
    return tf.expand_dims(tf.argmax(x, axis=1), 1)


def row_cumsum(x: Tensor) -> Tensor:
    return tf.math.cumsum(x, axis=1)


def row_cumprod(x: Tensor) -> Tensor:
    return tf.math.cumprod(x, axis=1)


def row_flip(x: Tensor) -> Tensor:
    return tf.reverse(x, axis=[1])


def row_argsort(x: Tensor) -> Tensor:
    return as_integer(tf.argsort(x, stable=True))


def row_searchsorted(rising: Tensor, values: Tensor, side: str) -> Tensor:
    length = rising.shape[1]
    if length is None or length <= _WIDEST_TO_COMPARE_ALL:
        return tf.searchsorted(rising, values, side, out_type=tf.int64)
    # A binary search, which settles the count one bit at a time.
    is_before = tf.less if side == "left" else tf.less_equal
    count = 0 * as_integer(values)
    for bit in reversed(range(length.bit_length())):
        more = tf.minimum(count + 2**bit, length)
        count = tf.where(is_before(take(rising, more - 1), values), more, count)
    return count


def top(x: Tensor, k: int) -> Sequence[Tensor]:
    count = tf.minimum(k, tf.shape(x)[1]) if x.shape[1] is None else min(k, x.shape[1])
    values, columns = tf.math.top_k(x, count)
    return values, as_integer(columns)


def positions(x: Tensor) -> Tensor:
    count = as_integer(tf.shape(x)[1]) if x.shape[1] is None else x.shape[1]
    return tf.expand_dims(tf.range(count, dtype=tf.int64), 0)


def take(x: Tensor, columns: Tensor) -> Tensor:
    return tf.gather(x, columns, batch_dims=1)


def take_rows(x: Tensor, rows: Tensor) -> Tensor:
    return tf.gather(x, rows)


def put(x: Tensor, columns: Tensor, value: Tensor) -> Tensor:
    rows = tf.range(tf.shape(x, tf.int64)[0])[:, None] + tf.zeros_like(columns)
    values = tf.broadcast_to(value, tf.shape(columns))
    return tf.tensor_scatter_nd_update(x, tf.stack([rows, columns], -1), values)


def segment_sum(x: Tensor, groups: Tensor, count: int) -> Tensor:
    if x.dtype != tf.int64:
        return tf.math.unsorted_segment_sum(x, groups, count)
    # This is the one sum that a GPU has for int32, and lacks for int64.
    return as_integer(tf.math.unsorted_segment_sum(tf.cast(x, tf.int32), groups, count))


def product(a: Tensor, b: Tensor, out: None) -> Tensor:
    return tf.matmul(a, b, transpose_b=True)


def product_bits(x: Tensor) -> int:
    return 11 if has_gpu() and tf.config.experimental.tensor_float_32_execution_enabled() else 24
