"""`ops`: array operations of the active backend, and how to run a step on it.

`keras.ops` would narrow 64-bit values and costs ten times a native call in an eager loop, so
each backend has a module with the same few names. Reductions take a (rows, classes) matrix and
return a (rows, 1) column. Two names decide how work is run:

- `run(flatten, step, inputs, state)` returns `step(flatten(*inputs), state)`, with no gradient.
  `flatten` and `step` are hashable, so that an eager loop can reuse compiled code.
- `map_rows(function, batch)` returns `function(batch)`, a float32 column. It may work through
  the rows in pieces.
"""

import importlib
from typing import Any, TypeAlias

import keras

Tensor: TypeAlias = Any

BACKEND = keras.backend.backend()
if BACKEND not in ("tensorflow", "jax", "torch"):
    raise ImportError(
        f"keras_topk does not run on Keras's {BACKEND!r} backend. "
        "Set KERAS_BACKEND to 'tensorflow', 'jax' or 'torch'."
    )
ops: Any = importlib.import_module(f"{__name__}._{BACKEND}")
