"""The metrics' rules for shapes and masks, applied to NumPy arrays with the classes last."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_topk import _arrays, _inputs
from keras_topk._products import scores_of_product
from keras_topk.report.read.chunks import Chunk
from keras_topk.report.read.samples import to_host
from keras_topk.retrieval import DotProduct, Relevant


def as_numbers(x: Any, name: str) -> Any:
    return x if isinstance(x, DotProduct | Relevant) else to_host(_arrays.as_array(x, name))


def no_and_yes_labels(labels: np.ndarray, outputs: Any, ignore: Sequence[int]) -> np.ndarray:
    rank, is_votes = _inputs.sigmoid_shapes(labels, outputs)
    if is_votes:
        return labels.reshape(*outputs.shape[:rank], 2)
    yes = labels.reshape(*outputs.shape[:rank], 1).astype(float)
    return np.where(np.isin(yes, ignore), 0, np.concatenate([1 - yes, yes], -1))


def no_and_yes_scores(outputs: np.ndarray, from_logits: bool, name: str) -> np.ndarray:
    if outputs.dtype.kind in "iu" and not from_logits and outputs.max(initial=0) > 1:
        raise ValueError(
            f"{name} needs a row of class scores for each sample, or a sigmoid's output, and not "
            f"a predicted class. Received integers of shape {outputs.shape}."
        )
    rank, _ = _inputs.sigmoid_shapes(None, outputs)
    yes = _widened(outputs).reshape(outputs.shape[:rank]) + 0.0
    return np.stack([np.zeros_like(yes) if from_logits else 1 - yes, yes], -1)


def _widened(x: np.ndarray) -> np.ndarray:
    return x.astype("float32") if x.dtype.name in ("float16", "bfloat16") else x


def as_matrix(x: Any) -> Any:
    """Class ids keep their type, which says whether they may have been rounded."""
    if isinstance(x, DotProduct | Relevant):
        return x._as_matrix()
    return (x if x.shape[-1] == 1 else _widened(x)).reshape(-1, x.shape[-1])


def over_rows(x: np.ndarray, name: str, rows: tuple[int, ...], axis: int) -> np.ndarray:
    """A view with a value for each row, of one for each sample or each row."""
    sizes = [x.shape[i] for i in _inputs.axes_over_rows(x.shape, name, rows, axis)]
    return np.broadcast_to(x.reshape([*sizes, *[1] * (len(rows) - len(sizes))]), rows)


def without_masked_classes(chunk: Chunk, from_logits: bool) -> Chunk:
    """A masked class gets no votes and no chance. A row with no class or label left is skipped."""
    if (mask := chunk.class_mask) is None:
        return chunk
    labels, is_kept = chunk.labels, mask.any(1)
    if isinstance(labels, Relevant):  # only `compare` takes it, whose steps all get the mask
        return chunk
    if labels.shape[1] > 1:
        labels = np.where(mask, labels, 0)
    else:
        is_kept &= ~((labels == np.arange(mask.shape[1])) & ~mask).any(1)
    predictions = [np.where(mask, x, -np.inf if from_logits else 0) for x in chunk.predictions]
    weights = np.where(is_kept, chunk.weights, 0)
    return chunk._replace(labels=labels, predictions=predictions, weights=weights)


def stored(scores: Any) -> np.ndarray:
    """The matrix itself, where `scores` is a product."""
    if not isinstance(scores, DotProduct):
        return scores
    return to_host(scores_of_product(_inputs.Inputs(None, **scores._as_inputs())))


def require_good_exclusions(chunk: Chunk) -> None:
    for scores in chunk.predictions:
        if isinstance(scores, DotProduct) and scores._exclude is not None:
            ids, last = to_host(scores._exclude), scores.shape[1] - 1
            if (is_bad := (ids != ids.round().clip(-1, last)).any(1) & (chunk.weights != 0)).any():
                raise ValueError(
                    f"Row {chunk.position(int(is_bad.argmax()))} is invalid: `exclude` must hold "
                    f"whole numbers from 0 to {last}, or -1 for padding."
                )
