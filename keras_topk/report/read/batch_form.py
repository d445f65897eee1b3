"""What one batch's labels and predictions mean. The first batch settles it for the rest."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from keras_topk import _classes, _frames, _options
from keras_topk._classes import Classes
from keras_topk._frames import Table
from keras_topk._inputs import Inputs, Layout
from keras_topk.report.read import arrays as array_rules
from keras_topk.report.read import class_names as names
from keras_topk.report.read.arrays import as_numbers
from keras_topk.report.read.samples import to_host
from keras_topk.retrieval import DotProduct, Relevant


class BatchForm:
    def __init__(
        self,
        class_names: Iterable[Any] | None,
        layout: Layout,
        from_logits: bool,
        ignore: tuple[int, ...],
        sigmoid: bool,
        only_metrics: bool,
        name: str,
    ) -> None:
        self._given_names = (
            None if class_names is None else _options.name_list("class", class_names)
        )
        self._layout, self._axis, self._from_logits = layout, layout.axis, from_logits
        self._ignore, self._only_metrics, self._name = ignore, only_metrics, name
        self.is_binary = sigmoid
        self.sizes: tuple[int, int, int] | None = None  # the rank, the classes, a label's columns

    def tables(self, given: Any, unnamed: list[str]) -> dict[str, Table]:
        """The batch's own arguments, with their rows in one order."""
        shape = _frames.read(given.y_pred).shape
        if self.sizes is None and not self._layout.list_length:
            has_one_column = -len(shape) <= self._axis < len(shape) and shape[self._axis] == 1
            self.is_binary = self.is_binary or len(shape) == 1 or has_one_column
        self._rank = 0 if self.is_binary else len(shape)
        y_true = to_host(given.y_true) if _is_text_tensor(given.y_true) else given.y_true
        tables = {
            "`y_true`": _frames.with_classes_last(y_true, self._axis, self._rank),
            self._name: _frames.with_classes_last(given.y_pred, self._axis, self._rank),
            "`sample_weight`": _frames.read(given.weights),
            "`reference`": Table(given.reference),
        }
        return _frames.with_rows_matched(tables, list(dict.fromkeys(unnamed)))

    def settle_classes(self, y_true: Table, y_pred: Table, is_whole: bool) -> None:
        """The first batch decides their names and their order."""
        sides = (Table(None), Table(None)) if self.is_binary else (y_true, y_pred)
        self._classes, self._are_ratings = Classes(self._given_names, *sides), False
        self._order = y_pred.columns if self.is_binary else self._classes.order
        is_ids = not self.is_binary and y_true.shape != y_pred.shape
        is_numbers = not (
            _classes.holds_names(y_true.values) or isinstance(y_true.values, Relevant)
        )
        if is_ids and is_numbers and self._classes.numbers():
            # Otherwise a later batch may yet show that the numbers are positions.
            prefer_names = is_whole and self._given_names is None
            labels = as_numbers(y_true.values, "y_true")
            self._are_ratings = names.are_ratings(labels, self._classes, self._ignore, prefer_names)

    def whole_scores(self, given: Any, name: str) -> Table:
        """Another model's predictions for the whole test set."""
        table = _frames.with_classes_last(given, self._axis, self._rank)
        return Table(self.scores(table, name), table.index)

    def scores(self, table: Table, name: str) -> Any:
        """One model's predictions, with the classes last and in order."""
        x = as_numbers(_classes.in_class_order(table, self._order, name), name.strip("`"))
        if self.is_binary and x.shape:
            return array_rules.no_and_yes_scores(x, self._from_logits, name)
        if len(x.shape) != self._rank or self.is_binary:
            raise ValueError(
                f"{name} must hold another model's scores, with as many axes as {self._name}. "
                f"Received shape {tuple(x.shape)}."
            )
        if isinstance(x, DotProduct):
            Layout(self._axis, False, list_length=self._layout.list_length).check(
                Inputs(None, **x._as_inputs())
            )
            return x._on_device()
        return np.moveaxis(x, self._layout.class_axis(x.shape), -1)

    def labels_and_scores(self, y_true: Table, y_pred: Table) -> tuple[Any, Any]:
        scores = self.scores(y_pred, self._name)
        if self.is_binary:
            is_text = _classes.holds_names(y_true.values)
            given = (
                self._classes.labels(y_true)
                if is_text
                else _classes.yes_or_no_labels(y_true, y_pred)
            )
            labels = as_numbers(given, "y_true")
            return array_rules.no_and_yes_labels(labels, y_pred, self._ignore), scores
        if self._rank < 2 or y_pred.shape[self._axis] == 1 != self._layout.list_length:
            raise ValueError(
                f"{self._name} has shape {y_pred.shape}, with no row of scores for each sample."
            )
        labels = as_numbers(self._classes.labels(y_true), "y_true")
        if isinstance(labels, Relevant):
            if not self._only_metrics:
                raise ValueError(
                    "A report needs ids or a dense label. For `Relevant`, use `keras_topk.compare`."
                )
            replace(self._layout, takes_relevant=True).check_relevant(
                labels.shape, scores.shape[:-1]
            )
            self._layout.check_items(labels, y_pred.shape)
            return labels, scores
        if self._layout.is_dense(labels.shape, y_pred.shape, self._axis % self._rank):
            return np.moveaxis(labels, self._axis, -1), scores
        if self._are_ratings:
            labels = names.ids_of_ratings(labels, self._classes.numbers(), self._ignore)
        return labels.reshape(*scores.shape[:-1], 1), scores

    def require_form(self, labels: Any, scores: Any, y_pred: Table) -> None:
        form = len(scores.shape), scores.shape[-1], labels.shape[-1]
        if self.sizes is None:
            given = self._classes.names
            if given or not self._only_metrics:  # which spares a catalogue a million names
                self.class_names = list(_options.names("class", given, form[1], distinct=False))
        elif form != self.sizes:
            raise ValueError(
                "Every batch must have the same rank, number of classes and form of label. "
                f"One has `y_pred` of shape {y_pred.shape}, unlike those before it."
            )
        self.sizes = form


def _is_text_tensor(x: Any) -> bool:
    return hasattr(x, "numpy") and getattr(x, "dtype", None) == "string"
