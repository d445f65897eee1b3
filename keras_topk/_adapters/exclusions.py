"""A `DotProduct`'s `exclude`: which candidates are ruled out for each query."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_topk._adapters import frames, ids, lists, queries
from keras_topk._adapters.frames import Named
from keras_topk._adapters.queries import QueryIds
from keras_topk._backend import ops
from keras_topk._batch.arrays import fits, to_host
from keras_topk._batch.inputs import Inputs
from keras_topk._batch.pieces import pieces
from keras_topk._batch.ragged import PADDING, Ragged, mapped, padded

_EXCLUDE = "`exclude`"
_SAMPLES_AT_ONCE = 256


class Exclusions(NamedTuple):
    """What `read` makes of `exclude`.

    Attributes:
        positions: The positions of each row's excluded candidates, as an array or a `Ragged`.
        unmatched_index: The index of a Series that was paired by position with unnamed queries.
    """

    positions: Any
    unmatched_index: Any = None


def read(
    exclude: Any, rows: Named, candidate_ids: Sequence[Any] | None, shape: tuple[int, ...]
) -> Exclusions:
    """Lines `exclude` up with a product's queries, and turns its ids into positions.

    Args:
        exclude: What the user passed.
        rows: The product's queries, with their index and their ids.
        candidate_ids: The names of the candidates, if they have any.
        shape: The shape of the scores.
    """
    given = lists.read(exclude, _EXCLUDE)
    excluded = given.ids
    if len(excluded.shape) == 1 and len(shape) == 2 and not given.items:
        excluded = excluded[:, None]  # one id for each row
    if not given.items:
        if excluded.shape[-1:] == shape[-1:]:
            excluded, _ = lists.check_repeated_zeros(excluded, None, _EXCLUDE, "Pad with -1.")
        excluded = mapped(lambda x: _positions(x, candidate_ids), excluded)
    excluded = _for_each_query(Named(excluded, given.index, keys=given.keys), rows)

    given_shape = (*excluded.shape[:-1], given.items)
    if not fits(given_shape, shape):
        raise ValueError(
            f"`exclude` has shape {given_shape if given.items else tuple(excluded.shape)}, and the "
            f"scores have shape {shape}. Pass a list of ids for each row, or a sparse matrix in "
            "the shape of the scores. To match a Series to the queries by its index, name them "
            "with `query_ids`."
        )
    is_unmatched = queries.ids_of(rows) is None and given.index is not None
    return Exclusions(excluded, given.index if is_unmatched else None)


def _positions(excluded: Any, candidate_ids: Sequence[Any] | None) -> Any:
    """Each excluded item's position. A name that is no candidate's becomes padding."""
    is_traced = ops.is_tensor(excluded) and not ops.has_value(excluded)
    if is_traced and isinstance(candidate_ids, range):
        return excluded  # each id is its own position
    if not ids.are_names(excluded, candidate_ids, _EXCLUDE):
        ids.require_64_bits(excluded, _EXCLUDE)
        return excluded
    if candidate_ids is None:
        raise ids.unnamed_candidates_error(excluded, _EXCLUDE, "the `DotProduct`")
    codes, distinct = ids.numbered(to_host(excluded))
    positions = ids.positions_among(candidate_ids, distinct)
    names = [name for name in distinct if name is not None]
    if names and (positions < 0).all():
        raise ValueError(
            f"None of the ids in `exclude`, such as {ids.listed(names)}, is among the candidates, "
            f"whose ids are {ids.listed(candidate_ids)}, so nothing would be excluded. Ids are "
            "compared as exact text, so spell them the same way in both."
        )
    return positions[codes].reshape(excluded.shape)


def _for_each_query(excluded: Named, rows: Named) -> Any:
    """The excluded positions in the order of the product's rows."""
    our_keys = queries.ids_of(rows)
    their_keys = queries.ids_of(excluded)
    have_indexes = rows.index is not None and excluded.index is not None
    if have_indexes and rows.index.equals(excluded.index):
        return excluded.values  # two columns of one table
    if our_keys is not None and their_keys is not None:
        ours = QueryIds(our_keys, "`queries`")
        return _joined(excluded.values, ours, QueryIds(their_keys, _EXCLUDE))
    if excluded.keys is not None:
        if len(excluded.keys) and not queries.are_row_numbers(excluded.keys):
            raise queries.mixed_error(QueryIds(excluded.keys, _EXCLUDE), "`queries`")
        row_numbers = QueryIds(np.arange(rows.shape[0]), "`queries`")
        return _joined(excluded.values, row_numbers, QueryIds(excluded.keys, _EXCLUDE))
    if queries.are_shuffled_row_numbers(excluded.index):
        raise queries.mixed_error(QueryIds(excluded.index.to_numpy(), _EXCLUDE), "`queries`")
    frames.row_orders({"`queries`": rows.index, _EXCLUDE: excluded.index})  # raises if ambiguous
    return excluded.values


