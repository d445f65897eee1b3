"""The names that each backend's module in this folder defines, and what they mean.

Nothing here runs: type checkers and readers use it, and a test holds each backend to it. A name
with no explanation means what it does in NumPy. Pass arguments by position, because a backend may
supply its own function as it is. A *column* is a (rows, 1) matrix.
"""

# mypy: disable-error-code="empty-body"

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, TypeAlias, TypeVar

Tensor: TypeAlias = Any
DType: TypeAlias = Any
Size: TypeAlias = Any  # an int, or whatever stands for a size that is unknown while tracing
Function = TypeVar("Function", bound=Callable[..., Any])

# Types.

float32: DType
float64: DType
float_types: dict[str, DType]  # "bfloat16" and "float16"
int32: DType
usual_integer: DType  # the type of class id that the backend's own losses expect
summed_integer: DType  # holds at least 31 bits, and a GPU can sum and multiply it by itself


def cast(x: Tensor, dtype: DType, /) -> Tensor: ...


def bitcast(x: Tensor, dtype: DType, /) -> Tensor:
    """Reads the same bits as another type of the same size."""


def as_integer(x: Tensor, /) -> Tensor:
    """Casts to the type of an index: int64, or on JAX as wide as the program allows."""


def is_float(x: Tensor, /) -> bool: ...


def item_size(x: Tensor, /) -> int:
    """Returns the size of one entry, in bytes."""


# Questions about a tensor.


def is_tensor(x: object, /) -> bool:
    """Whether `x` is a dense tensor of numbers, of the active backend."""


def has_value(x: Tensor, /) -> bool:
    """Whether `x` holds values. It does not while code is being traced or compiled."""


def is_on_cpu(x: Tensor, /) -> bool: ...


def may_have_mask(x: Tensor, /) -> bool:
    """Returns False if Keras surely has no mask for `x`, which is quicker than asking Keras."""


def shape(x: Tensor, /) -> Sequence[Size]: ...


# Functions of each entry.


def exp(x: Tensor, /) -> Tensor: ...
def expm1(x: Tensor, /) -> Tensor: ...
def log(x: Tensor, /) -> Tensor: ...
def log1p(x: Tensor, /) -> Tensor: ...
def sqrt(x: Tensor, /) -> Tensor: ...
def floor(x: Tensor, /) -> Tensor: ...
def isnan(x: Tensor, /) -> Tensor: ...
def isneginf(x: Tensor, /) -> Tensor: ...
def isfinite(x: Tensor, /) -> Tensor: ...
def ones_like(x: Tensor, /) -> Tensor: ...
def minimum(x: Tensor, y: Tensor, /) -> Tensor: ...
def maximum(x: Tensor, y: Tensor | float, /) -> Tensor: ...
def clip(x: Tensor, low: float, high: float, /) -> Tensor: ...
def where(flags: Tensor, x: Tensor | float, y: Tensor | float, /) -> Tensor: ...


def nan_where(flags: Tensor, x: Tensor, /) -> Tensor:
    """Returns `x` with NaN where it is flagged. With no flag set, it trips no check of numerics."""


def add_to(x: Tensor, y: Tensor, /) -> Tensor:
    """Returns x + y, and may overwrite `x`."""


# Changes of shape.


def reshape(x: Tensor, sizes: Sequence[Size], /) -> Tensor: ...
def broadcast_to(x: Tensor, sizes: Sequence[Size], /) -> Tensor: ...
def moveaxis(x: Tensor, source: int, destination: int, /) -> Tensor: ...
def concat(tensors: Sequence[Tensor], axis: int, /) -> Tensor: ...
def stack(tensors: Sequence[Tensor], /) -> Tensor: ...
def unstack(x: Tensor, /) -> Sequence[Tensor]: ...


def as_column(x: Tensor, /) -> Tensor:
    """Puts all the entries in one column."""


def side_by_side(matrices: Sequence[Tensor], /) -> Tensor:
    """Joins matrices into one in the type of the first, which must be the widest type.

    A matrix whose width is unknown while tracing must be a column.
    """


# Functions of each row of a matrix. The first four return a column.


def row_sum(x: Tensor, /) -> Tensor: ...
def row_max(x: Tensor, /) -> Tensor: ...
def row_min(x: Tensor, /) -> Tensor: ...
def row_argmax(x: Tensor, /) -> Tensor: ...
def row_cumsum(x: Tensor, /) -> Tensor: ...
def row_cumprod(x: Tensor, /) -> Tensor: ...
def row_flip(x: Tensor, /) -> Tensor: ...


def row_argsort(x: Tensor, /) -> Tensor:
    """Returns the columns that put each row in rising order. Equal values keep their order."""


def row_searchsorted(rising: Tensor, values: Tensor, side: Literal["left", "right"], /) -> Tensor:
    """Counts the entries of each sorted row below each of its values, or with "right", up to it."""


def top(x: Tensor, k: int, /) -> Sequence[Tensor]:
    """Returns the k highest values of each row, or all of a shorter row's, and their columns."""


def positions(x: Tensor, /) -> Tensor:
    """Returns one row with the index of each column: [[0, 1, 2, ...]]."""


def take(x: Tensor, columns: Tensor, /) -> Tensor:
    """Returns the entries that `columns` lists for each row. They must be in range."""


def take_rows(x: Tensor, rows: Tensor, /) -> Tensor:
    """Returns the whole rows that a vector of indices lists. They must be in range."""


def put(x: Tensor, columns: Tensor, value: Tensor, /) -> Tensor:
    """Sets the entries that `columns` lists for each row to the row's value. May overwrite `x`."""


# Sums over the rows, and products.


def total(x: Tensor, axis: int, /) -> Tensor:
    """Sums along an axis."""


def segment_sum(x: Tensor, groups: Tensor, count: int, /) -> Tensor:
    """Sums the rows of each of `count` groups. A sum of integers must fit in 31 bits."""


def product(a: Tensor, b: Tensor, out: Tensor | None, /) -> Tensor:
    """Returns a @ b.T. Only torch uses `out`, as a buffer for the result."""


def product_bits(x: Tensor, /) -> int:
    """Returns how many of a float32's 24 significant bits `product` is sure to read.

    A program's settings may allow the device of `x` to read 11 (TF32) or 8 (bfloat16).
    """


# The program around a metric.


def has_gpu() -> bool:
    """Whether the backend sees a GPU. Traced code asks this, as its tensors have no device yet."""


def snapshot(x: Any, /) -> Tensor:
    """Returns a copy of `x`, unless it is a tensor that can never change."""


def no_gradient() -> AbstractContextManager[Any]:
    """Returns a context in which no gradient is recorded. Only torch records one unasked."""


def without_autograph(function: Function, /) -> Function:
    """Keeps TensorFlow's AutoGraph from rewriting a function, which is slow and may warn."""
