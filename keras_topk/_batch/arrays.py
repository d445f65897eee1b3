"""From whatever the user passed to an array. What is no array of numbers raises here."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_topk._backend import ops
from keras_topk._backend.ops import Tensor

OR_RELEVANT = " For several relevant ids a row, pass `keras_topk.Relevant(ids)`."


class _MaskReader(keras.layers.Layer):
    """A layer's `mask` argument is the only public way to see a tensor's mask."""

    def call(self, x: Tensor, mask: Tensor | None = None) -> Tensor | None:
        return mask

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        return None


_read_mask = _MaskReader(name="keras_topk_mask_reader", dtype="float32", autocast=False)
_read_mask.build(None)


def mask_of(x: Any) -> Tensor | None:
    return _read_mask(x) if ops.is_tensor(x) and ops.may_have_mask(x) else None


def first_leaf(x: Any) -> Any:
    return first_leaf(x[0]) if isinstance(x, list | tuple) and x else x


def is_sparse(x: Any) -> bool:
    names = f"{type(x).__name__} {getattr(x, 'layout', '')}"
    return not ops.is_tensor(x) and ("sparse" in names.lower() or hasattr(x, "todense"))


def to_host(x: Any) -> np.ndarray:
    """Any framework's tensor, or anything else, as a NumPy array."""
    if ops.is_tensor(x):
        return keras.ops.convert_to_numpy(x)
    if isinstance(x, list | tuple) and hasattr(first_leaf(x), "cpu"):  # tensors, maybe on a GPU
        return np.asarray(list(map(to_host, x)))
    if hasattr(x, "detach"):  # a torch tensor on another backend
        x = x.detach().cpu().float() if "bfloat" in str(x.dtype) else x.detach().cpu()
    return np.asarray(x)


def as_array(x: Any, name: str) -> Tensor:
    """A dense backend tensor as it is, and anything else as a NumPy array of numbers."""
    if isinstance(x, keras.Variable):
        x = x.value
    if ops.is_tensor(x):
        return x
    kind, or_relevant = type(x).__name__, OR_RELEVANT * (name == "y_true")
    if "Ragged" in kind or getattr(x, "is_nested", False) or np.ma.is_masked(x):
        raise ValueError(
            f"`{name}` is ragged or has gaps ({kind}). Pass the rows alone (`.flat_values` in "
            "TensorFlow, `torch.cat(x.unbind())` in torch, `.compressed()` in NumPy), or pad "
            "them and give the padding a `sample_weight` of 0." + or_relevant
        )
    if is_sparse(x):
        raise ValueError(
            f"`{name}` is sparse ({kind}). Make it dense first, with `tf.sparse.to_dense(x)`, "
            f"`x.to_dense()` in torch, `x.todense()` in JAX or `x.toarray()` in SciPy.{or_relevant}"
        )
    try:
        array = to_host(x)
        if x is None or array.dtype.kind not in "biufOV":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype.name == "bfloat16":
            return array
        if array.dtype.kind in "OV":  # pandas' nullable columns arrive as objects
            return array.astype("float64")
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise ValueError(
            f"`{name}` must be a rectangular array of numbers, of known rank.{or_relevant} Map "
            "class names to integer ids, pad rows of unequal length, and in `tf.data` use "
            f"`tf.ensure_shape`. Received a {kind}: {error}"
        ) from error


def take_samples(x: Any, samples: Any) -> Any:
    """`x[samples]`, which a TensorFlow tensor takes only for a slice."""
    if isinstance(x, list | tuple):
        x = to_host(x)
    if isinstance(samples, slice):
        return x[samples]
    if ops.is_tensor(x):  # `take` would read booleans as the places 0 and 1
        return keras.ops.take(x, np.arange(x.shape[0])[to_host(samples)], 0)
    is_quick = isinstance(x, np.ndarray) and x.flags.c_contiguous and to_host(samples).dtype == int
    return x.take(samples, 0) if is_quick else x[to_host(samples)]


def without(shape: Sequence[Any], axis: int) -> tuple[Any, ...]:
    axis %= len(shape)
    return (*shape[:axis], *shape[axis + 1 :])


def fits(shape: Sequence[int | None], expected: Sequence[int | None]) -> bool:
    sizes = zip(shape, expected, strict=False)
    return len(shape) == len(expected) and all(a is None or b is None or a == b for a, b in sizes)
