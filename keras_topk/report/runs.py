"""Reads the argument `predictions` of `compare`: whose training runs its entries are."""

from collections.abc import Mapping
from typing import Any

from keras_topk._adapters.dot_product import DotProduct
from keras_topk._adapters.retrieval import Relevant, Retrieved
from keras_topk.report.compute.models import Models


def read_runs(predictions: Any, reference: Any, y_true: Any, axis: int) -> tuple[list[str], Models]:
    """Each model's name, and which of the predictions are its runs."""
    if _is_model(predictions):
        raise ValueError(
            f"`predictions` is a {type(predictions).__name__}, but `compare` does not run models. "
            "Pass a dict of each model's predictions, as in {'baseline': model.predict(x)}."
        )
    if not isinstance(predictions, Mapping) or not predictions:
        raise ValueError(
            "`predictions` must be a dict with at least one model, as in {'baseline': scores}. "
            f"Received: {predictions!r:.100}"
        )

    runs: dict[Any, list[int]] = {}
    for run, (key, y_pred) in enumerate(predictions.items()):
        if isinstance(key, tuple) and len(key) != 2:
            raise ValueError(
                "A key of `predictions` must be a model's name, or a pair (name, run) for one of "
                f"its training runs. Received the key {key!r}."
            )
        name = key[0] if isinstance(key, tuple) else key
        _refuse_model(key, y_pred)
        if axis == -1:  # With another axis, a list may hold one array for each class.
            _refuse_several_runs(name, y_pred, y_true)
        runs.setdefault(name, []).append(run)

    names = [str(name) for name in runs]
    if len(set(names)) < len(names):
        raise ValueError(f"Two of the models {list(runs)} look the same as text. Rename one.")
    if reference is not None and str(reference) not in names:
        raise ValueError(
            f"`reference` must be the name of a model in `predictions`, so one of {names}. "
            f"Received: {reference!r:.100}"
        )
    reference_place = 0 if reference is None else names.index(str(reference))
    return names, Models(list(runs.values()), reference_place)


def _is_model(x: Any) -> bool:
    """Whether it is something to be run, such as a Keras model or a torch module."""
    return callable(x) or hasattr(type(x), "predict")


def _refuse_model(key: Any, y_pred: Any) -> None:
    is_list = isinstance(y_pred, list | tuple) and len(y_pred) > 0
    first = y_pred[0] if is_list else y_pred
    if _is_model(first):
        raise ValueError(
            f"`predictions[{key!r}]` holds a {type(first).__name__}, but `compare` does not run "
            f"models. Pass the model's predictions, as in {{{key!r}: model.predict(x)}}."
        )


def _refuse_several_runs(name: Any, y_pred: Any, y_true: Any) -> None:
    """Raises for a list or dict of whole predictions.

    They are probably training runs, but `predict` returns the same for a model with several
    outputs, so they are not read as either.
    """
    if isinstance(y_pred, Mapping):
        parts = list(y_pred.values())
        pairs = "runs.items()"
    elif isinstance(y_pred, list | tuple) and len(y_pred) != _samples_in(y_true):
        parts = list(y_pred)
        pairs = "enumerate(runs)"
    else:
        return
    if parts and all(_is_whole_prediction(part, y_true) for part in parts):
        raise ValueError(
            f"The model {name!r} has a {type(y_pred).__name__} of {len(parts)} whole sets of "
            "predictions, but an entry of `predictions` holds one. If they are training runs, give "
            f"each its own key: {{({name!r}, run): scores for run, scores in {pairs}}}. If they "
            "are the outputs of one model, compare one output at a time."
        )


def _is_whole_prediction(part: Any, y_true: Any) -> bool:
    """Whether an item of a list or dict has a prediction for every sample."""
    if isinstance(part, DotProduct | Retrieved):
        return True
    if isinstance(y_true, Relevant | DotProduct):
        return len(getattr(part, "shape", ())) > 1
    return _samples_in(part) is not None and _samples_in(part) == _samples_in(y_true)


def _samples_in(x: Any) -> int | None:
    """The length of an array, frame or list, or None for anything else."""
    if isinstance(x, list | tuple):
        return len(x)
    shape: Any = getattr(x, "shape", ())
    return shape[0] if len(shape) else None
