"""Decides the columns of `count_votes`, and which of them each label is counted in.

Both functions return the classes, and for each label the position of its class, or -1 for no vote.
"""

import numbers
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from keras_topk import _options
from keras_topk._adapters import names
from keras_topk._adapters.frames import as_text
from keras_topk._adapters.vote_tables import VoteTable
from keras_topk._batch.cells import is_missing, is_text

_NO_VOTE = -1
_MOST_CLASS_IDS = 10**7  # as for `num_classes`
_FEWEST_OWN_LABELS = 4  # With fewer, an annotator may well be the only one to use them.


def _cleaned(label: Any) -> Any:
    """Text without outer spaces, a whole number as an int, and None for a missing label."""
    if is_text(label):
        # An accented letter can be stored in two ways that look the same.
        return unicodedata.normalize("NFC", as_text(label)).strip() or None
    if is_missing(label):
        return None
    if not isinstance(label, numbers.Real | np.bool_) or abs(label) == np.inf:
        raise ValueError(
            f"A vote must be a class name or a finite number. Received: {label!r:.100}"
        )
    # A column of integers with a gap is read from a file as floats.
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _is_no_vote(label: Any) -> bool:
    return label is None or names.plain(label) == _NO_VOTE


def given_classes(labels: Sequence[Any], classes: Iterable[Any]) -> tuple[list[Any], np.ndarray]:
    """For the classes that the user listed. A vote for anything else raises."""
    if isinstance(classes, str | dict | set) or not np.iterable(classes):
        raise ValueError(f"`classes` must list the classes in order. Received: {classes!r:.100}")
    columns = _options.name_list("class", classes)
    if repeated := [name for name, count in Counter(columns).items() if count > 1]:
        raise ValueError(f"`classes` lists {repeated[0]!r} more than once. List each class once.")

    cleaned = [_cleaned(label) for label in labels]
    positions = names.find_labels(np.array(cleaned, object), [columns])
    are_ids = names.as_numbers(columns) is None and not (positions >= 0).any()
    for i, label in enumerate(cleaned):
        if positions[i] >= 0 or _is_no_vote(label):
            continue
        if not (are_ids and isinstance(label, int) and 0 <= label < len(columns)):
            raise ValueError(
                f"The vote {labels[i]!r:.100} is not one of `classes`, {columns!s:.200}. Correct "
                "it, add it to `classes`, or replace it with None to leave it out."
            )
        positions[i] = label
    return columns, positions


def found_classes(table: VoteTable, are_ids: bool) -> tuple[Sequence[Any], np.ndarray]:
    """For the classes that occur in the votes, or if the votes `are_ids`, for 0 to the largest."""
    cleaned = [_cleaned(label) for label in table.labels]
    _refuse_scale_through_no_vote(cleaned)
    cleaned = [None if _is_no_vote(label) else label for label in cleaned]
    if are_ids:
        return _class_ids(cleaned)

    # One word in a file's column turns that column's numbers into text, but not those of the next.
    as_number = {x: x for x in cleaned if x is not None and not is_text(x)}
    cleaned = [as_number.get(names.plain(x), x) if is_text(x) else x for x in cleaned]
    columns = _sorted({x for x in cleaned if x is not None}, table.categories)
    _refuse_two_spellings(columns)
    position_of = {label: i for i, label in enumerate(columns)}
    positions = np.array([position_of.get(label, _NO_VOTE) for label in cleaned], int)
    _refuse_stray_column(table, positions, len(columns))
    return columns, positions


def _sorted(labels: set[Any], categories: Sequence[Any]) -> list[Any]:
    """In the order of the table's own categories, or else numbers by value and then text."""
    declared = list(dict.fromkeys(map(_cleaned, categories)))
    if labels <= set(declared):
        return [label for label in declared if label in labels]

    def key(label: Any) -> tuple[bool, Any, str]:
        number = names.plain(label)
        return (True, label, "") if is_text(number) else (False, number, str(label))

    return sorted(labels, key=key)


def _class_ids(labels: Sequence[Any]) -> tuple[range, np.ndarray]:
    for label in labels:
        if label is not None and (label % 1 or not 0 <= label < _MOST_CLASS_IDS):
            raise ValueError(
                f"The vote {label!r} is not a class id, which is a whole number from 0 to "
                f"{_MOST_CLASS_IDS - 1:,}. If it means no vote, replace it with -1. If it names a "
                "class, list the classes in `classes`. If the table holds each class's share "
                "already, pass it as `y_true` without counting it."
            )
    ids = np.array([_NO_VOTE if label is None else label for label in labels], int)
    return range(ids.max(initial=_NO_VOTE) + 1), ids


def _refuse_scale_through_no_vote(labels: Sequence[Any]) -> None:
    """On a scale such as -2 to 2, a -1 is probably a rating, which must not be dropped."""
    plain = [names.plain(label) for label in labels if label is not None]
    negative = {label for label in plain if not is_text(label) and label < 0}
    if _NO_VOTE in negative and len(negative) > 1:
        raise ValueError(
            f"`votes` holds the values {sorted(negative)!s:.100}, so -1 could be a class, or could "
            "mean no vote. List the classes in `classes`, with -1 if it is one."
        )


def _refuse_two_spellings(columns: Sequence[Any]) -> None:
    """`Cat` and `cat` are usually one class, but `A` and `a` may be two."""
    first_spelling: dict[Any, Any] = {}
    for label in columns:
        if (first := first_spelling.setdefault(names.plain(label), label)) != label:
            raise ValueError(
                f"`votes` holds both {first!r} and {label!r}, which could be one class or two. "
                "Pass `classes` with one spelling to count them together, or with both to keep "
                "them apart."
            )


def _refuse_stray_column(table: VoteTable, positions: np.ndarray, class_count: int) -> None:
    """Refuses a column, such as one of ids, that mostly holds values that no other column has."""
    if len(table.annotators) < 2:
        return
    by_annotator = table.label_of_vote.reshape(len(table.annotators), table.rows)
    # The first bin counts the cells without a vote.
    counts = np.array(
        [np.bincount(positions[x] + 1, minlength=class_count + 1)[1:] for x in by_annotator]
    )
    own_counts = np.where(np.count_nonzero(counts, axis=0) == 1, counts, 0)
    has_many_own_labels = np.count_nonzero(own_counts, axis=1) >= _FEWEST_OWN_LABELS
    is_stray = has_many_own_labels & (own_counts.sum(1) > counts.sum(1) / 2)
    if is_stray.any():
        raise ValueError(
            f"Column {table.annotators[is_stray.argmax()]!r} of `votes` mostly holds values that "
            "no other column has, so it does not look like an annotator's labels. Pass only the "
            "columns of labels, and any column of ids as `items`. If it does hold labels, list "
            "them all in `classes`."
        )
