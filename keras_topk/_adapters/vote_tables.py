"""Reads annotations in any of their usual forms as one flat list of votes, for `count_votes`."""

import itertools
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from keras_topk._adapters import frames
from keras_topk._batch.arrays import to_host
from keras_topk._batch.cells import is_missing, is_text

_FORMS = (
    "Pass a table with a column for each annotator, a list of votes for each item, or one column "
    "of votes with `items=` to say which item each is about."
)


class VoteTable(NamedTuple):
    """Every cell of the user's annotations. A vote refers to its label by position."""

    labels: list[Any]  # as the user wrote them, including any that mean "no vote"
    label_of_vote: np.ndarray  # a position in `labels`
    row_of_vote: np.ndarray
    rows: int
    is_plain: bool = True  # whether it came from lists or an array, and not from a frame library
    index: Any = None  # pandas' names for the rows
    annotators: Sequence[Any] = ()  # a frame's columns; the votes then come column by column
    categories: Sequence[Any] = ()  # the labels in order, if the type of the columns lists them

    @property
    def holds_text(self) -> bool:
        return any(map(is_text, self.labels))


def import_pandas() -> ModuleType:
    """pandas is optional, and slow to import, so it is loaded only where it is needed."""
    try:
        import pandas
    except ModuleNotFoundError as error:
        error.add_note("count_votes returns a pandas DataFrame. Install keras-topk[report].")
        raise
    return pandas


def read_votes(votes: Any, has_items: bool) -> VoteTable:
    """Reads the argument `votes`. A flat column of votes is valid only if it `has_items`."""
    if isinstance(votes, Mapping):
        raise ValueError(
            "`votes` is a dict, whose keys could be items or annotators. For items, pass "
            "`pandas.Series(votes)`. For annotators, pass `pandas.DataFrame(votes)`."
        )
    frame = frames.as_frame(votes)
    if frame is None:
        return _read_rows(_as_rows(votes, "votes"), has_items)
    index = votes.index if hasattr(votes, "iloc") else None
    if hasattr(frame, "columns"):
        annotators = list(votes.columns) if index is not None else frame.columns
        table = _read_annotators(frame)._replace(annotators=annotators)
        orders = {_categories_of(series) for series in frame.iter_columns()}
    else:
        table = _read_rows(_as_column(frame), has_items)
        orders = {_categories_of(frame)}
    categories = orders.pop() if len(orders) == 1 else ()
    return table._replace(is_plain=False, index=index, categories=categories)


def _categories_of(series: Any) -> tuple[Any, ...]:
    """The categories of a pandas Categorical or a Polars Enum, in the order that they sort in."""
    native = series.to_native()
    dtype = native.dtype if hasattr(native, "iloc") else series.dtype
    return tuple(getattr(dtype, "categories", ()))


def _as_rows(x: Any, name: str) -> Any:
    """Plain input as a list or a NumPy array, with a first axis of rows."""
    if isinstance(x, list | tuple):
        return x
    rows = np.array(x.tolist(), object) if np.ma.is_masked(x) else to_host(x)  # masked is None
    if not rows.ndim:
        raise ValueError(
            f"`{name}` must be a list, an array or a column of a table. Received: {name}={x!r:.100}"
        )
    return rows


def _as_column(series: Any) -> Any:
    """A Narwhals Series as a NumPy array, or as a pandas Series, which has quicker methods."""
    native = series.to_native()
    return native if hasattr(native, "iloc") else series.to_numpy()


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def _read_rows(rows: Any, has_items: bool) -> VoteTable:
    """Reads rows that each hold a list of votes, or that each hold one vote."""
    if getattr(rows, "ndim", 1) == 2:
        return _table_of(rows.ravel(), np.full(len(rows), rows.shape[1]))
    first = next((row for row in rows if not is_missing(row)), None)
    if first is None or not _is_list(first):
        if first is not None and not has_items:
            raise ValueError(
                f"`votes` has a single value in each row, such as {first!r:.100}, and `items` is "
                f"missing. {_FORMS}"
            )
        return _table_of(rows, np.ones(len(rows), int))
    lists = [_votes_in(row) for row in rows]
    lengths = np.fromiter(map(len, lists), int, len(lists))
    return _table_of(list(itertools.chain.from_iterable(lists)), lengths)


