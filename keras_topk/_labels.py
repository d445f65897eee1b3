"""What a label says about its row: which classes lead, and whether the row counts."""

import math
from typing import Any, NamedTuple

from keras_topk._backends import Tensor, ops
from keras_topk._inputs import Batch
from keras_topk._kernels import kernel


class Label(NamedTuple):
    """Either `ids`, always safe to index with, or `votes` with their `top` key."""

    valid: Tensor
    skipped: Tensor | None
    ids: Tensor | None = None
    votes: Tensor | None = None
    top: Tensor | None = None


def at(x: Tensor, key: Tensor) -> Tensor:
    """Flags the entries of `x` that have their row's `key`."""
    return kernel.equal(kernel.keys(x), key)


def read_ids(ids: Tensor, classes: Any, ignore: tuple[int, ...] = ()) -> Label:
    ids = ops.cast(ids, ops.wide if ops.is_float(ids) else ops.int64)
    safe = ops.clip(ops.cast(ids, ops.int64), 0, classes - 1)
    skipped = None
    for class_id in ignore:
        skipped = ids == class_id if skipped is None else skipped | (ids == class_id)
    return Label(ops.cast(safe, ids.dtype) == ids, skipped, safe)


def read_votes(votes: Tensor, ignore: tuple[int, ...] = ()) -> Label:
    keys = kernel.keys(votes)
    top, bottom = kernel.reduce(largest=[keys], smallest=[keys])
    valid = kernel.is_below_infinity(top) & (bottom >= 0)
    skipped = valid & (top == 0)
    columns = [votes[:, class_id : class_id + 1] for class_id in ignore if class_id >= 0]
    if columns:
        (leaders,) = kernel.reduce([at(votes, top)])
        ignored_leaders = ops.cast(ops.row_sum(at(ops.concat(columns, 1), top)), ops.float32)
        skipped |= (ignored_leaders == leaders) & (top > 0) & ~kernel.is_nan(top)
    return Label(valid, skipped, None, votes, top)


def _id_limit(x: Tensor) -> float:
    """Where the type of `x` starts to round neighbouring ids together."""
    if not ops.is_float(x):
        return math.inf
    return {8: 2**53, 4: 2**24}.get(ops.item_size(x), 2**8 if "bfloat" in str(x.dtype) else 2**11)


def read(batch: Batch, ignore: tuple[int, ...], from_sorted_ids: bool = False) -> Label | None:
    if batch.votes is not None:
        return read_votes(batch.votes, ignore)
    if batch.ids is None:
        return None
    if from_sorted_ids:
        limit = min(_id_limit(batch.ids), _id_limit(batch.scores), 2**63)
        return read_ids(batch.ids, limit, ignore)
    return read_ids(batch.ids, ops.width(batch.scores), ignore)
