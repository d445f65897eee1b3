"""Reads `groups`, and numbers the labels that a grouping or `clusters` gives to the samples."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from keras_topk._adapters import frames, queries
from keras_topk._adapters.frames import Named, as_text
from keras_topk._adapters.ids import as_objects
from keras_topk._batch.arrays import to_host
from keras_topk._batch.cells import is_missing, is_text

_MAX_GROUPS = 250_000
_MISSING = "(missing)"
_ONLY_GROUPING = "group"  # the name of a grouping that is given as one dict by id


class Grouping(NamedTuple):
    """The labels of a grouping's groups, and each sample's group as a position among them."""

    labels: list[str]
    codes: Named


def read_groupings(groups: Any) -> dict[str, Grouping]:
    """Each grouping in the user's `groups`, by its name."""
    groupings: dict[str, Grouping] = {}
    for name, values in _groupings_in(groups):
        if name in groupings:
            raise ValueError(f"Two groupings in `groups` are called {name!r}. Rename one.")
        argument = f"`groups[{name!r}]`"
        named = one_for_each(argument, values)
        codes, distinct = numbered(named.values, _ordered_categories(values))
        if sum(len(x.labels) for x in groupings.values()) + len(distinct) > _MAX_GROUPS:
            raise _too_many_groups(argument, distinct)
        labels = [_MISSING if is_missing(value) else as_text(value) for value in distinct]
        groupings[name] = Grouping(labels, named._replace(values=codes))
    return groupings


def _groupings_in(groups: Any) -> list[tuple[str, Any]]:
    if groups is None:
        return []
    if isinstance(groups, Mapping) and groups and all(map(_is_one_label, groups.values())):
        return [(_ONLY_GROUPING, groups)]
    if isinstance(groups, Mapping) or (hasattr(groups, "iloc") and groups.ndim == 2):
        return [(str(name), values) for name, values in groups.items()]
    frame = frames.as_frame(groups)
    if hasattr(frame, "columns"):
        return [(name, frame[name].to_native()) for name in frame.columns]
    if frame is not None and frame.name not in (None, ""):
        return [(str(frame.name), groups)]
    raise ValueError(
        "`groups` must name its groupings, as in groups={'site': values}, or be a DataFrame, a "
        f"named Series, or a dict with the group of each id. Received a {type(groups).__name__}."
    )


def _is_one_label(value: Any) -> bool:
    return is_text(value) or not np.iterable(value)


def _too_many_groups(argument: str, distinct: Any) -> ValueError:
    if any(isinstance(x, float | np.floating) and x % 1 for x in distinct[:100]):
        advice = "Cut it into bins first, as with `pandas.qcut(values, 10)`."
    else:
        advice = "Merge some of them, or pass them as `ids` or `clusters`."
    return ValueError(
        f"{argument} has {len(distinct):,} distinct values, and a report holds {_MAX_GROUPS:,} "
        f"groups at most. {advice}"
    )


def one_for_each(argument: str, given: Any) -> Named:
    """Reads a label of any type for each sample or row.

    Text is held as Python objects. NumPy's own strings would all be padded to the longest, and
    then be copied to each of a sample's rows.
    """
    named = queries.read(given)
    values = named.values
    series = frames.as_frame(given)
    if hasattr(series, "to_list") and _needs_objects(series, given):
        values = as_objects(series.to_list())
    array = np.array(values, object) if isinstance(values, list | tuple) else to_host(values)
    if not array.ndim:
        raise ValueError(f"{argument} needs a value for each sample. Received: {given!r:.100}")
    if array.size and isinstance(array.flat[0], list | np.ndarray):
        raise ValueError(
            f"{argument} is ragged: it holds lists of unequal length. Pass one value for each "
            "sample, or one for each row."
        )
    array = array.astype(object) if array.dtype.kind in "SU" else array
    return Named(array, named.index, keys=named.keys)


def _needs_objects(series: Any, given: Any) -> bool:
    """Whether NumPy would change the values of a Series.

    It turns the integers beside a gap into floats, drops a time zone, and gives dates a type that
    no longer equals their ordered categories.
    """
    has_time_zone = getattr(series.dtype, "time_zone", None) is not None
    return series.null_count() > 0 or has_time_zone or _ordered_categories(given) is not None


def _ordered_categories(given: Any) -> list[Any] | None:
    """The order of pandas' or Arrow's ordered categories, or of a Polars Enum."""
    series = frames.as_frame(given)
    if not hasattr(series, "to_list"):
        return None
    native = series.to_native()
    dtype: Any = getattr(native, "dtype", None)
    if hasattr(dtype, "pyarrow_dtype"):
        native = native.array.__arrow_array__()
    if getattr(getattr(native, "type", None), "ordered", False):
        return native.combine_chunks().dictionary.to_pylist()
    is_ordered = getattr(dtype, "ordered", False) or type(dtype).__name__ == "Enum"
    return list(dtype.categories) if is_ordered else None


def numbered(values: np.ndarray, order: list[Any] | None = None) -> tuple[np.ndarray, Any]:
    """A code for each value, and the distinct values that the codes stand for.

    Those are sorted, or follow the given `order`, and a missing value comes last. Values that read
    the same as text share a code.
    """
    if values.dtype != object:
        distinct, codes = np.unique(values, return_inverse=True)
        return codes.reshape(values.shape), distinct
    seen = dict.fromkeys(values.flat)
    by_text = {as_text(value): value for value in seen if not is_missing(value)}
    if order is None:
        texts = sorted(by_text)
        with contextlib.suppress(TypeError):  # Values of mixed types stay sorted as text.
            texts = sorted(texts, key=by_text.__getitem__)
    else:
        texts = [text for text in map(as_text, order) if text in by_text]

    code_of_text = {text: code for code, text in enumerate(texts)}
    code_of_gap = len(texts)
    code_of = {x: code_of_gap if is_missing(x) else code_of_text[as_text(x)] for x in seen}
    codes = np.fromiter(map(code_of.__getitem__, values.flat), int, values.size)
    in_order = [by_text[text] for text in texts]
    if code_of_gap in code_of.values():
        in_order.append(None)
    return codes.reshape(values.shape), in_order
