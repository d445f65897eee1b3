"""Puts the rows of the label, the predictions and the other arguments in one order.

Every entry point reads its arguments here. They are joined by id if any of them is keyed (see
`queries.py`), and otherwise by their pandas indexes or by position (see `frames.py`).
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from keras_topk._adapters import frames, queries
from keras_topk._adapters.dot_product import DotProduct
from keras_topk._adapters.frames import Named
from keras_topk._adapters.queries import Queries
from keras_topk._adapters.retrieval import Relevant, Retrieved
from keras_topk._batch.cells import why_no_array
from keras_topk._batch.layout import Layout

Y_TRUE = "`y_true`"
Y_PRED = "`y_pred`"
WEIGHTS = "`sample_weight`"


class LinedUp(NamedTuple):
    """The arguments of one batch, with their rows in one order.

    Attributes:
        label: `y_true`.
        models: Each model's predictions, by what an error should call it.
        others: Weights and groups, likewise.
        queries: The batch's queries if the arguments were joined by id, or else None.
        indexes: If they were not, the pandas index that each was given with.
    """

    label: Named
    models: dict[str, Named]
    others: dict[str, Named]
    queries: Queries | None
    indexes: dict[str, Any]


def line_up(
    layout: Layout,
    y_true: Any,
    models: Mapping[str, Any],
    others: Mapping[str, Any],
    start: int = 0,
    is_beside_keys: bool = False,
) -> LinedUp:
    """Reads the arguments of one batch, and puts their rows in one order.

    Args:
        layout: The shapes that the metric accepts.
        y_true: The label.
        models: Each model's predictions, by what an error should call it.
        others: The arguments with a value for each sample, such as weights, likewise.
        start: The number of samples in earlier batches.
        is_beside_keys: Whether an argument that is read elsewhere is keyed.
    """
    predictions = read_models(layout, models)
    label = _read_label(layout, y_true, predictions)
    named_others = {name: queries.read(x) for name, x in others.items()}
    named = {Y_TRUE: label} | predictions | named_others
    _require_order_of_exclude(label, predictions)

    has_keys = is_beside_keys or any(x.keys is not None for x in named.values())
    if has_keys or _are_indexed_by_query(label, predictions, start):
        if isinstance(y_true, Relevant) and len(y_true.shape) == 1:
            _refuse_long_table(label, predictions)
        return _joined_by_id(label, predictions, named_others, start)

    matched = dict(zip(named, frames.with_rows_matched(named, start), strict=True))
    return LinedUp(
        label=matched[Y_TRUE],
        models={name: matched[name] for name in models},
        others={name: matched[name] for name in others},
        queries=None,
        indexes=frames.indexes_of(named),
    )


def read_models(layout: Layout, models: Mapping[str, Any]) -> dict[str, Named]:
    """Each model's predictions, with the classes of any frame in its columns."""
    named = {}
    for name, y_pred in models.items():
        if queries.is_dict(y_pred):
            raise ValueError(
                f"{name} is a dict, but must be one array of predictions. If it holds search "
                "results by query id, pass `keras_topk.Retrieved(results)`. If it holds the "
                "outputs of a model that has several, pass one of them. If it holds several "
                "models by name, pass it to `keras_topk.compare`."
            )
        if hasattr(y_pred, "predict") and not hasattr(y_pred, "shape"):
            raise ValueError(why_no_array(y_pred, name.strip("`")))
        x = frames.read(y_pred)
        named[name] = _with_classes_last(x, layout, len(x.shape))
    return named


def _with_classes_last(x: Named, layout: Layout, rank: int) -> Named:
    """A sigmoid model's outputs have no axis of classes."""
    return x if layout.sigmoid else frames.with_classes_last(x, layout.axis, rank)


