"""The active backend's own array functions, under one set of names, which mean what NumPy's do.

`keras.ops` would narrow 64-bit values, and costs several native calls each in an eager loop.
"""

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, TypeAlias

import keras
import numpy as np

Tensor: TypeAlias = Any
DType: TypeAlias = Any
Size: TypeAlias = Any  # an int, or what a backend makes of a size unknown while tracing
_Unary: TypeAlias = Callable[[Tensor], Tensor]

BACKEND: str = keras.backend.backend()

total: Callable[[Tensor, int], Tensor]  # the sum along an axis
where: Callable[[Tensor, Tensor | float, Tensor | float], Tensor]
maximum: Callable[[Tensor, Tensor | float], Tensor]
clip: Callable[[Tensor, float, float], Tensor]
cast: Callable[[Tensor, DType], Tensor]
bitcast: Callable[[Tensor, DType], Tensor]
moveaxis: Callable[[Tensor, int, int], Tensor]
unstack: Callable[[Tensor], Sequence[Tensor]]
shape: Callable[[Tensor], Sequence[Size]]
isnan: _Unary
isneginf: _Unary
isfinite: _Unary
row_sum: _Unary  # like the next three, from a matrix to a column
row_max: _Unary
row_min: _Unary
row_argmax: _Unary
row_cumprod: _Unary
positions: _Unary  # one row, with the index of each column
take: Callable[[Tensor, Tensor], Tensor]  # some entries of each row
row_cumsum: _Unary
put: Callable[[Tensor, Tensor, Tensor], Tensor]  # sets entries of each row to a column's value
top: Callable[[Tensor, int], Sequence[Tensor]]  # each row's k largest, or all, and their columns
row_argsort: _Unary  # equal values keep their order
row_flip: _Unary
product: Callable[[Tensor, Tensor, Tensor], Tensor]  # a @ b.T; torch writes into a given buffer
add_to: Callable[[Tensor, Tensor], Tensor] = operator.add  # torch overwrites the first
segment_sum: Callable[[Tensor, Tensor, int], Tensor]  # the rows, summed by a vector of group ids
snapshot: Callable[[Any], Tensor]  # a copy, unless `x` is a tensor that can never change
is_tensor: Callable[[Any], bool]
has_value: Callable[[Tensor], bool]  # False where it only stands for one, in code being compiled
is_on_cpu: Callable[[Tensor], bool]
is_float: Callable[[Tensor], bool]
item_size: Callable[[Tensor], int]
without_autograph = lambda function: function  # AutoGraph is slow, and warns at each `:=`
_to_column = lambda reduce: partial(reduce, axis=1, keepdims=True)