def _joined(excluded: Any, ours: QueryIds, theirs: QueryIds) -> Any:
    """A query that `exclude` lacks has the row -1, which picks an empty list added at the end."""
    if theirs.canonical == ours.canonical:
        return excluded
    rows = theirs.rows_of(ours)
    if (rows < 0).all() and _are_spelt_differently(ours, theirs):
        raise queries.nothing_in_common_error(ours, theirs)
    if isinstance(excluded, Ragged):
        return Ragged(excluded.values, np.append(excluded.lengths, 0))[rows]
    empty_row = np.full((1, *excluded.shape[1:]), PADDING)
    return np.concatenate([excluded, empty_row])[rows]


def _are_spelt_differently(ours: QueryIds, theirs: QueryIds) -> bool:
    """Tells ids of another kind from a batch of new users, for whom nothing is to be excluded."""
    if not len(ours) or not len(theirs):
        return False
    share_a_type = set(map(type, ours.canonical)) & set(map(type, theirs.canonical))
    return not share_a_type or ids.near_miss(ours.keys, theirs.keys) is not None


class AnswersLeft:
    """Notices an `exclude` that rules out every right answer of a whole test set.

    That happens when it lists all the known items, the held-out ones included. Every metric would
    then be 0. A single batch may well have no answer left, so `require_one` comes after the last.
    """

    def __init__(self) -> None:
        self._has_answers = False
        self._has_one_left = False

    def add(self, inputs: Inputs) -> None:
        """Looks through a batch, until it finds an answer that is not excluded."""
        has_labels = inputs.y_true is not None or inputs.relevant is not None
        if not has_labels or inputs.exclude is None or inputs.keeps_relevant:
            self._has_one_left = True
        if self._has_one_left:
            return
        is_one_row = len(inputs.y_pred.shape) == 1
        parts = [inputs] if is_one_row else map(inputs.select, pieces([inputs], _SAMPLES_AT_ONCE))
        for part in parts:
            is_excluded = _are_answers_excluded(part)
            self._has_answers |= is_excluded.size > 0
            if not is_excluded.all():
                self._has_one_left = True
                return

    def require_one(self) -> None:
        if self._has_answers and not self._has_one_left:
            raise ValueError(
                "`exclude` holds every right answer, so none of them could be found. Leave the "
                "answers out of `exclude`, or pass `DotProduct(..., keep_relevant=True)`, which "
                "never excludes a query's own answers."
            )


def _are_answers_excluded(inputs: Inputs) -> np.ndarray:
    """For each right answer of each row, whether that row's `exclude` lists it."""
    rows = math.prod(inputs.y_pred.shape[:-1])
    items = inputs.shape_of_scores()[-1]

    def as_matrix(x: Any) -> np.ndarray:
        return to_host(padded(x)).reshape(rows, -1)

    labels = as_matrix(inputs.y_true if inputs.relevant is None else inputs.relevant)
    if inputs.relevant is None and labels.shape[1] > 1:  # a weight for each item
        is_answer = labels > 0
        labels = np.broadcast_to(np.arange(items), labels.shape)
    else:
        is_answer = (labels >= 0) & (labels < items)
    if inputs.grades is not None:
        is_answer &= as_matrix(inputs.grades) > 0
    # With an offset for each row, one search compares each answer with its own row's exclusions.
    offsets = np.arange(rows)[:, None] * (items + 1)
    return np.isin((labels + offsets)[is_answer], as_matrix(inputs.exclude) + offsets)
