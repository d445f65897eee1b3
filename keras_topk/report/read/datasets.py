"""Reads batches from tf.data, Grain, a PyDataset, a torch DataLoader or any other iterable."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import keras
import numpy as np

from keras_topk import _options
from keras_topk._batch.arrays import to_host
from keras_topk.report.read.samples import Samples

_ENDLESS = sys.maxsize  # Grain gives this as the length of a dataset that repeats for ever.
_TF_INFINITE_CARDINALITY = -1


def _number_of_batches(source: Any) -> int | None:
    """None if the source does not say."""
    if isinstance(source, keras.utils.PyDataset):
        return _ENDLESS if source.num_batches is None else source.num_batches
    if hasattr(source, "cardinality"):
        count = int(source.cardinality())
        if count == _TF_INFINITE_CARDINALITY:
            return _ENDLESS
        return count if count >= 0 else None
    # A DataLoader has a length only if its dataset does.
    return len(source) if isinstance(getattr(source, "dataset", source), Sized) else None


def _one_epoch(dataset: Any, count: int) -> Iterator[Any]:
    dataset.on_epoch_begin()
    for i in range(count):
        yield dataset[i]
    dataset.on_epoch_end()


def limited(source: Any, steps: int | None) -> tuple[Iterable[Any], int | None]:
    """The source's batches, or its first `steps` of them, and their number if it is known."""
    count = _number_of_batches(source)
    if steps is not None:
        steps = _options.integer("steps", steps, at_least=1)
        count = steps if count is None else min(count, steps)
    if count == _ENDLESS:
        raise ValueError("The dataset never ends. Pass `steps`, the number of batches to read.")
    if isinstance(source, keras.utils.PyDataset):
        return _one_epoch(source, count or 0), count
    return itertools.islice(source, steps), count or None


def unpacked(batch: Any, expected: str) -> tuple[Any, Any, Any]:
    """The two or three items of a batch, as three. `expected` begins the error for any other."""
    if not isinstance(batch, tuple | list):
        raise ValueError(f"{expected}. Received a batch of type {type(batch).__name__}.")
    if len(batch) not in (2, 3):
        raise ValueError(f"{expected}. Received a batch of length {len(batch)}.")
    return keras.utils.unpack_x_y_sample_weight(batch)


def require_fixed_order(source: Any, samples: Samples, labels_at: int) -> None:
    """Refuses a source that shuffles, if another argument is matched to its samples by position.

    The labels are item `labels_at` of each batch. An iterator cannot be checked, as it can be read
    only once.
    """
    by_position = samples.by_sample()
    if not by_position or isinstance(source, list | tuple | Iterator):
        return
    if _says_it_shuffles(source) or _first_batch_changes(source, labels_at):
        raise ValueError(
            "The dataset shuffles its samples, so they would not line up "
            f"with {', '.join(by_position)}. Make one with shuffle=False."
        )


def _says_it_shuffles(source: Any) -> bool:
    if hasattr(source, "cardinality"):
        return _tf_data_shuffles(source)
    if any(kind.__module__.startswith("grain.") for kind in type(source).__mro__):
        return _grain_shuffles(source)
    return _loader_shuffles(source)


def _tf_data_shuffles(dataset: Any) -> bool:
    step = type(dataset).__name__
    if "Shuffle" in step or "Random" in step or dataset.options().deterministic is False:
        return True
    # `_inputs` is private, but the public way to see a dataset's steps copies its data.
    return any(map(_tf_data_shuffles, dataset._inputs()))


def _grain_shuffles(dataset: Any) -> bool:
    """Grain shuffles in the same way on every pass, so only its steps can show that it does."""
    if not hasattr(dataset, "parents"):  # A `grain.DataLoader` has a sampler instead of steps.
        return "shuffle=True" in repr(getattr(dataset, "_sampler", None))
    return "Shuffle" in type(dataset).__name__ or any(map(_grain_shuffles, dataset.parents))


def _loader_shuffles(loader: Any) -> bool:
    """For a torch DataLoader, and for any dataset that keeps a `shuffle` flag."""
    sampler = getattr(getattr(loader, "batch_sampler", None), "sampler", None)
    if sampler is None:
        sampler = getattr(loader, "sampler", None)
    sampler = getattr(sampler, "sampler", sampler)  # A sampler of batches wraps one of samples.
    if "Random" in type(sampler).__name__ or not getattr(loader, "in_order", True):
        return True
    return any(getattr(x, "shuffle", None) is True for x in (loader, sampler))


def _first_batch_changes(source: Any, labels_at: int) -> bool:
    """Whether two passes begin differently.

    This compares the labels, as the inputs may be augmented at random. If the first batch's labels
    are all alike, they could not show a shuffle, so it compares the whole batch.
    """

    def first_batch(items: slice) -> list[np.ndarray]:
        batches, _ = limited(source, 1)
        chosen = [batch[items] for batch in batches if isinstance(batch, tuple | list)]
        return [np.array(to_host(x)) for x in keras.tree.flatten(chosen)]

    items = slice(labels_at, labels_at + 1)
    if all((labels == labels[:1]).all() for labels in first_batch(items) if labels.ndim):
        items = slice(None)
    pairs = zip(first_batch(items), first_batch(items), strict=True)
    return not all(np.array_equal(a, b, equal_nan=a.dtype.kind == "f") for a, b in pairs)
