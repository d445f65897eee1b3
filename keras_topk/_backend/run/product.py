"""Computes the scores of a `DotProduct`, a piece of the rows at a time.

Such a batch holds its queries in `batch.scores`. Each backend loops over pieces of its rows, and
`scored_piece` turns each piece into an ordinary batch. The whole matrix is never stored.
"""

import math
from collections.abc import Callable
from typing import Any

from keras_topk._backend import ops
from keras_topk._backend.kernels import kernel_for
from keras_topk._backend.ops import Tensor

# A piece takes 128 MB, or up to 256 MB where that would leave too few rows for a fast product.
_PIECE_SCORES = 2**25
_MOST_SCORES = 2**26
_PIECE_ROWS = 64
# If the number of rows is unknown while tracing, a short batch is padded to a whole piece.
_MOST_UNKNOWN_ROWS = 256
# In a thinner product, libraries round the last columns unlike the others, which breaks ties.
_THINNEST = 16
_FLOAT32_BITS = 24  # significant ones


def piece_rows(rows: int | None, batch: Any) -> int:
    """Returns the number of rows in a piece, such that the pieces are as even as they can be."""
    # A teacher's scores and their softmax take two more matrices.
    teacher = batch.teacher
    width = batch.candidates.shape[0] if teacher is None else 3 * teacher.candidates.shape[0]
    most = min(max(_PIECE_SCORES // width, _PIECE_ROWS), max(_MOST_SCORES // width, _THINNEST))
    if rows is None:
        return min(most, _MOST_UNKNOWN_ROWS)
    if rows == 0:
        return 1
    pieces = (rows + most - 1) // most
    return (rows + pieces - 1) // pieces


def at_full_precision(batch: Any) -> Any:
    """Returns a batch with the same product, which a device cannot round to TF32 or bfloat16.

    A program may let its matrix products read only the first 11 or 8 bits of each number, and the
    ranking would then depend on the machine. TensorFlow and torch have only a global switch for
    that, which is not ours to touch. So each vector is split into parts that fit in those bits.
    With two parts, and leaving out a term below float32's precision::

        (q1 + q2) . (c1 + c2) = [q1, q1, q2] . [c1, c2, c1]
    """
    if batch.teacher is not None:
        batch = batch._replace(teacher=at_full_precision(batch.teacher))
    if batch.candidates is None:
        return batch
    bits = ops.product_bits(batch.candidates)
    if bits == _FLOAT32_BITS:
        return batch
    queries = _split(ops.cast(batch.scores, ops.float32), bits)
    candidates = _split(batch.candidates, bits)
    pairs = [(i, j) for i in range(len(queries)) for j in range(len(queries) - i)]
    return batch._replace(
        scores=ops.concat([queries[i] for i, _ in pairs], 1),
        candidates=ops.concat([candidates[j] for _, j in pairs], 1),
    )


def _split(x: Tensor, bits: int) -> list[Tensor]:
    """Splits `x` into matrices that add up to it, largest first, with about `bits` bits each."""
    unit = 2 ** (_FLOAT32_BITS - bits)
    parts = []
    for _ in range(_FLOAT32_BITS // bits - 1):
        rounded = (ops.cast(ops.bitcast(x, ops.int32), ops.summed_integer) + unit // 2) & -unit
        parts.append(ops.bitcast(ops.cast(rounded, ops.int32), ops.float32))
        x = x - parts[-1]
    return [*parts, x]


def scored_piece(
    batch: Any, take: Callable[[Tensor], Tensor], is_real: Tensor = None, out: Tensor = None
) -> Any:
    """Returns some rows of a product's batch as an ordinary batch, with their scores.

    Args:
        batch: A batch whose prediction or label is a product.
        take: Picks the piece's rows from a matrix.
        is_real: A column that is False for rows that only pad the last piece. They get weight 0.
        out: A buffer for the scores, on torch.
    """
    by_row = batch._replace(candidates=None, bias=None, product=None, teacher=None)
    piece = by_row._make([None if x is None else take(x) for x in by_row])
    scores = piece.scores
    if batch.candidates is not None:
        scores = _product(ops.cast(scores, ops.float32), batch.candidates, batch.bias, out)
    if batch.product is not None and batch.product.dtype != "float32":
        rounded = ops.cast(scores, ops.float_types[batch.product.dtype])
        scores = ops.cast(kernel_for(rounded).rounded_once(rounded), ops.float32)
    is_valid = None
    if piece.exclude is not None:
        scores, is_valid = _without_excluded(scores, piece.exclude)
    piece = piece._replace(scores=scores, exclude=None, has_valid_exclusions=is_valid)
    if batch.teacher is not None:
        piece = _with_teacher_as_label(piece, scored_piece(batch.teacher, take))
    return piece if is_real is None else _skipping_others(piece, is_real)


def _with_teacher_as_label(piece: Any, teacher: Any) -> Any:
    """Makes the teacher's softmax the label. Like any votes, it is scaled to sum to 1 later."""
    votes = ops.exp(teacher.scores - ops.row_max(teacher.scores))
    if teacher.has_valid_exclusions is not None:
        votes = ops.nan_where(~teacher.has_valid_exclusions, votes)
    piece = piece._replace(votes=votes)
    if teacher.weights is None:
        return piece
    return _skipping_others(piece, ops.as_float(teacher.weights) > 0)  # the teacher's own mask


def _skipping_others(piece: Any, is_kept: Tensor) -> Any:
    """Gives weight 0 to the rows that are not kept."""
    weights = is_kept if piece.weights is None else piece.weights
    return piece._replace(weights=ops.where(is_kept, ops.as_float(weights), 0.0))


def _product(queries: Tensor, candidates: Tensor, bias: Tensor, out: Tensor) -> Tensor:
    if _is_thin(queries) or _is_thin(candidates):
        scores = ops.product(_thickened(queries), _thickened(candidates), None)
        scores = scores[: queries.shape[0], : candidates.shape[0]]
    else:
        scores = ops.product(queries, candidates, out)
    return scores if bias is None else ops.add_to(scores, bias[None])


def _is_thin(x: Tensor) -> bool:
    return isinstance(x.shape[0], int) and 0 < x.shape[0] < _THINNEST


def _thickened(x: Tensor) -> Tensor:
    return ops.concat([x] * _THINNEST, 0)[:_THINNEST] if _is_thin(x) else x


def _without_excluded(scores: Tensor, exclude: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the scores with -inf at the excluded ids, and whether each row's list is valid.

    A valid list holds only ids of candidates, and -1 for padding.
    """
    ids = ops.clip(ops.as_integer(exclude), -1, scores.shape[1] - 1)
    given = ops.as_float(exclude) if ops.is_float(exclude) else ops.as_integer(exclude)
    is_invalid = ops.cast(ids, given.dtype) != given
    if ops.is_float(exclude):
        is_invalid |= given >= ops.first_rounded_id(exclude)
    is_valid = ops.row_sum(ops.cast(is_invalid, ops.float32)) == 0

    # Padding must be written somewhere, so it repeats the row's highest id. A row that excludes
    # nothing writes its first score back where it was.
    highest = ops.row_max(ids)
    columns = ops.where(ids >= 0, ids, ops.maximum(highest, 0))
    value = ops.where(highest >= 0, -math.inf, scores[:, :1])
    return ops.put(scores, columns, value), is_valid
