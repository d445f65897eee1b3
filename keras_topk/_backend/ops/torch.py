"""The functions of `interface.py`, for torch.

On a small batch, eager torch spends its time dispatching operations, so these use as few as they
can.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

float32 = torch.float32
float64 = torch.float64
float_types = {"bfloat16": torch.bfloat16, "float16": torch.float16}
int32 = torch.int32
usual_integer = torch.int64
summed_integer = torch.int32

exp = torch.exp
expm1 = torch.expm1
log = torch.log
log1p = torch.log1p
sqrt = torch.sqrt
floor = torch.floor
isnan = torch.isnan
isneginf = torch.isneginf
ones_like = torch.ones_like
minimum = torch.minimum
maximum = torch.clamp_min  # which takes a number as well as a tensor
clip = torch.clip
reshape = torch.reshape
broadcast_to = torch.broadcast_to
moveaxis = torch.moveaxis
concat = torch.cat
stack = torch.stack
unstack = torch.unbind
row_flip = torch.fliplr
total = torch.sum
no_gradient = torch.no_grad

# The significant bits that a float32 product may be cut to, by the name of torch's setting.
_REDUCED_BITS = {"tf32": 11, "high": 11, "bf16": 8, "medium": 8}


def cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x if x.dtype == dtype else x.to(dtype=dtype)


def bitcast(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.view(dtype)


def as_integer(x: Tensor) -> Tensor:
    return cast(x, torch.int64)


def is_float(x: Tensor) -> bool:
    return x.dtype.is_floating_point


def item_size(x: Tensor) -> int:
    return x.dtype.itemsize


def is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor) and x.layout == torch.strided and not x.is_nested


def is_traced() -> bool:
    """Whether the code runs under `torch.compile`, or under a transform such as `torch.vmap`."""
    return torch._C._are_functorch_transforms_active() or torch.compiler.is_compiling()


def has_value(x: Tensor) -> bool:
    return not (is_traced() or x.is_meta)


def is_on_cpu(x: Tensor) -> bool:
    return x.is_cpu


def has_gpu() -> bool:
    return torch.cuda.is_available()


def may_have_mask(x: Tensor) -> bool:
    # Keras keeps a mask among the tensor's attributes, which `torch.compile` cannot list.
    return torch.compiler.is_compiling() or any("mask" in attribute for attribute in vars(x))


def shape(x: Tensor) -> Sequence[int]:
    return tuple(x.shape)


def isfinite(x: Tensor) -> Tensor:
    return x.abs() < math.inf  # two operations, where `torch.isfinite` takes four


def where(flags: Tensor, x: Any, y: Any) -> Tensor:
    if isinstance(x, float) and is_tensor(y) and y.is_floating_point():
        return y.masked_fill(flags, x)  # `torch.where` would first make a tensor of the number
    return torch.where(flags, x, y)


def nan_where(flags: Tensor, x: Tensor) -> Tensor:
    return where(flags, math.nan, x)


def add_to(x: Tensor, y: Tensor) -> Tensor:
    return x.add_(y)


def as_column(x: Tensor) -> Tensor:
    return x.reshape(-1, 1)


def side_by_side(matrices: Sequence[Tensor]) -> Tensor:
    return torch.cat(matrices, 1)


def row_sum(x: Tensor) -> Tensor:
    return x.sum(1, keepdim=True)


def row_max(x: Tensor) -> Tensor:
    return x.amax(1, keepdim=True)


def row_min(x: Tensor) -> Tensor:
    return x.amin(1, keepdim=True)


def row_argmax(x: Tensor) -> Tensor:
    return x.argmax(1, keepdim=True)


def row_cumsum(x: Tensor) -> Tensor:
    return x.cumsum(1)


def row_cumprod(x: Tensor) -> Tensor:
    return x.cumprod(1)


def row_argsort(x: Tensor) -> Tensor:
    return x.argsort(dim=1, stable=True)


def row_searchsorted(rising: Tensor, values: Tensor, side: str) -> Tensor:
    return torch.searchsorted(rising, values.contiguous(), side=side)


def top(x: Tensor, k: int) -> Sequence[Tensor]:
    return x.topk(min(k, x.shape[1]))


def positions(x: Tensor) -> Tensor:
    # This is made from `x` and not by `arange`, so that a DTensor gets a DTensor.
    return x.new_ones((1, x.shape[1]), dtype=torch.int64).cumsum(1) - 1


def take(x: Tensor, columns: Tensor) -> Tensor:
    return x.gather(1, columns)


def take_rows(x: Tensor, rows: Tensor) -> Tensor:
    return x.index_select(0, rows)


def put(x: Tensor, columns: Tensor, value: Tensor) -> Tensor:
    return x.scatter_(1, columns, value.expand_as(columns))


def segment_sum(x: Tensor, groups: Tensor, count: int) -> Tensor:
    return x.new_zeros((count, x.shape[1])).index_add_(0, groups, x)


def without_autocast(x: Tensor) -> torch.autocast:
    """Returns a context in which a product on the device of `x` keeps the type of its factors."""
    # Keras builds a model on the meta device, which has no autocast.
    return torch.autocast("cpu" if x.is_meta else x.device.type, enabled=False)


def product(a: Tensor, b: Tensor, out: Tensor | None) -> Tensor:
    with without_autocast(a):
        return a @ b.T if out is None else torch.mm(a, b.T, out=out)


def product_bits(x: Tensor) -> int:
    return _product_bits_on(x.device.type)


@torch.compiler.assume_constant_result
def _product_bits_on(device_type: str) -> int:
    if device_type not in ("cpu", "cuda"):
        return 24
    if not hasattr(torch.backends, "fp32_precision"):  # before 2.9, one setting served all devices
        return _REDUCED_BITS.get(torch.get_float32_matmul_precision(), 24)
    library = torch.backends.cuda if device_type == "cuda" else torch.backends.mkldnn
    return _REDUCED_BITS.get(library.matmul.fp32_precision, 24)


def snapshot(x: Any) -> Any:
    return x.detach().clone() if is_tensor(x) else np.array(x)


def without_autograph(function: Any) -> Any:
    return function
