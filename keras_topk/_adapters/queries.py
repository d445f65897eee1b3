"""Joins arguments by the ids of their queries.

An argument is *keyed* if it names its queries: a dict, a Series indexed by (query, item), or a
`DotProduct` with `query_ids`. Beside a keyed argument, a pandas index counts as query ids too,
unless it is the default one. Every other argument is *positional*. Row numbers are never taken for
ids. Where no argument is keyed, `frames.with_rows_matched` lines the rows up instead.
"""

import functools
import numbers
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_topk._adapters import frames, ids
from keras_topk._adapters.frames import Named
from keras_topk._batch.arrays import to_host


def is_dict(given: Any) -> bool:
    """SciPy's DOK matrix is a dict as well, but not one by query."""
    return isinstance(given, Mapping) and not hasattr(given, "tocsr")


def read(given: Any) -> Named:
    """Reads a value for each query, such as a weight or a group, which may be a dict by id."""
    if not is_dict(given):
        return frames.read(given)
    values = [to_host(x).tolist() if hasattr(x, "shape") else x for x in given.values()]
    are_numbers = all(isinstance(x, numbers.Real) for x in values)
    is_one_type = len(set(map(type, values))) == 1
    array = np.array(values) if are_numbers and is_one_type else np.array(values, object)
    return Named(array, keys=ids.as_objects(given))


def ids_of(x: Named, start: int = 0) -> np.ndarray | None:
    """The ids of an argument's queries, or None if it is positional.

    An index of 0, 1, 2, ... holds ids only if it has a name, as the result of a `groupby` has.
    `start` is the number of samples in earlier batches, from which a default index may run on.
    """
    if x.keys is not None:
        return x.keys
    if x.index is None or (x.index.name is None and frames.is_default(x.index, start)):
        return None
    return ids.as_objects(x.index.tolist())


def are_row_numbers(keys: np.ndarray, start: int = 0) -> bool:
    """Whether the keys are the integers 0, 1, 2, ..., or run on from `start`, in that order."""
    given = keys.tolist()
    first = start if given[:1] == [start] else 0
    are_integers = all(isinstance(key, numbers.Integral) for key in given)
    return are_integers and given == list(range(first, first + len(given)))


def are_shuffled_row_numbers(index: Any) -> bool:
    """Whether a named index, as from a `groupby`, holds 0, 1, 2, ... in another order.

    Beside rows that have no ids, such an index could be paired with them by id or by position.
    """
    if index is None or index.name is None or frames.is_default(index):
        return False
    return index.dtype.kind in "iu" and frames.is_default(index.sort_values())


class QueryIds:
    """The query ids of one argument, prepared for looking others up among them."""

    def __init__(self, keys: np.ndarray, argument: str) -> None:
        ids.refuse_rounded(keys, argument)
        self.keys = keys
        self.argument = argument
        self.canonical = [ids.canonical(key) for key in keys.tolist()]

    def __len__(self) -> int:
        return len(self.keys)

    @functools.cached_property
    def repeated(self) -> dict[Any, int]:
        """How often each id occurs that occurs more than once."""
        if len(self._row_of_id) == len(self):
            return {}
        return {name: count for name, count in Counter(self.canonical).items() if count > 1}

    @functools.cached_property
    def are_row_numbers(self) -> bool:
        return are_row_numbers(self.keys)

    @functools.cached_property
    def _row_of_id(self) -> dict[Any, int]:
        return {name: row for row, name in enumerate(self.canonical)}

    def rows_of(self, wanted: "QueryIds") -> np.ndarray:
        """The row that has each of the wanted queries, or -1."""
        for name in wanted.canonical if self.repeated else ():
            if name in self.repeated:
                raise ValueError(
                    f"{self.argument} has {self.repeated[name]} rows for the query {name!r}, so it "
                    f"cannot be matched to {wanted.argument} by id. Keep one row for each query."
                )
        return np.array([self._row_of_id.get(name, -1) for name in wanted.canonical], int)


def mixed_error(keyed: QueryIds, positional: str) -> ValueError:
    """The error for ids that meet rows which have only a position."""
    return ValueError(
        f"{keyed.argument} is matched by id, and has the ids {ids.listed(keyed.keys)}, but the "
        f"rows of {positional} have no ids. Row numbers are never taken for ids, because a shift "
        "by one row would go unnoticed. Give both their ids: as the keys of a dict, as the index "
        "of a Series or DataFrame, or with `DotProduct(..., query_ids=ids)`. If the row numbers "
        "are the ids, pass `query_ids=range(n)`, or order the keys 0, 1, 2, ... To pair a "
        "Series by position, pass its `.to_numpy()`."
    )


def nothing_in_common_error(ours: QueryIds, theirs: QueryIds) -> ValueError:
    return ValueError(
        f"{theirs.argument} has no queries in common with {ours.argument}. It has the ids "
        f"{ids.listed(theirs.keys)}, and {ours.argument} has {ids.listed(ours.keys)}. Ids are "
        "compared as exact text, so spell them the same way in both."
    )


