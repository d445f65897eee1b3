"""Looks at single values in the user's lists and tables, to say which one is not a number."""

import numbers
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np


def is_missing(value: Any) -> bool:
    """Whether a single value is None, NaN, or pandas' NA or NaT."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(value, numbers.Number | np.generic) and bool(value != value)


def is_text(value: Any) -> bool:
    return isinstance(value, str | bytes)


def reads_as_number(value: Any) -> bool:
    """Whether a single value is a real number, or text such as "3.5" that spells one."""
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def why_no_array(x: Any, name: str) -> str | None:
    """A message for an argument that NumPy could not read as numbers, if the cause can be found."""
    if x is None:
        return f"`{name}` is None, but must be an array of numbers."
    if getattr(getattr(x, "shape", None), "rank", 0) is None:
        return (
            f"`{name}` is a tensor of unknown rank, so its axes cannot be told apart. State its "
            "shape with `tf.ensure_shape`, as after a `tf.py_function` in a `tf.data` pipeline."
        )
    if isinstance(x, Mapping):
        return (
            f"`{name}` is a dict with the keys {list(x)!s:.100}, but must be one array. Pass one "
            "of its values, or make a DataFrame of it if its keys are classes."
        )
    if hasattr(x, "predict"):
        return (
            f"`{name}` is a model ({type(x).__name__}), but must be an array. Pass its "
            "predictions, `model.predict(x)`. For a report, there is "
            "`Report.from_model(model, x, y)`."
        )
    if isinstance(x, Iterator | Set):
        return f"`{name}` is a {type(x).__name__}, but must be an array. Pass a list or an array."
    if "'string'" in str(getattr(x, "dtype", "")):
        return f"`{name}` is a tensor of text, but must hold numbers. Map names to integer ids."
    if not _is_list(x):
        return f"`{name}` must be an array of numbers. Received a {type(x).__name__}: {x!r:.100}"
    return _unequal_lengths(x, name) or _first_other_value(x, name)


def _is_list(x: Any) -> bool:
    return isinstance(x, list | tuple) or getattr(x, "ndim", 0) > 0


def _walk(x: Any, position: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Every inner list and every single value, with its position."""
    yield position, x
    if _is_list(x):
        for i, item in enumerate(x):
            yield from _walk(item, (*position, i))


def _unequal_lengths(x: Any, name: str) -> str | None:
    first_at_depth: dict[int, tuple[tuple[int, ...], str]] = {}
    for position, item in _walk(x):
        size = f"has length {len(item)}" if _is_list(item) else "is a single value"
        first, expected = first_at_depth.setdefault(len(position), (position, size))
        if size != expected:
            return (
                f"The rows of `{name}` must be equally long, but {name}{list(first)} {expected} "
                f"and {name}{list(position)} {size}. {_advice_on_lengths(x, name)}"
            )
    return None


def _advice_on_lengths(x: Any, name: str) -> str:
    advice = "If they are sequences, pad them and give the padding a `sample_weight` of 0."
    has_fractions = any(isinstance(item, float | np.floating) and item % 1 for _, item in _walk(x))
    if name != "y_true" or has_fractions:
        return advice
    return (
        f"{advice} If each lists the votes for one sample, count them with "
        "`keras_topk.count_votes`. If each lists the items that a ranking should find, pass "
        "`keras_topk.Relevant(ids)`."
    )


def _first_other_value(x: Any, name: str) -> str | None:
    """Names the first value that is not a number, or else the first number stored as text."""
    number_as_text = None
    for position, value in _walk(x):
        if _is_list(value) or is_missing(value):
            continue
        value = value.item() if isinstance(value, np.generic) else value
        where = f"`{name}` must hold numbers, but {name}{list(position)} is {value!r:.100}."
        if not reads_as_number(value):
            return f"{where} Correct that value, or map names to integer ids."
        if is_text(value) and number_as_text is None:
            number_as_text = f"{where} Convert the text to numbers, as with `.astype(float)`."
    return number_as_text
