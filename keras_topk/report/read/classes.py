"""The names of the classes: where they come from, and labels that use them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from keras_topk import _options
from keras_topk.report.read.samples import coded


def told_apart(names: Sequence[str]) -> list[str]:
    """The names, with the index after each that repeats."""
    while len(counts := Counter(names)) < len(names):
        names = [f"{name} ({i})" if counts[name] > 1 else name for i, name in enumerate(names)]
    return list(names)


def holds_names(labels: Any) -> bool:
    """Whether the first label is text."""
    while isinstance(labels, list | tuple) and labels:
        labels = labels[0]
    if hasattr(labels, "iloc"):
        labels = labels.iloc[:1].to_numpy()
    if isinstance(labels, np.ndarray) and labels.size:
        labels = labels.flat[0]
    return isinstance(labels, str | bytes)


def _is_table(x: Any) -> bool:
    return hasattr(x, "iloc") and x.ndim == 2


class Classes:
    """The first batch settles the names and their order."""

    def __init__(
        self, class_names: Iterable[Any] | None, y_true: Any, y_pred: Any, axis: int
    ) -> None:
        self._axis = axis
        self._given = None if class_names is None else _options.name_list("class", class_names)
        self._order = self._given
        if _is_table(y_pred):
            self._order = list(map(str, y_pred.axes[axis]))
        elif self._given is None and _is_table(y_true) and y_true.shape == np.shape(y_pred):
            self._order = list(map(str, y_true.axes[axis]))
        if self._given is None or sorted(self._given) == sorted(self._order or ()):
            self._given = self._order

    def names(self, count: int) -> list[str]:
        return list(_options.names("class", self._given, count, distinct=False))

    def in_order(self, x: Any) -> Any:
        return x

    def as_numbers(self, labels: Any) -> Any:
        if not holds_names(labels):
            return self.in_order(labels)
        if self._given is None:
            raise ValueError(
                "`y_true` holds class names. Pass `class_names`, in the order of `y_pred`'s "
                "columns, or pass `y_pred` as a DataFrame."
            )
        codes, used = coded(np.asarray(labels))
        counts, ids = Counter(self._given), {name: i for i, name in enumerate(self._given)}
        for name in used:
            if counts[name] != 1:
                raise ValueError(
                    f"The label {name!r} is the name of {counts[name] or 'none'} of the classes, "
                    f"which are {self._given!s:.200}. Correct it, or pass class ids."
                )
        return np.array([ids[name] for name in used])[codes]
