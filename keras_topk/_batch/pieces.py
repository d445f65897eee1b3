"""Cuts a batch into pieces, so that padding its lists of ids never fills memory."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from keras_topk._batch.inputs import LISTS, Inputs

# The limits of one piece.
_MOST_IDS = 2**21
_MOST_COPIED_SCORES = 2**24


def pieces(models: Sequence[Inputs], most: int) -> Iterator[Any]:
    """Splits the samples into pieces of `most` or fewer, as slices or as arrays of positions.

    A piece's lists of ids are padded to the longest. If a few lists are much longer than the rest,
    they get pieces of their own.
    """
    count = models[0].y_pred.shape[0]
    lengths = _longest_list_of_each_sample(models)
    longest = lengths.max(initial=1)
    padding_is_small = count * longest <= 4 * lengths.sum() + 2**17
    if padding_is_small:
        size = max(min(most, _MOST_IDS // longest), 1)
        yield from (slice(start, start + size) for start in range(0, count, size))
        return
    most = min(most, _MOST_COPIED_SCORES // models[0].y_pred.shape[-1])
    bands = np.ceil(np.log2(lengths.clip(64)) / 3)  # up to 64, up to 512, and so on
    for band in np.unique(bands):
        samples = np.flatnonzero(bands == band)
        size = max(min(most, _MOST_IDS // lengths[samples].max()), 1)
        yield from np.array_split(samples, math.ceil(len(samples) / size))


def _longest_list_of_each_sample(models: Sequence[Inputs]) -> np.ndarray:
    lengths = np.ones(models[0].y_pred.shape[0], int)
    for inputs in models:
        for x in (getattr(inputs, field) for field in LISTS):
            if x is not None:
                lengths = np.maximum(lengths, getattr(x, "lengths", math.prod(x.shape[1:])))
        lengths = np.maximum(lengths, getattr(inputs.y_pred, "lengths", 1))
    return lengths
