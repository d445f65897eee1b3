"""The kernel for torch: float flags, because its eager boolean operations are not vectorised."""

import math

import torch
from torch import Tensor

from keras_topk._kernels.portable import Portable


class TorchEager(Portable):
    def greater(self, a: Tensor, b: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            return super().greater(a, b)
        return torch.gt(a, b, out=torch.empty_like(a))

    def less(self, a: Tensor, b: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            return super().less(a, b)
        return torch.lt(a, b, out=torch.empty_like(a))

    def equal(self, a: Tensor, b: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            return super().equal(a, b)
        return torch.eq(a, b, out=torch.empty_like(a))

    def only(self, flags: Tensor, keys: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            return super().only(flags, keys)
        ceiling = (flags - 0.5).mul_(math.inf)
        return torch.minimum(keys, ceiling)
