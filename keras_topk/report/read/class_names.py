"""The classes of a whole test set: their names, and labels that are ratings such as 1 to 5."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_topk._classes import Classes


def told_apart(names: Sequence[str]) -> list[str]:
    """The names, with the index after each that repeats."""
    while len(counts := Counter(names)) < len(names):
        names = [f"{name} ({i})" if counts[name] > 1 else name for i, name in enumerate(names)]
    return list(names)


def are_ratings(
    labels: np.ndarray, classes: Classes, ignore: Sequence[int], prefer_names: bool
) -> bool:
    """Whether the first batch's numbers are the classes' names, and not their positions."""
    if not (names := classes.numbers()) or len(set(names)) < len(names):
        return False
    labels, positions = labels[~np.isin(labels, ignore)], range(len(names))
    if not labels.size or not np.isin(labels, names).all():
        return False
    is_ignored_class = bool({*names, *positions}.intersection(ignore))
    if np.isin(labels, positions).all():
        prefer_names = prefer_names and not is_ignored_class
        classes.warn_of_two_readings("names" if prefer_names else "positions")
        return prefer_names
    if is_ignored_class:
        raise ValueError(
            f"The labels are the classes' names, {names!s:.200}, so `ignore_class` could be a name "
            "or a position. Give those rows a `sample_weight` of 0 instead."
        )
    return True


def ids_of_ratings(labels: np.ndarray, names: Any, ignore: Sequence[int]) -> np.ndarray:
    """A label that is no name stays as it is if it is padding, and becomes invalid otherwise."""
    order = np.argsort(names)
    ids = order[np.searchsorted(names, labels, sorter=order).clip(max=len(names) - 1)]
    is_name, is_padding = np.take(names, ids) == labels, np.isin(labels, ignore)
    if not (is_name | is_padding).all():
        raise ValueError(
            f"The first labels were the classes' names, {names!s:.200}, but "
            f"{labels[~(is_name | is_padding)][0]} is none. To skip it, pass `ignore_class`."
        )
    return np.where(is_name, ids, labels)
