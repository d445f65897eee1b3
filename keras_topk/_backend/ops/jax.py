"""The functions of `interface.py`, for JAX."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

float32 = jnp.float32
float64 = jnp.float64
float_types = {"bfloat16": jnp.bfloat16, "float16": jnp.float16}
int32 = jnp.int32
usual_integer = jnp.int32
summed_integer = jnp.int32

cast = jnp.astype
bitcast = jax.lax.bitcast_convert_type
shape = jnp.shape
exp = jnp.exp
expm1 = jnp.expm1
log = jnp.log
log1p = jnp.log1p
sqrt = jnp.sqrt
floor = jnp.floor
isnan = jnp.isnan
isneginf = jnp.isneginf
isfinite = jnp.isfinite
ones_like = jnp.ones_like
minimum = jnp.minimum
maximum = jnp.maximum
clip = jnp.clip
where = jnp.where
add_to = jnp.add
reshape = jnp.reshape
broadcast_to = jnp.broadcast_to
moveaxis = jnp.moveaxis
concat = jnp.concatenate
stack = jnp.stack
unstack = jnp.unstack
row_flip = jnp.fliplr
row_argsort = jnp.argsort
total = jnp.sum
segment_sum = jax.ops.segment_sum
snapshot = jnp.array  # a real copy, because `fit` frees the buffers of the weights that it replaces
no_gradient = nullcontext


def as_integer(x: Array) -> Array:
    return jnp.astype(x, int)


def is_float(x: Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


def item_size(x: Array) -> int:
    return x.itemsize


def is_tensor(x: Any) -> bool:
    return isinstance(x, jax.Array)


def has_value(x: Array) -> bool:
    return not isinstance(x, jax.core.Tracer)


def is_on_cpu(x: Array) -> bool:
    return jax.default_backend() == "cpu"


def has_gpu() -> bool:
    return jax.default_backend() == "gpu"


def may_have_mask(x: Array) -> bool:
    return True  # Keras cannot keep a mask on a JAX array, so only Keras knows


def nan_where(flags: Array, x: Array) -> Array:
    # The NaN is made as 0 / 0, because a NaN constant would trip `jax.debug_nans`.
    return jnp.where(flags, 0.0, x) / jnp.astype(~flags, x.dtype)


def as_column(x: Array) -> Array:
    return jnp.reshape(x, (-1, 1))


def side_by_side(matrices: Sequence[Array]) -> Array:
    return jnp.concatenate([jnp.astype(x, matrices[0].dtype) for x in matrices], 1)


def row_sum(x: Array) -> Array:
    return jnp.sum(x, axis=1, keepdims=True)


def row_max(x: Array) -> Array:
    return jnp.max(x, axis=1, keepdims=True)


def row_min(x: Array) -> Array:
    return jnp.min(x, axis=1, keepdims=True)


def row_argmax(x: Array) -> Array:
    return jnp.argmax(x, axis=1, keepdims=True)


def row_cumsum(x: Array) -> Array:
    return jnp.cumsum(x, axis=1)


def row_cumprod(x: Array) -> Array:
    return jnp.cumprod(x, axis=1)


def row_searchsorted(rising: Array, values: Array, side: str) -> Array:
    return jax.vmap(partial(jnp.searchsorted, side=side))(rising, values)


def top(x: Array, k: int) -> Sequence[Array]:
    # Without a barrier, a later slice makes XLA sort the whole row. Each result gets its own,
    # because one barrier on the pair aborts the process on several devices.
    results = jax.lax.top_k(x, min(k, x.shape[1]))
    return [jax.lax.optimization_barrier(result) for result in results]


def positions(x: Array) -> Array:
    return jnp.arange(x.shape[1])[None]


def take(x: Array, columns: Array) -> Array:
    return jnp.take_along_axis(x, columns, axis=1, mode="promise_in_bounds")


def take_rows(x: Array, rows: Array) -> Array:
    return jnp.asarray(x)[rows]


def put(x: Array, columns: Array, value: Array) -> Array:
    return jnp.put_along_axis(x, columns, value, axis=1, inplace=False, mode="promise_in_bounds")


def product(a: Array, b: Array, out: None) -> Array:
    return jnp.inner(a, b, precision="highest")


def product_bits(x: Array) -> int:
    return 24  # `product` asks for them all, whatever the program's default is


def without_autograph(function: Any) -> Any:
    return function
