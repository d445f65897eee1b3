"""Runs one update on the active backend, in compiled code where that is faster.

`run_step(flatten, step, inputs, state)` returns `step(flatten(inputs), state)`, and records no
gradient. `flatten` and `step` are hashable, so that an eager loop can reuse the code that was
compiled for them. A step may be run on a piece of the rows at a time. If it is given a state, it
returns the next one. If `state` is None, it returns matrices with a line for each row.
"""

import warnings
from typing import TypeVar

from keras_topk._backend.ops import BACKEND

if BACKEND == "tensorflow":
    from keras_topk._backend.run.tensorflow import run_step
elif BACKEND == "jax":
    from keras_topk._backend.run.jax import run_step
else:
    from keras_topk._backend.run.torch import run_step

__all__ = ["constant_argument", "run_step", "warn"]

_Class = TypeVar("_Class", bound=type)


def warn(message: str) -> None:
    """Gives a warning, even from code that is being compiled."""
    warnings.warn(message, stacklevel=2)


if BACKEND == "torch":
    from torch.compiler import assume_constant_result

    # `torch.compile` then warns once while it traces, and does not break its graph there.
    warn = assume_constant_result(warn)


def constant_argument(cls: _Class) -> _Class:
    """Lets a compiled step take a named tuple of options as a constant. Only JAX must be told."""
    if BACKEND == "jax":
        import jax

        jax.tree_util.register_static(cls)
    return cls
