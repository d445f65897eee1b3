"""Runs a step on torch, on the device of the scores. Nothing is compiled here."""

import operator
from typing import Any

import keras
import numpy as np
import torch
from torch import Tensor

from keras_topk._backend import ops
from keras_topk._backend.run.product import at_full_precision, piece_rows, scored_piece
from keras_topk._backend.run.steps import Flatten, Step

# torch has few operations for these unsigned types, and cannot sort booleans.
_USABLE_TYPES = {
    torch.bool: torch.int8,
    torch.uint16: torch.int32,
    torch.uint32: torch.int64,
    torch.uint64: torch.int64,
}


def run_step(flatten: Flatten, step: Step, inputs: Any, state: Tensor | None) -> Any:
    device = _device_for(inputs, state)
    batch = flatten(_on_device(inputs, device))
    if state is not None and state.is_meta and device.type != "meta":
        # Keras built the metric on the meta device, failed, and is trying again on the real one.
        state = torch.zeros_like(state, device=device)
    state = _on_device(state, device)
    if batch.has_product:
        return _over_product(step, at_full_precision(batch), state)
    return step(batch, state)


def _device_for(inputs: Any, state: Tensor | None) -> torch.device:
    """Returns the device of the largest input, so that only small ones are moved."""
    if isinstance(inputs.candidates, Tensor):
        return inputs.candidates.device
    if isinstance(inputs.y_pred, Tensor):
        return inputs.y_pred.device
    return keras.ops.zeros(()).device if state is None else state.device


def _on_device(x: Any, device: torch.device) -> Any:
    """Returns an array, or a named tuple of arrays, as detached tensors on the device."""
    if x is None or isinstance(x, (bool, str)):
        return x
    if isinstance(x, tuple):
        return type(x)(*[_on_device(part, device) for part in x])
    if not isinstance(x, Tensor):
        x = _from_numpy(x)
    if x.dtype in _USABLE_TYPES:
        x = x.to(_USABLE_TYPES[x.dtype])
    if x.dtype == torch.float64 and not ops.has_float64(device):
        x = x.float()
    if x.requires_grad:
        x = x.detach()
    return x if x.device == device else x.to(device)


def _from_numpy(x: Any) -> Tensor:
    array = np.require(x, requirements=["C", "W"])  # torch needs it contiguous and writable
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def _over_product(step: Step, batch: Any, state: Tensor | None) -> Any:
    """Runs the step on each piece of a product's rows in turn."""
    rows = batch.scores.shape[0]
    size = piece_rows(rows, batch)
    # The pieces share one buffer, as fresh memory for each would take as long as the product.
    buffer = None
    if rows > size and batch.candidates is not None and not torch.compiler.is_compiling():
        buffer = batch.candidates.new_empty(size * len(batch.candidates))
    results = []
    for start in range(0, max(rows, 1), size):
        stop = min(start + size, rows)
        out = None if buffer is None else _matrix_in(buffer, stop - start, batch)
        piece = scored_piece(batch, operator.itemgetter(slice(start, stop)), out=out)
        if state is None:
            results.append(step(piece, None))
        else:
            state = step(piece, state)
    return keras.tree.map_structure(lambda *x: torch.cat(x), *results) if state is None else state


def _matrix_in(buffer: Tensor, rows: int, batch: Any) -> Tensor:
    """Returns a view of the buffer, for the scores of some rows."""
    columns = len(batch.candidates)
    # A CPU fills a thin matrix twice as fast by columns, and finds a top k in it just as well.
    if batch.relevant is not None and buffer.is_cpu:
        return buffer[: rows * columns].view(columns, rows).T
    return buffer[: rows * columns].view(rows, columns)
