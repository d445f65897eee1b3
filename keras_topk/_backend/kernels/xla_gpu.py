"""The kernel for XLA on a GPU, which merges the plain reductions of a pass by itself.

Integer keys would take it longer than reading the scores does.
"""

import math
from collections.abc import Callable
from typing import Any

from keras_topk._backend import ops
from keras_topk._backend.kernels.portable import Pass
from keras_topk._backend.kernels.protocol import Guesses
from keras_topk._backend.kernels.xla import Xla
from keras_topk._backend.ops import Tensor


class XlaGpu(Xla):
    def reduce(self, terms: Callable[..., Pass], *arrays: Any) -> list[Tensor]:
        return super().reduce(terms, *self._unshared(arrays, 0))

    def only(self, flags: Tensor, keys: Tensor) -> Tensor:
        if not ops.is_float(keys):
            return super().only(flags, keys)
        return ops.where(flags, keys, -math.inf)

    def guesses(self, scores: Tensor, votes: Tensor, value: Tensor) -> Guesses:
        def counts(scores: Tensor, top: Tensor, votes: Tensor, value: Tensor) -> Pass:
            x, y = self.keys(scores), self.keys(votes)
            # With `==` in all three, the flags would be stored.
            return Pass([x >= top, (x == top) & (y > value), (x == top) & (y == value)])

        top = self._top_key(scores)
        tied, above, on = self.reduce(counts, scores, top, votes, value)
        return Guesses(tied, above, on, self._is_nan(top, scores))
