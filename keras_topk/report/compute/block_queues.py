"""Deals the test set into blocks, and hands it on in parts that each belong to one block."""

from collections.abc import Iterator

import numpy as np

from keras_topk.report.read.chunks import Chunk, joined

BLOCKS = 32
_GOLDEN_RATIO = np.uint64(0x9E37_79B9_7F4A_7C15)  # the multiplier of Fibonacci hashing
_MOST_ROWS = 2**14
_FEWEST_ROWS = 8
_MOST_SCORES = 2**18

Parts = Iterator[tuple[int, Chunk]]  # a block, and some of its rows


def blocks_of(units: np.ndarray) -> np.ndarray:
    """The block of each unit, which is a cluster or a sample.

    Each 32 units in a row go to 32 different blocks, so the blocks are of equal size. A hash picks
    the block of the first, so that data which repeats every 32 units is spread evenly too.
    """
    hashes = (units // BLOCKS).astype("uint64") * _GOLDEN_RATIO
    first_blocks = (hashes >> np.uint64(59)).astype(int)  # The top five bits are the best mixed.
    return (units + first_blocks) % BLOCKS


def rows_in_an_update(classes: int) -> int:
    """How many rows to give a metric at once, so that its temporary arrays stay small."""
    return min(max(_MOST_SCORES // classes, _FEWEST_ROWS), _MOST_ROWS)


def with_skipped_rows_unweighted(chunk: Chunk, is_counted: np.ndarray) -> Chunk:
    """The same rows, with the weight 0 for those that do not count."""
    weights = np.where(is_counted, chunk.weights, 0)
    return chunk._replace(models=[inputs._replace(weights=weights) for inputs in chunk.models])


class RowQueue:
    """Hands on the counted rows in parts of one size, as a backend may compile each new size."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._waiting: list[Chunk] = []

    def add(self, chunk: Chunk, is_counted: np.ndarray) -> Parts:
        """Takes a chunk, and yields the parts that are now full."""
        self._waiting.append(chunk.select(np.flatnonzero(is_counted)))
        waiting_rows = sum(len(waiting.positions) for waiting in self._waiting)
        if not chunk.can_be_joined:
            yield from self.finish()
        elif waiting_rows >= 1.25 * BLOCKS * self._size:  # Most blocks then have a full part.
            yield from self._deal(only_full_parts=True)

    def finish(self) -> Parts:
        """Yields all the rows that are left."""
        if self._waiting:
            yield from self._deal(only_full_parts=False)

    def _deal(self, only_full_parts: bool) -> Parts:
        chunk = joined(self._waiting)
        blocks = blocks_of(chunk.units)
        left_over = []
        for block in range(BLOCKS):
            rows = np.flatnonzero(blocks == block)
            end = len(rows) - len(rows) % self._size if only_full_parts else len(rows)
            for start in range(0, end, self._size):
                yield block, chunk.select(rows[start : start + self._size])
            left_over.append(rows[end:])
        self._waiting = [chunk.select(np.concatenate(left_over))] if only_full_parts else []


class SampleQueue:
    """Hands on whole samples, such as all the tokens of a text, in parts of one shape.

    A skipped row stays in its place with the weight 0, unless its whole sample is skipped.
    """

    def __init__(self) -> None:
        self._waiting: list[Chunk] = []  # the rows of a sample that the next chunk may continue

    def add(self, chunk: Chunk, is_counted: np.ndarray) -> Parts:
        """Takes a chunk with no padding rows, and yields the samples that are now complete."""
        chunk = with_skipped_rows_unweighted(chunk, is_counted)
        if not chunk.can_be_joined:  # The reader cuts such chunks between samples.
            yield from _by_block_and_shape(chunk)
            return
        samples = chunk.positions[:, 0]
        last_start = int(np.searchsorted(samples, samples[-1]))
        if last_start > 0:
            self._waiting.append(chunk.select(slice(last_start)))
        if self._waiting and self._waiting[0].positions[0, 0] != samples[-1]:
            yield from self.finish()
        self._waiting.append(chunk.select(np.arange(last_start, len(samples))))

    def finish(self) -> Parts:
        """Yields all the samples that are left."""
        if self._waiting:
            yield from _by_block_and_shape(joined(self._waiting))
        self._waiting = []


def _by_block_and_shape(chunk: Chunk) -> Parts:
    _, starts, lengths = np.unique(chunk.positions[:, 0], return_index=True, return_counts=True)
    blocks = blocks_of(chunk.units)
    is_counted = chunk.weights > 0
    if (blocks != np.repeat(blocks[starts], lengths)).any():
        raise ValueError(
            "The rows of one sample lie in different `clusters`, but one of `metrics` reads whole "
            "samples. Give each sample one cluster, or reshape the arrays so that each row is a "
            "sample."
        )
    last_positions = chunk.positions[starts + lengths - 1, 1:]
    block_and_shape = np.column_stack([blocks[starts], last_positions])
    keys, key_of_sample = np.unique(block_and_shape, axis=0, return_inverse=True)
    has_counted_row = np.logical_or.reduceat(is_counted, starts)
    key_of_row = np.repeat(np.where(has_counted_row, key_of_sample.ravel(), -1), lengths)
    for index, key in enumerate(keys):
        rows = np.flatnonzero(key_of_row == index)
        if len(rows):
            yield int(key[0]), chunk.select(rows)
