"""Reads the logs of one or more calls of `fit` into one list of epochs, as strict JSON data."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_topk._adapters.frames import as_frame
from keras_topk._batch.cells import is_missing, is_text, reads_as_number

Logs = dict[str, list[float | None]]  # for each log key, its values, with None for a gap

_FORMS = (
    "Pass what `fit` returned, a dict or DataFrame with a list of numbers for each log key, a list "
    "with a dict of logs for each epoch, or a list of any of these."
)


class _Stage(NamedTuple):
    """One call of `fit`, or one file that several calls have appended to."""

    epochs: list[int]  # as they were logged, but counted from 1
    logs: Logs

    def by_epoch(self, key: str) -> list[float | None]:
        """A value or None for each epoch, although a log may have skipped some."""
        values = self.logs.get(key, [])
        if len(values) == len(self.epochs):
            return values
        logged = dict(zip(logged_epochs(self.epochs, len(values)), values, strict=False))
        return [logged.get(epoch) for epoch in self.epochs]


def read_history(history: Any) -> dict[str, Any] | None:
    """The entry `history` of a report's data, with the keys "epochs" and "logs"."""
    if history is None:
        return None
    is_list_of_stages = isinstance(history, list | tuple) and not _is_list_of_epochs(history)
    stages = [_read_stage(stage) for stage in (history if is_list_of_stages else [history])]
    logged = [epoch for stage in stages for epoch in stage.epochs]
    position_of = _course_of_training(logged)
    if len(stages) == 1 and len(position_of) == len(logged):
        return {"epochs": list(position_of), "logs": stages[0].logs}
    logs: Logs = {}
    for key in dict.fromkeys(key for stage in stages for key in stage.logs):
        values = [value for stage in stages for value in stage.by_epoch(key)]
        logs[key] = [values[position] for position in position_of.values()]
    return {"epochs": list(position_of), "logs": logs}


def _course_of_training(logged: Sequence[int]) -> dict[int, int]:
    """The epochs that led to the final model, each with its position among those logged.

    A run that starts from the first epoch again is a further stage, such as fine-tuning, and is
    numbered on. A run that goes back to a later epoch was resumed from a checkpoint, so it keeps
    its numbers, and replaces everything that was logged after that checkpoint.
    """
    position_of: dict[int, int] = {}
    epochs_before_stage = 0
    for position, epoch in enumerate(logged):
        if epoch == 1:
            epochs_before_stage = next(reversed(position_of), 0)
        number = epochs_before_stage + epoch
        while position_of and next(reversed(position_of)) >= number:
            position_of.popitem()
        position_of[number] = position
    return position_of


def logged_epochs(epochs: Sequence[int], count: int) -> Sequence[int]:
    """The epochs of a log that has `count` values, or none if that cannot be known.

    With `validation_freq`, Keras logs validation only every few epochs, and does not say at which.
    They are known if just one frequency gives that many values.
    """
    if count == len(epochs):
        return epochs
    first = epochs[0]
    last = epochs[-1]
    choices = set()
    for frequency in range(2, last + 1):
        multiples = range(math.ceil(first / frequency) * frequency, last + 1, frequency)
        if len(multiples) == count:
            choices.add(multiples)
    return list(choices.pop()) if len(choices) == 1 else []


def _is_list_of_epochs(history: Sequence[Any]) -> bool:
    """Whether each item is one epoch's logs, with single values where a stage would have lists."""
    return bool(history) and all(
        isinstance(logs, Mapping) and any(np.isscalar(x) or _is_0d(x) for x in logs.values())
        for logs in history
    )


def _is_0d(value: Any) -> bool:
    return getattr(value, "shape", None) == ()


def _as_columns(stage: Any) -> Any:
    """Something with `items()` that has the values of each log key."""
    if isinstance(stage, list | tuple) and _is_list_of_epochs(stage):
        keys = dict.fromkeys(key for logs in stage for key in logs)
        return {key: [logs.get(key) for logs in stage] for key in keys}
    if hasattr(stage, "items"):
        return stage
    if hasattr(stage, "history"):
        return _as_columns(stage.history)
    if hasattr(frame := as_frame(stage), "columns"):
        return frame.to_dict(as_series=False)
    raise ValueError(f"`history` cannot be read from a {type(stage).__name__}. {_FORMS}")


def _read_stage(stage: Any) -> _Stage:
    logs: Logs = {}
    for key, values in _as_columns(stage).items():
        if is_text(values) or not np.iterable(values) or _is_0d(values):
            raise ValueError(f"In `history`, {key!r} is the single value {values!r:.100}. {_FORMS}")
        if not any(map(np.ndim, values)):  # A log of vectors, such as F1 by class, is no curve.
            logs[str(key)] = [_as_logged_value(key, value) for value in values]
    count = max(map(len, logs.values()), default=0)
    epochs = logs["epoch"] if "epoch" in logs else list(getattr(stage, "epoch", []))
    known = [int(epoch) + 1 for epoch in epochs if epoch is not None]
    return _Stage(known if len(known) == count else list(range(1, count + 1)), logs)


def _as_logged_value(key: Any, value: Any) -> float | None:
    # `CSVLogger` writes "NA" where an epoch had no validation.
    if is_missing(value) or (is_text(value) and value in ("NA", "")):
        return None
    if not reads_as_number(value):
        raise ValueError(
            f"In `history`, {key!r} has the value {value!r:.100}, which is not a number. Correct "
            "it, or leave that log out."
        )
    return float(value) if math.isfinite(float(value)) else None
