# mypy: disable-error-code="no-untyped-def"
"""Triton programs for the primitives. Triton reads annotations as its own types, so most lack one.

A program takes `ROWS` rows and walks along them, `COLUMNS` at a time. A matrix arrives as
(pointer, row stride, column stride) and is read in place. Every program stores float32 columns
in `out`, and may store one boolean column in `flag`.
"""

import contextlib
import functools
import math
import pkgutil
import types
from typing import Any

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

from keras_topk._backend.kernels.triton_check import Call

# NaN cannot be among these: before each launch, Triton checks that they still equal themselves.
_INF = tl.constexpr(math.inf)
_LARGEST = tl.constexpr(torch.finfo(torch.float32).max)
_LARGEST_DIVISOR = tl.constexpr(2.0**126)
_HAS_FAST_LOG = tl.constexpr(not (triton.knobs.runtime.interpret or torch.version.hip))

# A column's alignment depends on the number of rows. Neither may cost a shorter batch a new build.
_COLUMNS = ["label", "first", "unit", "total", "value", "ids", "p_unit", "p_total"]
_program = triton.jit(do_not_specialize=["rows", *_COLUMNS, "q_unit", "q_total"])


@triton.jit
def _own_rows(rows, ROWS: tl.constexpr):
    """64 bits wide, for matrices past 2**31 entries. A ragged last tile repeats the last row."""
    return tl.minimum(tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None], rows - 1)


@triton.jit
def _read(matrix, row, column, width, padding):
    address = matrix[0] + row * matrix[1] + column.to(tl.int64) * matrix[2]
    return tl.load(address, column < width, padding).to(tl.float32)


@triton.jit
def _store(out, row, rows, columns):
    for i in tl.static_range(len(columns)):
        tl.store(out + row, columns[i].to(tl.float32))
        row += rows


@triton.jit
def _count(flags):
    return tl.sum(flags.to(tl.int32), 1, keep_dims=True)


@triton.jit
def _sum(x):
    return tl.sum(x, 1, keep_dims=True)


@triton.jit
def _highest(x):
    return tl.max(x, 1, keep_dims=True)


@triton.jit
def _lower(a, b):
    return tl.minimum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def _log(x):
    """The hardware's logarithm, within 4e-7 near 1. The exact one would be slower than memory."""
    if _HAS_FAST_LOG:  # noqa: SIM108
        result = libdevice.fast_logf(x)
    else:
        result = tl.log(x)
    return result


@triton.jit
def _log1p(x):
    """Near 0, where the error of `_log` would swamp the result, the Taylor series takes over."""
    series = 1 / 7 - x * (1 / 8)
    for n in tl.static_range(6, 0, -1):
        series = 1 / n - x * series
    return tl.where(tl.abs(x) < 0.25, x * series, _log(1 + x))


