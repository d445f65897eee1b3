"""How the active backend runs and caches a step.

`run_step(flatten, step, inputs, state)` is `step(flatten(inputs), state)`, with no gradient.
`flatten` and `step` are hashable, so that an eager loop can reuse compiled code. A step that is
given a state returns the next one, and may be run on a part of the rows at a time.
"""

import warnings

from keras_topk._backend.ops import BACKEND


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


if BACKEND == "tensorflow":
    from keras_topk._backend.run.tensorflow import allow_as_argument, may_have_mask, run_step
elif BACKEND == "jax":
    from keras_topk._backend.run.jax import allow_as_argument, may_have_mask, run_step
else:
    from torch.compiler import assume_constant_result

    from keras_topk._backend.run.torch import allow_as_argument, may_have_mask, run_step

    warn = assume_constant_result(warn)  # warns once while tracing, instead of breaking the graph

__all__ = ["allow_as_argument", "may_have_mask", "run_step", "warn"]
