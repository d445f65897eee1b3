"""Keeps the compiled code of the steps that ran last."""

import functools
from collections.abc import Callable
from typing import Any


def step_cache(function: Callable[..., Any]) -> Callable[..., Any]:
    """`lru_cache`, but a method of equal objects is the same step, so equal metrics share code."""

    @functools.lru_cache(maxsize=256)
    def cached(*steps: tuple[Any, Any]) -> Any:
        return function(*[x if owner is None else x.__get__(owner) for x, owner in steps])

    return lambda *steps: cached(
        *[(getattr(step, "__func__", step), getattr(step, "__self__", None)) for step in steps]
    )
