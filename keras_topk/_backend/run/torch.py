"""torch. A step runs where the scores are."""

import operator
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import torch
from torch import Tensor

from keras_topk._backend import ops
from keras_topk._backend.run.product import piece_rows, scored_piece

# torch can do next to nothing with these types, and cannot sort booleans.
_USABLE = {
    torch.bool: torch.int8,
    torch.uint16: torch.int32,
    torch.uint32: torch.int64,
    torch.uint64: torch.int64,
}


def _on_device(x: Any, device: torch.device) -> Any:
    if x is None or isinstance(x, (bool, str)):
        return x
    if isinstance(x, tuple):
        return type(x)(*[_on_device(part, device) for part in x])
    if not isinstance(x, Tensor):
        array = np.require(x, requirements=["C", "W"])
        if array.dtype.name == "bfloat16":
            x = torch.from_numpy(array.view("int16")).view(torch.bfloat16)
        else:
            x = torch.from_numpy(array)
    if x.dtype in _USABLE:
        x = x.to(_USABLE[x.dtype])
    if x.dtype == torch.float64 and not ops.has_float64(device):
        x = x.float()
    if x.requires_grad:
        x = x.detach()
    return x if x.device == device else x.to(device)


def _over_product(step: Any, batch: Any, state: Tensor | None) -> Any:
    rows, candidates = batch.scores.shape[0], batch.candidates
    size, results = piece_rows(rows, batch), []
    # Fresh memory for every piece would take as long as the product.
    is_reused = rows > size and candidates is not None and not torch.compiler.is_compiling()
    buffer = candidates.new_empty(size * len(candidates)) if is_reused else None
    # A CPU fills a thin matrix twice as fast by columns, and finds a top k in it just as well.
    by_columns = batch.relevant is not None and batch.scores.is_cpu
    for start in range(0, max(rows, 1), size):
        part = slice(start, min(start + size, rows))
        out = None if buffer is None else buffer[: (part.stop - start) * len(candidates)]
        if out is not None:
            out = out.view(len(candidates), -1).T if by_columns else out.view(-1, len(candidates))
        piece = scored_piece(batch, operator.itemgetter(part), out=out)
        if state is None:
            results.append(step(piece, None))
        else:
            state = step(piece, state)
    return keras.tree.map_structure(lambda *x: torch.cat(x), *results) if state is None else state


def run_step(flatten: Callable[..., Any], step: Any, inputs: Any, state: Tensor) -> Any:
    if isinstance(inputs.candidates, Tensor):
        device = inputs.candidates.device
    elif isinstance(inputs.y_pred, Tensor):
        device = inputs.y_pred.device
    else:
        device = (keras.ops.zeros(()) if state is None else state).device
    batch = flatten(_on_device(inputs, device))
    if state is not None and state.is_meta and device.type != "meta":
        state = torch.zeros_like(state, device=device)  # left by a build that Keras is retrying
    state = _on_device(state, device)
    return _over_product(step, batch, state) if batch.has_product else step(batch, state)
