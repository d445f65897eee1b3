"""Lines labels and predictions up by class, so that later code sees only class positions."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_topk._adapters import names, stray_columns
from keras_topk._adapters.frames import Named
from keras_topk._backend import ops
from keras_topk._backend.ops import Tensor
from keras_topk._batch.arrays import as_array, stacked, to_host
from keras_topk._batch.cells import is_missing
from keras_topk._batch.layout import Layout
from keras_topk._batch.ragged import PADDING

_Y_TRUE = "`y_true`"
_OUT_OF_RANGE = 2**31 - 1  # a class id that makes its row invalid


def are_numbers(class_names: Sequence[Any] | None) -> bool:
    """Whether the classes are named by numbers, so that a numeric label is a name and no id."""
    return bool(class_names) and not any(isinstance(name, str) for name in class_names or ())


class Classes:
    """Matches the classes of labels and predictions by name. The first batch settles their order.

    Args:
        layout: The shapes that the metric accepts.
        ignore: The labels in `ignore_class`, which need not name a class.
        class_names: The user's name for each class, in order, or None.
        reads_on_host: Whether the caller copies every batch to the host anyway. Otherwise a label
            that is on a device stays there, and one that names no class makes its row invalid
            instead of raising.
    """

    def __init__(
        self,
        layout: Layout,
        ignore: Sequence[float],
        class_names: Sequence[Any] | None = None,
        reads_on_host: bool = False,
    ) -> None:
        self.names = class_names
        self._layout = layout
        self._ignore = ignore
        self._reads_on_host = reads_on_host
        self._columns: Sequence[Any] | None = None  # the frames' columns, in the order of classes
        self._numbers = class_names if are_numbers(class_names) else None  # the names, if numbers

    def shown_names(self) -> Sequence[Any] | None:
        """What a result calls the classes: `class_names`, or else the frames' columns."""
        return self._columns if self.names is None and not self._layout.sigmoid else self.names

    def match(self, y_true: Named, models: Mapping[str, Named], weights: Named) -> list[Any]:
        """The labels and then each model's predictions, with the classes in one order.

        Names become class ids. The keys of `models` say what an error should call each model.
        """
        first_name, y_pred = next(iter(models.items()))
        y_true = y_true._replace(values=stacked(y_true.values, fill_missing=True))
        self._refuse_uncounted_votes(y_true, y_pred)
        is_dense = self._is_dense(y_true, y_pred)
        has_dense_numbers = is_dense and not self._names_each_output(y_true)

        # The first of these that has named columns decides the order of the classes.
        matrices = {first_name: y_pred}
        if is_dense:
            matrices[_Y_TRUE] = y_true
        matrices |= models
        if not (self._layout.list_length or self._is_one_sigmoid_output(y_pred)):
            self._require_only_classes(matrices, has_dense_numbers)
            matrices = self._in_one_order(matrices)

        y_true = matrices.get(_Y_TRUE, y_true)
        if has_dense_numbers:
            labels = _as_passed(y_true)
        elif self._is_one_sigmoid_output(y_pred) and y_true.shape[1:] == (2,):
            labels = self._votes_for_no_and_yes(y_true)
        elif _is_relevant(y_true):
            labels = y_true.values._with_ids(lambda ids: self._as_ids(ids, is_padded=True))
        elif y_true.values is None:
            labels = None
        else:
            labels = self._as_ids(_as_passed(y_true), weights=weights)

        predictions = [_as_passed(matrices[name]) for name in models]
        if self._layout.list_length:
            predictions = [self._as_ids(ids, is_padded=True) for ids in predictions]
        return [labels, *predictions]

    def _is_one_sigmoid_output(self, y_pred: Named) -> bool:
        return bool(self._layout.sigmoid) and y_pred.shape[1:] in ((), (1,))

    def _is_dense(self, y_true: Named, y_pred: Named) -> bool:
        """Whether the label has an axis of classes, or of sigmoid outputs, as `y_pred` does."""
        shape = y_true.shape
        if _is_relevant(y_true) or len(shape) != len(y_pred.shape):
            return False
        if self._layout.sigmoid:
            return shape == y_pred.shape and len(shape) > 1 and shape[1] >= 2
        axis = self._layout.axis
        return -len(shape) <= axis < len(shape) and shape[axis] != 1

    def _names_each_output(self, y_true: Named) -> bool:
        """Whether a label for several sigmoid outputs has a word such as "yes" for each."""
        return bool(self._layout.sigmoid) and names.holds_text(y_true.values)

    def _refuse_uncounted_votes(self, y_true: Named, y_pred: Named) -> None:
        """A table of class names is never a table of counts, even if its shape would fit."""
        if _is_relevant(y_true) or self._layout.list_length:
            return
        if self._layout.sigmoid:
            is_table = self._is_one_sigmoid_output(y_pred) and y_true.shape[1:] > (1,)
        else:
            is_table = self._is_dense(y_true, y_pred)
        if not is_table:
            return
        if y_true.columns is None:
            holds_names = names.holds_text(y_true.values)
        else:
            holds_names = stray_columns.is_mostly_names(y_true)
        if holds_names:
            raise ValueError(
                f"`y_true` is a table of text, of shape {y_true.shape}, but a label with several "
                "columns must hold a number for each class. If it holds the class names that "
                "annotators gave, count them with `keras_topk.count_votes(y_true)`."
            )

    def _require_only_classes(self, matrices: Mapping[str, Named], has_dense_numbers: bool) -> None:
        for argument, x in matrices.items():
            if argument == _Y_TRUE and not has_dense_numbers:
                continue
            stray_columns.require_no_text(x, argument)
            if self._layout.columns is not None:
                continue  # A row holds several questions, and each has a sum of its own.
            if argument != _Y_TRUE:  # Votes may be whole in one column and split in another.
                stray_columns.require_no_integer_column(x, argument)
            stray_columns.require_no_row_numbers(x, argument)
            stray_columns.require_nothing_beside_shares(x, argument)

    def _in_one_order(self, matrices: Mapping[str, Named]) -> dict[str, Named]:
        if self._columns is None:
            self._settle_order(matrices)
        ordered = {name: names.in_order(x, self._columns, name) for name, x in matrices.items()}
        moved = [name for name in ordered if ordered[name] is not matrices[name]]
        unnamed = [name for name, x in matrices.items() if x.columns is None]
        if moved and unnamed and self.names is None:
            raise ValueError(
                f"The columns of {moved[0]} are not in the order "
                f"{list(self._columns or ())!s:.200}, and {unnamed[0]} has no names to say which "
                "order it follows. Put the columns in that order, or pass `.to_numpy()` to pair "
                "them by position."
            )
        return ordered

    def _settle_order(self, matrices: Mapping[str, Named]) -> None:
        first = next((x for x in matrices.values() if not names.is_default(x.columns)), None)
        if self._layout.sigmoid:  # The columns are outputs, each of which has two classes.
            self._columns = None if first is None else first.columns
        elif first is None:
            self._columns = self._numbers
        else:
            self._columns = _order_of_columns(first, self.names)
            self._numbers = names.as_numbers(self._columns) or self._numbers

    def _votes_for_no_and_yes(self, votes: Named) -> Any:
        """The two columns of votes for one sigmoid output, with those for "no" first."""
        stray_columns.require_no_text(votes, _Y_TRUE)
        if votes.columns is None:
            return votes.values
        order = names.column_order(votes.columns, self.names or ())
        order = order or names.no_then_yes(votes.columns)
        if order is None:
            raise ValueError(
                f"`y_true` has the columns {list(votes.columns)!s:.200}, which do not say which "
                "votes are for the class that the sigmoid output predicts. Pass two columns named "
                '"no" and "yes", or an array with the votes against that class and then the votes '
                "for it."
            )
        return votes.values[:, order]

    def _as_ids(self, labels: Any, is_padded: bool = False, weights: Named | None = None) -> Any:
        """Class ids, for labels that may be names. Padding and ignored labels stay as they are."""
        kept = [*self._ignore, PADDING] if is_padded else list(self._ignore)
        if names.holds_text(labels):
            return self._ids_of_text(labels, kept, weights)
        numbers = self._numbers
        if numbers is None or numbers == list(range(len(numbers))):
            return labels
        if ambiguous := {*numbers, *range(len(numbers))}.intersection(self._ignore):
            raise ValueError(
                f"The classes are called {list(numbers)!s:.200}, so {ambiguous.pop()} in "
                "`ignore_class` could be a name or a position. Give those rows a `sample_weight` "
                "of 0 instead."
            )
        labels = as_array(labels, "y_true")
        if self._reads_on_host or ops.is_at_hand(labels):
            return _ids_on_host(to_host(labels), [numbers], kept, weights)
        return _ids_on_device(labels, numbers, kept)

    def _ids_of_text(self, labels: Any, kept: Sequence[float], weights: Named | None) -> Any:
        labels = names.as_labels(labels, "y_true")
        if any(isinstance(label, list | tuple | np.ndarray) for label in labels.flat):
            raise ValueError(
                "`y_true` holds lists of names that differ in length. If each lists the votes for "
                "one sample, count them with `keras_topk.count_votes(y_true)`. If they are "
                "sequences, pad them and give the padding a `sample_weight` of 0."
            )
        if (shown := self.shown_names()) is None:
            raise ValueError(
                "`y_true` holds class names, but nothing says which column of `y_pred` each one "
                "is. Map the names to integer ids, or pass `y_pred` as a DataFrame with the names "
                "as its columns. A report, `compare` and `ByClass` also take `class_names`."
            )
        name_lists = [shown, self._columns] if self._columns else [shown]
        return _ids_on_host(labels, name_lists, kept, weights)


