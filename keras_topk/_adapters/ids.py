"""What an id is, and how one is looked up among others.

Ids are compared as exact text, so 7, 7.0 and "7" are one id, while "007" and "7" are two. In a list
of items, the number -1 is padding and so is a missing value. The text "-1" is an ordinary id.
"""

import array
import itertools
import numbers
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from keras_topk._adapters.frames import as_text
from keras_topk._batch.cells import is_missing, is_text
from keras_topk._batch.ragged import PADDING

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]*")
_BITS_OF_PRECISION = {"bfloat16": 8, "float16": 11, "float32": 24}
_BITS_OF_FLOAT64 = 53


def canonical(name: Any) -> Any:
    """The form in which an id is compared: an int if it reads as one, else text; None for a gap."""
    if type(name) is int:
        return name
    if isinstance(name, str):
        return int(name) if _WHOLE_NUMBER.fullmatch(name) else name
    if isinstance(name, tuple):  # a label of a MultiIndex
        return tuple(map(canonical, name))
    if is_missing(name):
        return None
    is_whole = isinstance(name, numbers.Real) and name % 1 == 0
    return int(name) if is_whole else canonical(as_text(name))


def has_text(ids: Any) -> bool:
    """Whether any id in an array is text. A tensor of numbers has none."""
    if not isinstance(ids, np.ndarray):
        return False
    return ids.dtype.kind in "SU" or (ids.dtype == object and any(map(is_text, ids.flat)))


def as_objects(names: Iterable[Any]) -> np.ndarray:
    """A vector that holds each name as it is. `np.array` would look for a common type."""
    return np.fromiter(names, object, len(names) if isinstance(names, list) else -1)


def exact(ids: np.ndarray, argument: str) -> np.ndarray:
    """The ids of items in a type that keeps them apart, with -1 for each missing value.

    Text and integers beyond 64 bits stay Python objects. Raises for a float that may have been
    rounded.
    """
    if ids.dtype == object and not (ids.size and is_text(ids.flat[0])):
        return exact_of_list(ids.ravel().tolist(), argument).reshape(ids.shape)
    if "float" not in ids.dtype.name:
        return ids
    refuse_rounded(ids, argument)
    ids = np.where(np.isnan(ids), PADDING, ids.astype("float64"))
    return ids if (ids % 1).any() else ids.astype("int64")


def exact_of_list(names: list[Any], argument: str) -> np.ndarray:
    """`exact` for a flat list. A run may hold millions, so the usual kinds are not visited."""
    if names and is_text(names[0]):
        return as_objects(names)
    if names and all(isinstance(name, bool | np.bool_) for name in names):
        return np.array(names)
    integers = _as_int64(names)
    if integers is not None:
        return integers
    names = [_exact_object(name, argument) for name in names]
    if float in map(type, names) and not any(map(is_text, names)):
        return np.array(names, "float64")  # fractions, which a later check refuses
    integers = _as_int64(names)
    return as_objects(names) if integers is None else integers


def _as_int64(names: list[Any]) -> np.ndarray | None:
    """None unless all are integers that fit. NumPy would convert floats and text as well."""
    try:
        return np.frombuffer(array.array("q", names), "int64")
    except (TypeError, OverflowError):
        return None


def _exact_object(name: Any, argument: str) -> Any:
    if is_text(name):
        return name
    if isinstance(name, numbers.Integral):
        return int(name)
    if is_missing(name):
        return PADDING
    if isinstance(name, float | np.floating):
        if abs(name) >= 2 ** _BITS_OF_PRECISION["float16"]:
            refuse_rounded(np.asarray(name), argument)
        return float(name) if name % 1 else int(name)
    return as_text(name)  # such as a UUID or a path


def refuse_rounded(ids: np.ndarray, argument: str) -> None:
    """Raises if an array holds a float so large that its neighbouring ids would equal it."""
    if ids.dtype == object:
        ids = np.array([name for name in ids.flat if isinstance(name, float | np.floating)])
    if "float" not in ids.dtype.name:
        return
    limit = 2 ** _BITS_OF_PRECISION.get(ids.dtype.name, _BITS_OF_FLOAT64)
    too_large = ids[abs(ids) >= limit]
    if too_large.size:
        raise ValueError(
            f"{argument} holds the id {float(too_large[0]):.0f} as a {ids.dtype.name}. That type "
            f"rounds whole numbers from {limit:,} on, so this may no longer be the id that you "
            "meant. Keep the ids as integers or as text from the start. In pandas, a column of "
            'integers with gaps needs the dtype "Int64".'
        )


