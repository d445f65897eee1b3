"""Pads lists of ids to a few common widths.

JAX and TensorFlow compile a step for each new shape, which takes about a second. In an eager loop
over users, the longest list of relevant or excluded items differs from batch to batch.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_topk._backend import ops
from keras_topk._backend.ops import Tensor

# An excluded id costs far less than a relevant one, so all short lists of them get one width. Then
# the programs do not multiply when both lists vary. A batch of many rows is padded less.
_SHORTEST_EXCLUDE = 256
_MOST_PADDED_IDS = 2**17


def with_common_widths(inputs: Any, take_columns: Callable[[Tensor, np.ndarray], Tensor]) -> Any:
    """Widens each list in `inputs` to a power of 2, by repeating its last entry.

    A repeated id counts once, so this changes no result. It also works for unsigned ids, which
    could not hold the usual padding of -1.

    Args:
        inputs: The `Inputs` of an update.
        take_columns: Returns `x[..., columns]`, given `x` and `columns`.
    """

    def widened(lists: Tensor, shortest: int = 1) -> Tensor:
        if lists is None:
            return None
        length = lists.shape[-1]
        width = 2 ** (max(length, shortest) - 1).bit_length()
        if width == length:
            return lists
        return take_columns(lists, np.minimum(np.arange(width), length - 1))

    if inputs.teacher is not None:
        inputs = inputs._replace(teacher=with_common_widths(inputs.teacher, take_columns))
    if _can_widen(inputs.exclude):
        rows = max(math.prod(inputs.exclude.shape[:-1]), 1)
        shortest = min(_SHORTEST_EXCLUDE, _MOST_PADDED_IDS // rows)
        inputs = inputs._replace(exclude=widened(inputs.exclude, shortest))
    if _can_widen(inputs.relevant, inputs.relevant_names, inputs.grades):
        inputs = inputs._replace(
            relevant=widened(inputs.relevant),
            relevant_names=widened(inputs.relevant_names),
            grades=widened(inputs.grades),
        )
    return inputs


def _can_widen(*lists: Tensor) -> bool:
    """Whether there are lists, and none is being traced. The user's own trace fixes its shapes."""
    return lists[0] is not None and all(x is None or ops.has_value(x) for x in lists)