def _is_relevant(y_true: Named) -> bool:
    """Whether the label is a `Relevant`, which this module cannot import without a cycle."""
    return hasattr(y_true.values, "_with_ids")


def _as_passed(x: Named) -> Any:
    """The values, with their axes in the order that the user gave."""
    return x.values.T if x.is_transposed else x.values


def _order_of_columns(x: Named, class_names: Sequence[Any] | None) -> Sequence[Any]:
    """The columns of `x` in the order of the classes.

    `class_names` gives that order if it holds the same names. If it holds other names, it only
    renames the columns. Columns that are numbered from 0 are put in the order of their numbers.
    """
    columns = x.columns
    if class_names is not None and len(class_names) == len(columns):
        if (positions := names.column_order(columns, class_names)) is not None:
            return [columns[i] for i in positions]
        if names.share_a_name_elsewhere(columns, class_names):
            raise ValueError(
                f"The columns {list(columns)!s:.200} match `class_names`, "
                f"{list(class_names)!s:.200}, only in part. Give both the same names."
            )
    is_frame = isinstance(x.values, np.ndarray)
    positions = names.column_order(columns, range(len(columns))) if is_frame else None
    return columns if positions is None else [columns[i] for i in positions]


def _ids_on_host(
    labels: np.ndarray,
    name_lists: Sequence[Sequence[Any]],
    kept: Sequence[float],
    weights: Named | None,
) -> np.ndarray:
    """Each label's class id. A label that names no class raises, unless its row is skipped."""
    ids = names.find_labels(labels, name_lists)
    unmatched = ids < 0
    is_absent = np.zeros(labels.shape, bool)
    is_absent[unmatched] = [is_missing(label) for label in labels[unmatched].tolist()]
    labels = np.where(is_absent, np.nan, labels) if labels.dtype == object else labels
    is_kept = np.isin(labels, np.array(kept, object))
    if any(map(is_missing, kept)) and is_absent.any():
        is_kept |= is_absent
        ids = ids.astype(float)

    is_unknown = unmatched & ~is_kept
    if weights is not None and weights.values is not None and weights.shape == labels.shape:
        is_unknown &= to_host(weights.values) != 0
    if is_unknown.any():
        raise _unknown_label(labels[is_unknown].tolist()[0], name_lists[0])
    ids[is_kept] = labels[is_kept]
    return ids


