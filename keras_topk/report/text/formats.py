"""How numbers and the user's names are written, wherever they are shown."""

import math
import re
from typing import Any

Data = dict[str, Any]

# What XML forbids, or what would move the text around it.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Control characters as Python would escape them, so a newline token reads \\n."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def clipped(name: str, length: int = 48) -> str:
    return shortened(printable(name), length)


def count(value: float) -> str:
    if 0 < value < 1 or value >= 1e12:
        return f"{value:.2g}"
    return f"{value:,.1f}".removesuffix(".0")


def compact(rows: float) -> str:
    for size, letter in [(1e9, "G"), (1e6, "M"), (1e3, "k")]:
        if rows >= 0.9995 * size:
            return f"{rows / size:.{int(rows < 9.95 * size)}f}{letter}"
    return str(math.ceil(rows))


def decimals(value: float | None, digits: int = 3, sign: str = "") -> str:
    if value is None:
        return "none"
    is_plain = value == 0 or 10**-digits <= abs(value) < 1e6
    return f"{value:{sign}.{digits}f}" if is_plain else f"{value:{sign}.1e}"


def interval(figure: Data, sign: str = "") -> str:
    return " to ".join(decimals(x, 3, sign) for x in figure["interval"] or [None])


def p_value(difference: Data) -> str:
    p = difference["p_value"]
    return "none" if p is None else "<0.0001" if p < 1e-4 else f"{p:.2g}"