def numbered(items: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """A code for each item, and the distinct id that each code stands for (None for padding)."""
    given = items.ravel().tolist()
    code_of_id: dict[Any, int] = {}
    code_of_item = {}
    for item in dict.fromkeys(given):
        name = canonical(item)
        if name == PADDING and not is_text(item):
            name = None
        code_of_item[item] = code_of_id.setdefault(name, len(code_of_id))
    codes = np.fromiter(map(code_of_item.get, given), int, len(given))
    return codes, list(code_of_id)


def find(names: Any, wanted: Sequence[Any], *, are_padded: bool = False) -> np.ndarray:
    """Each name's position among the `wanted` canonical ids, or -1.

    There may be millions of names and few ids, so each id is spelt in the ways that a name could
    spell it, and the names are left as they are.

    Args:
        names: An array or a sequence of ids as the user gave them.
        wanted: Distinct results of `canonical`.
        are_padded: Whether the number -1 among the names is padding, which matches nothing.
    """
    if isinstance(names, np.ndarray) and names.dtype.kind == "i":
        return _find_integers(names, wanted, are_padded)
    names = names.tolist() if isinstance(names, np.ndarray) else names
    first = names[0] if len(names) else ""
    if not isinstance(first, str | bytes | numbers.Real):
        names = list(map(canonical, names))
    position = {name: i for i, name in enumerate(wanted) if name is not None}
    spellings = {str(name): i for name, i in position.items() if not isinstance(name, str)}
    position |= spellings
    if isinstance(first, bytes):
        position |= {str(name).encode(): i for name, i in position.items()}
    if are_padded:
        position.pop(PADDING, None)
    return np.fromiter(map(position.get, names, itertools.repeat(-1)), int, len(names))


def _find_integers(names: np.ndarray, wanted: Sequence[Any], are_padded: bool) -> np.ndarray:
    """`find` for an array of integers, which NumPy can search without making Python objects."""
    limits = np.iinfo(names.dtype)
    position = {
        name: i
        for i, name in enumerate(wanted)
        if isinstance(name, int) and limits.min <= name <= limits.max
    }
    if are_padded:
        position.pop(PADDING, None)
    hits = np.flatnonzero(np.isin(names, np.array(list(position), names.dtype)))
    found = np.full(len(names), -1)
    found[hits] = [position[name] for name in names[hits].tolist()]
    return found


def positions_among(candidates: Sequence[Any], wanted: Sequence[Any]) -> np.ndarray:
    """The position of each of the `wanted` canonical ids among named candidates, or -1."""
    codes = find(candidates, wanted)
    is_wanted = codes >= 0
    counts = np.bincount(codes[is_wanted], minlength=1)
    if counts.max() > 1:
        raise ValueError(
            f"{counts.max()} candidates have the id {wanted[int(counts.argmax())]!r}, so it is not "
            "clear which of them is meant. Keep one candidate for each id."
        )
    positions = np.full(len(wanted), -1)
    positions[codes[is_wanted]] = np.flatnonzero(is_wanted)
    return positions


def are_names(ids: Any, candidates: Sequence[Any] | None, argument: str) -> bool:
    """Whether the ids of some items are names of the candidates, or else positions among them.

    Text is always a name. Integers are names if the candidates are named by numbers, and positions
    if they are named by other text or not at all. Raises if the candidates' names are a mixture.
    """
    return has_text(ids) or are_named_by_numbers(candidates, argument)


def are_named_by_numbers(candidates: Sequence[Any] | None, argument: str) -> bool:
    """Whether every candidate's name reads as an integer. Raises if only some do."""
    if candidates is None or not len(candidates):
        return False
    require_one_kind_of_name(candidates, argument)
    return isinstance(canonical(candidates[0]), int)


def require_one_kind_of_name(candidates: Sequence[Any] | None, argument: str) -> None:
    """Beside integers in `argument`, the candidates' names must be all numbers or all text."""
    if candidates is None or isinstance(candidates, range) or set(map(type, candidates)) <= {int}:
        return
    are_numbers = isinstance(canonical(candidates[0]), int)
    for name in candidates:
        if isinstance(canonical(name), int) != are_numbers:
            raise ValueError(
                f"{argument} holds integers, but the candidates' ids mix numbers and text, such as "
                f"{candidates[0]!r} and {name!r}. An integer could be an id or a position. Pass "
                "the ids as text. If they are positions, leave the candidates unnamed."
            )


def unnamed_candidates_error(ids: np.ndarray, argument: str, model: str) -> ValueError:
    """The error for ids that are text, where the candidates have only positions."""
    first = next(filter(is_text, ids.ravel().tolist()))
    return ValueError(
        f"{argument} holds the text {first!r}, but the items of {model} have no names, and text is "
        "never taken for a position. Name the items: pass `DotProduct(..., candidate_ids=ids)`, "
        "the candidates as a DataFrame with their ids as its index, or the scores as a DataFrame "
        "with the ids as its columns. If the ids are positions, pass them as integers."
    )


def require_64_bits(ids: Any, argument: str) -> None:
    """For ids that a backend will read. Only Python's own integers can be larger."""
    if isinstance(ids, np.ndarray) and ids.dtype == object:
        raise ValueError(
            f"{argument} holds the id {max(ids.flat, key=abs)}, which does not fit in an int64 and "
            "so cannot be a position. Match such ids by name: pass `Retrieved(ids)` as `y_pred`, "
            "or `DotProduct(..., candidate_ids=ids)`."
        )


def near_miss(ours: Iterable[Any], theirs: Iterable[Any]) -> tuple[Any, Any] | None:
    """An id from each side that differ only in letter case, spaces or a trailing ".0"."""
    by_loose_form = {_loose(name): name for name in ours}
    for name in theirs:
        if _loose(name) in by_loose_form:
            return by_loose_form[_loose(name)], name
    return None


def _loose(name: Any) -> str:
    return "".join(as_text(name).split()).casefold().removesuffix(".0")


def listed(names: Iterable[Any]) -> str:
    """The first few names, for an error message."""
    first = list(itertools.islice(names, 4))
    shown = ", ".join(f"{name!r:.40}" for name in first[:3])
    return f"{shown}, ..." if len(first) > 3 else shown or "none"
