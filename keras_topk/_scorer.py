"""A formula with its options: everything that decides the score of a row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from keras_topk import _ops as ops
from keras_topk import _options, _rows, _run
from keras_topk._formulas import Score
from keras_topk._inputs import Batch, Inputs, Layout, without
from keras_topk._ops import Tensor
from keras_topk._rows import Label, Status


@dataclass(frozen=True)
class Scorer:
    """Hashable, so that equal scorers share compiled code and their counts can be merged."""

    formula: Callable[..., Score]
    options: tuple[tuple[str, Any], ...]
    ignore_class: tuple[int, ...]
    layout: Layout

    @classmethod
    def of(
        cls,
        formula: Callable[..., Score],
        ignore_class: Any = None,
        axis: int = -1,
        *,
        needs_label: bool = True,
        ids_only: bool = False,
        is_list: bool = False,
        **options: Any,
    ) -> "Scorer":
        options = {name: _options.checked(name, value) for name, value in options.items()}
        k, axis = options.get("k"), _options.checked("axis", axis)
        layout = Layout(axis, needs_label, ids_only, k is not None, k if is_list else None)
        ignored = _options.checked("ignore_class", ignore_class)
        return cls(formula, tuple(options.items()), ignored, layout)

    def config(self) -> dict[str, Any]:
        ignored = list(self.ignore_class)
        return {
            **dict(self.options),
            "ignore_class": ignored[0] if len(ignored) == 1 else ignored or None,
            "axis": self.layout.axis,
        }

    def k_warning(self, inputs: Inputs) -> str | None:
        k, classes = dict(self.options).get("k"), inputs.y_pred.shape[self.layout.axis]
        if k is None or not isinstance(classes, int) or self.layout.list_length:
            return None
        if not 1 < classes <= k:
            return None
        return (
            f"k={k} is at or above the number of classes, so this metric says little. "
            "Use a smaller k."
        )

    def label(self, batch: Batch) -> Label:
        return _rows.read_label(batch, self.layout, self.ignore_class)

    def score(self, batch: Batch, label: Label, *checks: Tensor) -> tuple[Tensor, Status]:
        """Each row's score, which means nothing unless the row is counted, and its status."""
        value, is_defined = self.formula(label, batch.scores, **dict(self.options))
        if batch.scores.shape[1] is None and not self.layout.list_length:
            # A width that is unknown while tracing cannot be refused.
            rows, classes = ops.shape(batch.scores)
            is_lone = (rows == 1) & (self.layout.ranks and batch.ids is not None)
            checks = (*checks, (classes > 1) | is_lone)
        return value, _rows.judge(label, batch.weights, is_defined, *checks)

    def __call__(self, batch: Batch, state: None) -> Tensor:
        value, status = self.score(batch, self.label(batch))
        return ops.nan_where(~status.is_counted, value)

    def each_row(self, y_true: Any, y_pred: Any) -> Tensor:
        """The scores in the shape of the rows, with NaN for those that do not count."""
        inputs = self.layout.gather(y_true, y_pred)
        column = _run.run(self.layout, self, inputs, None)
        if warning := self.k_warning(inputs):
            _run.warn(warning)
        return ops.reshape(column, without(ops.shape(inputs.y_pred), self.layout.axis))
