"""How a metric is stored: as a config in a `.keras` file, and with its sums in a pickle.

What one release stored must open in every later one. `tests/stored` has files from each release.
"""

import copy
import inspect
from typing import Any, TypeVar

import keras
import numpy as np

_PICKLE_FORMAT = 1
_Public = TypeVar("_Public")


def serializable(public: _Public) -> _Public:
    """Lets Keras save and load a public class or function.

    Stored files name the module of what they hold. This gives them the public one, such as
    `keras_topk.metrics`, so that the files inside that package are free to move.
    """
    public.__module__ = ".".join(public.__module__.split(".")[:2])
    return keras.saving.register_keras_serializable(package="keras_topk")(public)


def to_config(arguments: dict[str, Any]) -> dict[str, Any]:
    """A constructor's arguments as plain data, with any function or metric as Keras saves it."""
    return {
        name: _saved_callable(value) if callable(value) else copy.copy(value)
        for name, value in arguments.items()
    }


def _saved_callable(value: Any) -> Any:
    is_named_function = inspect.isfunction(value) and value.__name__ != "<lambda>"
    if not (is_named_function or isinstance(value, keras.metrics.Metric)):
        raise ValueError(
            f"A metric with fn={value!r} cannot be saved, pickled or copied, because that function "
            "could not be found again by name. Define `fn` with `def` in a module, and decorate it "
            "with `@keras.saving.register_keras_serializable()`."
        )
    return keras.saving.serialize_keras_object(value)


def from_config(config: dict[str, Any]) -> dict[str, Any]:
    """The constructor's arguments again."""
    return config | {
        name: keras.saving.deserialize_keras_object(config[name])
        for name in ("metric", "fn")
        if isinstance(config.get(name), dict)
    }


def left_to_pickle(arguments: dict[str, Any]) -> dict[str, Any]:
    """The metrics and functions that a pickle holds as objects, in place of their configs.

    Pickle can find a user's function that is not registered with Keras. Keras's own functions stay
    configs, because their private modules move between versions.
    """
    return {
        name: value
        for name, value in arguments.items()
        if callable(value) and not value.__module__.startswith("keras.")
    }


def to_pickled_state(sums: np.ndarray) -> dict[str, Any]:
    """The sums as plain floats, which load on any backend."""
    *others, bad_predictions = sums.tolist()
    return {"format": _PICKLE_FORMAT, "sums": others, "bad_predictions": bad_predictions}


def from_pickled_state(state: dict[str, Any]) -> np.ndarray:
    if state["format"] != _PICKLE_FORMAT:
        raise ValueError(
            f"This metric was pickled in format {state['format']}, by a newer keras_topk. "
            "Upgrade keras_topk to load it."
        )
    return np.array([*state["sums"], state.get("bad_predictions", 0)])