def _votes_in(row: Any) -> Sequence[Any]:
    if isinstance(row, list | tuple):
        return row
    if is_missing(row):
        return ()
    if not _is_list(row):
        raise ValueError(
            f"`votes` has a list of votes in some rows, and the single value {row!r:.100} in "
            "another. Put that value in a list too."
        )
    return to_host(row).tolist()


def _table_of(votes: Any, lengths: np.ndarray) -> VoteTable:
    """The table for votes that are listed row after row, with these numbers in each row."""
    label_of_vote, labels = _numbered(votes, "votes")
    row_of_vote = np.repeat(np.arange(len(lengths)), lengths)
    return VoteTable(labels, label_of_vote, row_of_vote, len(lengths))


def _read_annotators(frame: Any) -> VoteTable:
    """Reads each column by itself, as one may hold integers and the next floats or text."""
    labels: list[Any] = []
    label_of_vote = np.empty((len(frame.columns), len(frame)), int)
    for i, series in enumerate(frame.iter_columns()):
        codes, of_column = _numbered(_as_column(series), "votes")
        label_of_vote[i] = codes + len(labels)
        labels += of_column
    row_of_vote = np.tile(np.arange(len(frame)), len(frame.columns))
    return VoteTable(labels, label_of_vote.ravel(), row_of_vote, len(frame))


def _numbered(values: Any, name: str) -> tuple[np.ndarray, list[Any]]:
    """For each value its position in a list of the different values, and that list."""
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf":
        distinct, codes = np.unique(values, return_inverse=True)
        return codes, distinct.tolist()
    try:
        if hasattr(values, "factorize"):
            codes, distinct = values.factorize(use_na_sentinel=False)
            return codes, distinct.tolist()
        values = values.tolist() if isinstance(values, np.ndarray) else values
        position_of = {value: i for i, value in enumerate(dict.fromkeys(values))}
    except (TypeError, NotImplementedError) as error:
        raise ValueError(
            f"`{name}` holds lists or dicts where single values belong. {_FORMS}"
        ) from error
    codes = np.fromiter(map(position_of.__getitem__, values), int, len(values))
    return codes, [x.item() if isinstance(x, np.number | np.str_) else x for x in position_of]


def read_items(items: Any, table: VoteTable) -> tuple[np.ndarray, Any]:
    """For each row of `table` the position of its item or -1 if it has none, and the sorted items.

    The items are a NumPy array if they came as plain integers, and otherwise a pandas Index.
    """
    frame = frames.as_frame(items)
    rows = _as_rows(items, "items") if frame is None else frame
    if len(rows) != table.rows:
        raise ValueError(
            f"`items` has {len(rows):,} rows and `votes` has {table.rows:,}. Pass one item for "
            "each row of `votes`."
        )
    starts_with_integer = frame is None and len(rows) and isinstance(rows[0], int | np.integer)
    if starts_with_integer and (ids := np.asarray(rows)).dtype.kind in "iu":
        distinct, item_of_row = np.unique(ids, return_inverse=True)
        return item_of_row, distinct

    item_of_row, distinct = _sorted_items(_as_index(items, frame, rows))
    index = items.index if hasattr(items, "iloc") else None
    order = frames.row_orders({"`votes`": table.index, "`items`": index}).get("`items`")
    return (item_of_row if order is None else item_of_row[order]), distinct


def _as_index(items: Any, frame: Any, rows: Any) -> Any:
    """The items as a pandas Index, or as a MultiIndex if several columns identify an item."""
    pandas = import_pandas()
    if isinstance(items, pandas.Index):
        return items
    if frame is None:
        return pandas.Index(rows)
    if not hasattr(frame, "columns"):
        return pandas.Index(_as_column(frame), name=frame.name if frame.name != "" else None)
    names = list(items.columns) if hasattr(items, "iloc") else frame.columns
    columns = [_as_column(series) for series in frame.iter_columns()]
    if len(columns) == 1:
        return pandas.Index(columns[0], name=names[0])
    return pandas.MultiIndex.from_arrays(columns, names=names)


def _sorted_items(items: Any) -> tuple[np.ndarray, Any]:
    if items.nlevels == 1:
        item_of_row, distinct = items.factorize(sort=True)
    else:  # pandas would take a tuple with a missing part for an item.
        is_complete = np.all([codes >= 0 for codes in items.codes], axis=0)
        item_of_row = np.full(len(items), -1)
        item_of_row[is_complete], distinct = items[is_complete].factorize(sort=True)
    return item_of_row, distinct.set_names(items.names)
