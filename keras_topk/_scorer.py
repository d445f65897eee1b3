"""A formula with its options: everything that decides the score of a row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from keras_topk import _options, _rows
from keras_topk._backend import ops, run
from keras_topk._backend.kernels import kernel_for
from keras_topk._backend.ops import Tensor
from keras_topk._formulas import Score, reciprocal_rank
from keras_topk._inputs import Batch, Inputs, Layout, as_array, fits, without
from keras_topk._rows import Label, Status


def _flat_arguments(batch: Batch, state: None) -> tuple[Tensor, Tensor]:
    """What a user's function is given: safe ids or shares, and float32 scores."""
    label, scores = _rows.read_label(batch, Layout(), ()), ops.cast(batch.scores, ops.float32)
    if label.votes is None:
        ids = ops.reshape(label.ids, (-1,))
        return ids if ops.BACKEND == "torch" else ops.cast(ids, ops.int32), scores
    return kernel_for(batch.votes).vote_sums(label.votes).of(batch.votes), scores


@dataclass(frozen=True)
class Scorer:
    """Hashable, so that equal scorers share compiled code and their counts can be merged."""

    formula: Callable[..., Score]
    options: tuple[tuple[str, Any], ...]
    ignore_class: tuple[int, ...]
    layout: Layout
    function: Callable[[Tensor, Tensor], Tensor] | None = None  # the user's own row score
    is_log: bool = False  # then the result is exp(mean), and not the mean

    @classmethod
    def of(
        cls,
        formula: Callable[..., Score],
        ignore_class: Any = None,
        axis: int = -1,
        *,
        needs_label: bool = True,
        ids_only: bool = False,
        **options: Any,
    ) -> "Scorer":
        options = {name: _options.checked(name, value) for name, value in options.items()}
        layout = Layout(_options.checked("axis", axis), needs_label, ids_only, "k" in options)
        ignored = _options.checked("ignore_class", ignore_class)
        return cls(formula, tuple(options.items()), ignored, layout)

    def for_lists(self, from_sorted_ids: bool, formula: Callable[..., Score]) -> "Scorer":
        """With `from_sorted_ids`, the scorer that reads lists of ids by `formula` instead."""
        if not _options.flag("from_sorted_ids", from_sorted_ids):
            return self
        layout = replace(self.layout, ids_only=True, list_length=dict(self.options)["k"])
        return replace(self, formula=formula, layout=layout)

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
        if not 1 < classes <= k or self.formula is reciprocal_rank:  # which needs no cut-off
            return None
        return (
            f"k={k} is at or above the number of classes, so this metric says little. "
            "Use a smaller k."
        )

    def with_own_scores(self, inputs: Inputs) -> Inputs:
        """Calls the user's function, in the caller's own mode: a cached step would freeze it."""
        if self.function is None:
            return inputs
        y_true, y_pred = run.run_step(self.layout, _flat_arguments, inputs, None)
        scores = as_array(self.function(y_true, y_pred), "The result of `fn`")
        if not fits(tuple(scores.shape), tuple(y_pred.shape)[:1]):
            raise ValueError(
                f"`fn` must return one score for each row, of shape {tuple(y_pred.shape)[:1]}. "
                f"Received shape {tuple(scores.shape)}. Do not average over the rows."
            )
        return inputs._replace(own_scores=scores)

    def label(self, batch: Batch) -> Label:
        return _rows.read_label(batch, self.layout, self.ignore_class)

    def score(self, batch: Batch, label: Label) -> Score:
        """Each row's score, which means nothing unless its status says that it is counted."""
        scores = batch.scores if self.function is None else batch.own_scores
        return self.formula(label, scores, **dict(self.options))

    def status(self, batch: Batch, label: Label, *checks: Tensor | None) -> Status:
        if batch.scores.shape[1] is None and not self.layout.list_length:
            # A width that is unknown while tracing cannot be refused.
            rows, classes = ops.shape(batch.scores)
            is_lone = (rows == 1) & (self.layout.ranks and batch.ids is not None)
            checks = (*checks, (classes > 1) | is_lone)
        return _rows.judge(label, batch.weights, *checks)

    def judged(self, batch: Batch) -> tuple[Tensor, Status]:
        score = self.score(batch, label := self.label(batch))
        return score.value, self.status(batch, label, score.is_defined)

    def __call__(self, batch: Batch, state: None) -> Tensor:
        value, status = self.judged(batch)
        return ops.nan_where(~status.is_counted, value)

    def each_row(self, y_true: Any, y_pred: Any) -> Tensor:
        """The scores in the shape of the rows, with NaN for those that do not count."""
        inputs = self.layout.gather(y_true, y_pred)
        column = run.run_step(self.layout, self, inputs, None)
        if warning := self.k_warning(inputs):
            run.warn(warning)
        return ops.reshape(column, without(ops.shape(inputs.y_pred), self.layout.axis))
