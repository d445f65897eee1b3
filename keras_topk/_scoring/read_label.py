"""Reads a batch's label as a `Label`, and finds the rows that it skips or makes invalid."""

import math
from collections.abc import Iterable

from keras_topk._backend import ops
from keras_topk._backend.kernels import Span, kernel_for
from keras_topk._backend.ops import Size, Tensor
from keras_topk._batch.inputs import Batch
from keras_topk._batch.layout import SHARE_ROUNDING, Layout
from keras_topk._batch.ragged import MISSING, PADDING
from keras_topk._options import Ignored
from keras_topk._scoring.labels import ClassId, Label, RelevantIds, Votes
from keras_topk._scoring.rows import all_of, any_of


def read_label(batch: Batch, layout: Layout, ignore: Ignored, as_items: bool) -> Label:
    """The label, in whichever form the batch has it.

    Args:
        batch: The flat rows.
        layout: Says whether the predictions are scores or lists of ids.
        ignore: The values of `ignore_class`.
        as_items: Whether every class with weight is relevant, as for recall. An ignored class
            then only loses its own weight, and its row still counts.
    """
    if batch.votes is not None:
        return _read_votes(batch.votes, batch.class_mask, ignore, as_items)
    if batch.relevant is not None:
        return _read_relevant(batch, layout, ignore)
    if batch.ids is not None:
        return _read_class_ids(batch.ids, batch, layout, ignore)
    return Label()


def read_ids(ids: Tensor, count: Size, ignore: Ignored = ()) -> ClassId:
    """Valid ids are whole numbers from 0 to below `count`, and too small to have been rounded."""
    whole = ops.as_integer(ids)
    largest = 2 ** (8 * ops.item_size(whole) - 1) - 1
    safe = ops.clip(whole, 0, largest if count is math.inf else count - 1)
    given = ops.as_float(ids) if ops.is_float(ids) else whole
    is_valid = ops.cast(safe, given.dtype) == given
    is_skipped = _is_among(given, [i for i in ignore if abs(i) <= largest])
    if ops.is_float(ids):
        is_valid &= given < ops.first_rounded_id(ids)
        if _has_nan(ignore):
            is_skipped = any_of(is_skipped, ops.isnan(given))
    return ClassId(safe, is_valid, is_skipped)


def _has_nan(ignore: Ignored) -> bool:
    return any(math.isnan(value) for value in ignore)


def _is_among(x: Tensor, values: Iterable[float]) -> Tensor:
    return any_of(*[x == value for value in values if not math.isnan(value)])


def _count(flags: Tensor) -> Tensor:
    return ops.row_sum(ops.cast(flags, ops.float32))


def _read_class_ids(ids: Tensor, batch: Batch, layout: Layout, ignore: Ignored) -> ClassId:
    if layout.list_length:
        return _read_ids_of_any_size(ids, batch.scores, ignore)
    label = read_ids(ids, ops.width(batch.scores), ignore)
    if batch.class_mask is not None:
        # An id on a masked class skips its row, as a one-hot label would be all zeros there.
        is_masked = label.is_valid & ~ops.take(batch.class_mask, label.ids)
        label.is_skipped = any_of(label.is_skipped, is_masked)
    return label


def _read_ids_of_any_size(ids: Tensor, predicted_ids: Tensor, ignore: Ignored) -> ClassId:
    """For from_sorted_ids=True, where the number of classes is unknown."""
    label = read_ids(ids, ops.first_rounded_id(predicted_ids), ignore)
    if ops.is_float(ids) or ops.is_float(predicted_ids):
        return label
    # Integer ids are only compared with each other, so a huge unsigned one may wrap around.
    return ClassId(ops.as_integer(ids), ops.comparable(ids) >= 0, label.is_skipped)