if BACKEND == "tensorflow":
    import tensorflow as tf

    _xp, _math, _index_type = tf, tf.math, tf.int64
    total, maximum, cast, bitcast = tf.reduce_sum, tf.maximum, tf.cast, tf.bitcast
    moveaxis, unstack = keras.ops.moveaxis, tf.unstack
    without_autograph = tf.autograph.experimental.do_not_convert
    shape = lambda x: keras.ops.shape(x) if None in tuple(x.shape) else tuple(x.shape)
    isnan, isfinite, segment_sum = _math.is_nan, _math.is_finite, _math.unsorted_segment_sum
    row_sum, row_max, row_min = map(_to_column, (tf.reduce_sum, tf.reduce_max, tf.reduce_min))
    where = lambda flags, x, y: tf.where(flags, *_in_one_type(x, y))
    clip = lambda x, low, high: tf.minimum(tf.maximum(x, low), high)
    row_argmax = lambda x: tf.expand_dims(tf.argmax(x, axis=1), 1)
    positions = lambda x: tf.expand_dims(tf.range(width(x), dtype=tf.int64), 0)
    row_cumprod = partial(_math.cumprod, axis=1)
    product = lambda a, b, _: tf.matmul(a, b, transpose_b=True)
    take = partial(tf.gather, batch_dims=1)
    row_cumsum, row_flip = partial(_math.cumsum, axis=1), partial(tf.reverse, axis=[1])
    row_argsort = lambda x: as_integer(tf.argsort(x, stable=True))
    isneginf = lambda x: _math.is_inf(x) & (x < 0)
    snapshot = tf.convert_to_tensor
    is_on_cpu = lambda x: "CPU" in x.device
    is_tensor = lambda x: (
        isinstance(x, tf.Tensor | tf.Variable) and x.dtype != tf.string and x.shape.rank is not None
    )
    has_value = lambda x: tf.executing_eagerly()
    is_float, item_size = (lambda x: x.dtype.is_floating), (lambda x: x.dtype.size)

    def top(x: Tensor, k: int) -> Sequence[Tensor]:
        most = tf.minimum(k, tf.shape(x)[1]) if x.shape[1] is None else min(k, x.shape[1])
        values, columns = _math.top_k(x, most)
        return values, as_integer(columns)

    def put(x: Tensor, columns: Tensor, value: Tensor) -> Tensor:
        rows = tf.range(tf.shape(x, tf.int64)[0])[:, None] + tf.zeros_like(columns)
        values = tf.broadcast_to(value, tf.shape(columns))
        return tf.tensor_scatter_nd_update(x, tf.stack([rows, columns], -1), values)

    def row_searchsorted(x: Tensor, y: Tensor, side: str) -> Tensor:
        if x.shape[1] is None or x.shape[1] <= 32:
            return as_integer(tf.searchsorted(x, y, side))
        # A binary search, as XLA would store the comparison of every pair.
        is_before, count = tf.less if side == "left" else tf.less_equal, 0 * as_integer(y)
        for bit in reversed(range(x.shape[1].bit_length())):
            more = tf.minimum(count + 2**bit, x.shape[1])
            count = tf.where(is_before(take(x, more - 1), y), more, count)
        return count

    def _in_one_type(x: Any, y: Any) -> list[Tensor]:
        return [tf.convert_to_tensor(z, (x if tf.is_tensor(x) else y).dtype) for z in (x, y)]

elif BACKEND == "jax":
    import jax
    import jax.numpy as jnp

    _xp, _math, _index_type = jnp, jnp, int  # as wide as the program allows
    total, where, maximum, clip = jnp.sum, jnp.where, jnp.maximum, jnp.clip
    cast, bitcast = jnp.astype, jax.lax.bitcast_convert_type
    moveaxis, unstack, shape = jnp.moveaxis, jnp.unstack, jnp.shape
    isnan, isfinite, segment_sum = jnp.isnan, jnp.isfinite, jax.ops.segment_sum
    row_sum, row_max, row_min, row_argmax = map(_to_column, (jnp.sum, jnp.max, jnp.min, jnp.argmax))
    positions = lambda x: jnp.arange(x.shape[1])[None]
    row_cumprod = partial(jnp.cumprod, axis=1)
    take = partial(jnp.take_along_axis, axis=1, mode="promise_in_bounds")
    product = lambda a, b, _: jnp.inner(a, b, precision="highest")  # or a GPU would round
    put = partial(jnp.put_along_axis, axis=1, inplace=False, mode="promise_in_bounds")
    # Without a barrier, a later slice makes XLA sort the whole row. One on the pair aborts a mesh.
    top = lambda x, k: [*map(jax.lax.optimization_barrier, jax.lax.top_k(x, min(k, x.shape[1])))]
    row_cumsum, row_flip, row_argsort = partial(jnp.cumsum, axis=1), jnp.fliplr, jnp.argsort
    row_searchsorted = lambda x, y, side: jax.vmap(partial(jnp.searchsorted, side=side))(x, y)
    is_tensor = lambda x: isinstance(x, jax.Array)
    has_value = lambda x: not isinstance(x, jax.core.Tracer)
    isneginf, is_on_cpu = jnp.isneginf, lambda x: jax.default_backend() == "cpu"
    snapshot = jnp.array  # `fit` frees the buffers of the weights that it replaces
    is_float, item_size = (lambda x: jnp.issubdtype(x.dtype, jnp.floating)), (lambda x: x.itemsize)

