"""Data frames, read through Narwhals, and their rows matched by index."""

import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_topk._backend import ops


class Table(NamedTuple):
    """Any argument, with the names that a frame gives to its rows and its columns."""

    values: Any
    index: Any = None  # only pandas has one
    columns: Any = None
    is_turned: bool = False  # the user's frame had its classes down the index

    @property
    def shape(self) -> tuple[int, ...]:
        """As it was passed. Nested lists go by their first items."""
        x = self.values
        outer: list[int] = []
        while isinstance(x, list | tuple):
            outer, x = [*outer, len(x)], x[0] if x else None
        return (*outer, *getattr(x, "shape", ()))[:: -1 if self.is_turned else 1]


def as_frame(x: Any) -> Any:
    """`x` as a Narwhals DataFrame or Series, or None if it is neither."""
    if x is None or ops.is_tensor(x) or isinstance(x, (np.ndarray, list, tuple, int, float)):
        return None
    if hasattr(x, "row_index"):  # a `Relevant` or a `DotProduct`
        return None
    import narwhals

    pandas = sys.modules.get("pandas")
    if pandas and isinstance(x, pandas.Index | pandas.api.extensions.ExtensionArray):
        x = pandas.Series(x)
    if hasattr(x, "iloc") and x.ndim == 2:  # Narwhals refuses columns whose names repeat
        x = x.set_axis(range(x.shape[1]), axis=1)
    frame = narwhals.from_native(x, eager_only=True, allow_series=True, pass_through=True)
    return frame if isinstance(frame, narwhals.DataFrame | narwhals.Series) else None


def has_names(x: Any) -> bool:
    return as_frame(x) is not None or getattr(x, "row_index", None) is not None


def read(x: Any) -> Table:
    if isinstance(x, Table):
        return x
    if (frame := as_frame(x)) is None:
        return Table(x, getattr(x, "row_index", None))
    index, *columns = x.axes if hasattr(x, "iloc") else (None, getattr(frame, "columns", None))
    return Table(frame.to_numpy(), index, columns[0] if columns else None)


def with_classes_last(x: Any, axis: int, rank: int) -> Table:
    """`read(x)`, where a frame of this rank with its classes down the index is turned around."""
    table = read(x)
    is_frame = isinstance(table.values, np.ndarray) and any(x is not None for x in table[1:3])
    if not (is_frame and len(table.shape) == rank and axis % rank == 0):
        return table
    index = table.columns if hasattr(table.columns, "get_indexer") else None
    return Table(table.values.T, index, table.index, is_turned=True)


def is_default(index: Any, start: int = 0) -> bool:
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)) + start)


class Leader(NamedTuple):
    """The argument whose rows the others are matched to."""

    name: str = ""
    index: Any = None
    is_default: bool = True


def leader_of(tables: Mapping[str, Table]) -> Leader:
    """The first with an index of its own, or else with a default one."""
    indexed = [(name, x.index) for name, x in tables.items() if x.index is not None]
    leaders = [Leader(name, index, is_default(index)) for name, index in indexed]
    return min(leaders, key=lambda leader: leader.is_default, default=Leader())


def row_order(name: str, index: Any, leader: Leader, start: int = 0) -> Any:
    """Where `index` has the leader's rows, or None to take them by position from `start` on."""
    wanted = leader.index
    if index is None or wanted is None or index[start : start + len(wanted)].equals(wanted):
        return None
    places = index.get_indexer(wanted) if index.is_unique and wanted.is_unique else np.array([-1])
    has_default, has_all = is_default(index) or leader.is_default, (places >= 0).all()
    if has_all and not has_default:
        return places
    if has_all or not has_default:
        cause = "one is the default 0, 1, 2, ..." if has_all else "their labels differ or repeat"
        warnings.warn(
            f"The indexes of {name} and {leader.name} are not the same, and {cause}, so their "
            "rows are paired by position. To pair them by label, use `.loc` or `.reindex`; to "
            "confirm the positions, pass `.to_numpy()`.",
            stacklevel=2,
        )
    return None


def with_rows_matched(tables: Mapping[str, Table], unnamed: Sequence[str] = ()) -> dict[str, Table]:
    """The tables in one order of rows, that of the first with an index of its own.

    The first two tables are the ones whose order anything `unnamed` might be in.
    """
    leader, matched, moved = leader_of(tables), dict(tables), []
    for name, table in tables.items():
        is_as_long = table.index is not None and len(table.index) == len(leader.index)
        if is_as_long and (order := row_order(name, table.index, leader)) is not None:
            matched[name] = table._replace(values=table.values[order], index=leader.index)
            moved.append(name)
    unnamed = [*unnamed, *(name for name, x in tables.items() if x.index is None and x.shape)]
    if unnamed and list(tables)[1] in moved:
        warnings.warn(
            f"{leader.name} and {moved[0]} have their rows in different orders. With no index to "
            f"go by, {' and '.join(unnamed)} will be read in the order of {leader.name}. Pass a "
            "Series or a DataFrame to match by label.",
            stacklevel=2,
        )
    return matched


def as_text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
