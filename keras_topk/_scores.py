"""A batch's predictions, as the formulas see them."""

import math

from keras_topk._backend import ops
from keras_topk._backend.kernels import kernel_for
from keras_topk._backend.kernels.portable import Measure, Rank, Shares
from keras_topk._backend.ops import Size, Tensor

# Two values at the bottom of float32: a masked class ranks below any other, even one at -inf.
_MASKED, _LOWEST_UNMASKED = -3.4028234e38, -3.4028e38
_UNLISTED = 2.0**32  # a place past any k


class Scores:
    """A score for each class. It keeps its softmax sums, so that formulas share one pass."""

    is_valid: Tensor | None = None

    def __init__(
        self, matrix: Tensor, class_mask: Tensor | None = None, measures: tuple[Measure, ...] = ()
    ) -> None:
        self._given, self._class_mask = matrix, class_mask
        self._measures = measures  # which some formula will ask for
        self._shares: dict[bool, tuple[tuple[Measure, ...], Shares]] = {}
        self.matrix = matrix  # to rank by
        if class_mask is not None:
            self._given = x = ops.as_float(matrix)
            unmasked = ops.where(x < _LOWEST_UNMASKED, _LOWEST_UNMASKED, x)
            self.matrix = ops.where(class_mask, unmasked, _MASKED)

    def classes(self) -> Size:
        """How many classes there are to choose from: in each row, if some are masked."""
        if self._class_mask is None:
            return ops.width(self.matrix)
        return ops.row_sum(ops.cast(self._class_mask, ops.float32))

    def rank(self, ids: Tensor, k: int, by_index: bool) -> Rank:
        """Where one id of each row stands."""
        return kernel_for(self.matrix).rank(self.matrix, ids, k, by_index)

    def places(self, ids: Tensor, k: int) -> Rank:
        """Where each of several ids stands, as far as the top k tell."""
        kernel = kernel_for(self.matrix)
        return kernel.places(kernel.top(self.matrix, k), ops.take(self.matrix, ids))

    def shares(self, from_logits: bool, *measures: Measure) -> Shares:
        """The scores as one distribution a row, with at least these measures of it."""
        known = self._shares.get(from_logits)
        if known is None or any(measure not in known[0] for measure in measures):
            x = self._given
            if self._class_mask is not None:
                x = ops.where(self._class_mask, x, -math.inf if from_logits else 0.0)
            measures = tuple(dict.fromkeys([*self._measures, *measures]))
            known = measures, kernel_for(x).softmax_sums(x, from_logits, *measures)
            self._shares[from_logits] = known
        return known[1]


class SortedIds(Scores):
    """A list of ids, best first, in place of scores. An id stands where it is first listed."""

    def __init__(self, matrix: Tensor) -> None:
        super().__init__(matrix)
        self._ids = ops.as_integer(matrix)
        self._has_nan = ops.ones_like(self._ids[:, :1]) < 0
        if ops.is_float(matrix):
            x = ops.as_float(matrix)
            self.is_valid = ops.row_sum(ops.cast(ops.floor(x) < x, ops.float32)) == 0
            self._has_nan = ops.row_sum(ops.cast(ops.isnan(x), ops.float32)) > 0

    def rank(self, ids: Tensor, k: int, by_index: bool) -> Rank:
        places = ops.cast(ops.positions(self._ids), ops.float32)
        return self._at(ops.row_min(ops.where(self._ids == ids, places, _UNLISTED)))

    def places(self, ids: Tensor, k: int) -> Rank:
        order = ops.row_argsort(self._ids)
        rising = ops.take(self._ids, order)
        first = ops.clip(ops.row_searchsorted(rising, ids, "left"), 0, ops.width(rising) - 1)
        place = ops.cast(ops.take(order, first), ops.float32)
        return self._at(ops.where(ops.take(rising, first) == ids, place, _UNLISTED))

    def _at(self, above: Tensor) -> Rank:
        return Rank(above, ops.ones_like(above), None, self._has_nan)
