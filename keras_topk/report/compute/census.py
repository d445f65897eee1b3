"""Counts rows and units, and scales the weights so that their squares stay in range."""

import math

import numpy as np

from keras_topk.report.compute.estimates import Sampling
from keras_topk.report.compute.sums import Unit
from keras_topk.report.read.chunks import Chunk
from keras_topk.report.read.samples import CLUSTERS


class Census:
    def __init__(self, unit: Unit) -> None:
        self.rows, self._unit = 0, unit
        self._scale, self._lightest, self._heaviest = 0.0, math.inf, 0.0
        self._is_one_row_each, self._seen = True, set[int]()

    def add(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """Each row's scaled weight, and its unit."""
        self.rows += len(chunk.weights)
        self._lightest = min(self._lightest, chunk.weights.min())
        self._heaviest = max(self._heaviest, chunk.weights.max())
        self._scale = self._scale or 2.0 ** (math.frexp(self._heaviest)[1] - 1)
        if self._heaviest > min(1e100 * self._scale, 1e290):
            raise ValueError(
                f"`sample_weight` runs from {self._lightest:.3g} to {self._heaviest:.3g}, which is "
                "too much to add up. Scale the weights, and set the negligible ones to 0."
            )
        units = chunk.known.get(CLUSTERS, chunk.positions[:, 0])
        if self._unit != "row" and self._is_one_row_each:
            self._is_one_row_each = len(new := set(units.tolist()) - self._seen) == len(units)
            if self._unit == "sample":  # they come in order, so only the latest can recur
                self._seen.clear()
            self._seen |= new
        return chunk.weights / self._scale, units

    def sampling(self) -> Sampling:
        is_plain = self._is_one_row_each and self._lightest == self._heaviest
        return Sampling(self._unit, is_plain, self._scale)