def _unknown_label(label: Any, class_names: Sequence[Any]) -> ValueError:
    if is_missing(label):
        return ValueError(
            'A label in `y_true` is missing. To skip such rows, pass `ignore_class=float("nan")`.'
        )
    count = list(class_names).count(label)
    return ValueError(
        f"The label {label!r} is the name of {count or 'none'} of the classes, which are "
        f"{list(class_names)!s:.200}. Correct it, or give its row a `sample_weight` of 0. If the "
        "labels are positions, pass `y_pred` as an array, and any `class_names` as text."
    )


def _ids_on_device(labels: Tensor, numbers: Sequence[Any], kept: Sequence[float]) -> Tensor:
    """Each label's class id, without reading the labels, so it works in a compiled step too.

    It cannot raise, so a label that names no class gets an id that is out of range.
    """
    labels = keras.ops.convert_to_tensor(labels)
    has_fractions = any(number % 1 for number in numbers)
    labels = (
        ops.as_float(labels) if has_fractions or ops.is_float(labels) else ops.as_integer(labels)
    )
    known = keras.ops.convert_to_tensor([list(numbers)], labels.dtype)
    flat = ops.reshape(labels, (1, -1))
    is_named, positions = ops.find(known, flat)
    ids = ops.where(is_named, ops.cast(positions, flat.dtype), _OUT_OF_RANGE)
    for label in kept:
        if not is_missing(label):
            ids = ops.where(flat == label, flat, ids)
        elif ops.is_float(flat):
            ids = ops.where(ops.isnan(flat), flat, ids)
    return ops.reshape(ids, ops.shape(labels))
