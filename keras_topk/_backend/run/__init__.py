"""How the active backend runs and caches a step.

`run_step(flatten, step, inputs, state)` is `step(flatten(inputs), state)`, with no gradient.
`flatten` and `step` are hashable, so that an eager loop can reuse compiled code. A step that is
given a state returns the next one, and may be run on a part of the rows at a time.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from keras_topk._backend.ops import BACKEND

_Class = TypeVar("_Class", bound=type)


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def step_cache(function: Callable[..., Any]) -> Callable[..., Any]:
    """`lru_cache`, but a method of equal objects is the same step, so equal metrics share code."""

    @functools.lru_cache(maxsize=256)
    def cached(*steps: tuple[Any, Any]) -> Any:
        return function(*[x if owner is None else x.__get__(owner) for x, owner in steps])

    return lambda *steps: cached(
        *[(getattr(step, "__func__", step), getattr(step, "__self__", None)) for step in steps]
    )


def constant_argument(cls: _Class) -> _Class:
    """Lets a compiled step take a named tuple of options as a constant. Only JAX must be told."""
    if BACKEND == "jax":
        import jax

        jax.tree_util.register_static(cls)
    return cls


# These modules import `step_cache`, so they come last.
if BACKEND == "tensorflow":
    from keras_topk._backend.run.tensorflow import run_step
elif BACKEND == "jax":
    from keras_topk._backend.run.jax import run_step
else:
    from torch.compiler import assume_constant_result

    from keras_topk._backend.run.torch import run_step

    warn = assume_constant_result(warn)  # warns once while tracing, instead of breaking the graph

__all__ = ["run_step", "warn"]
