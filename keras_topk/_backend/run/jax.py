"""JAX. A whole step is one jitted call."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from keras_topk._backend.run.cache import step_cache

_enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64  # moved in 0.8


def may_have_mask(x: Array) -> bool:
    return True


def _on_any_mesh(function: Callable[..., Any], *args: Any) -> Any:
    """Explicit mesh axes want a sharding for every gather and sum. This leaves them to XLA."""
    for x in jax.tree.leaves(args):
        mesh = jax.typeof(x).sharding.mesh
        if mesh.explicit_axes:
            everywhere = NamedSharding(mesh, PartitionSpec())
            function = jax.sharding.auto_axes(
                function, axes=mesh.explicit_axes, out_sharding=everywhere
            )
            break
    return function(*args)


@step_cache
def _programs(flatten: Callable[..., Any], step: Callable[..., Any]) -> Callable[..., Any]:
    """A step's own programs, by shape, so that a loop over ever new shapes frees old ones."""

    @functools.lru_cache(maxsize=256)
    def program(shapes: Any) -> Any:
        def whole_step(inputs: Any, state: Array) -> Any:
            return step(flatten(jax.lax.stop_gradient(inputs)), state)

        return jax.jit(functools.partial(_on_any_mesh, whole_step))

    return program


def run_step(flatten: Callable[..., Any], step: Callable[..., Any], inputs: Any, state: Any) -> Any:
    given = [x for x in inputs if x is not None]
    program = _programs(flatten, step)(tuple(x.shape for x in given))
    # An eager call keeps 64-bit NumPy input whole. Under a trace the switch is not ours to touch,
    # and there even an operation on a constant gives a tracer.
    if any(x.dtype.itemsize == 8 for x in given) and not any(
        isinstance(x, jax.core.Tracer) for x in (*given, state, jnp.logical_not(True))
    ):
        with _enable_x64(True):
            return program(inputs, state)
    return program(inputs, state)
