"""What a step is, and how compiled code is kept for one."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

# `step(batch, state)` returns the next state. Given None, it returns results for each row.
Step: TypeAlias = Callable[[Any, Any], Any]
# `flatten(inputs)` turns arguments in the user's shapes into a batch of flat rows.
Flatten: TypeAlias = Callable[[Any], Any]


def step_cache(function: Callable[..., Any]) -> Callable[..., Any]:
    """Caches a function of steps, so that equal metrics share their compiled code.

    A step is usually a bound method. Python takes two of those for equal only if they belong to the
    very same object. This cache also does if their objects are equal.
    """

    @functools.lru_cache(maxsize=256)
    def cached(*keys: tuple[Any, Any]) -> Any:
        return function(*[x if owner is None else x.__get__(owner) for x, owner in keys])

    def key_of(step: Any) -> tuple[Any, Any]:
        return getattr(step, "__func__", step), getattr(step, "__self__", None)

    def look_up(*steps: Any) -> Any:
        return cached(*map(key_of, steps))

    return look_up