@_program
def rank(
    out, flag, rows, width, scores, votes, label, BY_INDEX: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """`label` holds class ids or, with `votes`, the most votes."""
    row, label = _own_rows(rows, ROWS), tl.load(label + _own_rows(rows, ROWS))
    leaders = tl.zeros((ROWS, 1), tl.int32)
    if votes is None:
        target = _read(scores, row, label, width, 0.0)
    else:
        target = tl.full((ROWS, 1), -_INF, tl.float32)
        for start in range(0, width, COLUMNS):
            column = start + tl.arange(0, COLUMNS)[None, :]
            leads = _read(votes, row, column, width, float("nan")) == label
            if tl.max(leads.to(tl.int32)) > 0:  # most tiles have no leader
                x = _read(scores, row, column, width, 0.0)
                best = tl.maximum(target, _highest(tl.where(leads, x, -_INF)))
                leaders = tl.where(best > target, 0, leaders) + _count(leads & (x == best))
                target = best

    above, tied = tl.zeros((ROWS, 1), tl.int32), tl.zeros((ROWS, 1), tl.int32)
    numbers = tl.zeros((ROWS, 1), tl.int32)
    for start in range(0, width, COLUMNS):
        column = start + tl.arange(0, COLUMNS)[None, :]
        x = _read(scores, row, column, width, float("nan"))
        is_tied = x == target
        if BY_INDEX:
            is_tied &= column < label
        # One reduction for two counts, neither of which passes 16 bits in a tile.
        both = _sum(tl.where(x > target, 1 << 16, is_tied.to(tl.int32)))
        above += both >> 16
        tied += both & 0xFFFF
        numbers += _count(x == x)
    if BY_INDEX:
        above, tied = above + tied, tl.full((ROWS, 1), 1, tl.int32)
    _store(out, row, rows, (above, tied, leaders))
    tl.store(flag + row, numbers < width)


@_program
def cut(
    out, flag, rows, width, matrix, votes, first, unit, total, K: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """From the value `first`, each pass steps down to the next one until K places are filled."""
    row = _own_rows(rows, ROWS)
    value = tl.load(first + row).to(tl.float32)
    above, on = tl.zeros((ROWS, 1), tl.int32), tl.zeros((ROWS, 1), tl.int32)
    for _ in range(K - 1):
        lower, on_next = tl.zeros((ROWS, 1), tl.int32), tl.zeros((ROWS, 1), tl.int32)
        next_value = tl.full((ROWS, 1), -_INF, tl.float32)
        for start in range(0, width, COLUMNS):
            x = _read(matrix, row, start + tl.arange(0, COLUMNS)[None, :], width, float("nan"))
            is_lower = x < value
            best = tl.maximum(next_value, _highest(tl.where(is_lower, x, -_INF)))
            on_next = tl.where(best > next_value, 0, on_next) + _count(x == best)
            lower += _count(is_lower)
            next_value = best
        steps = (width - lower < K) & (lower > 0)
        value = tl.where(steps, next_value, value)
        above = tl.where(steps, width - lower, above)
        on = tl.where(steps, on_next, width - lower - above)

    share_above, share_on = tl.zeros((ROWS, 1), tl.float32), tl.zeros((ROWS, 1), tl.float32)
    if K < 2 or votes is not None:
        above, on = tl.zeros((ROWS, 1), tl.int32), tl.zeros((ROWS, 1), tl.int32)
        for start in range(0, width, COLUMNS):
            column = start + tl.arange(0, COLUMNS)[None, :]
            x = _read(matrix, row, column, width, float("nan"))
            above += _count(x > value)
            on += _count(x == value)
            if votes is not None:  # noqa: SIM102
                if tl.max((x >= value).to(tl.int32)) > 0:
                    p = _read(votes, row, column, width, 0.0) * tl.load(unit + row)
                    share_above += _sum(tl.where(x > value, p, 0.0)) / tl.load(total + row)
                    share_on += _sum(tl.where(x == value, p, 0.0)) / tl.load(total + row)
    _store(out, row, rows, (value, above, on, share_above, share_on))


@_program
def guesses(
    out, flag, rows, width, scores, votes, value, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    row, value = _own_rows(rows, ROWS), tl.load(value + _own_rows(rows, ROWS))
    top, numbers = tl.full((ROWS, 1), -_INF, tl.float32), tl.zeros((ROWS, 1), tl.int32)
    tied, above, on = numbers, numbers, numbers
    for start in range(0, width, COLUMNS):
        column = start + tl.arange(0, COLUMNS)[None, :]
        x = _read(scores, row, column, width, float("nan"))
        numbers += _count(x == x)
        if tl.max((x >= top).to(tl.int32)) > 0:  # most tiles hold no new guess
            best = tl.maximum(top, _highest(tl.where(x == x, x, -_INF)))
            y = _read(votes, row, column, width, 0.0)
            tied = tl.where(best > top, 0, tied) + _count(x == best)
            above = tl.where(best > top, 0, above) + _count((x == best) & (y > value))
            on = tl.where(best > top, 0, on) + _count((x == best) & (y == value))
            top = best
    _store(out, row, rows, (tied, above, on))
    tl.store(flag + row, numbers < width)


@_program
def softmax_sums(
    out, flag, rows, width, matrix, FROM_LOGITS: tl.constexpr, ENTROPY: tl.constexpr,
    SQUARES: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Sums masses relative to the highest value so far, and scales the sums when that rises."""
    row = _own_rows(rows, ROWS)
    lows = tl.full((ROWS, 1 if FROM_LOGITS else COLUMNS), _INF, tl.float32)
    high = tl.full((ROWS, 1), -_INF, tl.float32)
    unit = tl.full((ROWS, 1), -_LARGEST if FROM_LOGITS else _LARGEST_DIVISOR, tl.float32)
    total = tl.zeros((ROWS, 1), tl.float32)
    logs, squares = total, total
    for start in range(0, width, COLUMNS):
        column = start + tl.arange(0, COLUMNS)[None, :]
        x = _read(matrix, row, column, width, -_INF)
        high, previous = tl.maximum(high, _highest(x)), unit
        if FROM_LOGITS:
            unit = tl.maximum(high, -_LARGEST)
            mass, factor = tl.exp(x - unit), tl.exp(previous - unit)
            log_mass = tl.maximum(x - unit, -1e4)
        else:
            lows = _lower(lows, tl.where(column < width, x, _INF))
            unit = 1 / tl.minimum(tl.maximum(high, 1 / _LARGEST_DIVISOR), _LARGEST_DIVISOR)
            mass, factor = tl.where(column < width, x * unit, 0.0), unit / previous
            log_mass = _log(mass + 1e-37)
        if ENTROPY:
            logs = factor * (logs + total * _log(factor + 1e-37)) + _sum(mass * log_mass)
        if SQUARES:
            squares = factor * factor * squares + _sum(mass * mass)
        total = factor * total + _sum(mass)

    low, is_valid = tl.min(lows, 1, keep_dims=True), (total > 0) & (total < _INF)
    has_nan = _count(lows != lows) > 0
    tl.store(flag + row, is_valid & (low >= 0))
    total = tl.where(is_valid, total, 1.0)
    entropy, squares = tl.log(total) - logs / total, squares / (total * total)
    confidence = (1.0 if FROM_LOGITS else high * unit) / total
    low, high = tl.where(has_nan, float("nan"), low), tl.where(has_nan, float("nan"), high)
    _store(out, row, rows, (low, high, unit, total, entropy, squares, confidence))


@_program
def class_sum(
    out, flag, rows, width, scores, votes, ids, p_unit, p_total, q_unit, q_total,
    FROM_LOGITS: tl.constexpr, LOG_Q: tl.constexpr, TERM: tl.constexpr,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    row = _own_rows(rows, ROWS)
    unit = 1.0 if q_unit is None else tl.load(q_unit + row)
    total, result = tl.load(q_total + row), tl.zeros((ROWS, 1), tl.float32)
    for start in range(0, width, COLUMNS):
        column = start + tl.arange(0, COLUMNS)[None, :]
        if votes is None:
            p = (column == tl.load(ids + row)).to(tl.float32)
        else:
            p = _read(votes, row, column, width, 0.0) * tl.load(p_unit + row)
            p *= 1 / tl.load(p_total + row)
        x = _read(scores, row, column, width, 0.0)
        if LOG_Q:
            q = x - unit - tl.log(total)
        else:
            q = (tl.exp(x - unit) if FROM_LOGITS else x * unit) * (1 / total)
        result += _sum(tl.where(column < width, TERM(p, q), 0.0))
    _store(out, row, rows, (result,))


# What `ops` means in a term of `_formulas.py`.
_ops = types.ModuleType("ops")
vars(_ops).update(log=_log, log1p=_log1p, __getattr__=functools.partial(getattr, tl))


@functools.cache
def _compiled_term(name: str) -> Any:
    """Triton compiles the formula's own source, so that it need not be written twice."""
    names = {"ops": _ops, "tl": tl, "Tensor": tl.tensor, "__name__": __name__}
    return triton.jit(types.FunctionType(pkgutil.resolve_name(name).__code__, names))


def launch(call: Call, out: torch.Tensor, flag: torch.Tensor) -> None:
    (rows, width), (*tile, warps) = call.matrices[0].shape, call.tile
    matrices = [None if x is None else (x, *x.stride()) for x in call.matrices]
    constants = [*call.options, *([_compiled_term(call.term)] if call.term else []), *tile]
    program = globals()[call.name][(triton.cdiv(rows, tile[0]),)]
    arguments = out, flag, rows, width, *matrices, *call.columns, *constants
    with torch.cuda.device(out.device) if out.is_cuda else contextlib.nullcontext():
        program(*arguments, num_warps=warps, enable_fp_fusion=True)  # Triton 3.9 warns if unset
