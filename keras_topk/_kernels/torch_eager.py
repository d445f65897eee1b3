"""The kernel for torch: float flags, because its eager boolean operations are not vectorised."""

import math

import torch
from torch import Tensor

from keras_topk._kernels.portable import Portable

_BLOCK = 256
_MIN_BLOCKS = 16


class TorchEager(Portable):
    def narrow(self, k: int, x: Tensor, *others: Tensor, positive: bool = False) -> list[Tensor]:
        """Keeps the blocks of columns with the largest maxima, found in one fast pass."""
        rows, blocks = x.shape[0], x.shape[1] // _BLOCK
        # How many blocks to keep depends on the values, and asking would stall an accelerator.
        if torch.compiler.is_compiling() or blocks < max(_MIN_BLOCKS, 4 * k) or not x.is_cpu:
            return [x, *others]
        end = blocks * _BLOCK
        maxima = self.keys(x)[:, :end].unflatten(1, (blocks, _BLOCK)).amax(2)
        best = maxima.topk(k)
        needed = maxima >= best.values[:, -1:]
        count = int((needed & (maxima > 0) if positive else needed).sum(1).max()) if rows else 0
        if 4 * count > blocks:
            return [x, *others]
        index = torch.arange(rows)[:, None], (maxima.topk(count) if count > k else best).indices
        return [
            torch.cat([m[:, :end].unflatten(1, (blocks, _BLOCK))[index].flatten(1), m[:, end:]], 1)
            for m in (x, *others)
        ]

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

    def _largest(self, keys: Tensor) -> Tensor:
        return keys.amax(1, True)