def _read_votes(given: Tensor, class_mask: Tensor | None, ignore: Ignored, as_items: bool) -> Votes:
    ignored_classes = [int(i) for i in ignore if 0 <= i < 2**31 - 1]
    if as_items and ignored_classes:
        class_mask = all_of(class_mask, ~_is_among(ops.positions(given), ignored_classes))
        ignored_classes = []
    matrix = given if class_mask is None else ops.where(class_mask, ops.as_float(given), 0.0)
    votes = _with_extremes(matrix)

    # Shares such as 1 - p may be a rounding error below 0.
    high = ops.as_float(votes.high)
    lowest_valid = -SHARE_ROUNDING * ops.clip(high, 0.0, 1.0)
    is_valid = (ops.as_float(votes.low) >= lowest_valid) & (high < math.inf)
    is_skipped = is_valid & (high == 0)
    if fillers := [value for value in ignore if not value >= 0]:  # negative values, and NaN
        unmasked = votes if class_mask is None else _with_extremes(given)
        is_skipped |= _is_filled_with(unmasked, fillers)
    votes = votes._replace(low=ops.maximum(votes.low, 0))
    if ignored_classes:
        is_skipped |= _has_only_ignored_true_classes(votes, ignored_classes)
    return Votes(votes, is_valid, is_skipped)


def _with_extremes(matrix: Tensor) -> Span:
    kernel = kernel_for(matrix)
    return kernel.extremes(kernel.rounded_once(matrix))


def _is_filled_with(votes: Span, fillers: list[float]) -> Tensor:
    """Whether a row's label is missing, because every class has the same one of the `fillers`."""
    high = ops.as_float(votes.high)
    is_filled = None
    if (high_is_filler := _is_among(high, fillers)) is not None:
        is_filled = high_is_filler & (ops.as_float(votes.low) == high)
    if _has_nan(tuple(fillers)):
        is_filled = any_of(is_filled, _count(~ops.isnan(ops.as_float(votes.matrix))) == 0)
    return is_filled


def _has_only_ignored_true_classes(votes: Span, ignored_classes: list[int]) -> Tensor:
    of_ignored = ops.concat([votes.matrix[:, i : i + 1] for i in ignored_classes], 1)
    ignored_true_classes = _count(ops.comparable(of_ignored) == votes.high)
    true_classes = kernel_for(votes.matrix).cut(votes, 1).on
    return (ignored_true_classes == true_classes) & (votes.high > 0)


def _read_relevant(batch: Batch, layout: Layout, ignore: Ignored) -> RelevantIds:
    is_by_name = batch.relevant_names is not None
    if is_by_name:  # `relevant` holds columns, and `ignore_class` refers to the user's own ids
        each = read_ids(batch.relevant, math.inf)
        each.is_skipped = _is_among(batch.relevant_names, (PADDING, *ignore))
    else:
        each = _read_class_ids(batch.relevant, batch, layout, (PADDING, *ignore))
    grades = ops.as_float(ops.ones_like(each.ids) if batch.grades is None else batch.grades)
    is_bad = ~(each.is_skipped | (each.is_valid & ops.isfinite(grades)))
    is_valid = _count(is_bad) == 0

    # An entry that is not relevant gets the grade 0, and repeats the row's last relevant id.
    grades = ops.where(each.is_skipped | is_bad, 0.0, ops.maximum(grades, 0.0))
    last_id = ops.row_max(ops.where(grades > 0, each.ids, 0))
    ids = ops.where(grades > 0, each.ids, last_id)
    ids, grades = _sorted_without_repeats(ids, grades, is_graded=batch.grades is not None)

    is_empty = is_valid & (ops.row_max(grades) == 0)
    has_score = ids < MISSING if is_by_name else ops.ones_like(ids) > 0
    return RelevantIds(ids, grades, has_score, is_valid, is_skipped=is_empty)


def _sorted_without_repeats(ids: Tensor, grades: Tensor, is_graded: bool) -> tuple[Tensor, Tensor]:
    """Sorts each row by id. A repeated id keeps its highest grade, and its repeats get 0."""
    if is_graded:
        by_grade = ops.row_argsort(-grades)
        order = ops.take(by_grade, ops.row_argsort(ops.take(ids, by_grade)))
    else:  # every distinct id has the same grade, so one sort is enough
        order = ops.row_argsort(ids)
        grades = ops.broadcast_to(ops.row_max(grades), ops.shape(ids))
    ids = ops.take(ids, order)
    first_is_no_repeat = ops.ones_like(ids[:, :1]) == 0
    is_repeat = ops.concat([first_is_no_repeat, ids[:, 1:] == ids[:, :-1]], 1)
    return ids, ops.where(is_repeat, 0.0, ops.take(grades, order))
