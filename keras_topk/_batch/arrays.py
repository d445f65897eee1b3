"""Turns whatever the user passed into an array of numbers, or says why that is not possible."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_topk._backend import ops
from keras_topk._backend.ops import Tensor
from keras_topk._batch.cells import is_missing, why_no_array


class _MaskReader(keras.layers.Layer):
    """A layer's `mask` argument is the only public way to see a tensor's mask."""

    def call(self, x: Tensor, mask: Tensor | None = None) -> Tensor | None:
        return mask

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> None:
        return None


_read_mask = _MaskReader(name="keras_topk_mask_reader", dtype="float32", autocast=False)
_read_mask.build(None)


def mask_of(x: Any) -> Tensor | None:
    """The mask that Keras attached to a tensor, if there is one."""
    return _read_mask(x) if ops.is_tensor(x) and ops.may_have_mask(x) else None


def first_leaf(x: Any) -> Any:
    """The first value inside nested lists or tuples."""
    return first_leaf(x[0]) if isinstance(x, list | tuple) and x else x


def is_sparse(x: Any) -> bool:
    """Whether `x` is a sparse matrix or tensor of any library."""
    names = f"{type(x).__name__} {getattr(x, 'layout', '')}"
    return not ops.is_tensor(x) and ("sparse" in names.lower() or hasattr(x, "todense"))


def to_host(x: Any) -> np.ndarray:
    """Any framework's tensor, or anything else, as a NumPy array."""
    if ops.is_tensor(x):
        return keras.ops.convert_to_numpy(x)
    if isinstance(x, list | tuple) and hasattr(first_leaf(x), "cpu"):  # tensors, maybe on a GPU
        return np.asarray([to_host(item) for item in x])
    if hasattr(x, "detach"):  # a torch tensor on another backend
        x = x.detach().cpu()
        if "bfloat" in str(x.dtype):
            x = x.float()
    return np.asarray(x)


def stacked(x: Any, fill_missing: bool = False) -> Any:
    """A column whose cells are equally long lists or arrays, as a matrix. Anything else as it is.

    With `fill_missing`, a missing cell among the lists becomes a row of NaN, and a cell may also
    be a tuple. Otherwise a tuple is left alone, as it could be a key of a pandas MultiIndex.
    """
    if not (isinstance(x, np.ndarray) and x.dtype == object and x.ndim == 1):
        return x
    row_types = (list, np.ndarray, tuple) if fill_missing else (list, np.ndarray)
    first = next((cell for cell in x if not is_missing(cell)), None)
    if not isinstance(first, row_types):
        return x
    rows = x.tolist()
    try:
        if fill_missing and any(map(is_missing, rows)):
            missing_row = np.full(np.shape(first), np.nan)
            rows = [missing_row if is_missing(row) else row for row in rows]
        matrix = np.array(rows)
    except ValueError:  # The rows differ in length.
        return x
    # Beside text, NumPy would turn numbers and NaN into text too.
    return np.array(rows, object) if matrix.dtype.kind in "SU" else matrix


def as_array(x: Any, name: str) -> Tensor:
    """A dense backend tensor as it is, and anything else as a NumPy array of numbers.

    A missing value becomes NaN. An error calls the argument `name`.
    """
    if isinstance(x, keras.Variable):
        x = x.value
    if ops.is_tensor(x):
        return x
    _refuse_other_layouts(x, name)
    try:
        return _as_numbers(stacked(to_host(x), fill_missing=True))
    except (TypeError, ValueError, NotImplementedError) as error:
        raise ValueError(why_no_array(x, name) or f"`{name}` is no array: {error}") from error


def _as_numbers(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind in "biuf" or array.dtype.name == "bfloat16":
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    if array.dtype.kind not in "OV":
        raise TypeError(f"its values are of type {array.dtype}, and must be real numbers.")
    if array.ndim == 0 and array.item() is None:
        raise TypeError("it is None.")
    try:
        return array.astype("float64")  # pandas' nullable columns arrive as objects.
    except TypeError:  # NumPy turns None into NaN, but not pandas' NA.
        return np.where(np.vectorize(is_missing)(array), np.nan, array).astype("float64")


def _refuse_other_layouts(x: Any, name: str) -> None:
    """Refuses ragged, masked and sparse arrays, which NumPy would misread or could not read."""
    kind = type(x).__name__
    if "Ragged" in kind or getattr(x, "is_nested", False):
        raise ValueError(
            f"`{name}` is a ragged tensor, but every sample must have the same shape. Pass its "
            "rows alone, with `x.flat_values` in TensorFlow or `torch.cat(x.unbind())` in torch. "
            "Or pad it, and give the padding a `sample_weight` of 0."
        )
    if np.ma.is_masked(x):
        raise ValueError(
            f"`{name}` is a NumPy masked array, whose mask would be lost. Pass `x.filled(0)`, and "
            "give the masked rows a `sample_weight` of 0."
        )
    if hasattr(x, "toarray"):
        advice = "Make it dense with `x.toarray()`."
        if name == "y_true":
            advice += " If it marks the relevant items of each row, pass `keras_topk.Relevant(x)`."
        raise ValueError(f"`{name}` is a sparse matrix ({kind}), and must be dense. {advice}")
    if is_sparse(x):
        raise ValueError(
            f"`{name}` is a sparse tensor, which the metrics cannot read. Make it dense with "
            "`tf.sparse.to_dense(x)` in TensorFlow, `x.to_dense()` in torch, or `x.todense()` in "
            "JAX."
        )


def take_samples(x: Any, samples: Any) -> Any:
    """`x[samples]`, for a list, an array or a tensor of any backend."""
    if isinstance(x, list | tuple):
        x = to_host(x)
    if isinstance(samples, slice):
        return x[samples]
    samples = to_host(samples)
    if ops.is_tensor(x):  # `take` would read booleans as the positions 0 and 1.
        return keras.ops.take(x, np.arange(x.shape[0])[samples], 0)
    if isinstance(x, np.ndarray) and x.flags.c_contiguous and samples.dtype == int:
        return x.take(samples, 0)  # This is faster than indexing.
    return x[samples]


def without(shape: Sequence[Any], axis: int) -> tuple[Any, ...]:
    """The shape without one of its axes."""
    axis %= len(shape)
    return (*shape[:axis], *shape[axis + 1 :])


def fits(shape: Sequence[int | None], expected: Sequence[int | None]) -> bool:
    """Whether two shapes are the same, where a size of None is unknown and fits any size."""
    if len(shape) != len(expected):
        return False
    return all(a is None or b is None or a == b for a, b in zip(shape, expected, strict=True))
