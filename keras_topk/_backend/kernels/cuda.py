"""The kernel for CUDA tensors on torch: each primitive is one launch of a Triton program.

The launch is a torch operator, so `torch.compile` takes it whole. Triton is imported by the first.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from keras_topk._backend.kernels.portable import Portable
from keras_topk._backend.kernels.protocol import Cut, Guesses, Measure, Rank, Shares, Span, Term
from keras_topk._backend.kernels.torch_eager import Pieces

_DTYPES = (torch.float16, torch.bfloat16, torch.float32)
_MAX_PASSES = 8  # beyond this k, torch's own top-k finds the k-th place sooner

_works: dict[torch.device, bool] = {}


def _empty(name: str, outputs: int, matrices: Sequence[Tensor], *_: Any) -> tuple[Tensor, Tensor]:
    x = matrices[0]
    columns = x.new_empty((outputs, x.shape[0], 1), dtype=torch.float32)
    return columns, x.new_empty((x.shape[0], 1), dtype=torch.bool)


def _rows(name: str, outputs: int, matrices: Sequence[Tensor], *rest: Any) -> tuple[Tensor, Tensor]:
    from keras_topk._backend.kernels import triton

    columns, flag = _empty(name, outputs, matrices)
    triton.launch(name, columns, flag, matrices, *rest)
    return columns, flag


torch.library.define(
    "keras_topk::rows",
    "(str name, int outputs, Tensor?[] matrices, Tensor?[] columns, int[] options, str term)"
    " -> (Tensor, Tensor)",
)
torch.library.impl("keras_topk::rows", ("cuda", "cpu"), _rows)  # the CPU is for the interpreter
torch.library.register_fake("keras_topk::rows", _empty)


@torch.compiler.assume_constant_result
def has_triton(device: torch.device) -> bool:
    if device not in _works:
        _works[device] = True
        _launch("softmax_sums", 7, [torch.ones((1, 2), device=device)], [], [False] * 3)
    return _works[device]


def _launch(
    name: str,
    outputs: int,
    matrices: list[Tensor | None],
    columns: list[Tensor | None],
    options: Sequence[int],
    term: str = "",
) -> tuple[Tensor, ...] | None:
    """The program's float32 columns and its one flag, or None if it cannot run."""
    given = [x for x in matrices if x is not None]
    if given[0].shape[0] == 0 or any(x.dtype not in _DTYPES for x in given):
        return None
    try:
        result, flag = torch.ops.keras_topk.rows(name, outputs, matrices, columns, options, term)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # no Triton, no C compiler, an old GPU: each has its own error
        if all(_works.values()):
            warnings.warn(
                "keras_topk cannot use Triton, and falls back on slower operations with the same "
                f"results. {type(error).__name__}: {error!s:.300}",
                stacklevel=2,
            )
        _works[given[0].device] = False
        return None
    return (*result.unbind(), flag)


class CudaCompiled(Portable):
    """What Triton cannot read falls to the plain operations, for `torch.compile` to fuse."""

    def extremes(self, x: Tensor) -> Span:
        if (sums := _launch("softmax_sums", 7, [x], [], [False] * 3)) is None:
            return super().extremes(x)
        low, high, unit, total = sums[:4]
        return Span(x, low, high, Shares(x, False, unit, total, None))

    def rank(self, scores: Tensor, label: Tensor | Span, k: int, by_index: bool = False) -> Rank:
        is_votes = isinstance(label, Span)
        votes, column = (label.matrix, label.high) if is_votes else (None, label)
        if (counts := _launch("rank", 3, [scores, votes], [column], [by_index])) is None:
            return super().rank(scores, label, k, by_index)
        above, tied, leaders, has_nan = counts
        return Rank(above, tied, leaders if is_votes else None, has_nan)

    def cut(self, x: Span, k: int, shares: Shares | None = None) -> Cut:
        start, place = (x.high, k) if k <= _MAX_PASSES else (self._key_in_place(x, k), 0)
        votes, unit, total = (shares.matrix, shares.unit, shares.total) if shares else [None] * 3
        if (cut := _launch("cut", 5, [x.matrix, votes], [start, unit, total], [place])) is None:
            return super().cut(x, k, shares)
        return Cut(*cut[: 5 if shares else 3])

    def guesses(self, scores: Tensor, votes: Tensor, value: Tensor) -> Guesses:
        counts = _launch("guesses", 3, [scores, votes], [value], [])
        return super().guesses(scores, votes, value) if counts is None else Guesses(*counts)

    def softmax_sums(self, x: Tensor, from_logits: bool, *measures: Measure) -> Shares:
        options = [from_logits, "entropy" in measures, "squares" in measures]
        if (sums := _launch("softmax_sums", 7, [x], [], options)) is None:
            return super().softmax_sums(x, from_logits, *measures)
        _, _, unit, total, entropy, squares, confidence, valid = sums
        return Shares(x, from_logits, unit, total, valid, entropy, squares, confidence)

    def vote_sums(self, votes: Span, *measures: Measure) -> Shares:
        if votes.notes is None:
            return super().vote_sums(votes, *measures)
        return self.softmax_sums(votes.matrix, False, *measures) if measures else votes.notes

    def class_sum(self, term: Term, p: Tensor | Shares, q: Shares, log_q: bool = False) -> Tensor:
        if isinstance(p, Shares):
            votes, label = p.matrix, [None, p.unit, p.total]
        else:
            votes, label = None, [p, None, None]
        columns, name = [*label, q.unit, q.total], f"{term.__module__}:{term.__name__}"
        sums = _launch("class_sum", 1, [q.matrix, votes], columns, [q.from_logits, log_q], name)
        return super().class_sum(term, p, q, log_q) if sums is None else sums[0]


class Cuda(CudaCompiled, Pieces):
    pass