class Queries:
    """The queries of one batch, in the label's order. Every other argument is joined to them.

    Attributes:
        count: The number of queries.
        ids: Their ids, or None if the label is positional.
    """

    def __init__(self, label: Named, argument: str, start: int = 0) -> None:
        """`start` is the number of samples in earlier batches."""
        keys = ids_of(label, start)
        self.count = _count_rows(label)
        self.ids = None if keys is None else QueryIds(keys, argument)
        self._argument = argument
        self._start = start
        # These two cannot both be set, as the positional argument could follow either order.
        self._in_other_order: str | None = None
        self._positional: str | None = None

    def join_model(self, model: Named, argument: str, may_lack_queries: bool) -> Named:
        """The model's predictions with a row for each query.

        If it `may_lack_queries`, those that it lacks get another query's row, and are marked in
        `is_absent`.
        """
        keys = ids_of(model, self._start)
        if keys is None:
            if self.ids is not None:
                self._require_row_numbers(self.ids, argument, model)
            return model
        theirs = QueryIds(keys, argument)
        rows = self._rows_in(theirs)
        if rows is None:
            return model
        is_absent = rows < 0
        if self.ids is not None and self.count and is_absent.all():
            raise nothing_in_common_error(self.ids, theirs)
        if not may_lack_queries:
            self._require_all(theirs, rows)
        return model.select(rows.clip(0))._replace(is_absent=is_absent if is_absent.any() else None)

    def join(self, x: Named, argument: str) -> Named:
        """One batch's weights or groups, with a row for each query."""
        keys = ids_of(x, self._start)
        if keys is None:
            if frames.varies_by_sample(x):
                self.note_positional(argument)
            return x
        theirs = QueryIds(keys, argument)
        rows = self._rows_in(theirs)
        if rows is None:
            return x
        self._require_all(theirs, rows)
        return x.select(rows)

    def rows_in_test_set(self, theirs: QueryIds) -> Any:
        """This batch's rows in a keyed argument that covers all the batches."""
        in_order = slice(self._start, self._start + self.count)
        if self.ids is None:
            if not theirs.are_row_numbers:
                raise mixed_error(theirs, self._argument)
            if len(theirs) < in_order.stop:
                raise _missing_error(theirs, len(theirs), self._argument)
            return in_order
        if theirs.canonical[in_order] == self.ids.canonical:
            return in_order
        self._note_other_order(theirs.argument)
        rows = theirs.rows_of(self.ids)
        self._require_all(theirs, rows)
        return rows

    def note_positional(self, argument: str) -> None:
        """Accepts an argument by position, as long as all the keyed ones are in one order."""
        self._positional = argument
        self._require_one_order()

    def _note_other_order(self, argument: str) -> None:
        self._in_other_order = argument
        self._require_one_order()

    def _require_one_order(self) -> None:
        if self._positional and self._in_other_order:
            raise ValueError(
                f"{self._positional} has no index or keys, so it is matched by position. But "
                f"{self._argument} and {self._in_other_order} do not list the same ids in the same "
                f"order, so it is not clear which of them it follows. Pass {self._positional} as a "
                "dict by id, or as a Series indexed by id."
            )

    def _rows_in(self, theirs: QueryIds) -> np.ndarray | None:
        """Each query's row in a keyed argument, or -1. None if the rows are in order already."""
        if self.ids is None:
            if not are_row_numbers(theirs.keys, self._start):
                raise mixed_error(theirs, self._argument)
            _require_equal_counts(theirs, self._argument, self.count)
            return None
        if theirs.canonical == self.ids.canonical:
            return None
        self._note_other_order(theirs.argument)
        return theirs.rows_of(self.ids)

    def _require_row_numbers(self, ours: QueryIds, argument: str, model: Named) -> None:
        if not are_row_numbers(ours.keys, self._start):
            raise mixed_error(ours, argument)
        _require_equal_counts(ours, argument, _count_rows(model))

    def _require_all(self, theirs: QueryIds, rows: np.ndarray) -> None:
        if self.ids is not None and (rows < 0).any():
            raise _missing_error(theirs, self.ids.keys[rows.argmin()], self._argument)


def _count_rows(x: Named) -> int:
    if x.index is not None:
        return len(x.index)  # which is right for a transposed frame too
    return x.shape[0] if x.shape else 0


def _require_equal_counts(keyed: QueryIds, positional: str, count: int) -> None:
    if len(keyed) != count and keyed.argument == "`sample_weight`":
        raise ValueError(
            f"`sample_weight` has {len(keyed):,} keys, but {positional} has {count:,} rows. Pass "
            "one weight for each row. If these are class weights, look each row's up by its class, "
            "as in `[class_weight[label] for label in y_true]`."
        )
    if len(keyed) != count:
        raise ValueError(
            f"{keyed.argument} has {len(keyed):,} ids, but {positional} has {count:,} rows and no "
            "ids to match them by. Give both the same queries, or give both their ids: as the keys "
            "of a dict, as a frame's index, or with `DotProduct(..., query_ids=ids)`."
        )


def _missing_error(theirs: QueryIds, query: Any, label: str) -> ValueError:
    return ValueError(
        f"{theirs.argument} is matched to {label} by id, but has nothing for the id {query!r}. Its "
        f"ids are {ids.listed(theirs.keys)}. Give it an entry for every id in {label}."
    )
