"""The ids of queries and items. Unlike class names they are compared as exact text."""

import itertools
import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_topk._frames import as_text, is_missing
from keras_topk._names import holds_text

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]*")


def _as_id(name: Any) -> int | str:
    """7, 7.0 and "7" are one id. A gap is padding."""
    if isinstance(name, str):
        return int(name) if _WHOLE_NUMBER.fullmatch(name) else name
    if is_missing(name):
        return -1
    is_whole = isinstance(name, numbers.Real) and name % 1 == 0
    return int(name) if is_whole else _as_id(as_text(name))


def numbered(names: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """A number for each name, and the distinct ids that the numbers stand for."""
    distinct = list(dict.fromkeys(map(_as_id, dict.fromkeys(names.ravel().tolist()))))
    codes = find(names.ravel(), distinct)
    return np.where(codes < 0, distinct.index(-1) if -1 in distinct else -1, codes), distinct


def find(names: Any, ids: Sequence[Any]) -> np.ndarray:
    """Each name's place among the `ids`, or -1. The names may be millions, so are not converted."""
    names = names.tolist() if isinstance(names, np.ndarray) else names
    if len(names) and not isinstance(names[0], str | bytes | numbers.Real):
        names = list(map(_as_id, names))
    place = {form: i for i, x in enumerate(ids) for form in (x, str(x), str(x).encode())}
    return np.fromiter(map(place.get, names, itertools.repeat(-1)), int, len(names))


def places(names: Any, ids: Sequence[Any]) -> np.ndarray:
    """The other way round: where the names have each of the `ids`, or -1."""
    codes, result = find(names, ids), np.full(len(ids), -1)
    if (counts := np.bincount(codes[codes >= 0], minlength=1)).max() > 1:
        raise ValueError(
            f"The id {ids[int(counts.argmax())]!r} names several rows. Keep one of them."
        )
    result[codes[codes >= 0]] = np.flatnonzero(codes >= 0)
    return result


def are_positions(ids: Any, names: Sequence[Any] | None) -> bool:
    """Numbers are positions among items that have no names, or none that is a number."""
    return not holds_text(ids) and not any(isinstance(_as_id(x), int) for x in names or ())


def rows_of_queries(ours: Any, count: int, theirs: Any, their_count: int, name: str) -> np.ndarray:
    """Where the argument `name` has each of our queries, or -1. Unnamed rows go by their number."""
    is_unnamed = ours is None or theirs is None
    codes, wanted = numbered(np.fromiter(range(count) if ours is None else ours, object))
    rows = places(list(range(their_count) if theirs is None else theirs), wanted)[codes]
    found = np.count_nonzero(rows >= 0)
    if not found or (is_unnamed and found < (count if theirs is None else their_count)):
        raise ValueError(
            f"{name} has {found or 'no'} queries in common with {wanted[:3]}... Give both the same "
            "query ids, as a dict's keys or a frame's index."
        )
    return rows
