"""Each Triton program in plain operations, to check it against and to fall back on."""

import math
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from keras_topk._backend.kernels.protocol import LAST_PLACE, Measure, Shares, Span
from keras_topk._backend.kernels.torch_eager import Pieces

_plain = Pieces()


class Call(NamedTuple):
    """A program's name and arguments, in the order of its signature."""

    name: str
    matrices: Sequence[Tensor]  # here and in `columns`, one that is not used is None
    columns: Sequence[Tensor]
    options: Sequence[int]
    term: str
    tile: tuple[int, int, int]  # rows, columns and warps


def plain_results(call: Call) -> Sequence[Tensor | None]:
    """The program's columns and then its flag, with None for those that mean nothing."""
    arguments: list[Any] = [call.name, *call.matrices, *call.columns, *call.options]
    match arguments:
        case "rank", x, votes, label, by_index:
            label = label if votes is None else Span(votes, None, label)
            return _plain.rank(x, label, LAST_PLACE, by_index)
        case "cut", x, votes, first, unit, total, k:
            p = None if votes is None else Shares(votes, False, unit, total, None)
            return *_plain.cut(Span(x, first, first), k or LAST_PLACE, p), None
        case "guesses", x, votes, value:
            return _plain.guesses(x, votes, value)
        case "softmax_sums", x, from_logits, entropy, squares:
            optional: dict[Measure, int] = {"entropy": entropy, "squares": squares}
            low, high, q = _sums(x, from_logits, *[name for name in optional if optional[name]])
            return low, high, q.unit, q.total, q.entropy, q.squares, q.confidence, q.valid
        case "class_sum", x, votes, ids, p_unit, p_total, q_unit, q_total, from_logits, log_q:
            label = ids if votes is None else Shares(votes, False, p_unit, p_total, None)
            q = Shares(x, from_logits, q_unit, q_total, None)
            return _plain.class_sum(pkgutil.resolve_name(call.term), label, q, log_q), None
    raise NotImplementedError(call.name)


def _sums(x: Tensor, from_logits: bool, *measures: Measure) -> tuple[Tensor, Tensor, Shares]:
    if from_logits:
        return None, None, _plain.softmax_sums(x, True, "confidence", *measures)
    _, low, high, _ = span = _plain.extremes(x)
    valid = (low >= 0) & (high > 0) & (high < math.inf)
    return low, high, _plain.vote_sums(span, "confidence", *measures)._replace(valid=valid)


def variant(call: Call) -> tuple[Any, ...]:
    """What decides the compiled code. Triton specializes numbers that are 1 or multiples of 16."""
    numbers = [call.matrices[0].shape[1]]
    numbers += [n for x in call.matrices if x is not None for n in (x.data_ptr(), *x.stride())]
    types = [None if x is None else x.dtype for x in (*call.matrices, *call.columns)]
    kinds = [(n == 1, n % 16 == 0) for n in numbers]
    return call.matrices[0].device, call.name, *call.options, call.term, call.tile, *types, *kinds


def _shrunk(n: int, limit: int) -> int:
    """A number from 1 to `limit` + 16 that Triton specializes as it does `n`."""
    return min(n or 16, limit + 1 + (n - limit - 1) % 16)


def _sample(like: Tensor, shape: tuple[int, int], rng: np.random.Generator) -> Tensor:
    """Small counts, laid out as `like` is. They tie often, and the highest are in few tiles."""
    strides = _shrunk(like.stride(0), shape[1]), _shrunk(like.stride(1), shape[0])
    offset = like.data_ptr() % 16 // like.itemsize
    counts = rng.geometric(0.5, offset + np.dot(shape, strides) + 1) - 1
    return torch.from_numpy(counts).to(like).as_strided(shape, strides, offset)


def agrees_on_a_sample(call: Call, run: Callable[[Call], tuple[Tensor, Tensor]]) -> bool:
    """Whether `run` gives the plain results on a small batch that compiles to the same code."""
    rng = np.random.default_rng(0)
    rows, width = call.tile[0] + 8, _shrunk(call.matrices[0].shape[1], call.tile[1] + 256)
    matrices = [x if x is None else _sample(x, (rows, width), rng) for x in call.matrices]
    x: Tensor = matrices[0]
    votes = x if matrices[-1] is None else matrices[-1]
    # Rows may overlap in memory. In the corners, these values leave the middle rows alone.
    x[0, 0], x[1, 0], x[2, 0], x[-2, -1], x[-1, -1] = math.nan, math.inf, -1, -math.inf, math.nan

    is_distribution = call.name in ("softmax_sums", "class_sum")
    _, high, q = _sums(x, is_distribution and bool(call.options[0]))
    _, most, p = _sums(votes, False)
    ids, ones = torch.from_numpy(rng.integers(width, size=(rows, 1))), torch.ones_like(most)
    candidates = {
        "rank": [ids if votes is x else most],
        "cut": [high if any(call.options) else ones, p.unit, p.total],
        "guesses": [ones],
        "class_sum": [ids, p.unit, p.total, q.unit, q.total],
    }.get(call.name, [])
    columns = [y if y is None else z.to(y) for y, z in zip(call.columns, candidates, strict=True)]
    sample = call._replace(matrices=matrices, columns=columns)

    # For a bad row, only the flag is defined, and from `softmax_sums` also `low` and `high`.
    is_bad = torch.logical_not(q.valid) if is_distribution else high.isnan()
    (out, flag), expected = run(sample), plain_results(sample)
    always_defined = [len(out), 0, 1] if call.name == "softmax_sums" else [len(out)]
    for i, (result, right) in enumerate(zip((*out, flag), expected, strict=True)):
        if right is not None:
            is_close = torch.isclose(result.float(), right.float(), 2e-5, 2e-5, equal_nan=True)
            if not (is_close if i in always_defined else is_close | is_bad).all():
                return False
    return True
