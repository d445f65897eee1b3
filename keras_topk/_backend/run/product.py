"""A batch whose scores are a product: `batch.scores` holds its queries until a piece is scored."""

import math
from collections.abc import Callable
from typing import Any

from keras_topk._backend import ops
from keras_topk._backend.kernels import kernel_for
from keras_topk._backend.ops import Tensor

# A piece takes 128 MB, or up to 256 MB where that leaves too few rows for a fast product.
_PIECE_SCORES, _MOST_SCORES, _PIECE_ROWS = 2**25, 2**26, 64
# In a thinner product, libraries round the last columns unlike the others, which breaks ties.
_THINNEST = 16


def piece_rows(rows: int | None, batch: Any) -> int:
    """So that the pieces are as even as they can be. A teacher's scores take two more matrices."""
    teacher = batch.teacher
    width = batch.candidates.shape[0] if teacher is None else 3 * teacher.candidates.shape[0]
    most = min(max(_PIECE_SCORES // width, _PIECE_ROWS), max(_MOST_SCORES // width, _THINNEST))
    if rows is None:
        return min(most, 256)
    return -(-rows // -(-rows // most)) if rows else 1


def scored_piece(
    batch: Any, take: Callable[[Tensor], Tensor], is_real: Tensor = None, out: Tensor = None
) -> Any:
    """An ordinary batch of the rows that `take` picks. Those that are not real get weight 0."""
    rows = batch._replace(candidates=None, bias=None, product=None, teacher=None)
    piece = rows._make([None if x is None else take(x) for x in rows])
    scores, is_valid = piece.scores, None
    if batch.candidates is not None:
        scores = _product(ops.cast(scores, ops.float32), batch.candidates, batch.bias, out)
    if batch.product is not None and batch.product.dtype != "float32":
        rounded = ops.cast(scores, ops.float_types[batch.product.dtype])
        scores = ops.cast(kernel_for(rounded).rounded_once(rounded), ops.float32)
    if piece.exclude is not None:
        scores, is_valid = _without(scores, piece.exclude)
    piece = piece._replace(scores=scores, exclude=None, has_valid_exclusions=is_valid)
    if batch.teacher is None:
        return _only(piece, is_real)
    teacher = scored_piece(batch.teacher, take)
    votes = ops.exp(teacher.scores - ops.row_max(teacher.scores))
    if teacher.has_valid_exclusions is not None:
        votes = ops.nan_where(~teacher.has_valid_exclusions, votes)
    is_unmasked = None if teacher.weights is None else ops.as_float(teacher.weights) > 0
    return _only(_only(piece._replace(votes=votes), is_unmasked), is_real)


def _only(piece: Any, is_kept: Tensor) -> Any:
    if is_kept is None:
        return piece
    weights = is_kept if piece.weights is None else piece.weights
    return piece._replace(weights=ops.where(is_kept, ops.as_float(weights), 0.0))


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
