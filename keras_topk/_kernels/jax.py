"""XLA's kernel on JAX."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from keras_topk._kernels.xla import Xla


class JaxXla(Xla):
    def variadic_reduce(
        self, arrays: Sequence[Array], starts: Sequence[int], combine: Callable[..., Any]
    ) -> list[Array]:
        initial = tuple(jnp.array(start, x.dtype) for start, x in zip(starts, arrays, strict=True))
        return [x[:, None] for x in lax.reduce(tuple(arrays), initial, combine, (1,))]

    def barrier(self, tensors: Sequence[Array], serial: int) -> Sequence[Array]:
        return lax.optimization_barrier((tensors, jnp.int32(serial)))[0]


_kernel = JaxXla()


def kernel_for(x: Array) -> Xla:
    return _kernel
