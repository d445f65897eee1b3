"""torch. A step runs where the scores are."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import torch
from torch import Tensor

from keras_topk._backend import ops

# torch can do next to nothing with these types.
_SIGNED = {torch.uint16: torch.int32, torch.uint32: torch.int64, torch.uint64: torch.int64}


def may_have_mask(x: Tensor) -> bool:
    return torch.compiler.is_compiling() or any("mask" in attribute for attribute in vars(x))


def _on_device(x: Any, device: torch.device) -> Tensor:
    if not isinstance(x, Tensor):
        array = np.require(x, requirements=["C", "W"])
        if array.dtype.name == "bfloat16":
            x = torch.from_numpy(array.view("int16")).view(torch.bfloat16)
        else:
            x = torch.from_numpy(array)
    if x.dtype in _SIGNED:
        x = x.to(_SIGNED[x.dtype])
    if x.dtype == torch.float64 and not ops.has_float64(device):
        x = x.float()
    if x.requires_grad:
        x = x.detach()
    return x if x.device == device else x.to(device)


def run_step(flatten: Callable[..., Any], step: Any, inputs: Any, state: Tensor) -> Any:
    if isinstance(inputs.y_pred, Tensor):
        device = inputs.y_pred.device
    else:
        device = (keras.ops.zeros(()) if state is None else state).device
    batch = flatten(type(inputs)(*[None if x is None else _on_device(x, device) for x in inputs]))
    if state is not None and state.is_meta and device.type != "meta":
        state = torch.zeros_like(state, device=device)  # left by a build that Keras is retrying
    return step(batch, None if state is None else _on_device(state, device))
