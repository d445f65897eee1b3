"""`DotProduct`, the scores of a whole catalogue, which are never all in memory at once."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np

from keras_topk import _options
from keras_topk._adapters import exclusions, frames, ids, names
from keras_topk._adapters.by_sample import BySample
from keras_topk._adapters.frames import Named
from keras_topk._adapters.queries import Queries, ids_of
from keras_topk._adapters.stray_columns import require_no_stray_column
from keras_topk._backend import ops
from keras_topk._batch.arrays import as_array, first_leaf, fits, take_samples, to_host
from keras_topk._batch.cells import is_text
from keras_topk._batch.inputs import Inputs, ProductOptions
from keras_topk._batch.ragged import PADDING, mapped

_SCORE_TYPES = ("float32", "bfloat16", "float16")


class DotProduct(BySample):
    """The score of every candidate for every query, without the memory that they would take.

    It stands for the matrix::

        queries @ candidates.T + bias

    Pass it as `y_pred` to rank a whole catalogue from a recommender's embeddings, or to score a
    language model from its hidden states. The metric computes the matrix in float32, a few rows at
    a time. As `y_true` it is a teacher model, and stands for the softmax of its scores.

    It keeps the values that it was given, even if training goes on. For cosine similarity, scale
    the queries and the candidates to length 1 first.

    Args:
        queries: The embeddings of the queries or users, or a model's hidden states, of shape
            `(..., dimensions)`. Each vector is one row. A DataFrame's index names the queries.
        candidates: One embedding for each item or token, of shape `(candidates, dimensions)`. For a
            `Dense` layer this is its kernel, transposed. A DataFrame's index names the items.
        query_ids: An id for each query. The queries are then joined by id to a label such as
            `Relevant({query: [item, ...]})`. Pass `range(n)` if the row numbers are the ids.
        candidate_ids: An id for each candidate. `Relevant` and `exclude` can then list these ids,
            and a relevant id that is not among them counts as missed.
        bias: A value to add to each candidate's scores, of shape `(candidates,)`.
        exclude: The items to rule out for each query, such as those that a user has already seen,
            in any form that `Relevant` takes. If it is given by query id, nothing is excluded for a
            query that it lacks.
        keep_relevant: Whether a query's relevant items stay in the ranking even if `exclude` lists
            them. This is the filtered ranking that is used for knowledge graphs.
        dtype: "float32", or "bfloat16" or "float16" to round the scores as a last layer of that
            type would.

    Example:
        The user has seen item 0, so item 2 comes second among the rest.

        >>> users = [[1.0, 0.0]]
        >>> items = [[1.0, 0.0], [0.8, 0.6], [0.0, 1.0]]
        >>> scores = keras_topk.DotProduct(users, items, exclude=[[0]])
        >>> float(keras_topk.MeanReciprocalRank()([2], scores))
        0.5

        The same, with ids for the user and for the items.

        >>> scores = keras_topk.DotProduct(
        ...     users,
        ...     items,
        ...     query_ids=["ann"],
        ...     candidate_ids=["jazz", "soul", "punk"],
        ...     exclude={"ann": ["jazz"]},
        ... )
        >>> float(keras_topk.MeanReciprocalRank()(keras_topk.Relevant({"ann": ["punk"]}), scores))
        0.5
    """

    _by_sample = ("_queries", "_exclude", "_mask")
    _candidate_ids: Sequence[Any] | None = None
    _exclude_index: Any = None  # of an `exclude` that was paired with unnamed queries by position

    @ops.without_autograph
    def __init__(
        self,
        queries: Any,
        candidates: Any,
        *,
        query_ids: Any = None,
        candidate_ids: Any = None,
        bias: Any = None,
        exclude: Any = None,
        keep_relevant: bool = False,
        dtype: Any = "float32",
    ) -> None:
        self._dtype = _options.choice("dtype", keras.backend.standardize_dtype(dtype), _SCORE_TYPES)
        self._keep_relevant = _options.flag("keep_relevant", keep_relevant) and exclude is not None
        self._was_constructed = True

        queries = _with_ids(frames.read(queries), query_ids, "`queries`", "`query_ids`")
        candidates = frames.read(candidates)
        candidates = _with_ids(candidates, candidate_ids, "`candidates`", "`candidate_ids`")
        bias = _for_each_candidate(frames.read(bias), candidates)
        require_no_stray_column(queries, "`queries`")
        require_no_stray_column(candidates, "`candidates`")
        self._set_queries(names.in_order(queries, candidates.columns, "`queries`"))
        self._set_candidates(candidates, bias)
        self._check_shapes()

        self._exclude = None
        if exclude is not None:
            read = exclusions.read(exclude, queries, self._candidate_ids, self.shape)
            self._exclude = read.positions
            self._exclude_index = read.unmatched_index
        all_names = (self._index, self._keys, self._candidate_ids, self._exclude_index)
        self._has_names = any(x is not None for x in all_names)

    def _set_queries(self, queries: Named) -> None:
        self._queries = ops.snapshot(as_array(queries.values, "queries"))
        self._mask = queries.mask
        self._keys = queries.keys
        self._index = queries.index if queries.keys is None else None

    def _set_candidates(self, candidates: Named, bias: Named) -> None:
        self._candidate_ids = _ids_of_candidates(candidates)
        order = _order_by_number(self._candidate_ids)
        if order is None:
            self._columns = self._candidate_ids
        else:
            # In this order each id is its own position, which a sparse or dense label relies on.
            self._candidate_ids = range(len(order))
            if (order != np.arange(len(order))).any():
                candidates = candidates.select(order)
                bias = bias.select(order) if bias.shape == order.shape else bias
        self._candidates = ops.snapshot(as_array(candidates.values, "candidates"))
        self._bias = None if bias.values is None else ops.snapshot(as_array(bias.values, "bias"))

    def _check_shapes(self) -> None:
        queries = tuple(self._queries.shape)
        candidates = tuple(self._candidates.shape)
        if len(candidates) != 2 or candidates[0] is None or not fits(queries[-1:], candidates[1:]):
            raise ValueError(
                f"`queries` has shape {queries} and `candidates` has shape {candidates}. Pass a "
                "known number of candidates, each a row with as many dimensions as a query has. "
                "For a Dense layer, pass its kernel transposed."
            )
        if self._bias is not None and not fits(tuple(self._bias.shape), candidates[:1]):
            raise ValueError(
                f"`bias` has shape {tuple(self._bias.shape)}. Pass one value for each of the "
                f"{candidates[0]:,} candidates."
            )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the scores: that of the rows, followed by the number of candidates."""
        return (*self._queries.shape[:-1], self._candidates.shape[0])

    def __getitem__(self, samples: Any) -> Self:
        """Selects queries by a slice, by row numbers or by a boolean mask, as of an array."""
        part = super().__getitem__(samples)
        if self._exclude_index is None:
            return part
        return part._replace(_exclude_index=take_samples(self._exclude_index, samples))

    def _require_finite_candidates(self) -> None:
        """Raises for NaN in a candidate, which would make every query's ranking meaningless.

        It reads the values, so it waits for a GPU. In compiled code it does nothing.
        """
        for x in (self._queries, self._candidates):
            if ops.is_tensor(x) and not ops.has_value(x):
                return
        row = _first_row_not_finite(self._candidates)
        cause = "NaN or infinity in its vector"
        if row is None and self._bias is not None:
            row = _first_nan(self._bias)
            cause = "a NaN bias"
        if row is not None:
            name = (
                f"in row {row}" if self._candidate_ids is None else repr(self._candidate_ids[row])
            )
            raise ValueError(
                f"The candidate {name} has {cause}, so no query's scores can be ranked. Correct "
                "that candidate or leave it out. Scaling a vector of zeros to length 1 gives NaN, "
                "and so does training that has diverged."
            )

    def _with_columns(self, order: Sequence[int]) -> Self:
        """The same scores, with the candidates in another order."""
        new_positions = np.append(np.argsort(order), PADDING)  # padding picks the last entry
        exclude = self._exclude
        if exclude is not None:
            exclude = mapped(lambda old: new_positions[to_host(old)], exclude)
        candidate_ids = self._candidate_ids and [self._candidate_ids[i] for i in order]
        return self._replace(
            _candidates=take_samples(self._candidates, order),
            _candidate_ids=candidate_ids,
            _bias=None if self._bias is None else take_samples(self._bias, order),
            _exclude=exclude,
        )

    def _as_inputs(self) -> Inputs:
        """The arrays of these scores, with no label yet."""
        return Inputs(
            y_true=None,
            y_pred=self._queries,
            mask=self._mask,
            candidates=self._candidates,
            bias=self._bias,
            exclude=self._exclude,
            product=ProductOptions(self._keep_relevant, self._dtype),
        )


