"""A formula with its options: everything that decides the score of a row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from keras_topk import _options, _rows
from keras_topk._backend import ops, run
from keras_topk._backend.ops import Tensor
from keras_topk._formulas import Score, overconfidence, reciprocal_rank, yes_overestimate
from keras_topk._inputs import Batch, Inputs, Layout, as_array, fits, without
from keras_topk._labels import Label
from keras_topk._rows import Status
from keras_topk._scores import Scores


def read_scores(batch: Batch) -> Scores:
    return Scores(batch.scores, batch.class_mask)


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

    @property
    def k(self) -> int | None:
        return dict(self.options).get("k")

    @property
    def from_logits(self) -> bool | None:
        """Whether `y_pred` is taken for logits, or None if it makes no difference."""
        if self.layout.sigmoid:
            return self.layout.sigmoid == "logit"
        return dict(self.options).get("from_logits")

    def for_sigmoid(self, from_logits: bool) -> "Scorer":
        """This scorer for one probability or logit a row, which it reads as two classes."""
        if self.layout.list_length:
            raise ValueError("With from_sorted_ids=True, `y_pred` holds no sigmoid outputs.")
        options = tuple((k, from_logits if k == "from_logits" else x) for k, x in self.options)
        sigmoid = "logit" if from_logits else "probability"
        layout = replace(self.layout, axis=-1, ids_only=False, sigmoid=sigmoid)
        formula = yes_overestimate if self.formula is overconfidence else self.formula
        return replace(self, formula=formula, options=options, layout=layout)

    def k_warning(self, inputs: Inputs) -> str | None:
        k, classes = self.k, 2 if self.layout.sigmoid else inputs.y_pred.shape[self.layout.axis]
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
        y_true, y_pred = run.run_step(self.layout.flatten, self._function_arguments, inputs, None)
        scores = as_array(self.function(y_true, y_pred), "The result of `fn`")
        if not fits(tuple(scores.shape), tuple(y_pred.shape)[:1]):
            raise ValueError(
                f"`fn` must return one score for each row, of shape {tuple(y_pred.shape)[:1]}. "
                f"Received shape {tuple(scores.shape)}. Do not average over the rows."
            )
        return inputs._replace(own_scores=scores)

    def _function_arguments(self, batch: Batch, _: None) -> tuple[Tensor, Tensor]:
        return self.read_label(batch).as_argument(), ops.cast(batch.scores, ops.float32)

    def read_label(self, batch: Batch) -> Label:
        return _rows.read_label(batch, self.layout, self.ignore_class)

    def score(self, batch: Batch, label: Label, scores: Scores) -> Score:
        """Each row's score, which means nothing unless its status says that it is counted."""
        scores = scores if self.function is None else Scores(batch.own_scores)
        return self.formula(label, scores, **dict(self.options))

    def status(self, batch: Batch, label: Label, *checks: Tensor | None) -> Status:
        if batch.scores.shape[1] is None and not self.layout.list_length:
            # A width that is unknown while tracing cannot be refused.
            rows, classes = ops.shape(batch.scores)
            is_lone = (rows == 1) & (self.layout.ranks and batch.ids is not None)
            checks = (*checks, (classes > 1) | is_lone)
        if self.layout.sigmoid == "probability":
            checks = (*checks, ~((batch.scores[:, :1] < 0) | (batch.scores[:, 1:] < 0)))
        return _rows.judge(label, batch.weights, *checks)

    def score_or_nan(self, batch: Batch, _: None = None) -> Tensor:
        score = self.score(batch, label := self.read_label(batch), read_scores(batch))
        return ops.nan_where(~self.status(batch, label, score.is_defined).is_counted, score.value)

    def each_row(self, y_true: Any, y_pred: Any) -> Tensor:
        """The scores in the shape of the rows, with NaN for those that do not count."""
        inputs = self.layout.gather(y_true, y_pred)
        column = run.run_step(self.layout.flatten, self.score_or_nan, inputs, None)
        if warning := self.k_warning(inputs):
            run.warn(warning)
        return ops.reshape(column, without(ops.shape(inputs.y_pred), self.layout.axis))


@dataclass(frozen=True)
class ScoreRows:
    """A step that gives each scorer's row scores and their status, from shared work."""

    scorers: tuple[Scorer, ...]

    def __call__(self, batch: Batch, _: None = None) -> list[tuple[Tensor, Status]]:
        scores, labels, results = read_scores(batch), {}, {}
        for scorer in sorted(self.scorers, key=lambda scorer: -(scorer.k or 0)):
            if scorer.ignore_class not in labels:
                labels[scorer.ignore_class] = scorer.read_label(batch)
            score = scorer.score(batch, label := labels[scorer.ignore_class], scores)
            results[scorer] = score.value, scorer.status(batch, label, score.is_defined)
        return [results[scorer] for scorer in self.scorers]
