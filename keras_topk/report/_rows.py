"""What the library's metrics say about each row of a chunk, in one compiled step."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_topk import _formulas, _run
from keras_topk import _ops as ops
from keras_topk._groups import Grouping
from keras_topk._inputs import Batch, Inputs, Layout
from keras_topk._kernels import kernel_for
from keras_topk._ops import Tensor
from keras_topk._scorer import Scorer
from keras_topk.report._chunks import Chunk, to_host


class Rows(NamedTuple):
    scores: dict[str, Any]  # a column for each metric
    groups: dict[str, Any]  # a column of group indices for each grouping
    weights: Any  # 0 where the row does not count
    invalid: Any
    predicted: Any  # shares
    guessed: Any  # flags on the best score
    leaders: Any  # flags; None with class ids, like the next
    soft_credit: Any  # what guessing each class would earn at soft top-2


@dataclass(frozen=True)
class RowReader:
    scorers: tuple[tuple[str, Scorer], ...]
    groupings: tuple[tuple[str, Grouping], ...]
    from_logits: bool

    def __call__(self, batch: Batch, state: None) -> Rows:
        label, kernel = self.scorers[0][1].label(batch), kernel_for(batch.scores)
        scored = {name: scorer.score(batch, label) for name, scorer in self.scorers}
        # Overlap reads the whole label and the whole prediction, so it meets every bad value.
        _, status = scored["distribution_overlap"]
        leaders: Tensor = None
        soft_credit: Tensor = None
        if label.votes is not None:
            votes, (cut, credit) = ops.comparable(batch.votes), _formulas.soft_cut(label, 2)
            leaders = votes == label.votes.high
            soft_credit = ops.where(votes > cut, 1.0, ops.where(votes == cut, credit, 0.0))
        return Rows(
            {name: score for name, (score, _) in scored.items()},
            {name: grouping.index(label, batch)[0] for name, grouping in self.groupings},
            ops.where(status.is_counted, ops.as_float(batch.weights), 0.0)[:, 0],
            status.is_invalid,
            kernel.softmax_sums(batch.scores, self.from_logits).of(batch.scores),
            ops.comparable(batch.scores) == kernel.extremes(batch.scores).high,
            leaders,
            soft_credit,
        )

    def read(self, chunk: Chunk) -> tuple[Chunk, Rows]:
        """The rows that count, on the host. Raises for the first invalid one."""
        rows = _run.run(Layout(), self, Inputs(chunk.labels, chunk.scores, chunk.weights), None)
        invalid = np.flatnonzero(to_host(rows.invalid))
        if len(invalid):
            row = int(invalid[0])
            cause = self._cause(chunk.labels[row], chunk.scores[row], chunk.weights[row, 0])
            raise ValueError(f"Row {chunk.position(row)} is invalid: {cause}")
        counted = to_host(rows.weights) > 0
        rows = keras.tree.map_structure(lambda x: None if x is None else to_host(x)[counted], rows)
        return chunk.select(counted), rows

    def _cause(self, label: np.ndarray, scores: np.ndarray, weight: float) -> str:
        if not 0 <= weight < np.inf:
            return f"its sample_weight is {weight}, and must be finite and not negative."
        if len(label) == 1 and not (0 <= label[0] < len(scores) and label[0] % 1 == 0):
            return (
                f"its class id is {label[0]}, and must be a whole number in the range 0 to "
                f"{len(scores) - 1}. To skip padding, pass `ignore_class`."
            )
        if not np.isfinite(label).all():
            return "its label holds NaN or infinity."
        if (label < 0).any():
            return "its label holds a negative value."
        if np.isnan(scores).any():
            return "its prediction holds NaN."
        if self.from_logits:
            return "its logits hold +inf, or nothing but -inf."
        if (scores < 0).any():
            return "its prediction holds a negative probability. For logits, pass from_logits=True."
        if scores.any():
            return "its probabilities have an infinite sum."
        return "its probabilities are all zero."