def _read_label(layout: Layout, y_true: Any, models: Mapping[str, Named]) -> Named:
    rank = max(len(x.shape) for x in models.values())
    has_results = any(isinstance(x.values, Retrieved) for x in models.values())
    has_product = any(isinstance(x.values, DotProduct) for x in models.values())
    if queries.is_dict(y_true) and (has_results or has_product):
        raise ValueError(
            "`y_true` is a dict. If it holds each query's relevant items, pass "
            "`keras_topk.Relevant(y_true)`."
        )
    label = frames.read(y_true)
    is_column = len(label.shape) == 1 or hasattr(frames.as_frame(y_true), "to_list")
    if has_results and is_column and not isinstance(y_true, Relevant):
        y_true = Relevant(y_true)  # Beside search results, a column can only hold ids.
    if isinstance(y_true, Relevant):
        label = frames.read(y_true._for_scores_of_rank(rank))
    if has_results and not (isinstance(y_true, Relevant) and len(label.shape) == 2):
        raise ValueError(
            "Search results in `Retrieved` need the relevant ids of each query as their label, but "
            f"`y_true` is a {type(y_true).__name__} of shape {label.shape}. Pass "
            "`keras_topk.Relevant(ids)` with a list for each query, or pass one id for each."
        )
    return _with_classes_last(label, layout, rank)


def _are_indexed_by_query(label: Named, models: Mapping[str, Named], start: int) -> bool:
    """Whether a `Relevant` has query ids as its index, and should be joined as a dict would be.

    Judgements seldom cover the same queries as a model, so they are joined unless some model can
    only be matched by position, and every model lines up with them as it is. Where that is in
    doubt they are joined too, and the join then raises for the model that has no ids.
    """
    if not isinstance(label.values, Relevant) or queries.ids_of(label, start) is None:
        return False
    row_counts = {x.shape[:1] for x in models.values() if x.index is None}
    if row_counts - {label.shape[:1]}:
        return True
    if row_counts and queries.are_shuffled_row_numbers(label.index):
        return True
    indexes = [x.index for x in models.values() if queries.ids_of(x, start) is not None]
    return len(indexes) == len(models) or not all(map(label.index.equals, indexes))


def _joined_by_id(
    label: Named, models: Mapping[str, Named], others: Mapping[str, Named], start: int
) -> LinedUp:
    if label.values is None:  # for a metric that reads only the predictions
        first_name, first = next(iter(models.items()))
        batch = Queries(first, first_name, start)
    else:
        batch = Queries(label, Y_TRUE, start)
    # Against a `Relevant`, a query with no predictions finds nothing. Other labels need them all.
    may_lack_queries = isinstance(label.values, Relevant)
    return LinedUp(
        label=label,
        models={name: batch.join_model(x, name, may_lack_queries) for name, x in models.items()},
        others={name: batch.join(x, name) for name, x in others.items()},
        queries=batch,
        indexes={},
    )


def _refuse_long_table(label: Named, models: Mapping[str, Named]) -> None:
    """A Series of single ids that repeats a query could mean one row, or several, for it."""
    if label.index is None or label.index.is_unique:
        return
    for model in models.values():
        theirs = queries.ids_of(model)
        if theirs is not None and theirs.tolist() != label.index.tolist():
            twice = label.index[label.index.duplicated()].tolist()[0]
            raise ValueError(
                f"`Relevant` was given a Series that has the query {twice!r} several times, each "
                "with one id. To give a query several relevant ids, collect them first: "
                "`ids.groupby(level=0).agg(list)`."
            )


def _require_order_of_exclude(label: Named, models: Mapping[str, Named]) -> None:
    """Unnamed queries cannot follow both the label's order and a different one in `exclude`."""
    for name, model in models.items():
        if not isinstance(model.values, DotProduct) or model.values._exclude_index is None:
            continue
        ours = queries.ids_of(label)
        theirs = queries.ids_of(Named(None, model.values._exclude_index))
        if ours is not None and theirs is not None and not np.array_equal(ours, theirs):
            raise ValueError(
                f"`y_true` and the `exclude` of {name} list different queries, or list them in "
                "different orders, and `queries` has no ids to say which of them it follows. Name "
                "its rows with `DotProduct(..., query_ids=ids)`."
            )
