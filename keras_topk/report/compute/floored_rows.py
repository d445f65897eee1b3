"""The section that counts the rows in which the model all but rules out a class of the label.

The cross-entropy of such a row is set by the floor on probabilities, and not by the model.
"""

import numpy as np

from keras_topk._scoring.formulas.distributions import PROBABILITY_FLOOR
from keras_topk.report.compute.driver import ScoredChunk, Section
from keras_topk.report.compute.entries import Entry


class FlooredRows(Section):
    """For a model that gives probabilities. Logits have no floor."""

    def __init__(self) -> None:
        self._floored = 0
        self._ruled_out = 0

    def add(self, scored: ScoredChunk) -> None:
        y_pred = scored.chunk.models[0].y_pred
        votes = scored.votes
        shares = y_pred[votes.row, votes.column] / y_pred.sum(1, dtype=float)[votes.row]
        self._floored += len(np.unique(votes.row[shares < PROBABILITY_FLOOR]))
        self._ruled_out += len(np.unique(votes.row[shares == 0]))

    def finish(self) -> Entry:
        return {"mistakes": {"floored_rows": self._floored, "ruled_out_rows": self._ruled_out}}
