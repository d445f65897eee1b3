"""JAX. A whole step is one jitted call, with 64-bit types switched on for its duration."""

import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

float32, float64, int32, int64, boolean = jnp.float32, jnp.float64, jnp.int32, jnp.int64, jnp.bool_
wide = float64
where, clip, minimum, maximum = jnp.where, jnp.clip, jnp.minimum, jnp.maximum
exp, log, log1p, sqrt, isnan = jnp.exp, jnp.log, jnp.log1p, jnp.sqrt, jnp.isnan
shape, reshape, moveaxis, broadcast_to = jnp.shape, jnp.reshape, jnp.moveaxis, jnp.broadcast_to
concat, stack, unstack, full_like = jnp.concatenate, jnp.stack, jnp.unstack, jnp.full_like
cast, bitcast, total = lax.convert_element_type, lax.bitcast_convert_type, jnp.sum
row_sum, row_prod, row_max, row_min, row_argmax = (
    functools.partial(reduction, axis=1, keepdims=True)
    for reduction in (jnp.sum, jnp.prod, jnp.max, jnp.min, jnp.argmax)
)
segment_sum = jax.ops.segment_sum
call_in_python, no_gradient = operator.call, contextlib.nullcontext

_CACHED_SIZE = 2**20  # a matrix up to this size is cheap to store
_disguises = itertools.count()


def is_tensor(x: Any) -> bool:
    return isinstance(x, Array)


def may_have_mask(x: Array) -> bool:
    return True


def is_float(x: Array) -> bool:
    return bool(jnp.issubdtype(x.dtype, jnp.floating))


def item_size(x: Array) -> int:
    return x.dtype.itemsize


def width(x: Array) -> int:
    return x.shape[1]


def log_width(x: Array) -> float:
    return math.log(x.shape[1])


def positions(x: Array) -> Array:
    return jnp.arange(x.shape[1], dtype=int32)[None]


def take(x: Array, index: Array) -> Array:
    return jnp.take_along_axis(x, index.astype(int32), axis=1, mode="promise_in_bounds")


def top_values(x: Array, k: int) -> Array:
    return lax.top_k(x, min(k, x.shape[1]))[0]


def require_shape(x: Array, expected: Sequence[int], name: str) -> Array:
    return x


def reduce_together(
    arrays: Sequence[Array], starts: Sequence[Any], combine: Callable[..., Any]
) -> list[Array]:
    initial = tuple(jnp.array(start, x.dtype) for start, x in zip(starts, arrays, strict=True))
    return [x[:, None] for x in lax.reduce(tuple(arrays), initial, combine, (1,))]


def unshared(x: Array) -> Array:
    """`x`, disguised so that XLA repeats cheap work on it instead of storing the result."""
    if x.size <= _CACHED_SIZE:
        return x
    never = lax.optimization_barrier(jnp.int32(next(_disguises))) < 0
    return jnp.where(never, jnp.zeros_like(x), x)


def in_xla() -> bool:
    return True


def map_rows(function: Callable[..., Array], batch: Any) -> Array:
    return function(batch)


def _on_any_mesh(function: Callable[..., Array], *args: Any) -> Array:
    """Explicit mesh axes want a sharding for every gather and sum. This leaves them to XLA."""
    for x in jax.tree.leaves(args):
        mesh = jax.typeof(x).sharding.mesh
        if mesh.explicit_axes:
            everywhere = jax.NamedSharding(mesh, jax.P())
            function = jax.sharding.auto_axes(
                function, axes=mesh.explicit_axes, out_sharding=everywhere
            )
            break
    return function(*args)


# One entry for each shape, so that an eager loop over ever-changing shapes frees old programs.
@functools.lru_cache(maxsize=64)
def _jitted(flatten: Callable[..., Any], step: Callable[..., Array], shapes: Any) -> Any:
    def whole_step(inputs: Any, state: Any) -> Array:
        return step(flatten(*lax.stop_gradient(inputs)), state)

    return jax.jit(functools.partial(_on_any_mesh, whole_step))


def run(flatten: Callable[..., Any], step: Callable[..., Array], inputs: Any, state: Any) -> Array:
    shapes = tuple(None if x is None else x.shape for x in inputs)
    with jax.enable_x64(True):
        return _jitted(flatten, step, shapes)(inputs, state)
