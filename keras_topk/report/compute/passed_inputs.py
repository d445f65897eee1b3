"""Turns flat rows back into the arrays that the user passed, for the user's own code."""

import math
from typing import NamedTuple

import numpy as np

from keras_topk._batch.inputs import Inputs
from keras_topk.report.read.batches import GivenForm, Reader
from keras_topk.report.read.chunks import Chunk
from keras_topk.report.read.flat import with_stored_scores


class Arguments(NamedTuple):
    """The arguments of a Keras metric's `update_state`, with the samples along the first axis."""

    y_true: np.ndarray
    y_pred: np.ndarray
    sample_weight: np.ndarray | None

    def select(self, samples: np.ndarray) -> "Arguments":
        """The arguments for the samples at these indices."""
        weights = None if self.sample_weight is None else self.sample_weight[samples]
        return Arguments(self.y_true[samples], self.y_pred[samples], weights)


def dense_inputs(chunk: Chunk, run: int) -> Inputs:
    """One run's flat rows, with any `DotProduct` multiplied out."""
    inputs = chunk.models[run]
    if inputs.relevant is not None:
        raise ValueError(
            "it needs class ids or a dense label, but the label is a `Relevant`. For search "
            "results, use keras_topk's ranking metrics, such as `RecallAtK` and `NDCG`."
        )
    return with_stored_scores(inputs)


def as_passed(chunk: Chunk, run: int, reader: Reader) -> Arguments:
    """One run's arrays in the shapes that the user passed.

    The chunk must hold whole samples of one shape, in which a skipped row has the weight 0.
    """
    given = reader.given[run]
    inputs = dense_inputs(chunk, run)
    labels = inputs.y_true if chunk.given_labels is None else chunk.given_labels
    label_shape = given.prediction_shape if given.label_shape is None else given.label_shape
    rows = (-1, *(chunk.positions[-1, 1:] + 1))
    if reader.is_binary:
        y_true = _as_sigmoid_outputs(labels, rows, label_shape)
        y_pred = _as_sigmoid_outputs(inputs.y_pred, rows, given.prediction_shape)
    else:
        y_true = _with_class_axis(labels, rows, label_shape, given.axis)
        y_pred = _with_class_axis(inputs.y_pred, rows, given.prediction_shape, given.axis)
    if given.label_dtype is not None and "float" not in given.label_dtype:
        y_true = y_true.astype(given.label_dtype)
    weights = _weights(inputs.weights.reshape(rows), given)
    # These are copies, as code that wrote to them would change what the other metrics see.
    return Arguments(y_true.copy(), y_pred.copy(), weights)


def _with_class_axis(
    matrix: np.ndarray, rows: tuple[int, ...], given_shape: tuple[int, ...], axis: int
) -> np.ndarray:
    if len(given_shape) == len(rows):
        return matrix.reshape(rows)
    return np.moveaxis(matrix.reshape(*rows, matrix.shape[1]), -1, axis)


def _as_sigmoid_outputs(
    no_and_yes: np.ndarray, rows: tuple[int, ...], given_shape: tuple[int, ...]
) -> np.ndarray:
    """Keeps the column for "no" only if the user passed it, as votes for no and yes."""
    last_axes = given_shape[len(rows) :]
    return no_and_yes[:, -math.prod(last_axes) :].reshape(*rows, *last_axes)


def _weights(by_row: np.ndarray, given: GivenForm) -> np.ndarray | None:
    """A weight for each sample, unless the user or a mask has given each row its own."""
    if given.weight_shape is None and (by_row == 1).all():
        return None
    by_row = by_row.astype("float32")
    by_sample = by_row.reshape(len(by_row), -1)
    other_axes = (given.weight_shape or ())[1:]
    if math.prod(other_axes) == 1 and (by_sample == by_sample[:, :1]).all():
        return by_sample[:, 0].reshape(-1, *other_axes)
    return by_row