def require_finite_candidates(*arguments: Any) -> None:
    """Checks the products that an update leaves alone because they are on a GPU.

    This is for calls that read a whole test set, and so wait for the device in any case.
    """
    for x in arguments:
        if isinstance(x, DotProduct) and not ops.is_at_hand(x._candidates):
            x._require_finite_candidates()


def _with_ids(vectors: Named, given: Any, argument: str, ids_argument: str) -> Named:
    """The vectors with the given ids as their keys, and the index of either if it has one."""
    if given is None:
        return vectors
    is_unordered = isinstance(given, set | frozenset | dict) or is_text(given)
    if is_unordered or not np.iterable(given):
        raise ValueError(
            f"{ids_argument} must list an id for each row of {argument}, in their order. Received "
            f"a {type(given).__name__}."
        )
    keys = Named(_as_keys(given, ids_argument), frames.index_of(given))
    if len(vectors.shape) < 2 or not fits(keys.shape, vectors.shape[:1]):
        raise ValueError(
            f"{ids_argument} has shape {keys.shape}, and {argument} has shape {vectors.shape}. "
            f"Pass one id for each entry along the first axis of {argument}."
        )
    vectors, keys = frames.with_rows_matched({argument: vectors, ids_argument: keys})
    index = keys.index if vectors.index is None else vectors.index
    return vectors._replace(index=index, keys=keys.values)


