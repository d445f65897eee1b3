"""Turns a sigmoid model's outputs into two classes, so that later code sees ordinary scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_topk._backend import ops
from keras_topk._backend.ops import Tensor
from keras_topk._batch.arrays import fits
from keras_topk._batch.inputs import Inputs
from keras_topk._batch.layout import SHARE_ROUNDING


def as_two_classes(inputs: Inputs, from_logits: bool, ignore: Sequence[float]) -> Inputs:
    """Gives the predictions and the label a last axis with the two classes "no" and "yes".

    A probability `p` becomes `[1 - p, p]`, and a logit `z` becomes `[0, z]`.
    """
    if inputs.has_product or inputs.relevant is not None:
        raise ValueError(
            "`Binary` reads one sigmoid output for each row, so it cannot take a DotProduct or a "
            "Relevant label. Use the metric without `Binary`."
        )
    shape = tuple(inputs.y_pred.shape)
    rows = shape[:-1] if len(shape) > 1 and shape[-1] == 1 else shape
    y_pred = _predictions(inputs.y_pred, len(rows), from_logits)
    if inputs.y_true is None:
        return inputs._replace(y_pred=y_pred)

    given = tuple(inputs.y_true.shape)
    if given[-1:] == (2,) and (fits(given[:-1], rows) or fits(given[:-1], shape)):
        y_true = _with_columns(inputs.y_true, len(rows), 2)
    elif fits(given, rows) or fits(given, (*rows, 1)):
        y_true = _votes(inputs.y_true, len(rows), ignore)
    else:
        raise ValueError(
            f"`y_true` has shape {given}, which does not fit sigmoid outputs of shape {shape}. "
            'Pass a 0, a 1 or the share of "yes" for each output, or pass the votes for "no" and '
            f'for "yes", of shape {(*rows, 2)}.'
        )
    return inputs._replace(y_true=y_true, y_pred=y_pred)


def _predictions(outputs: Tensor, rank: int, from_logits: bool) -> Tensor:
    xp = _library_of(outputs)
    yes = _with_columns(_as_float(outputs), rank, 1)
    if from_logits:
        return _no_and_yes(0 * xp.ones_like(yes), yes)
    is_probability = abs(yes - 0.5) <= 0.5 + SHARE_ROUNDING
    yes = xp.where(is_probability, xp.clip(yes, 0.0, 1.0), yes)
    return _no_and_yes(1 - yes, yes)


def _votes(share_of_yes: Tensor, rank: int, ignore: Sequence[float]) -> Tensor:
    """An ignored label gets no votes, so its row is skipped."""
    xp = _library_of(share_of_yes)
    yes = _with_columns(_as_float(share_of_yes), rank, 1)
    votes = _no_and_yes(1 - yes, yes)
    for ignored in ignore:
        votes = xp.where(yes == ignored, 0.0, votes)
    return votes


def _no_and_yes(no: Tensor, yes: Tensor) -> Tensor:
    concatenate: Any = ops.concat if ops.is_tensor(yes) else np.concatenate
    return concatenate([no, yes], -1)


def _library_of(x: Tensor) -> Any:
    """A tensor stays on its device, and a NumPy array stays on the host."""
    return ops if ops.is_tensor(x) else np


def _with_columns(x: Tensor, rank: int, columns: int) -> Tensor:
    """`x` in the shape of its first `rank` axes, which are the rows, and one axis of columns."""
    xp = _library_of(x)
    return xp.reshape(x, (*xp.shape(x)[:rank], columns))


def _as_float(x: Tensor) -> Tensor:
    if ops.is_tensor(x):
        return ops.as_float(x)
    return x.astype("float64" if x.itemsize == 8 else "float32", copy=False)
