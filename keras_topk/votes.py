"""Turns a table of annotations into the vote counts that the metrics and the report read."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_topk._adapters import vote_classes, vote_tables

if TYPE_CHECKING:
    from pandas import DataFrame


def count_votes(
    votes: Any, *, items: Any = None, classes: Iterable[Any] | None = None
) -> "DataFrame | np.ndarray":
    """Counts how many people chose each class for each item.

    Pass the result as `y_true` to any metric, to a report or to `compare`. The votes can be stored
    in any of three ways:

    - a table with a column for each annotator, as in `count_votes(table[["rater_1", "rater_2"]])`
    - a list of votes for each item, as in `count_votes([["cat", "cat"], ["dog"]])`
    - one row for each vote, as in `count_votes(table["label"], items=table["image"])`

    `None`, NaN, blank text and -1 mean that no vote was given. An item without votes gets a row of
    zeros, which the metrics skip. A table that already has a count for each class needs no
    counting: pass it as `y_true` itself.

    Args:
        votes: Class names or class ids, as lists, an array, or a pandas, Polars or Arrow table or
            column.
        items: The item that each row of `votes` is about. Rows about the same item are added up,
            and the result is sorted by item. Pass a table where several columns identify an item.
            By default, each row of `votes` is an item, and the rows keep their order and index.
        classes: The columns of the result, in order, such as the classes of your model. A vote for
            anything else raises. Letter case and outer spaces are ignored, integer votes beside
            text classes are positions in this list, and -1 is a vote if it is listed. By default,
            the columns are the sorted labels, or for an array of ids, 0 to the largest id. A pandas
            Categorical or a Polars Enum sorts in the order of its categories.

    Returns:
        Integer counts with a row for each item and a column for each class, as a pandas DataFrame
        with the items as its index. For plain lists or arrays of class ids, the result is a NumPy
        array instead, unless it needs an index because `items` holds other ids than 0, 1, 2, ...

    Example:
        >>> keras_topk.count_votes([["cat", "cat", "dog"], ["dog"]])
           cat  dog
        0    2    1
        1    0    1
        >>> keras_topk.count_votes(["dog", "cat", "dog"], items=["b.png", "a.png", "b.png"])
               cat  dog
        a.png    1    0
        b.png    0    2
        >>> keras_topk.count_votes([[0, 2, 2], [1, -1, -1]])
        array([[1, 0, 2],
               [0, 1, 0]])
    """
    table = vote_tables.read_votes(votes, has_items=items is not None)
    are_ids = table.is_plain and not table.holds_text
    if classes is None:
        columns, column_of_label = vote_classes.found_classes(table, are_ids)
    else:
        columns, column_of_label = vote_classes.given_classes(table.labels, classes)

    column_of_vote = column_of_label[table.label_of_vote]
    is_vote = column_of_vote >= 0
    row_of_vote = table.row_of_vote[is_vote]

    index = table.index
    rows = table.rows
    if items is not None:
        item_of_row, index = vote_tables.read_items(items, table)
        row_of_vote = _items_of_votes(row_of_vote, item_of_row)
        rows = len(index)

    if classes is None:
        _refuse_lone_class(columns)
    cells = row_of_vote * len(columns) + column_of_vote[is_vote]
    counts = np.bincount(cells, minlength=rows * len(columns)).reshape(rows, len(columns))
    if are_ids and (index is None or _are_row_numbers(index)):
        return counts
    return vote_tables.import_pandas().DataFrame(counts, index=index, columns=columns, copy=False)


def _refuse_lone_class(columns: Sequence[Any]) -> None:
    if len(columns) == 1:
        raise ValueError(
            f"Every vote is for the class {columns[0]!r}, so the counts would be a single column, "
            "which a metric would read as class ids. List all the classes in `classes`."
        )


def _items_of_votes(row_of_vote: np.ndarray, item_of_row: np.ndarray) -> np.ndarray:
    """Each vote's item. Only a row without votes, such as a blank line, may lack an item."""
    item_of_vote = item_of_row[row_of_vote]
    if (item_of_vote < 0).any():
        raise ValueError(
            f"`items` is missing in row {row_of_vote[item_of_vote.argmin()]}, so that vote belongs "
            "to no item. Fill it in, or drop the row."
        )
    return item_of_vote


def _are_row_numbers(index: Any) -> bool:
    """Whether an array's own rows could stand for these items."""
    return isinstance(index, np.ndarray) and np.array_equal(index, np.arange(len(index)))
