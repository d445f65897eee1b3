"""Lists of ids, one for each row, from every form that users hold them in."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_topk import _names
from keras_topk._arrays import is_sparse, to_host
from keras_topk._backend import ops
from keras_topk._backend.ops import Tensor
from keras_topk._frames import Named

PADDING, NO_ID = -1, -2


class Ragged:
    """Rows of unequal length. They are padded late, as one long row would widen them all."""

    def __init__(self, values: np.ndarray, lengths: np.ndarray, padding: float = PADDING) -> None:
        self.values, self.lengths, self._padding = values, lengths, padding
        self.starts, self.dtype = lengths.cumsum() - lengths, values.dtype
        # A power of 2, so that a loop over batches needs few compiled programs.
        self.shape = len(lengths), 2 ** (int(lengths.max(initial=2)) - 1).bit_length()

    def __getitem__(self, rows: Any) -> "Ragged":
        lengths = self.lengths[rows]
        moves = np.repeat(self.starts[rows] - (lengths.cumsum() - lengths), lengths)
        return Ragged(self.values[np.arange(len(moves)) + moves], lengths, self._padding)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        padded = np.full(self.shape, self._padding, np.promote_types(self.values.dtype, "int8"))
        padded[np.arange(self.shape[1]) < self.lengths[:, None]] = self.values
        return padded


def entries(lists: Any) -> Any:
    return lists.values if isinstance(lists, Ragged) else lists


def row_numbers(lists: Any) -> np.ndarray:
    """The row of each entry, in the order of the flattened entries."""
    return np.arange(lists.shape[0]).repeat(getattr(lists, "lengths", lists.shape[1]))


def mapped(function: Callable[[Any], Any], lists: Any) -> Any:
    """The lists with `function` of their entries."""
    values = function(entries(lists))
    return Ragged(values, lists.lengths) if isinstance(lists, Ragged) else values


def padded(lists: Any) -> Tensor | None:
    """An array with at least one column."""
    if lists is not None and lists.shape[-1] == 0:
        return np.full((*lists.shape[:-1], 1), PADDING)
    return np.asarray(lists) if isinstance(lists, Ragged) else lists


class Lists(NamedTuple):
    ids: Any  # an array or a `Ragged`
    values: Any = None  # what a sparse matrix, a dict or a table holds at those ids
    items: int | None = None  # a matrix's number of columns
    keys: np.ndarray | None = None  # the query of each row of a dict or a table


def read(x: Named, argument: str) -> Lists:
    if isinstance(x.values, Mapping):
        return _of_dict(x.values, argument)
    if getattr(x.index, "nlevels", 1) == 2 and len(x.shape) == 1 and x.values.dtype != object:
        return _of_table(x.index, x.values)
    if hasattr(x.values, "tocsr"):
        return _of_sparse(x.values)
    if is_sparse(x.values):
        raise ValueError(
            f"`{argument}` is a {type(x.values).__name__}. Pass a SciPy sparse matrix, a list of "
            "ids for each row, or the dense tensor as a boolean mask: `dense > 0`."
        )
    ids = of_rows(x.values, argument)
    is_mask = "bool" in str(getattr(ids, "dtype", "")) and len(ids.shape) > 0
    return _of_mask(ids, x.columns) if is_mask else Lists(ids)


def of_rows(x: Any, argument: str) -> Any:
    """An array, or a `Ragged` if the rows differ in length."""
    is_listed = isinstance(x, list | tuple) or getattr(x, "dtype", None) == np.dtype(object)
    if isinstance(x, Mapping) or (is_listed and any(isinstance(row, Mapping) for row in x)):
        raise ValueError(f"`{argument}` holds a dict. Pass a list a row, or one dict of all rows.")
    if not (is_listed and len(x) and all(map(_is_list, x))):
        return _names.as_labels(x, argument)
    rows = [to_host(row) if hasattr(row, "shape") else row for row in x]
    values = _names.as_labels([value for row in rows for value in row], argument)
    if values.ndim > 1 or (values.size and len({*map(len, rows)}) == 1):
        return values.reshape(len(rows), -1, *values.shape[1:])
    return Ragged(values if values.size else values.astype(int), np.array([*map(len, rows)]))


def _is_list(row: Any) -> bool:
    return np.iterable(row) and not isinstance(row, str | bytes)


def _of_dict(by_query: Mapping[Any, Any], argument: str) -> Lists:
    """Each query has a list of ids, or a dict with a number for each id."""
    # A Series could hold the ids, or be indexed by them.
    are_lists = all(_is_list(row) and not hasattr(row, "iloc") for row in by_query.values())
    kinds = {isinstance(row, Mapping) for row in by_query.values() if are_lists and len(row)}
    if not are_lists or len(kinds) > 1:
        raise ValueError(f"In `{argument}`, give each query a list of ids, or each a dict.")
    rows = [to_host(row).tolist() if hasattr(row, "shape") else row for row in by_query.values()]
    lengths, values = np.array([*map(len, rows)], int), None
    if True in kinds:
        numbers = itertools.chain.from_iterable(row.values() for row in rows if row)
        values = Ragged(np.fromiter(numbers, float, lengths.sum()), lengths)
    ids = np.fromiter(itertools.chain.from_iterable(rows), object, lengths.sum())
    return Lists(Ragged(ids, lengths), values, keys=np.fromiter(by_query, object))


def _of_table(index: Any, numbers: np.ndarray) -> Lists:
    """A Series with a number for each (query, item)."""
    rows, queries = index.get_level_values(0).factorize(use_na_sentinel=False)
    order, lengths = np.argsort(rows, kind="stable"), np.bincount(rows)
    ids, values = index.get_level_values(1).to_numpy()[order], numbers.astype(float)[order]
    return Lists(Ragged(ids, lengths), Ragged(values, lengths), keys=queries.to_numpy())


def _of_sparse(given: Any) -> Lists:
    matrix = (given.reshape(1, -1) if given.ndim == 1 else given).tocsr(copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    lists, lengths = [matrix.indices, matrix.data], np.diff(matrix.indptr)
    ids, values = lists if given.ndim == 1 else (Ragged(x, lengths) for x in lists)
    return Lists(ids, values, matrix.shape[1])


def _of_mask(mask: Any, columns: Any) -> Lists:
    items = mask.shape[-1]
    if not (isinstance(mask, np.ndarray) and mask.ndim == 2):
        ids = keras.ops.arange(keras.ops.shape(mask)[-1], dtype="int32")
        return Lists(keras.ops.where(mask, ids, PADDING), None, items)
    ids = Ragged(np.nonzero(mask)[1], mask.sum(1))
    if _names.is_default(columns):
        return Lists(ids, None, items)
    return Lists(mapped(_names.as_labels(columns, "columns").take, ids))


def without_repeated_zeros(ids: Any, grades: Any, argument: str, remedy: str) -> Any:
    """Such zeros are padding, or a matrix of counts. Where that cannot raise, they are no ids."""
    if isinstance(ids, Ragged) or _names.holds_text(ids):
        return ids
    can_raise = ops.is_at_hand(ids) and ops.is_at_hand(grades)
    xp, on_side = (np, to_host) if can_raise else (keras.ops, keras.ops.convert_to_tensor)
    is_zero = xp.equal(on_side(ids), 0)
    if grades is not None:
        is_zero = xp.logical_and(is_zero, xp.greater(on_side(grades), 0))
    repeats = xp.sum(is_zero, -1, keepdims=True) > 1
    if not can_raise:
        return xp.where(repeats, NO_ID, ids)
    if repeats.any():
        raise ValueError(
            f"A row of {argument} repeats the id 0, so it holds padding or counts. Pad with -1"
            f"{remedy}, or pass a matrix with a column for each item as a mask: `matrix > 0`."
        )
    return ids
