"""Array functions that mean the same on every backend.

`interface.py` documents the functions that each backend writes in its own way, and the module named
after the active backend supplies them. This module adds a few that are built from those.

The package does not use `keras.ops` here for two reasons. It would narrow 64-bit ids and scores to
32 bits, and in an eager loop each of its functions costs several calls to the backend.
"""

# ruff: noqa: F403, F405

import math
from typing import TYPE_CHECKING, Any

import keras

from keras_topk._backend.ops.interface import Size, Tensor

BACKEND: str = keras.backend.backend()

if TYPE_CHECKING:
    from keras_topk._backend.ops.interface import *
elif BACKEND == "tensorflow":
    from keras_topk._backend.ops.tensorflow import *
elif BACKEND == "jax":
    from keras_topk._backend.ops.jax import *
elif BACKEND == "torch":
    from keras_topk._backend.ops.torch import *
else:
    raise ImportError(
        f"keras_topk does not run on Keras's {BACKEND!r} backend. "
        "Set KERAS_BACKEND to 'tensorflow', 'jax' or 'torch'."
    )


def width(x: Tensor) -> Size:
    """Returns the number of columns, as a tensor if it is unknown while tracing."""
    return as_integer(shape(x)[1]) if x.shape[1] is None else x.shape[1]


def has_float64(torch_device: Any) -> bool:
    """Whether a torch device can compute in float64. Apple's GPUs cannot."""
    return torch_device.type in ("cpu", "cuda", "meta")


def may_use_float64(x: Tensor) -> bool:
    """Whether float64 is safe to use beside `x`, even though the user passed none.

    That is so only on torch. JAX must be told first, and a TensorFlow graph has no device yet.
    """
    return BACKEND == "torch" and has_float64(x.device)


def as_float(x: Tensor) -> Tensor:
    """Returns `x` as float64 if it has 64 bits and its device allows, and otherwise as float32."""
    keeps_64_bits = item_size(x) == 8 and (BACKEND != "torch" or has_float64(x.device))
    return cast(x, float64 if keeps_64_bits else float32)


def promotable(x: Tensor) -> Tensor:
    """Returns `x` ready for arithmetic with a column of the type of `as_float(x)`.

    torch widens half precision within an operation, so it needs no float32 copy of the matrix.
    """
    return x if BACKEND == "torch" and is_float(x) else as_float(x)


def comparable(x: Tensor) -> Tensor:
    """Returns `x` in a type of 32 bits or more that can be compared and keeps its values apart."""
    if item_size(x) < 4:
        return cast(x, float32)
    # TensorFlow has few operations for unsigned integers.
    return as_integer(x) if BACKEND == "tensorflow" and x.dtype.is_unsigned else x


def is_at_hand(x: object) -> bool:
    """Whether the values of `x` can be read now, without waiting for an accelerator."""
    return not is_tensor(x) or (has_value(x) and is_on_cpu(x))


def is_ruled_out(scores: Tensor) -> Tensor:
    """Whether each score is -inf. Such a class is never predicted, and is never a hit."""
    return isneginf(as_float(scores))


def first_rounded_id(x: Tensor) -> float:
    """Returns the first whole number that the type of `x` cannot tell from the next one."""
    if not is_float(x):
        return math.inf
    if item_size(x) == 8:
        return 2**53
    if item_size(x) == 4:
        return 2**24
    return 2**8 if "bfloat" in str(x.dtype) else 2**11


def find(lists: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
    """Returns whether each of a row's `ids` is in the row's list, and its first place there."""
    order = row_argsort(lists)
    rising = take(lists, order)
    first = clip(as_integer(row_searchsorted(rising, ids, "left")), 0, width(rising) - 1)
    return take(rising, first) == ids, take(order, first)


def two_sum(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Returns a + b as it is rounded, and exactly what that rounding lost (Knuth's TwoSum)."""
    rounded = a + b
    b_kept = rounded - a
    return rounded, (a - (rounded - b_kept)) + (b - b_kept)
