"""Classes that go by name. Names beat positions, and a conflict is never silent."""

import contextlib
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_topk._frames import Table, as_text, has_names, read, with_classes_last, with_rows_matched


def _key(name: Any) -> int | str:
    """A class's number if its name is one, so that 1, 1.0, "1" and True are the same class."""
    text = {"False": "0", "True": "1"}.get(str(name), str(name))
    with contextlib.suppress(ValueError):
        return int(text.removesuffix(".0"))
    return text


def _keys(names: Any) -> list[Any]:
    return [] if names is None else list(map(_key, names))


def holds_names(labels: Any) -> bool:
    """Whether the first label is text."""
    while isinstance(labels, list | tuple) and labels:
        labels = labels[0]
    if isinstance(labels, np.ndarray) and labels.size:
        labels = labels.flat[0]
    return isinstance(labels, str | bytes)


def in_class_order(table: Table, order: Sequence[Any] | None, name: str) -> Any:
    """The values in the shape that was passed, with the classes in `order` if it names them."""
    values = _reordered(table, order, name)
    return values.T if table.is_turned else values


def _reordered(table: Table, order: Sequence[Any] | None, name: str) -> Any:
    given, wanted = _keys(table.columns), _keys(order)
    if given == wanted or len(given) != len(wanted):
        return table.values
    place = {key: index for index, key in enumerate(given)}
    if Counter(given) == Counter(wanted):
        if len(place) < len(given):
            raise ValueError(
                "The frames have the same column names in another order, but some names repeat, "
                "so they cannot be matched. Put the columns in one order."
            )
        return table.values[..., [place[key] for key in wanted]]
    folded = [sorted(str(key).strip().casefold() for key in keys) for keys in (given, wanted)]
    if folded[0] == folded[1] or any(place.get(key, i) != i for i, key in enumerate(wanted)):
        how = "but for case or spaces" if folded[0] == folded[1] else "only in part"
        warnings.warn(
            f"The columns of {name}, {given!s:.200}, match the classes {wanted!s:.200} {how}, so "
            "they are read by position. Give them the same names to match them by name.",
            stacklevel=2,
        )
    return table.values


class Classes:
    """The classes' `names` and `order`, from `class_names` or else from the frames' columns."""

    def __init__(self, class_names: Sequence[str] | None, y_true: Table, y_pred: Table) -> None:
        is_dense = y_true.shape == y_pred.shape
        sides = [y_pred.columns, y_true.columns] if is_dense else [y_pred.columns]
        columns = next((list(map(str, x)) for x in sides if x is not None), None)
        self.order = class_names
        if columns is not None and Counter(_keys(columns)) != Counter(_keys(class_names)):
            self.order = _by_number(columns, sides, not holds_names(y_true.values))
        self.names = self.order if class_names is None else class_names

    def numbers(self) -> list[int]:
        """The names as numbers, if that is what they all are and they are not the ids; else []."""
        keys = _keys(self.names)
        are_numbers = all(isinstance(key, int) for key in keys)
        return keys if are_numbers and keys != list(range(len(keys))) else []

    def warn_of_two_readings(self, chosen: str) -> None:
        warnings.warn(
            f"The classes are called {self.names!s:.200}, so the numbers in `y_true` could be "
            f"names or positions from 0. They are read as {chosen}. Pass the labels as text to "
            "mean names, or `y_pred` as an array with other class names to mean positions.",
            stacklevel=2,
        )

    def labels(self, y_true: Table) -> Any:
        """Class ids for labels that are names; other labels with their columns in order."""
        if not holds_names(y_true.values):
            return in_class_order(y_true, self.order, "`y_true`")
        if self.names is None:
            raise ValueError(
                "`y_true` holds class names. Map them to integer ids, or pass `y_pred` as a "
                "DataFrame with those columns. Pass `class_names` instead where there is one."
            )
        labels = np.asarray(y_true.values, object)
        counts, ids = Counter(self.names), {name: i for i, name in enumerate(self.names)}
        id_of = {label: ids.get(as_text(label)) for label in labels.flat}
        for name in map(as_text, id_of):
            if counts[name] != 1:
                raise ValueError(
                    f"The label {name!r} is the name of {counts[name] or 'none'} of the classes, "
                    f"which are {self.names!s:.200}. Correct it, or pass class ids."
                )
        return np.array([id_of[label] for label in labels.flat]).reshape(labels.shape)


def _by_number(columns: list[str], sides: Sequence[Any], labels_are_numbers: bool) -> list[str]:
    """Columns that are called 0, 1, 2, ... in another order go by those numbers."""
    keys = _keys(columns)
    if keys == list(range(len(keys))) or Counter(keys) != Counter(range(len(keys))):
        return columns
    # Beside an array of the same shape, nothing says which order that array has.
    is_by_name = all(Counter(_keys(side)) == Counter(keys) for side in sides)
    if len(sides) == 1 and labels_are_numbers:
        warnings.warn(
            f"The columns of `y_pred` are {columns!s:.200}, so a class id could be a column's name "
            "or its position. It is read as the name. Sort the columns to confirm that, or pass "
            "`.to_numpy()` to mean positions.",
            stacklevel=2,
        )
    elif not is_by_name:
        warnings.warn(
            f"A frame has the columns {columns!s:.200}, which are out of order, and the other "
            "argument does not have those names, so the classes are paired by position. Sort the "
            "columns if they are class ids, or pass `.to_numpy()` to confirm the positions.",
            stacklevel=2,
        )
    return sorted(columns, key=_key) if is_by_name else columns


def yes_or_no_labels(y_true: Table, y_pred: Table) -> Any:
    """A sigmoid model's labels: in the order of its outputs, or as the votes for no and yes."""
    if y_true.columns is None or y_true.shape == y_pred.shape:
        return in_class_order(y_true, y_pred.columns, "`y_true`")
    is_reversed = _keys(str(x).capitalize() for x in y_true.columns) in ([1, 0], ["Yes", "No"])
    return y_true.values[:, ::-1] if is_reversed else y_true.values


def matched(
    arguments: Mapping[str, Any], axis: int, class_names: Sequence[str] | None, is_sigmoid: bool
) -> list[Any]:
    """The values of `y_true`, `y_pred` and then any others, with their names lined up."""
    y_true, y_pred, *_ = arguments.values()
    if not (any(map(has_names, arguments.values())) or holds_names(y_true)):
        return list(arguments.values())
    rank = 0 if is_sigmoid else len(read(y_pred).shape)
    tables = {
        name: with_classes_last(x, axis, rank if place < 2 else 0)
        for place, (name, x) in enumerate(arguments.items())
    }
    true, predicted, *others = with_rows_matched(tables).values()
    if is_sigmoid:
        return [yes_or_no_labels(true, predicted), predicted.values, *(x.values for x in others)]
    classes = Classes(class_names, true, predicted)
    numbers = classes.numbers() if predicted.columns is not None else []
    may_be_names = (
        numbers and isinstance(true.values, list | np.ndarray) and not holds_names(true.values)
    )
    if may_be_names and true.shape != predicted.shape and np.isin(true.values, numbers).all():
        classes.warn_of_two_readings("positions")
    scores = in_class_order(predicted, classes.order, "`y_pred`")
    return [classes.labels(true), scores, *(x.values for x in others)]
