"""Formulas that read a row as a distribution. They give NaN for a row that is not one."""

import math

from keras_topk._backends import Tensor, ops
from keras_topk._kernels import kernel
from keras_topk._kernels.portable import as_float
from keras_topk._labels import Label

# Added inside a logarithm, it makes 0 log 0 equal 0 and leaves a negative value NaN.
_TINY = 1e-37


def _in_unit_range(x: Tensor) -> Tensor:
    """Removes rounding beyond 0 and 1. TensorFlow's compiled `clip` alone would lose NaN."""
    return ops.cast(ops.where(ops.isnan(x), x, ops.clip(x, 0.0, 1.0)), ops.float32)


def _masses(scores: Tensor, from_logits: bool) -> Tensor:
    x = as_float(scores)
    return ops.exp(x - ops.row_max(x)) if from_logits else x


def _label_masses(label: Label) -> Tensor:
    """The votes, scaled so that their sum fits a float32."""
    votes = as_float(label.votes)
    # XLA would merge a division with the next one, and rounds a subnormal factor to 0.
    bound = 2.0 ** (64 if ops.item_size(votes) == 4 else 960)
    return ops.cast(votes * (1.0 / ops.clip(ops.row_max(votes), 1 / bound, bound)), ops.float32)


def _total(masses: Tensor) -> Tensor:
    total = ops.row_sum(masses)
    return ops.where((total > 0) & (total < math.inf), total, math.nan)


def label_shares(label: Label) -> Tensor:
    masses = _label_masses(label)
    return masses / ops.row_sum(masses)


def shares(scores: Tensor, from_logits: bool) -> Tensor:
    masses = _masses(scores, from_logits)
    total = ops.where(ops.row_min(masses) >= 0, _total(masses), math.nan)
    return ops.cast(masses / total, ops.float32)


def _agreement(masses: Tensor) -> Tensor:
    """1 - entropy / log(classes), in two passes that store no matrix of shares."""
    total = _total(masses)
    entropy = -ops.row_sum(masses * ops.log(masses / total + _TINY)) / total
    agreement = 1.0 - entropy / ops.log_width(masses)
    return _in_unit_range(ops.where(entropy < math.inf, agreement, math.nan))


def agreement(label: Label | None, scores: Tensor, from_logits: bool) -> Tensor:
    return _agreement(_masses(scores, from_logits))


def label_agreement(label: Label, scores: Tensor) -> Tensor:
    if label.ids is not None:
        return ops.full_like(label.ids, 1.0, dtype=ops.float32)
    return _agreement(_label_masses(label))


def agreement_error(label: Label, scores: Tensor, from_logits: bool) -> Tensor:
    return abs(label_agreement(label, scores) - agreement(label, scores, from_logits))


def _margin(shares: Tensor) -> Tensor:
    first = ops.row_max(shares)
    is_first = shares == first
    second = ops.row_max(ops.where(is_first, 0.0, shares))
    leaders = ops.row_sum(ops.cast(is_first, ops.float32))
    return ops.where(leaders == 0, math.nan, ops.where(leaders > 1, 0.0, first - second))


def margin(label: Label | None, scores: Tensor, from_logits: bool) -> Tensor:
    return _margin(shares(scores, from_logits))


def label_margin(label: Label, scores: Tensor) -> Tensor:
    return _margin(label_shares(label))


def label_class_count(label: Label, scores: Tensor) -> Tensor:
    return kernel.reduce([kernel.greater(kernel.keys(label.votes), 0)])[0]


def _both_distributions(label: Label, scores: Tensor, from_logits: bool) -> tuple[Tensor, Tensor]:
    """The label and the prediction. A class id needs two columns: that class, and the rest."""
    predicted = shares(scores, from_logits)
    if label.ids is None:
        return label_shares(label), predicted
    right = ops.take(predicted, label.ids)
    # Summed, because 1 - right would round a small rest to 0.
    rest = ops.row_sum(ops.where(ops.positions(predicted) == label.ids, 0.0, predicted))
    predicted = ops.concat([right, rest], 1)
    return ops.cast(ops.positions(predicted) == 0, ops.float32), predicted


def overlap(label: Label, scores: Tensor, from_logits: bool) -> Tensor:
    p, q = _both_distributions(label, scores, from_logits)
    shared = ops.row_sum(ops.where(p < q, p, q))
    return _in_unit_range(ops.where(ops.isnan(p[:, :1]), math.nan, shared))


def jensen_shannon(label: Label, scores: Tensor, from_logits: bool) -> Tensor:
    p, q = _both_distributions(label, scores, from_logits)
    # p / mean is 1 + skew. With log1p the error shrinks with the skew, so that the root of a
    # divergence near 0 does not magnify rounding.
    skew = (p - q) / (p + q + _TINY)
    terms = ops.where(skew <= -1, 0.0, p * ops.log1p(skew))
    terms += ops.where(skew >= 1, 0.0, q * ops.log1p(-skew))
    return ops.sqrt(_in_unit_range(ops.row_sum(terms) / 2))
