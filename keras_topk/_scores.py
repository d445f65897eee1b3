"""A batch's predictions, as the formulas see them."""

import math

from keras_topk._backend import ops
from keras_topk._backend.kernels import kernel_for
from keras_topk._backend.kernels.protocol import Measure, Shares
from keras_topk._backend.ops import Size, Tensor

# Two values at the bottom of float32: a masked class ranks below any other, even one at -inf.
_MASKED, _LOWEST_UNMASKED = -3.4028234e38, -3.4028e38


class Scores:
    """A score for each class. It keeps its softmax sums, so that formulas share one pass."""

    def __init__(self, matrix: Tensor, class_mask: Tensor | None = None) -> None:
        self._given, self._class_mask = matrix, class_mask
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

    def shares(self, from_logits: bool, *measures: Measure) -> Shares:
        """The scores as one distribution a row, with at least these measures of it."""
        known = self._shares.get(from_logits)
        if known is None or any(measure not in known[0] for measure in measures):
            x = self._given
            if self._class_mask is not None:
                x = ops.where(self._class_mask, x, -math.inf if from_logits else 0.0)
            known = measures, kernel_for(x).softmax_sums(x, from_logits, *measures)
            self._shares[from_logits] = known
        return known[1]
