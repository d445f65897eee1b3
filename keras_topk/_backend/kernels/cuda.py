"""The kernel for CUDA tensors on torch: each primitive is one launch of a Triton program.

The launch is a torch operator, so `torch.compile` takes it whole. Triton is imported by the first.
Each variant of a program must match the plain operations on a sample before it is trusted.
"""

import os
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from keras_topk._backend.kernels.portable import Portable
from keras_topk._backend.kernels.protocol import Cut, Guesses, Measure, Rank, Shares, Span, Term
from keras_topk._backend.kernels.torch_eager import Pieces
from keras_topk._backend.kernels.triton_check import (
    Call,
    agrees_on_a_sample,
    plain_results,
    variant,
)

_DTYPES = (torch.float16, torch.bfloat16, torch.float32)
_MAX_PASSES = 8  # beyond this k, torch's own top-k finds the k-th place sooner
_OUTPUTS = {"rank": 3, "cut": 5, "guesses": 3, "softmax_sums": 7, "class_sum": 1}

_checked_variants: set[tuple[Any, ...]] = set()
_failed_devices: set[torch.device] = set()


class _TritonError(Exception):
    pass


@cache
def _is_installed() -> bool:
    try:
        import triton.knobs  # noqa: F401 (new in Triton 3.4)
    except ImportError:
        return False
    return True


@torch.compiler.assume_constant_result
def has_triton(device: torch.device) -> bool:
    is_wanted = os.environ.get("KERAS_TOPK_TRITON") != "0"
    return is_wanted and device not in _failed_devices and _is_installed()


def _tile(rows: int, width: int) -> tuple[int, int, int]:
    """The rows and columns that a program holds at a time, and the warps that share them."""
    most_columns = 8192 if rows <= 128 else 2048  # few rows fill a GPU only with many warps each
    columns = min(max(1 << (width - 1).bit_length(), 2), most_columns)
    # With more rows, or more than 16 entries for each thread, registers spill.
    return min(max(1024 // columns, 1), 32), columns, max(columns // 512, 4)


def _empty(name: str, matrices: Sequence[Tensor], *_: Any) -> tuple[Tensor, Tensor]:
    x = matrices[0]
    columns = x.new_empty((_OUTPUTS[name], x.shape[0], 1), dtype=torch.float32)
    return columns, x.new_empty((x.shape[0], 1), dtype=torch.bool)


def _run(call: Call) -> tuple[Tensor, Tensor]:
    out, flag = _empty(call.name, call.matrices)
    try:
        from keras_topk._backend.kernels import triton

        triton.launch(call, out, flag)
    except Exception as error:  # no C compiler, an old GPU: each has its own type
        raise _TritonError(f"{type(error).__name__}: {error!s:.300}") from error
    return out, flag


def _is_checked(call: Call) -> bool:
    if (key := variant(call)) not in _checked_variants:
        # The check waits for the device, which would spoil a CUDA graph.
        if call.matrices[0].is_cuda and torch.cuda.is_current_stream_capturing():
            return False
        if not agrees_on_a_sample(call, _run):
            raise _TritonError(f"Its program `{call.name}` gave a wrong result on a test batch.")
        _checked_variants.add(key)
    return True


@torch.compiler.disable  # or a graph break in the caller would have the check traced
def _rows(
    name: str, matrices: list[Tensor], columns: list[Tensor], options: list[int], term: str
) -> tuple[Tensor, Tensor]:
    """The operator. It falls back by itself, since a compiled caller runs no `except`."""
    columns = [None if x is None else x.contiguous() for x in columns]
    call = Call(name, matrices, columns, options, term, _tile(*matrices[0].shape))
    try:
        if has_triton(matrices[0].device) and _is_checked(call):
            return _run(call)
    except _TritonError as error:
        _failed_devices.add(matrices[0].device)
        warnings.warn(
            f"keras_topk cannot use Triton on {matrices[0].device}, and falls back on slower "
            f"operations with the same results. {error}",
            stacklevel=2,
        )
    out, flag = _empty(name, matrices)
    for column, result in zip((*out, flag), plain_results(call), strict=True):
        if result is not None:
            column.copy_(result)
    return out, flag


torch.library.define(
    "keras_topk::rows",
    "(str name, Tensor?[] matrices, Tensor?[] columns, int[] options, str term)"
    " -> (Tensor, Tensor)",
)
torch.library.impl("keras_topk::rows", ("cuda", "cpu"), _rows)  # the CPU is for the interpreter
torch.library.register_fake("keras_topk::rows", _empty)


def _launch(
    name: str, matrices: list[Tensor], columns: list[Tensor], options: Sequence[int], term: str = ""
) -> tuple[Tensor, ...] | None:
    """The program's float32 columns and its one flag, or None if it cannot read the matrices."""
    if matrices[0].shape[0] == 0 or any(x is not None and x.dtype not in _DTYPES for x in matrices):
        return None
    out, flag = torch.ops.keras_topk.rows(name, matrices, columns, options, term)
    return (*out.unbind(), flag)


class CudaCompiled(Portable):
    """What Triton cannot read falls to the plain operations, for `torch.compile` to fuse."""

    def extremes(self, x: Tensor) -> Span:
        if (sums := _launch("softmax_sums", [x], [], [False] * 3)) is None:
            return super().extremes(x)
        low, high, unit, total = sums[:4]
        return Span(x, low, high, Shares(x, False, unit, total, None))

    def rank(self, scores: Tensor, label: Tensor | Span, k: int, by_index: bool = False) -> Rank:
        is_votes = isinstance(label, Span)
        votes, column = (label.matrix, label.high) if is_votes else (None, label)
        if (counts := _launch("rank", [scores, votes], [column], [by_index])) is None:
            return super().rank(scores, label, k, by_index)
        above, tied, leaders, has_nan = counts
        return Rank(above, tied, leaders if is_votes else None, has_nan)

    def cut(self, x: Span, k: int, shares: Shares | None = None) -> Cut:
        start, place = (x.high, k) if k <= _MAX_PASSES else (self._key_in_place(x, k), 0)
        votes, unit, total = (shares.matrix, shares.unit, shares.total) if shares else [None] * 3
        if (cut := _launch("cut", [x.matrix, votes], [start, unit, total], [place])) is None:
            return super().cut(x, k, shares)
        return Cut(*cut[: 5 if shares else 3])

    def guesses(self, scores: Tensor, votes: Tensor, value: Tensor) -> Guesses:
        counts = _launch("guesses", [scores, votes], [value], [])
        return super().guesses(scores, votes, value) if counts is None else Guesses(*counts)

    def softmax_sums(self, x: Tensor, from_logits: bool, *measures: Measure) -> Shares:
        options = [from_logits, "entropy" in measures, "squares" in measures]
        if (sums := _launch("softmax_sums", [x], [], options)) is None:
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
        sums = _launch("class_sum", [q.matrix, votes], columns, [q.from_logits, log_q], name)
        return super().class_sum(term, p, q, log_q) if sums is None else sums[0]


class Cuda(CudaCompiled, Pieces):
    pass