elif BACKEND == "torch":
    import torch

    _xp, _math, _index_type = torch, torch, torch.int64
    total, where, maximum, clip = torch.sum, torch.where, torch.clamp_min, torch.clip
    cast = lambda x, dtype: x if x.dtype == dtype else x.to(dtype=dtype)
    bitcast = lambda x, dtype: x.view(dtype)
    moveaxis, unstack, shape = torch.moveaxis, torch.unbind, lambda x: tuple(x.shape)
    isnan, isfinite = torch.isnan, lambda x: x.abs() < math.inf
    segment_sum = lambda x, groups, n: x.new_zeros((n, x.shape[1])).index_add_(0, groups, x)
    row_sum, row_max, row_min, row_argmax = (
        partial(f, dim=1, keepdim=True) for f in (torch.sum, torch.amax, torch.amin, torch.argmax)
    )
    # Made from `x`, so that a DTensor gets a DTensor.
    positions = lambda x: x.new_ones((1, x.shape[1]), dtype=torch.int64).cumsum(1) - 1
    row_cumprod = partial(torch.cumprod, dim=1)
    take = lambda x, index: x.gather(1, index)
    add_to = lambda x, y: x.add_(y)
    put = lambda x, columns, value: x.scatter_(1, columns, value.expand_as(columns))
    top = lambda x, k: x.topk(min(k, x.shape[1]))
    row_cumsum, row_flip = partial(torch.cumsum, dim=1), torch.fliplr
    row_argsort = partial(torch.argsort, dim=1, stable=True)
    row_searchsorted = lambda x, y, side: torch.searchsorted(x, y.contiguous(), side=side)
    is_tensor = lambda x: (
        isinstance(x, torch.Tensor) and x.layout == torch.strided and not x.is_nested
    )
    has_value = lambda x: not (is_traced() or x.is_meta)
    isneginf, is_on_cpu = torch.isneginf, lambda x: x.is_cpu
    snapshot = lambda x: x.detach().clone() if is_tensor(x) else np.array(x)
    is_float, item_size = (lambda x: x.dtype.is_floating_point), (lambda x: x.dtype.itemsize)

    def is_traced() -> bool:
        return torch._C._are_functorch_transforms_active() or torch.compiler.is_compiling()

    def product(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
        # Keras builds a model on the meta device, which has no autocast.
        with torch.autocast("cpu" if a.is_meta else a.device.type, enabled=False):
            return a @ b.T if out is None else torch.mm(a, b.T, out=out)

else:
    raise ImportError(
        f"keras_topk does not run on Keras's {BACKEND!r} backend. "
        "Set KERAS_BACKEND to 'tensorflow', 'jax' or 'torch'."
    )

float32: DType = _xp.float32
float64: DType = _xp.float64
float_types: dict[str, DType] = {"bfloat16": _xp.bfloat16, "float16": _xp.float16}
int32: DType = _xp.int32
usual_integer: DType = _xp.int64 if BACKEND == "torch" else int32  # what its own losses expect
exp: _Unary = _math.exp
expm1: _Unary = _math.expm1
log: _Unary = _math.log
log1p: _Unary = _math.log1p
sqrt: _Unary = _math.sqrt
floor: _Unary = _math.floor
ones_like: _Unary = _xp.ones_like
minimum: Callable[[Tensor, Tensor], Tensor] = _xp.minimum
reshape: Callable[[Tensor, Sequence[Size]], Tensor] = _xp.reshape
broadcast_to: Callable[[Tensor, Sequence[Size]], Tensor] = _xp.broadcast_to
concat: Callable[[Sequence[Tensor], int], Tensor] = getattr(_xp, "concatenate", _xp.concat)
stack: Callable[[Sequence[Tensor]], Tensor] = _xp.stack


def width(x: Tensor) -> Size:
    return as_integer(shape(x)[1]) if x.shape[1] is None else x.shape[1]


def as_column(x: Tensor) -> Tensor:
    # Eager TensorFlow takes twice as long over a shape, which it has to convert first.
    is_quick = BACKEND == "tensorflow" and len(x.shape) == 1
    return tf.expand_dims(x, 1) if is_quick else reshape(x, (-1, 1))


def may_use_float64(x: Tensor) -> bool:
    """Apple's GPUs lack it, JAX must be told first, and a TensorFlow graph has no device yet."""
    return BACKEND == "torch" and has_float64(x.device)


def has_float64(torch_device: Any) -> bool:
    return torch_device.type in ("cpu", "cuda", "meta")


def as_float(x: Tensor) -> Tensor:
    """float64 for a 64-bit `x` on a device that has it, else float32."""
    is_long = item_size(x) == 8 and (BACKEND != "torch" or has_float64(x.device))
    return cast(x, float64 if is_long else float32)


def promotable(x: Tensor) -> Tensor:
    """`as_float(x)`, for arithmetic with a column of that type. torch then needs no copy."""
    return x if BACKEND == "torch" and is_float(x) else as_float(x)


def side_by_side(columns: Sequence[Tensor]) -> Tensor:
    """A matrix in the type of the first column, which is the widest."""
    if BACKEND == "torch":
        return concat(columns, 1)
    # TensorFlow does not know the width of a column that was cut from a matrix of unknown width.
    columns = [as_column(x) if x.shape[1] is None else x for x in columns]
    return concat([cast(x, columns[0].dtype) for x in columns], 1)


def as_integer(x: Tensor) -> Tensor:
    return cast(x, _index_type)


def comparable(x: Tensor) -> Tensor:
    """`x` in a type of 32 bits or more that keeps its values apart."""
    if item_size(x) < 4:
        return cast(x, float32)
    return as_integer(x) if BACKEND == "tensorflow" and x.dtype.is_unsigned else x


def nan_where(condition: Tensor, x: Tensor) -> Tensor:
    """Makes NaN as 0 / 0, because a NaN constant would trip the backends' checks of numerics."""
    return where(condition, 0.0, x) / cast(~condition, x.dtype)


def is_at_hand(x: Any) -> bool:
    """Whether the values can be read now, and without waiting for an accelerator."""
    return not is_tensor(x) or (has_value(x) and is_on_cpu(x))


def is_ruled_out(scores: Tensor) -> Tensor:
    """A score of -inf is never a hit or a guess."""
    return isneginf(as_float(scores))


def first_rounded_id(x: Tensor) -> float:
    """Where the type of `x` starts to round neighbouring ids together."""
    if not is_float(x):
        return math.inf
    return {8: 2**53, 4: 2**24}.get(item_size(x), 2**8 if "bfloat" in str(x.dtype) else 2**11)


def find(lists: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
    """Whether each of a row's `ids` is in its list, and if so its first place there."""
    order = row_argsort(lists)
    rising = take(lists, order)
    first = clip(as_integer(row_searchsorted(rising, ids, "left")), 0, width(rising) - 1)
    return take(rising, first) == ids, take(order, first)


def may_have_mask(x: Tensor) -> bool:
    """A quick test. Keras keeps a mask on the tensor itself, except on JAX's."""
    is_hidden = BACKEND == "jax" or (BACKEND == "torch" and torch.compiler.is_compiling())
    return is_hidden or any("mask" in attribute for attribute in vars(x))


def no_gradient() -> AbstractContextManager[Any]:
    """Only torch records a graph unasked."""
    return torch.no_grad() if BACKEND == "torch" else nullcontext()


def two_sum(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Knuth's TwoSum: a + b as rounded, and exactly what the rounding lost."""
    rounded = a + b
    b_kept = rounded - a
    return rounded, (a - (rounded - b_kept)) + (b - b_kept)
