"""JAX. A whole step is one jitted call."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from keras_topk._backend.run import step_cache
from keras_topk._backend.run.product import piece_rows, scored_piece

_enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64  # moved in 0.8


def allow_as_argument(cls: type, arrays: Sequence[str], constants: Sequence[str]) -> None:
    """Lets a jitted function take an instance, as the other backends do unasked."""

    def parts(x: Any) -> tuple[Any, ...]:
        values = [getattr(x, name) for name in arrays]
        values = [np.asarray(y) if hasattr(y, "lengths") else y for y in values]  # ragged ones
        return values, tuple(getattr(x, name) for name in constants)

    def whole(settings: Any, values: Any) -> Any:
        x: Any = object.__new__(cls)
        vars(x).update(zip((*arrays, *constants), (*values, *settings), strict=True))
        return x

    jax.tree_util.register_pytree_node(cls, parts, whole)


def _over_product(step: Callable[..., Any], batch: Any, state: Array | None) -> Any:
    rows = batch.scores.shape[0]
    size = piece_rows(rows if isinstance(rows, int) else None, batch)
    if rows == 0 or rows == size:
        return step(scored_piece(batch, lambda x: x), state)

    def add_piece(state: Array | None, index: Array) -> tuple[Any, Any]:
        inside = jnp.minimum(index, rows - 1)
        piece = scored_piece(batch, lambda x: x[inside], index[:, None] < rows)
        return (None, step(piece, None)) if state is None else (step(piece, state), None)

    pieces = jnp.arange((rows + size - 1) // size * size).reshape(-1, size)
    state, results = jax.lax.scan(add_piece, state, pieces)
    joined = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:rows], results)
    return joined if state is None else state


def _on_any_mesh(function: Callable[..., Any], *args: Any) -> Any:
    """Explicit mesh axes want a sharding for every gather and sum. This leaves them to XLA."""
    for x in jax.tree.leaves(args):
        mesh = jax.typeof(x).sharding.mesh
        if mesh.explicit_axes:
            everywhere = NamedSharding(mesh, PartitionSpec())
            automatic = jax.sharding.auto_axes(function, axes=mesh.explicit_axes)
            return automatic(*args, out_sharding=everywhere)
    return function(*args)


@step_cache
def _programs(flatten: Callable[..., Any], step: Callable[..., Any]) -> Callable[..., Any]:
    """A step's own programs, by shape, so that a loop over ever new shapes frees old ones."""

    @functools.lru_cache(maxsize=256)
    def program(shapes: Any) -> Any:
        def whole_step(inputs: Any, state: Array) -> Any:
            batch = flatten(jax.lax.stop_gradient(inputs))
            return _over_product(step, batch, state) if batch.has_product else step(batch, state)

        return jax.jit(functools.partial(_on_any_mesh, whole_step))

    return program


def run_step(flatten: Callable[..., Any], step: Callable[..., Any], inputs: Any, state: Any) -> Any:
    given = jax.tree.leaves(inputs)
    program = _programs(flatten, step)(tuple(x.shape for x in given))
    # An eager call keeps 64-bit NumPy input whole. Under a trace the switch is not ours to touch,
    # and there even an operation on a constant gives a tracer.
    if (
        jax.default_backend() in ("cpu", "gpu")  # TPUs do not implement float64
        and any(x.dtype.itemsize == 8 for x in given)
        and not any(isinstance(x, jax.core.Tracer) for x in (*given, state, jnp.logical_not(True)))
    ):
        with _enable_x64(True):
            return program(inputs, state)
    return program(inputs, state)
