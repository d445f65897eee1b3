"""Formulas that ask whether a model is as confident as it should be."""

import math

from keras_topk._backend import ops
from keras_topk._backend.kernels import TEMPERATURES, kernel_for
from keras_topk._scoring.formulas.accuracy import label_share
from keras_topk._scoring.formulas.distributions import PROBABILITY_FLOOR
from keras_topk._scoring.formulas.traits import FRACTION, POSITIVE, Score, Traits
from keras_topk._scoring.labels import Label, Votes
from keras_topk._scoring.scores import Scores


@Traits(FRACTION)
def confidence(label: Label, scores: Scores, from_logits: bool) -> Score:
    """max(q)."""
    q = scores.shares(from_logits, "confidence")
    return Score(q.confidence, q.valid)


# The range and the direction of the next two are those of calibration error, which sums their
# scores within bins of confidence and adds up the absolute values of those sums.


@Traits(FRACTION, "down")
def overconfidence(label: Label, scores: Scores, from_logits: bool) -> Score:
    """max(q), minus the predicted class's share of the label."""
    predicted = confidence(label, scores, from_logits)
    observed = label_share(label, scores, 1)
    return Score(predicted.value - observed.value, predicted.is_defined, predicted.value)


@Traits(FRACTION, "down")
def yes_overestimate(label: Votes, scores: Scores, from_logits: bool) -> Score:
    """For a sigmoid model: its probability of "yes", minus the label's share of "yes"."""
    predicted = yes_probability(label, scores, from_logits)
    observed = yes_share(label, scores)
    return Score(predicted.value - observed.value, predicted.is_defined, predicted.value)


@Traits(FRACTION)
def yes_probability(label: Label, scores: Scores, from_logits: bool) -> Score:
    """The probability of the second of two classes."""
    q = scores.shares(from_logits)
    return Score(q.of(q.matrix[:, 1:]), q.valid)


@Traits(FRACTION, needs_prediction=False)
def yes_share(label: Votes, scores: Scores) -> Score:
    """The label's share of the second of two classes."""
    return Score(label.shares().of(label.votes.matrix[:, 1:]))


@Traits(POSITIVE, "down", columns=len(TEMPERATURES))
def cross_entropy_by_temperature(label: Label, scores: Scores, from_logits: bool) -> Score:
    """The cross-entropy with a column for each of the `TEMPERATURES`.

    At a temperature T, the prediction is softmax(logits / T), or q^(1/T) scaled to sum to 1.
    """
    q = scores.shares(from_logits)
    floor = None if from_logits else math.log(PROBABILITY_FLOOR)
    losses = 0.0 - label.tempered_log_sum(kernel_for(q.matrix).tempered(q), q, floor)
    # An infinite loss shows first at the lowest temperature.
    return Score(losses, q.valid & ops.isfinite(losses[:, :1]))
