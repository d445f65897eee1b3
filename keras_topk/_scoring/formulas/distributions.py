"""Formulas that measure how far the predicted distribution q is from the label's p."""

import math
import operator

from keras_topk._backend import ops
from keras_topk._backend.kernels import LOG_OF_ZERO
from keras_topk._backend.ops import Tensor
from keras_topk._scoring.formulas.traits import FRACTION, POSITIVE, Score, Traits
from keras_topk._scoring.labels import Label
from keras_topk._scoring.scores import Scores

PROBABILITY_FLOOR = 1e-7  # the same as Keras's
_TINY = 1e-37  # added where a 0 must not be divided by, or have its logarithm taken


@Traits(POSITIVE, "down")
def cross_entropy(label: Label, scores: Scores, from_logits: bool) -> Score:
    """-sum(p log q). Probabilities are floored, and logits are not."""
    q = scores.shares(from_logits)
    if not from_logits:
        return Score(0.0 - label.sum_over_classes(_p_log_floored_q, q), q.valid)
    value = 0.0 - label.sum_over_classes(_p_log_q, q, log_q=True)
    return Score(value, q.valid & ops.isfinite(value))


def _p_log_floored_q(p: Tensor, q: Tensor) -> Tensor:
    return p * ops.log(ops.maximum(q, PROBABILITY_FLOOR))


def _p_log_q(p: Tensor, log_q: Tensor) -> Tensor:
    return p * ops.where(p > 0, log_q, 0.0)  # 0 log 0 counts as 0


@Traits(POSITIVE, "down")
def kl_divergence(label: Label, scores: Scores, from_logits: bool) -> Score:
    """sum(p log(p / q))."""
    if from_logits:
        entropy = label.entropy()
        loss = cross_entropy(label, scores, from_logits)
        return Score(ops.maximum(loss.value - entropy, 0.0), loss.is_defined)
    q = scores.shares(from_logits)
    value = label.sum_over_classes(_p_log_ratio, q, log_q=True)
    return Score(ops.maximum(value, 0.0), q.valid)


def _p_log_ratio(p: Tensor, log_q: Tensor) -> Tensor:
    """p log(p / q), where a q of exactly 0 is raised to the floor, or to p if that is smaller.

    Other small values of q stay, because over a large vocabulary most are below the floor.
    """
    log_p = ops.log(ops.maximum(p, _TINY))
    ratio_to_floor = ops.maximum(log_p - math.log(PROBABILITY_FLOOR), 0.0)
    return p * ops.where(log_q <= LOG_OF_ZERO, ratio_to_floor, log_p - log_q)


@Traits((0.0, 2.0), "down")
def brier(label: Label, scores: Scores, from_logits: bool) -> Score:
    """1 - 2 sum(p q) + sum(q^2)."""
    q = scores.shares(from_logits, "squares")
    value = 1 - 2 * label.sum_over_classes(operator.mul, q) + q.squares
    return Score(ops.maximum(value, 0.0), q.valid)


@Traits(FRACTION, "up")
def overlap(label: Label, scores: Scores, from_logits: bool) -> Score:
    """sum(min(p, q))."""
    q = scores.shares(from_logits)
    return Score(ops.clip(label.sum_over_classes(ops.minimum, q), 0.0, 1.0), q.valid)


@Traits(FRACTION, "down")
def jensen_shannon(label: Label, scores: Scores, from_logits: bool) -> Score:
    """sqrt((KL(p, m) + KL(q, m)) / 2), where m = (p + q) / 2."""
    q = scores.shares(from_logits)
    divergences = label.sum_of_divergences(_two_divergences, q)
    return Score(ops.sqrt(ops.clip(divergences / 2, 0.0, 1.0)), q.valid)


def _two_divergences(p: Tensor, q: Tensor) -> Tensor:
    """p log(p / m) + q log(q / m), where p / m is 1 + skew and q / m is 1 - skew."""
    # With log1p the error shrinks with the skew, so the root of a sum near 0 stays accurate.
    skew = (p - q) / (p + q + _TINY)
    floor = -0.99999994  # the float32 next to -1, which makes 0 log 0 count as 0
    return p * ops.log1p(ops.maximum(skew, floor)) + q * ops.log1p(ops.maximum(-skew, floor))
