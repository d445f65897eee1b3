"""Regroups batches of any shape into chunks of one size, so that one compiled step serves all."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_topk import _inputs, _run
from keras_topk._ops import Tensor

_MAX_ROWS, _MAX_SCORES = 2**15, 2**20


class Chunk(NamedTuple):
    """Rows on the host. `positions` has each row's position in the user's input."""

    labels: np.ndarray
    scores: np.ndarray
    weights: np.ndarray
    positions: np.ndarray

    def select(self, rows: Any) -> "Chunk":
        return Chunk(*(x[rows] for x in self))

    def position(self, row: int) -> int | list[int]:
        index = self.positions[row].tolist()
        return index[0] if len(index) == 1 else index


def to_host(x: Tensor) -> np.ndarray:
    array = keras.ops.convert_to_numpy(x)
    return array.astype("float32") if array.dtype.name == "bfloat16" else array


def _unchanged(batch: _inputs.Batch, state: None) -> _inputs.Batch:
    return batch


class Chunker:
    def __init__(self, axis: int) -> None:
        self._flatten = _inputs.Layout(axis)
        self._waiting: list[Chunk] = []
        self._waiting_rows = self._samples = self._size = 0
        self._widths: list[tuple[int, ...]] = []
        self.rows = self.classes = 0

    def add(self, y_true: Any, y_pred: Any, sample_weight: Any) -> None:
        self._waiting.append(batch := self._read(y_true, y_pred, sample_weight))
        self._waiting_rows += len(batch.scores)
        self.rows += len(batch.scores)
        self.classes = batch.scores.shape[1]
        fitting = max(_MAX_SCORES // self.classes, 1)
        self._size = min(_MAX_ROWS, 2 ** (fitting.bit_length() - 1))

    def take_full(self) -> Iterator[Chunk]:
        if self._waiting_rows >= self._size:
            rows = self._joined()
            self._waiting_rows %= self._size
            filled = len(rows.scores) - self._waiting_rows
            self._waiting = [rows.select(np.arange(filled, len(rows.scores)))]
            for start in range(0, filled, self._size):
                yield rows.select(slice(start, start + self._size))

    def finish(self) -> Iterator[Chunk]:
        """The remaining rows, padded with rows of weight 0."""
        if self._waiting_rows:
            size = min(self._size, max(2 ** (self.rows - 1).bit_length(), 256))
            padding = [(0, size - self._waiting_rows), (0, 0)]
            yield Chunk(*(np.pad(x, padding) for x in self._joined()))

    def _joined(self) -> Chunk:
        if len(self._waiting) == 1:
            return self._waiting[0]
        return Chunk(*map(np.concatenate, zip(*self._waiting, strict=True)))

    def _read(self, y_true: Any, y_pred: Any, sample_weight: Any) -> Chunk:
        inputs = self._flatten.gather(y_true, y_pred, sample_weight)
        if len(inputs[1].shape) < 2:
            # A metric would read it as one row, which nobody reports on.
            raise ValueError(
                "`y_pred` needs a row of class scores for each sample, not a predicted class. "
                f"Received shape {tuple(inputs[1].shape)}. For one sigmoid output p, pass "
                "the columns [1 - p, p]."
            )
        flat = _run.run(self._flatten, _unchanged, inputs, None)
        shape = _inputs.without(tuple(inputs[1].shape), self._flatten.axis)
        index = np.indices(shape).reshape(len(shape), -1).T
        index[:, 0] += self._samples
        self._samples += shape[0]
        chunk = Chunk(
            to_host(flat.votes if flat.ids is None else flat.ids),
            to_host(flat.scores),
            np.ones((len(index), 1)) if flat.weights is None else to_host(flat.weights),
            index,
        )
        widths = [x.shape[1:] for x in chunk]
        if self._widths and widths != self._widths:
            raise ValueError(
                "Every batch must have the same rank, number of classes and form of label. "
                f"One has `y_pred` of shape {tuple(inputs[1].shape)}, unlike those before it."
            )
        self._widths = widths
        return chunk
