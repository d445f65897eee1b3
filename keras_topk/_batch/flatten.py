"""Reshapes `Inputs`, whose shapes `Layout` has checked, into a `Batch` of matrices."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_topk._backend import ops
from keras_topk._backend.ops import Size, Tensor
from keras_topk._batch.arrays import fits, without
from keras_topk._batch.inputs import LISTS, Batch, Inputs
from keras_topk._batch.ragged import PADDING


def to_batch(inputs: Inputs, axis: int, is_dense: bool) -> Batch:
    """One line for each row.

    Args:
        inputs: Tensors in the user's shapes.
        axis: The axis of `y_pred` that holds the classes, counted from 0.
        is_dense: Whether `y_true` has a weight for each class. Otherwise it holds class ids.
    """
    sizes = tuple(ops.shape(inputs.y_pred))
    scores = _as_matrix(inputs.y_pred, axis, sizes[axis])
    if inputs.candidates is not None:
        sizes = (*sizes[:-1], inputs.candidates.shape[0])  # of the scores, and not of the queries

    ids = None
    votes = None
    if is_dense:
        votes = _as_matrix(require_shape(inputs.y_true, sizes, "y_true"), axis, sizes[axis])
    elif inputs.y_true is not None:
        ids = _class_ids(inputs.y_true, sizes, axis)
    weights, class_mask = _weights_and_class_mask(inputs, sizes, axis)
    batch = Batch(scores, ids=ids, votes=votes, weights=weights, class_mask=class_mask)

    if inputs.groups is not None:
        batch = batch._replace(groups=_as_column(inputs.groups, "`groups`", inputs.y_pred, axis))
    if inputs.own_scores is not None:
        own_scores = require_shape(inputs.own_scores, ops.shape(scores)[:1], "fn_output")
        batch = batch._replace(own_scores=ops.as_column(own_scores))
    if inputs.relevant is not None or inputs.has_product:
        batch = _with_lists_and_products(batch, inputs, without(sizes, axis))
    return batch


def require_shape(x: Tensor, expected: Sequence[Size], name: str) -> Tensor:
    """Checks at run time the sizes that TensorFlow did not know when it traced the step."""
    if not any(map(ops.is_tensor, (*ops.shape(x), *expected))):
        return x
    # XLA drops assertions, and Grappler drops a reshape that looks idle. A size of -1 fails in
    # both, and the error then shows the name of this scope.
    with keras.name_scope(f"{name}_has_the_wrong_shape"):
        sizes = ops.stack(ops.shape(x))
        sizes = ops.where(sizes == ops.stack(expected), sizes, -1)
        return ops.reshape(ops.broadcast_to(x, sizes), expected)


def axes_over_rows(shape: Sequence[Any], name: str, rows: Sequence[Any], axis: int) -> list[int]:
    """For an argument such as the weights: which of its axes line up with the rows' first axes.

    Its other axes have length 1, as in weights of shape (samples, 1).
    """
    axes = list(range(len(shape)))
    if len(shape) == len(rows) + 1 and shape[axis] == 1:
        del axes[axis]
    while len(axes) > len(rows) and shape[axes[-1]] == 1:
        axes.pop()
    if not fits([None if shape[i] == 1 else shape[i] for i in axes], rows[: len(axes)]):
        raise ValueError(
            f"{name} has shape {tuple(shape)}, but the rows of `y_pred` have shape {tuple(rows)}. "
            "Pass one value for each sample, or one for each row."
        )
    return axes


def masks_classes(mask: Tensor, rank: int, axis: int) -> bool:
    """Whether a mask has an entry for each class, as from a masked softmax, or for each row."""
    return len(mask.shape) == rank and mask.shape[axis] != 1


def _as_matrix(x: Tensor, axis: int, columns: Size) -> Tensor:
    rank = len(x.shape)
    if axis != rank - 1:
        x = ops.moveaxis(x, axis, -1)
    return x if rank == 2 and x.shape[1] is not None else ops.reshape(x, (-1, columns))


def _as_column(x: Tensor, name: str, y_pred: Tensor, axis: int) -> Tensor:
    """One value for each row, from one value for each sample or each row."""
    rows = without(tuple(y_pred.shape), axis)
    sizes = ops.shape(x)
    axes = axes_over_rows(tuple(x.shape), name, rows, axis)
    x = ops.reshape(x, (*[sizes[i] for i in axes], *[1] * (len(rows) - len(axes))))
    return ops.as_column(ops.broadcast_to(x, without(ops.shape(y_pred), axis)))


def _class_ids(y_true: Tensor, sizes: tuple[Size, ...], axis: int) -> Tensor:
    class_axis = (1,) if len(y_true.shape) == len(sizes) else ()
    expected = (*sizes[:axis], *class_axis, *sizes[axis + 1 :])
    return ops.as_column(require_shape(y_true, expected, "y_true"))


def _weights_and_class_mask(
    inputs: Inputs, sizes: tuple[Size, ...], axis: int
) -> tuple[Tensor | None, Tensor | None]:
    """A masked row gets the weight 0, and so does a row whose classes are all masked."""
    weights = inputs.weights
    if weights is not None:
        weights = _as_column(weights, "`sample_weight`", inputs.y_pred, axis)
    if inputs.mask is None:
        return weights, None
    mask = ops.cast(inputs.mask, ops.float32)
    class_mask = None
    if masks_classes(mask, len(sizes), axis):
        class_mask = _as_matrix(ops.broadcast_to(mask, sizes), axis, sizes[axis]) > 0
        mask = ops.total(mask, axis)
    is_kept = _as_column(mask, "The mask of `y_pred`", inputs.y_pred, axis) > 0
    if weights is None:
        return is_kept, class_mask
    return ops.where(is_kept, ops.as_float(weights), 0.0), class_mask


def _with_lists_and_products(batch: Batch, inputs: Inputs, rows: tuple[Size, ...]) -> Batch:
    """Adds the parts of a `Relevant`, of a `DotProduct`, and of a teacher."""
    batch = batch._replace(
        **{field: _as_lists(getattr(inputs, field), rows) for field in LISTS},
        candidates=_as_float32(inputs.candidates),
        bias=_as_float32(inputs.bias),
        product=inputs.product,
    )
    if (teacher := inputs.teacher) is not None:
        queries = require_shape(teacher.y_pred, (*rows, ops.shape(teacher.y_pred)[-1]), "y_true")
        of_teacher = to_batch(teacher._replace(y_pred=queries), len(rows), is_dense=False)
        batch = batch._replace(teacher=of_teacher)
    if inputs.keeps_relevant and (inputs.y_true is not None or inputs.relevant is not None):
        batch = batch._replace(exclude=_exclude_without_answers(batch))
    return batch


def _as_float32(x: Tensor | None) -> Tensor | None:
    return None if x is None else ops.cast(x, ops.float32)


def _as_lists(x: Tensor | None, rows: Sequence[Size]) -> Tensor | None:
    if x is None:
        return None
    length = ops.shape(x)[-1]
    return _as_matrix(require_shape(x, (*rows, length), "ids"), len(rows), length)


def _exclude_without_answers(batch: Batch) -> Tensor:
    """For keep_relevant=True: `exclude`, with padding in place of the row's own right answers."""
    ids = ops.as_integer(batch.exclude)
    if batch.votes is not None:
        votes = ops.take(batch.votes, ops.clip(ids, 0, ops.width(batch.votes) - 1))
        is_answer = ops.comparable(votes) > 0
    else:
        answers = ops.as_integer(batch.ids if batch.relevant is None else batch.relevant)
        if batch.grades is not None:
            answers = ops.where(ops.as_float(batch.grades) > 0, answers, PADDING)
        is_answer, _ = ops.find(answers, ids)
    return ops.where(is_answer, -ops.ones_like(batch.exclude), batch.exclude)
