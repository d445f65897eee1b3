"""A batch whose scores are a product: `batch.scores` holds its queries until a piece is scored."""

import math
from collections.abc import Callable
from typing import Any

from keras_topk._backend import ops
from keras_topk._backend.ops import Tensor

# A piece takes 128 MB, or up to 256 MB where that leaves too few rows for a fast product.
_PIECE_SCORES, _MOST_SCORES, _PIECE_ROWS = 2**25, 2**26, 64
# In a thinner product, libraries round the last columns unlike the others, which breaks ties.
_THINNEST = 16


def piece_rows(rows: int | None, candidates: int) -> int:
    """So that the pieces are as even as they can be."""
    most = min(
        max(_PIECE_SCORES // candidates, _PIECE_ROWS), max(_MOST_SCORES // candidates, _THINNEST)
    )
    if rows is None:
        return min(most, 256)
    return -(-rows // -(-rows // most)) if rows else 1


def scored_piece(
    batch: Any, take: Callable[[Tensor], Tensor], is_real: Tensor = None, out: Tensor = None
) -> Any:
    """An ordinary batch of the rows that `take` picks. Those that are not real get weight 0."""
    rows = batch._replace(candidates=None, bias=None)
    piece = rows._make([None if x is None else take(x) for x in rows])
    scores = _product(ops.cast(piece.scores, ops.float32), batch.candidates, batch.bias, out)
    if piece.exclude is not None:
        scores, is_valid = _without(scores, piece.exclude)
        piece = piece._replace(exclude=None, has_valid_exclusions=is_valid)
    if is_real is not None:
        weights = ops.ones_like(scores[:, :1]) if piece.weights is None else piece.weights
        piece = piece._replace(weights=ops.where(is_real, ops.as_float(weights), 0.0))
    return piece._replace(scores=scores)


def _product(queries: Tensor, candidates: Tensor, bias: Tensor, out: Tensor) -> Tensor:
    rows, columns = queries.shape[0], candidates.shape[0]
    if columns >= _THINNEST and not (isinstance(rows, int) and 0 < rows < _THINNEST):
        scores = ops.product(queries, candidates, out)
    else:
        scores = ops.product(_thickened(queries), _thickened(candidates), None)[:rows, :columns]
    return scores if bias is None else ops.add_to(scores, bias[None])


def _thickened(x: Tensor) -> Tensor:
    is_thin = isinstance(x.shape[0], int) and 0 < x.shape[0] < _THINNEST
    return ops.concat([x] * _THINNEST, 0)[:_THINNEST] if is_thin else x


def _without(scores: Tensor, exclude: Tensor) -> tuple[Tensor, Tensor]:
    """The scores with -inf at those ids, and whether each row's are all ids or padding."""
    ids = ops.clip(ops.as_integer(exclude), -1, scores.shape[1] - 1)
    given = ops.as_float(exclude) if ops.is_float(exclude) else ops.as_integer(exclude)
    is_bad = ops.cast(ids, given.dtype) != given
    if ops.is_float(exclude):
        is_bad |= given >= ops.first_rounded_id(exclude)
    is_valid = ops.row_sum(ops.cast(is_bad, ops.float32)) == 0
    # Padding repeats another of the row's ids. With none, it writes the first score back.
    last = ops.row_max(ids)
    value = ops.where(last >= 0, -math.inf, scores[:, :1])
    return ops.put(scores, ops.where(ids >= 0, ids, ops.maximum(last, 0)), value), is_valid
