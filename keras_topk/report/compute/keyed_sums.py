"""Sums by group, both where the groups are known in advance and where they are not."""

import numpy as np


def sum_by_group(terms: np.ndarray, groups: np.ndarray | None, count: int) -> np.ndarray:
    """Turns terms of shape (..., rows) into sums of shape (..., count). None is one group."""
    if groups is None:
        return terms.sum(-1, keepdims=True)
    sums = [np.bincount(groups, terms[line], count) for line in np.ndindex(terms.shape[:-1])]
    return np.array(sums, float).reshape(*terms.shape[:-1], count)


class KeyedSums:
    """Sums for each integer key that has come up, where there are too many keys to list.

    Attributes:
        size: How many distinct keys there were when the sums were last merged.
    """

    def __init__(self, lines: int) -> None:
        """`lines` is how many sums each key has."""
        self.replace(np.zeros(0, int), np.zeros((lines, 0)))

    def replace(self, keys: np.ndarray, sums: np.ndarray) -> None:
        """Starts again from distinct keys in rising order, and their sums."""
        self._keys = [keys]
        self._terms = [sums]
        self._unmerged = 0
        self.size = len(keys)

    def add(self, keys: np.ndarray, terms: np.ndarray) -> None:
        """Adds terms of shape (lines, keys). A key may repeat."""
        self._keys.append(keys)
        self._terms.append(terms)
        self._unmerged += len(keys)
        # Merging only when the size may have doubled keeps the total time linear in the rows.
        if self._unmerged > self.size:
            self.merged()

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct keys in rising order, and their sums."""
        if self._unmerged:
            keys, places = np.unique(np.concatenate(self._keys), return_inverse=True)
            terms = np.concatenate(self._terms, axis=-1)
            self.replace(keys, sum_by_group(terms, places, len(keys)))
        return self._keys[0], self._terms[0]