def _for_each_candidate(bias: Named, candidates: Named) -> Named:
    """A Series is joined to `candidate_ids`, unless it is a column of the candidates' own table."""
    is_own_column = bias.index is not None and bias.index.equals(candidates.index)
    if candidates.keys is not None and ids_of(bias) is not None and not is_own_column:
        return Queries(candidates, "`candidate_ids`").join(bias, "`bias`")
    _, bias = frames.with_rows_matched({"`candidates`": candidates, "`bias`": bias})
    return bias


def _as_keys(given: Any, argument: str) -> np.ndarray:
    """The ids as Python objects."""
    series = frames.as_frame(given)
    if hasattr(series, "to_list") and not series.dtype.is_float():
        keys = ids.as_objects(series.to_list())
    elif hasattr(first_leaf(given), "shape"):
        keys = to_host(given)
    else:
        keys = ids.as_objects(given)
    ids.refuse_rounded(keys, argument)
    if keys.dtype.kind == "M":
        keys = keys.astype("datetime64[us]")  # A finer unit would turn into integers.
    return keys.astype(object)


def _ids_of_candidates(candidates: Named) -> list[Any] | None:
    if candidates.keys is not None:
        return candidates.keys.tolist()
    if candidates.index is None:
        return None
    if candidates.index.name is None and frames.is_default(candidates.index):
        return None
    ids.refuse_rounded(np.asarray(candidates.index), "The index of `candidates`")
    return candidates.index.tolist()


def _order_by_number(candidate_ids: Sequence[Any] | None) -> np.ndarray | None:
    """If the ids are the integers from 0 to n - 1 in any order, the order that sorts them."""
    if not candidate_ids or set(map(type, candidate_ids)) != {int}:
        return None
    count = len(candidate_ids)
    if min(candidate_ids) != 0 or max(candidate_ids) != count - 1:
        return None
    numbers = np.array(candidate_ids)
    return numbers.argsort() if np.bincount(numbers).max() == 1 else None


def _first_nan(bias: Any) -> int | None:
    """A bias of -inf is valid: it rules a candidate out."""
    if ops.is_tensor(bias) and not ops.has_value(bias):
        return None
    rows = np.flatnonzero(np.isnan(to_host(bias)))
    return int(rows[0]) if len(rows) else None


def _first_row_not_finite(vectors: Any) -> int | None:
    """Looks at each row's sum first, which needs no copy of a large matrix."""
    with np.errstate(all="ignore"):
        sums = ops.total(vectors, 1) if ops.is_tensor(vectors) else vectors.sum(1)
    if ops.is_tensor(sums) and not ops.has_value(sums):
        return None
    for row in np.flatnonzero(~np.isfinite(to_host(sums))).tolist():
        if not np.isfinite(to_host(vectors[row])).all():  # or else only the sum overflowed
            return row
    return None


if ops.BACKEND == "jax":
    from keras_topk._backend.run.jax import allow_as_argument

    allow_as_argument(
        DotProduct,
        (*DotProduct._by_sample, "_candidates", "_bias"),
        ("_keep_relevant", "_dtype", "_has_names"),
    )
