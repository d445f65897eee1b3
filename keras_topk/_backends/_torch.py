"""torch. Eager steps work through the rows in pieces that stay in the processor's cache."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import torch
from torch import Tensor

_CPU_PIECE_SIZE = 2**21
_ACCELERATOR_PIECE_SIZE = 2**24

float32, float64, int32, int64 = torch.float32, torch.float64, torch.int32, torch.int64
boolean = torch.bool
# Apple's GPUs have no float64.
wide = float32 if torch.backends.mps.is_available() else float64
where, clip, minimum = torch.where, torch.clip, torch.minimum
exp, log, log1p, sqrt, isnan = torch.exp, torch.log, torch.log1p, torch.sqrt, torch.isnan
reshape, moveaxis, broadcast_to = torch.reshape, torch.moveaxis, torch.broadcast_to
concat, stack, unstack, full_like = torch.cat, torch.stack, torch.unbind, torch.full_like
maximum, total, no_gradient = torch.clamp_min, torch.sum, torch.no_grad

_SUPPORTED_FORM = {float64: wide, torch.uint16: int32, torch.uint32: int64, torch.uint64: int64}


def is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor) and x.layout == torch.strided and not x.is_nested


def may_have_mask(x: Tensor) -> bool:
    # A mask is a Python attribute, and asking Keras for it is a fifth of a small eager update.
    return torch.compiler.is_compiling() or any("mask" in attribute for attribute in vars(x))


def is_float(x: Tensor) -> bool:
    return x.dtype.is_floating_point


def item_size(x: Tensor) -> int:
    return x.dtype.itemsize


def cast(x: Tensor, dtype: Any) -> Tensor:
    return x if x.dtype == dtype else x.to(dtype=dtype)


def shape(x: Tensor) -> tuple[int, ...]:
    return tuple(x.shape)


def width(x: Tensor) -> int:
    return x.shape[1]


def log_width(x: Tensor) -> float:
    return math.log(x.shape[1])


def positions(x: Tensor) -> Tensor:
    return torch.arange(x.shape[1], device=x.device)[None]


def row_sum(x: Tensor) -> Tensor:
    return x.sum(1, True)


def row_prod(x: Tensor) -> Tensor:
    return x.prod(1, True)


def row_max(x: Tensor) -> Tensor:
    return x.amax(1, True)


def row_min(x: Tensor) -> Tensor:
    return x.amin(1, True)


def row_argmax(x: Tensor) -> Tensor:
    return x.argmax(1, True)


def take(x: Tensor, index: Tensor) -> Tensor:
    return x.gather(1, index)


def top_values(x: Tensor, k: int) -> Tensor:
    return x.topk(min(k, x.shape[1])).values


def segment_sum(values: Tensor, index: Tensor, count: int) -> Tensor:
    return values.new_zeros((count, values.shape[1])).index_add_(0, index, values)


def require_shape(x: Tensor, expected: Sequence[int], name: str) -> Tensor:
    return x


@torch.compiler.assume_constant_result
def call_in_python(function: Callable[..., None], *args: Any) -> None:
    """Under `torch.compile`, make the call once while tracing instead of breaking the graph."""
    function(*args)


def map_rows(function: Callable[..., Tensor], batch: Any) -> Tensor:
    scores = batch.scores
    limit = _CPU_PIECE_SIZE if scores.is_cpu else _ACCELERATOR_PIECE_SIZE
    if torch.compiler.is_compiling() or scores.numel() <= limit:
        return function(batch)
    rows = max(limit // scores.shape[1], torch.get_num_threads())
    pieces = (
        batch._make(None if x is None else x[start : start + rows] for x in batch)
        for start in range(0, len(scores), rows)
    )
    return torch.cat([function(piece) for piece in pieces])


def _on_device(x: Any, device: Any) -> Tensor:
    if not isinstance(x, Tensor):
        x = torch.from_numpy(np.require(x, requirements=["C", "W"]))
    x = cast(x, _SUPPORTED_FORM.get(x.dtype, x.dtype))
    if x.requires_grad:
        x = x.detach()
    return x if x.device == device else x.to(device)


def run(
    flatten: Callable[..., Any], step: Callable[..., Tensor], inputs: Any, state: Any
) -> Tensor:
    device = (keras.ops.zeros(()) if state is None else state).device
    tensors = [None if x is None else _on_device(x, device) for x in inputs]
    # Inference mode makes each small operation cheaper, but row scores must remain ordinary.
    if state is None or torch.compiler.is_compiling():
        return step(flatten(*tensors), state)
    with torch.inference_mode():
        return step(flatten(*tensors), state)
