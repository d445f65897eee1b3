"""Refuses a frame that has a column left over beside its scores or votes.

An id, a label or a file name among the columns would otherwise be scored as one more class.
"""

from typing import Any

import numpy as np

from keras_topk._adapters.frames import Named
from keras_topk._batch.arrays import as_array
from keras_topk._batch.cells import is_missing, is_text, reads_as_number
from keras_topk._batch.layout import sums_to_1

# In fewer rows than these, valid columns may well sum to 1, or count upwards, by chance.
_FEWEST_ROWS_OF_SHARES = 4
_FEWEST_ROW_NUMBERS = 20
_ROWS_SAMPLED = 32


def require_no_stray_column(x: Named, argument: str) -> None:
    """Runs every check, for a frame of scores or of vectors."""
    require_no_text(x, argument)
    require_no_integer_column(x, argument)
    require_no_row_numbers(x, argument)
    require_nothing_beside_shares(x, argument)


def _is_frame(x: Named) -> bool:
    return x.columns is not None and isinstance(x.values, np.ndarray) and x.values.ndim == 2


def _numbers(values: np.ndarray, argument: str) -> np.ndarray:
    return as_array(values, argument.strip("`")).astype(float, copy=False)


def is_mostly_names(x: Named) -> bool:
    """Whether most of a frame's columns have no number in them, as annotators' labels do not."""
    if not (_is_frame(x) and x.values.dtype == object):
        return False
    has_number = [any(map(_is_number, column)) for column in x.values.T]
    return sum(has_number) < len(has_number) / 2 and any(map(is_text, x.values.flat))


def _is_number(cell: Any) -> bool:
    return not is_missing(cell) and reads_as_number(cell)


def require_no_text(x: Named, argument: str) -> None:
    """Names the cell that made a column text. One such cell in a file does that to all of them."""
    if not (_is_frame(x) and x.values.dtype.kind in "OSU"):
        return
    number_as_text = None
    for name, column in zip(x.columns, x.values.T.tolist(), strict=True):
        for row, cell in enumerate(column):
            if not is_text(cell):
                continue
            if not reads_as_number(cell):
                row_name = row if x.index is None else x.index[row : row + 1].tolist()[0]
                raise ValueError(
                    f"Column {name!r} of {argument} has the text {cell!r:.100} in row "
                    f"{row_name!r}. Correct that cell, or drop the column if it is not a class."
                )
            number_as_text = number_as_text or (name, cell)
    if number_as_text:
        name, cell = number_as_text
        raise ValueError(
            f"Column {name!r} of {argument} holds numbers as text, such as {cell!r}. Convert the "
            "column to numbers, or drop it if it is not a class."
        )


def require_no_integer_column(x: Named, argument: str) -> None:
    """Refuses a column of an integer type beside fractions, unless it fits in with them.

    It fits in if it is all zeros, or if the rows sum to 1 or 100 with it. A class whose probability
    is always 0 or 1 can come back from a file as integers.
    """
    if not _is_frame(x) or x.integer_columns is None:
        return
    is_integer = np.array(x.integer_columns, bool)
    if is_integer.all() or not is_integer.any():
        return
    values = _numbers(x.values, argument)
    values = np.where(np.isfinite(values), values, 0.0)
    has_fractions = (values != values.round()).any(0)
    is_stray = is_integer & values.any(0)
    sums = values[values.any(1)].sum(1)
    if sums_to_1(sums).all() or sums_to_1(sums / 100).all():
        return
    if has_fractions.any() and is_stray.any():
        raise ValueError(
            f"Column {x.columns[is_stray.argmax()]!r} of {argument} holds integers, while column "
            f"{x.columns[has_fractions.argmax()]!r} holds fractions, so one of them may be left "
            "over, such as an id or a label. Drop it, or pass `.astype(float)` if both belong."
        )


def require_no_row_numbers(x: Named, argument: str) -> None:
    """Refuses a column that counts 0, 1, 2, ..., as its type does not reveal it among counts."""
    if not _is_frame(x) or len(x.values) < _FEWEST_ROW_NUMBERS:
        return
    first_rows = _numbers(x.values[:_FEWEST_ROW_NUMBERS], argument)
    steps = np.diff(np.where(np.isfinite(first_rows), first_rows, 0.0), axis=0)
    counts_up = (steps == 1).all(0)
    has_equal_totals = not steps.sum(1).any()  # as sorted votes of a fixed number of people do
    if counts_up.any() and not counts_up.all() and not has_equal_totals:
        raise ValueError(
            f"Column {x.columns[counts_up.argmax()]!r} of {argument} goes up by 1 in each row, so "
            "it looks like row numbers. Drop it, or pass `.to_numpy()` if it belongs."
        )


def require_nothing_beside_shares(x: Named, argument: str) -> None:
    """Refuses a column before or after others that already sum to 1 in every row."""
    if not _is_frame(x) or len(x.values) < _FEWEST_ROWS_OF_SHARES:
        return
    rows = _numbers(x.values[:: len(x.values) // _ROWS_SAMPLED + 1], argument)
    is_stray = _follows_shares(rows) | _follows_shares(rows[:, ::-1])[::-1]
    if is_stray.any():
        raise ValueError(
            f"Column {x.columns[is_stray.argmax()]!r} of {argument} stands beside columns that "
            "already sum to 1, so it cannot be one of their classes. Drop it. If it belongs to "
            "another question, score each question with `keras_topk.Columns`."
        )


@np.errstate(invalid="ignore")  # A logit of -inf is no share, and only gives NaN here.
def _follows_shares(rows: np.ndarray) -> np.ndarray:
    """For each column, whether it adds more to earlier columns that sum to 1 in every row."""
    sum_before = rows.cumsum(1) - rows
    is_complete_before = (abs(sum_before - 1) < 2e-3).all(0)
    adds_more = (rows > 0.01).any(0)
    # Columns of only 0 and 1 could be a multi-hot label, so at least two must hold fractions.
    has_fractions = ((rows > 0.01) & (rows < 0.99)).any(0)
    return is_complete_before & adds_more & (has_fractions.cumsum() > 1)
