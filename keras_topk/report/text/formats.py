"""How numbers and the user's names are written, wherever they are shown."""

import math
import re
from collections.abc import Sequence
from decimal import ROUND_CEILING, Decimal
from typing import Any

from keras_topk.report.compute.intervals import LEVEL

Data = dict[str, Any]  # a report's or a comparison's data, or a part of it

# Two values that differ only after this many decimals differ by the rounding of the sums.
_MOST_DIGITS = 10

# Characters that XML forbids, or that would move the text around them.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Escapes control characters as Python would, so that a newline token reads \\n."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def clipped(name: str, length: int = 48) -> str:
    """Makes a name printable, and shortens it with "..." if it is longer than `length`."""
    text = printable(name)
    return text if len(text) <= length else text[: length - 3] + "..."


def quoted(name: str) -> str:
    return f'"{clipped(name)}"'


def listed(words: Sequence[str], last: str = "and") -> str:
    """Joins words as in "a, b and c"."""
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} {last} {words[-1]}"


def count(value: float) -> str:
    """Writes a sum of weights or a mean number of votes, with at most one decimal."""
    if 0 < value < 1 or value >= 1e12:
        return f"{value:.2g}"
    return f"{value:,.1f}".removesuffix(".0")


def plural(number: float, noun: str) -> str:
    """Writes a count with its noun, as in "1 vote" or "9.6 votes"."""
    written = count(number)
    return f"{written} {noun}" if written == "1" else f"{written} {noun}s"


def whole_rows(rows: float) -> float:
    """Rounds a number of rows, which ties can make fractional. Part of one row is not 0 rows."""
    return rows if rows < 1 else round(rows)


def row_count(rows: float) -> str:
    return count(whole_rows(rows))


def compact(rows: float) -> str:
    """Writes a number of rows in at most four characters, as in "135" or "7.9k"."""
    for size, letter in [(1e9, "G"), (1e6, "M"), (1e3, "k")]:
        if rows >= 0.9995 * size:
            decimals = 1 if rows < 9.95 * size else 0
            return f"{rows / size:.{decimals}f}{letter}"
    return "<1" if 0 < rows < 1 else row_count(rows)


def digits_to_tell_apart(pairs: Sequence[tuple[float, float]], fewest: int) -> int:
    """Returns the fewest decimals at which no pair of unequal numbers reads the same."""
    unequal = [(a, b) for a, b in pairs if abs(a - b) > 10**-_MOST_DIGITS]
    for digits in range(fewest, _MOST_DIGITS):
        if all(round(a, digits) != round(b, digits) for a, b in unequal):
            return digits
    return _MOST_DIGITS


def numbers(
    values: Sequence[float | None], as_percent: bool = False, sign: str = "", apart: bool = False
) -> list[str]:
    """Writes numbers that are read together, with more digits where rounding would mislead.

    Only 0 reads as 0, and only 1 reads as 100%.

    Args:
        values: The numbers. `None` is written as "none".
        as_percent: Whether they are shares, to be written as percentages.
        sign: "+" to write the sign of positive numbers too.
        apart: Whether the first two are said to differ, and so must not read the same.
    """
    scale = 100 if as_percent else 1
    # Two ways of summing one quantity differ in their last bits, and must round alike.
    scaled = [None if value is None else float(f"{scale * value:.12g}") for value in values]
    known = [value for value in scaled if value is not None]

    pairs = []
    if as_percent or apart:
        pairs += [(value, 0.0) for value in known]
    if as_percent:
        pairs += [(value, 100.0) for value in known]
    if apart and len(known) > 1:
        pairs.append((known[0], known[1]))
    digits = digits_to_tell_apart(pairs, fewest=1 if as_percent else 3)

    def written(value: float | None) -> str:
        if value is None:
            return "none"
        if value == 0:
            value = 0.0  # and not -0.0
        if as_percent:
            return f"{value:{sign}.{digits}f}%"
        if apart or value == 0 or 10**-digits <= abs(value) < 1e6:
            return f"{value:{sign}.{digits}f}"
        return f"{value:{sign}.1e}"

    return [written(value) for value in scaled]


def number(value: float | None, as_percent: bool = False) -> str:
    return numbers([value], as_percent)[0]


def percent(share: float) -> str:
    return number(share, as_percent=True)


def value_and_interval(estimate: Data, as_percent: bool, sign: str = "") -> tuple[str, str]:
    """Writes an estimate's value, and its interval or "" if it has none.

    With `sign="+"` the estimate is a difference, so percentages are written as points.
    """
    values = [estimate["value"], *(estimate["interval"] or ())]
    value, *bounds = numbers(values, as_percent, sign)
    interval = " to ".join(bounds)
    if sign:
        return value.replace("%", " points"), interval.replace("%", "")
    return value, interval


def p_value(p: float | None) -> str:
    """Writes a p-value with enough digits to show on which side of 0.05 it lies."""
    if p is None:
        return "none"
    if p < 1e-4:
        return "<0.0001"
    two_significant_digits = 2 - math.ceil(math.log10(p))
    return f"{p:.{digits_to_tell_apart([(p, LEVEL)], two_significant_digits)}f}"


def threshold(confidence: float) -> str:
    """Writes a confidence threshold that the reader can copy into a program.

    It keeps three significant digits of the distance to 0 or 1, whichever is nearer. It is rounded
    up, so that it accepts no prediction that the exact threshold rejects.
    """
    distance = min(confidence, 1 - confidence)
    digits = 3 - math.ceil(math.log10(distance)) if distance > 0 else 3
    return f"{Decimal(repr(confidence)).quantize(Decimal(10) ** -digits, ROUND_CEILING):f}"
