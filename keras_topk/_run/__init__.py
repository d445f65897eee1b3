"""How the active backend runs and caches a step.

`run(flatten, step, inputs, state)` is `step(flatten(inputs), state)`, with no gradient. `flatten`
and `step` are hashable, so that an eager loop can reuse compiled code. A step that is given a
state returns the next one, and may be run on a part of the rows at a time.
"""

import warnings

from keras_topk._ops import BACKEND


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


if BACKEND == "tensorflow":
    from keras_topk._run.tensorflow import may_have_mask, run
elif BACKEND == "jax":
    from keras_topk._run.jax import may_have_mask, run
else:
    from torch.compiler import assume_constant_result

    from keras_topk._run.torch import may_have_mask, run

    warn = assume_constant_result(warn)  # warns once while tracing, instead of breaking the graph

__all__ = ["may_have_mask", "run", "warn"]
