"""Runs a model over arrays or a dataset, one batch at a time."""

from collections.abc import Iterable, Iterator, Sized
from typing import Any

import keras
import numpy as np

from keras_topk import _inputs, _options
from keras_topk import _ops as ops
from keras_topk._ops import Tensor

if ops.BACKEND == "torch":
    from torch import no_grad as _no_gradient
else:
    from contextlib import nullcontext as _no_gradient

_INFINITE_CARDINALITY = -1


def _as_model_input(x: Any) -> Any:
    return np.asarray(x) if hasattr(x, "__array__") and not ops.is_tensor(x) else x


def _as_dense_input(x: Any) -> Any:
    return x.toarray() if hasattr(x, "toarray") else _as_model_input(x)


def _of_only_output(x: Any) -> Any:
    """Labels and weights may be keyed by the output's name."""
    return next(iter(x.values())) if isinstance(x, dict) and len(x) == 1 else x


def _only_output(outputs: Any) -> Tensor:
    first, *others = keras.tree.flatten(outputs)
    if others:
        raise ValueError(
            f"The model has {1 + len(others)} outputs. Report on one of them, through "
            "`keras.Model(model.inputs, model.outputs[i])` or `Report.from_predictions`."
        )
    return first


def _call(model: Any, inputs: Any) -> Tensor:
    with _no_gradient():
        return _only_output(model(inputs, training=False))


def _slices(x: Any, y: Any, weights: Any, size: int) -> tuple[Iterable[Any], int]:
    if isinstance(x, list | tuple) and not (x and hasattr(x[0], "shape")):
        x = np.asarray(x)  # rows of one input, rather than one array for each input
    x, y = keras.tree.map_structure(_as_model_input, x), _inputs.as_array(y, "y")
    weights = None if weights is None else _inputs.as_array(weights, "sample_weight")
    is_by_sample = weights is not None and tuple(weights.shape)[:1] not in [(), (1,)]
    arrays = [*keras.tree.flatten(x), y, *[weights] * is_by_sample]
    shapes = [tuple(getattr(array, "shape", ())) for array in arrays]
    if len({shape[:1] for shape in shapes}) != 1 or not shapes[0]:
        raise ValueError(
            "`x`, `y` and `sample_weight` must be arrays of equal length; with a dataset, pass `x` "
            f"alone. Received shapes {shapes!s:.200}"
        )

    def batch(start: int) -> tuple[Any, Any, Any]:
        rows = slice(start, start + size)
        inputs = keras.tree.map_structure(lambda array: array[rows], x)
        return inputs, y[rows], weights[rows] if is_by_sample else weights

    starts = range(0, shapes[0][0], size)
    return map(batch, starts), len(starts)


def _one_epoch(dataset: Any, count: int) -> Iterator[Any]:
    dataset.on_epoch_begin()
    yield from map(dataset.__getitem__, range(count))
    dataset.on_epoch_end()


def _dataset(x: Any) -> tuple[Iterable[Any], int | None]:
    if hasattr(x, "shape") or isinstance(x, dict):
        raise ValueError("Pass the labels as `y`, or a dataset of (inputs, labels) as `x`.")
    if isinstance(x, keras.utils.PyDataset):
        count = _INFINITE_CARDINALITY if x.num_batches is None else x.num_batches
        x = _one_epoch(x, count)
    elif hasattr(x, "cardinality"):
        count = int(x.cardinality())
    else:
        # A DataLoader has a length only if its dataset does.
        count = len(x) if isinstance(getattr(x, "dataset", x), Sized) else 0
    if count == _INFINITE_CARDINALITY:
        raise ValueError("The dataset never ends. Pass one that goes over the rows once.")
    return x, count if count > 0 else None


def batches(
    model: Any, x: Any, y: Any, sample_weight: Any, batch_size: int, verbose: bool
) -> Iterator[tuple[Any, Any, Any]]:
    """(y_true, y_pred, sample_weight) for each batch."""
    count: int | None
    if y is not None:
        size = _options.integer("batch_size", batch_size, at_least=1)
        source, count = _slices(x, _of_only_output(y), _of_only_output(sample_weight), size)
    else:
        source, count = _dataset(x)
        if sample_weight is not None:
            raise ValueError("With a dataset, yield `sample_weight` as each batch's third item.")
    progress = keras.utils.Progbar(count, verbose=int(bool(verbose)), unit_name="batch")
    done = 0
    for done, batch in enumerate(source, 1):
        if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
            raise ValueError(
                "Without `y`, `x` must yield (inputs, labels) or (inputs, labels, weights). "
                f"Received a batch of type {type(batch).__name__}"
            )
        inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(batch)
        inputs = keras.tree.map_structure(_as_dense_input, inputs)
        if done == 1:
            is_masked = _inputs.mask_of(_call(model, inputs)) is not None
        # Keras's own prediction is compiled, and runs a custom `predict_step`, but drops masks.
        scores = _call(model, inputs) if is_masked else _only_output(model.predict_on_batch(inputs))
        yield _of_only_output(labels), scores, _of_only_output(weights)
        progress.update(done, finalize=False)
    if done:
        progress.target = done
        progress.update(done, finalize=True)
