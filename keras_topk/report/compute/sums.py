"""The sums behind weighted means and their variances, by group.

Rows of one unit may be correlated, so a unit's rows are added up before anything is squared.
"""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

Unit: TypeAlias = Literal["row", "sample", "cluster"]


def by_group(terms: np.ndarray, groups: np.ndarray | None, count: int) -> np.ndarray:
    """From (series, rows) to (series, groups)."""
    if groups is None:
        return terms.sum(1, keepdims=True)
    return np.array([np.bincount(groups, series, count) for series in terms], float)


class KeyedSums:
    """Sums of some series, for each integer key that has come up."""

    def __init__(self, series: int) -> None:
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []
        self.replace(np.zeros(0, int), np.zeros((series, 0)))

    def replace(self, keys: np.ndarray, sums: np.ndarray) -> None:
        self._parts, self.size, self._added = [(keys, sums)], len(keys), 0

    def add(self, keys: np.ndarray, terms: np.ndarray) -> None:
        self._parts.append((keys, terms))
        self._added += len(keys)
        if self._added > self.size:  # so the time spent merging stays linear in the rows
            self.merged()

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys in order, and their sums."""
        if self._added:
            keys, terms = (np.concatenate(x, axis=-1) for x in zip(*self._parts, strict=True))
            keys, slots = np.unique(keys, return_inverse=True)
            self.replace(keys, by_group(terms, slots, len(keys)))
        return self._parts[0]


class Entries(NamedTuple):
    """Rows, or parts of rows, with what is averaged over them."""

    values: np.ndarray  # (series, entries)
    weights: np.ndarray
    units: np.ndarray
    parts: np.ndarray | None = None

    def select(self, rows: np.ndarray, parts: np.ndarray | None = None) -> "Entries":
        weights = self.weights[rows] if parts is None else self.weights[rows] * parts
        return Entries(self.values[:, rows], weights, self.units[rows], parts)


class Sums:
    """With a unit's weight W and weighted score S, this sums 1, W, W², S, S W and S² over units."""

    def __init__(self, series: int, groups: int, unit: Unit) -> None:
        self.rows, self.units, self.w, self.ww = np.zeros((4, groups))
        self.s, self.sw, self.ss = np.zeros((3, series, groups))
        self._groups, self._unit = groups, unit
        self._open = KeyedSums(1 + series)  # units that may yet gain rows, by unit and group

    def add(self, entries: Entries, groups: np.ndarray | None = None) -> None:
        values, weights, units, parts = entries
        if not len(weights):
            return
        self.rows += len(weights) if groups is None else np.bincount(groups, parts, self._groups)
        if self._unit == "row":
            self._add_units(weights, values * weights, groups)
            return
        keys = units * self._groups + (0 if groups is None else groups)
        self._open.add(keys, np.vstack([weights, values * weights]))
        if self._unit == "sample":  # they come in order
            self.close(units[-1] * self._groups)

    def close(self, below: float = np.inf) -> None:
        """Adds the units that are complete."""
        keys, sums = self._open.merged()
        end = np.searchsorted(keys, below)
        groups = keys[:end] % self._groups if self._groups > 1 else None
        self._add_units(sums[0, :end], sums[1:, :end], groups)
        self._open.replace(keys[end:], sums[:, end:].copy())

    def _add_units(self, w: np.ndarray, s: np.ndarray, groups: np.ndarray | None) -> None:
        self.units += len(w) if groups is None else np.bincount(groups, minlength=self._groups)
        for sums, terms in [(self.w, w), (self.ww, w * w)]:
            sums += by_group(terms[None], groups, self._groups)[0]
        for sums, terms in [(self.s, s), (self.sw, s * w), (self.ss, s * s)]:
            sums += by_group(terms, groups, self._groups)
