"""Formulas that define no metric of ours, but let other code use the same rules for rows."""

from keras_topk._backend import ops
from keras_topk._backend.kernels import kernel_for
from keras_topk._scoring.formulas.traits import ANY, FRACTION, Score, Traits
from keras_topk._scoring.labels import Label
from keras_topk._scoring.scores import Scores


@Traits(ANY)
def users_score(label: Label, scores: Scores) -> Score:
    """The result of the function in a `RowMean`, which arrives as the one column of `scores`."""
    value = ops.cast(scores.matrix, ops.float32)
    return Score(value, ops.isfinite(value))


@Traits(FRACTION)
def predicted_shares(label: Label, scores: Scores, from_logits: bool) -> Score:
    """All of q, as a matrix, for the few rows that a report lists."""
    q = scores.shares(from_logits)
    return Score(q.of(q.matrix))


@Traits(ANY, takes_relevant=True)
def has_scores(label: Label, scores: Scores) -> Score:
    """Makes a row with a NaN score invalid, so that `compare` can refuse it and count no miss."""
    highest = kernel_for(scores.matrix).extremes(scores.matrix).high
    return Score(label.class_count(), ~ops.isnan(ops.as_float(highest)))
