"""Checks that scores look like what they will be read as: probabilities, or logits."""

from collections.abc import Sequence

import keras
import numpy as np

from keras_topk._batch.arrays import to_host
from keras_topk._batch.inputs import Inputs
from keras_topk.report.compute.driver import ScoredChunk, Section
from keras_topk.report.compute.entries import Entry
from keras_topk.report.read.batches import FEWEST_TO_TELL_PROBABILITIES, not_logits_error

_TOLERANCE = 0.1  # how far a row's sum may be from 1, or from 100, as a share of that


class _RowSums:
    """How many of one model's rows sum to neither 1 nor 100."""

    def __init__(self) -> None:
        self.rows = 0
        self.odd_rows = 0
        self.first_odd_sum = 0.0
        self.has_fractions = False

    def add(self, inputs: Inputs) -> None:
        if inputs.candidates is not None:
            self.has_fractions = True  # A product of vectors is no count of votes.
            self._count(_sums_of_product(inputs))
            return
        scores = inputs.y_pred
        if inputs.mask is not None:  # A masked class has taken its share out of the row's sum.
            scores = scores[inputs.mask.all(1)]
        if not self.has_fractions and scores.dtype.kind == "f":
            self.has_fractions = bool((scores != scores.round()).any())
        self._count(np.einsum("rc->r", scores, dtype=float))

    def _count(self, sums: np.ndarray) -> None:
        is_odd = (abs(sums - 1) > _TOLERANCE) & (abs(sums / 100 - 1) > _TOLERANCE)
        if is_odd.any() and not self.odd_rows:
            self.first_odd_sum = float(sums[is_odd.argmax()])
        self.rows += len(sums)
        self.odd_rows += int(np.count_nonzero(is_odd))


def _sums_of_product(inputs: Inputs) -> np.ndarray:
    """A query's scores sum to its product with the sum of the candidates."""
    sums = inputs.y_pred @ to_host(keras.ops.sum(keras.ops.cast(inputs.candidates, "float32"), 0))
    return sums if inputs.bias is None else sums + to_host(inputs.bias).sum(dtype=float)


class ProbabilityCheck(Section):
    """Refuses fractional scores whose rows mostly sum to neither 1 nor 100.

    The metrics rescale any non-negative scores to sum to 1, as Keras does. For logits that happen
    to be positive, that would give plausible but wrong values. Whole numbers pass, as they are
    vote counts. The check looks at the whole test set, so the batch size cannot change its verdict.
    """

    def __init__(self, model_names: Sequence[str]) -> None:
        """`model_names` says what an error should call each of a chunk's models."""
        self._by_model = [(name, _RowSums()) for name in model_names]

    def add(self, scored: ScoredChunk) -> None:
        """Adds only the rows that count, as padding may have any scores."""
        for (_, sums), inputs in zip(self._by_model, scored.chunk.models, strict=True):
            sums.add(inputs)

    def finish(self) -> Entry:
        """Raises for the first model whose scores are no probabilities."""
        for name, sums in self._by_model:
            if sums.has_fractions and sums.odd_rows > sums.rows / 2:
                raise ValueError(
                    f"{name} is read as probabilities, but {sums.odd_rows:,} of its {sums.rows:,} "
                    f"rows do not sum to 1 or to 100. The first sums to {sums.first_odd_sum:.3g}. "
                    "For logits, pass from_logits=True. For a sigmoid output for each class, pass "
                    "`y_pred[..., None]`. For several questions side by side, pass one question's "
                    "columns at a time. For other weights, divide each row by its sum."
                )
        return {}


class LogitsCheck(Section):
    """Refuses logits that all lie in [0, 1], because Keras's metrics would take a second softmax.

    Our own metrics make a check of their own.
    """

    def __init__(self, model_names: Sequence[str]) -> None:
        self._model_names = model_names
        self._lowest = np.full(len(model_names), np.inf)
        self._highest = np.full(len(model_names), -np.inf)
        self._scores = 0

    def add(self, scored: ScoredChunk) -> None:
        self._scores += scored.chunk.models[0].y_pred.size
        for i, inputs in enumerate(scored.chunk.models):
            if inputs.candidates is None:
                self._lowest[i] = min(self._lowest[i], inputs.y_pred.min())
                self._highest[i] = max(self._highest[i], inputs.y_pred.max())

    def finish(self) -> Entry:
        for name, low, high in zip(self._model_names, self._lowest, self._highest, strict=True):
            if self._scores >= FEWEST_TO_TELL_PROBABILITIES and 0 <= low < high <= 1:
                raise not_logits_error(name)
        return {}
