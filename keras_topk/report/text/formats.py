"""How numbers and the user's names are written, wherever they are shown."""

import math
import re
from collections.abc import Sequence
from typing import Any

from keras_topk.report.compute.estimates import LEVEL

Data = dict[str, Any]
_MOST_DIGITS = 10  # beyond them, a difference is the rounding of the sums

# What XML forbids, or what would move the text around it.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Control characters as Python would escape them, so a newline token reads \\n."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def clipped(name: str, length: int = 48) -> str:
    text = printable(name)
    return text if len(text) <= length else text[: length - 3] + "..."


def quoted(name: str) -> str:
    return f'"{clipped(name)}"'


def listed(words: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def plural(number: float, noun: str) -> str:
    return f"{count(number)} {noun}{'' if count(number) == '1' else 's'}"


def count(value: float) -> str:
    if 0 < value < 1 or value >= 1e12:
        return f"{value:.2g}"
    return f"{value:,.1f}".removesuffix(".0")


def compact(rows: float) -> str:
    for size, letter in [(1e9, "G"), (1e6, "M"), (1e3, "k")]:
        if rows >= 0.9995 * size:
            return f"{rows / size:.{int(rows < 9.95 * size)}f}{letter}"
    return str(math.ceil(rows))


def _digits_to_tell_apart(pairs: Sequence[tuple[float, float]], fewest: int) -> int:
    unequal = [(a, b) for a, b in pairs if abs(a - b) > 10**-_MOST_DIGITS]
    for digits in range(fewest, _MOST_DIGITS):
        if all(round(a, digits) != round(b, digits) for a, b in unequal):
            return digits
    return _MOST_DIGITS


def numbers(
    values: Sequence[float | None], as_percent: bool = False, sign: str = "", apart: bool = False
) -> list[str]:
    """Numbers that are read together, with more digits where rounding would mislead.

    Only 0 reads as 0, and only 1 as 100%. With `apart`, the first two do not read the same.
    """
    scale, fewest, unit = (100, 1, "%") if as_percent else (1, 3, "")
    # Two ways of summing one quantity differ in their last bits, and must not round apart.
    values = [None if x is None else float(f"{scale * x:.12g}") for x in values]
    known = [x for x in values if x is not None]
    ends = [0.0, 100.0] if as_percent else [0.0] if apart else []
    pairs = [(x, end) for x in known for end in ends]
    pairs += [(known[0], known[1])] if apart and len(known) > 1 else []
    digits = _digits_to_tell_apart(pairs, fewest)

    def written(x: float) -> str:
        is_plain = as_percent or apart or x == 0 or 10**-digits <= abs(x) < 1e6
        return f"{x:{sign}.{digits}f}{unit}" if is_plain else f"{x:{sign}.1e}"

    return ["none" if x is None else written(x + 0.0) for x in values]  # -0.0 + 0.0 is 0


def number(value: float | None, as_percent: bool = False) -> str:
    return numbers([value], as_percent)[0]


def percent(share: float) -> str:
    return number(share, as_percent=True)


def value_and_interval(estimate: Data, as_percent: bool, sign: str = "") -> tuple[str, str]:
    """With `sign="+"` it is a difference, where per cents are points. No interval gives ""."""
    values = [estimate["value"], *(estimate["interval"] or ())]
    value, *bounds = numbers(values, as_percent, sign)
    if sign:
        return value.replace("%", " points"), " to ".join(bounds).replace("%", "")
    return value, " to ".join(bounds)


def p_value(p: float | None) -> str:
    if p is None or p < 1e-4:
        return "none" if p is None else "<0.0001"
    return f"{p:.{_digits_to_tell_apart([(p, LEVEL)], 2 - math.ceil(math.log10(p)))}f}"
