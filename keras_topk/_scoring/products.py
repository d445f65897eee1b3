"""Computes the scores of a `DotProduct` as a matrix, for code that must see the matrix itself."""

import math
from collections.abc import Iterator

import keras

from keras_topk._backend import ops
from keras_topk._backend.ops import Tensor
from keras_topk._batch.inputs import Batch, Inputs
from keras_topk._batch.layout import NO_LABEL
from keras_topk._batch.ragged import padded

_SCORES_IN_A_PIECE = 2**24


def stored(inputs: Inputs) -> Inputs:
    """The label and the predictions, with any `DotProduct` as a whole matrix. For a few rows."""
    rows = ops.shape(inputs.y_pred)[:-1]
    matrices = NO_LABEL.run(_matrices, inputs._replace(weights=None, mask=None, groups=None))
    scores, *votes = (ops.reshape(x, (*rows, x.shape[1])) for x in matrices)
    y_true = inputs.y_true
    if inputs.teacher is not None:
        y_true = votes[0] / keras.ops.sum(votes[0], axis=-1, keepdims=True)
    return Inputs(y_true, scores, relevant=padded(inputs.relevant))


def stored_pieces(inputs: Inputs) -> Iterator[Inputs]:
    """The same for any number of rows, a few samples at a time, so that memory stays bounded."""
    NO_LABEL.check(inputs)
    samples, *other_sizes = inputs.shape_of_scores()
    pieces = [inputs]
    if other_sizes and samples and all(other_sizes):  # every size is known, and none is 0
        size = max(_SCORES_IN_A_PIECE // math.prod(other_sizes), 1)
        pieces = [inputs.select(slice(start, start + size)) for start in range(0, samples, size)]
    return map(stored, pieces)


def _matrices(batch: Batch, state: None) -> list[Tensor]:
    """The scores and any votes, as copies, because the next piece may be written over this one."""
    matrices = [1 * x for x in (batch.scores, batch.votes) if x is not None]
    if batch.has_valid_exclusions is None:
        return matrices
    return [ops.nan_where(~batch.has_valid_exclusions, x) for x in matrices]
