"""Runs a step on JAX, as one jitted call."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from keras_topk._backend.run.product import piece_rows, scored_piece
from keras_topk._backend.run.steps import Flatten, Step, step_cache
from keras_topk._backend.run.widths import with_common_widths

# JAX 0.8 moved this out of `jax.experimental`.
_enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64


def run_step(flatten: Flatten, step: Step, inputs: Any, state: Array | None) -> Any:
    inputs = with_common_widths(inputs, _take_columns)
    arrays = jax.tree.leaves(inputs)
    program = _programs(flatten, step)(tuple(x.shape for x in arrays))
    if _needs_64_bits(arrays, state):
        with _enable_x64(True):
            return program(inputs, state)
    return program(inputs, state)


def _take_columns(x: Any, columns: np.ndarray) -> Any:
    # JAX would compile even this for each shape, so NumPy does it if the array is on the host.
    if isinstance(x, Array) and jax.default_backend() == "cpu" and len(x.devices()) == 1:
        x = np.asarray(x)
    return x[..., columns] if isinstance(x, np.ndarray) else _on_any_mesh(_gather, x, columns)


def _gather(x: Array, columns: Array) -> Array:
    return x[..., columns]


def _needs_64_bits(arrays: Sequence[Any], state: Array | None) -> bool:
    """Whether to turn 64-bit types on for this call, so that NumPy input is not narrowed."""
    if jax.default_backend() not in ("cpu", "gpu"):  # TPUs do not implement float64
        return False
    if not any(x.dtype.itemsize == 8 for x in arrays):
        return False
    # Inside the user's own trace the switch is not ours to touch. There, even an operation on a
    # constant gives a tracer.
    return not any(isinstance(x, jax.core.Tracer) for x in (*arrays, state, jnp.logical_not(True)))


@step_cache
def _programs(flatten: Flatten, step: Step) -> Callable[..., Any]:
    """Returns a function from the shapes of the inputs to the jitted step.

    Each shape has a jitted function of its own, so that a loop over ever new shapes frees old ones.
    """

    @functools.lru_cache(maxsize=256)
    def program(shapes: Any) -> Any:
        def whole_step(inputs: Any, state: Array | None) -> Any:
            batch = flatten(jax.lax.stop_gradient(inputs))
            return _over_product(step, batch, state) if batch.has_product else step(batch, state)

        return jax.jit(functools.partial(_on_any_mesh, whole_step))

    return program


def _on_any_mesh(function: Callable[..., Any], *args: Any) -> Any:
    """Calls `function`, and lets XLA shard its work even if the user's mesh has explicit axes.

    Such axes would demand a sharding for the result of every gather and sum.
    """
    for x in jax.tree.leaves(args):
        mesh = jax.typeof(x).sharding.mesh
        if mesh.explicit_axes:
            replicated = NamedSharding(mesh, PartitionSpec())
            automatic = jax.sharding.auto_axes(function, axes=mesh.explicit_axes)
            return automatic(*args, out_sharding=replicated)
    return function(*args)


def _over_product(step: Step, batch: Any, state: Array | None) -> Any:
    """Runs the step on each piece of a product's rows in turn."""
    rows = batch.scores.shape[0]
    size = piece_rows(rows if isinstance(rows, int) else None, batch)
    if rows == 0 or rows == size:
        return step(scored_piece(batch, lambda x: x), state)

    def run_piece(state: Array | None, index: Array) -> tuple[Any, Any]:
        inside = jnp.minimum(index, rows - 1)
        piece = scored_piece(batch, lambda x: x[inside], is_real=index[:, None] < rows)
        return (None, step(piece, None)) if state is None else (step(piece, state), None)

    pieces = jnp.arange((rows + size - 1) // size * size).reshape(-1, size)
    state, results = jax.lax.scan(run_piece, state, pieces)
    if state is not None:
        return state
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:rows], results)


def allow_as_argument(cls: type, arrays: Sequence[str], constants: Sequence[str]) -> None:
    """Lets a user's jitted function take an instance of `cls`, as the other backends do unasked.

    `arrays` names the attributes to trace, and `constants` those to compile in.
    """

    def to_parts(instance: Any) -> tuple[Any, ...]:
        values = [getattr(instance, name) for name in arrays]
        # A `Ragged` is padded to a matrix.
        values = [np.asarray(x) if hasattr(x, "lengths") else x for x in values]
        return values, tuple(getattr(instance, name) for name in constants)

    def from_parts(settings: Any, values: Any) -> Any:
        instance: Any = object.__new__(cls)
        vars(instance).update(zip((*arrays, *constants), (*values, *settings), strict=True))
        return instance

    jax.tree_util.register_pytree_node(cls, to_parts, from_parts)
