"""Agreement and margin, which say how much of one distribution lies on a single class."""

import math

from keras_topk._backend import ops
from keras_topk._backend.kernels import kernel_for
from keras_topk._backend.ops import Size, Tensor
from keras_topk._scoring.formulas.traits import FRACTION, Score, Traits
from keras_topk._scoring.labels import Label
from keras_topk._scoring.scores import Scores


@Traits(FRACTION, needs_label=False)
def agreement(label: Label, scores: Scores, from_logits: bool) -> Score:
    """1 - entropy(q) / log(classes)."""
    q = scores.shares(from_logits, "entropy")
    return Score(_agreement(q.entropy, scores.classes()), q.valid)


@Traits(FRACTION, needs_prediction=False)
def label_agreement(label: Label, scores: Scores) -> Score:
    """1 - entropy(p) / log(classes)."""
    return Score(_agreement(label.entropy(), scores.classes()))


def _agreement(entropy: Tensor, classes: Size) -> Tensor:
    if isinstance(classes, int):
        most_entropy = math.log(classes)
    else:
        # A mask may leave a row one class. Its entropy is 0, so any positive divisor gives 1.
        most_entropy = ops.log(ops.maximum(ops.cast(classes, ops.float32), 2.0))
    return ops.clip(1.0 - entropy / most_entropy, 0.0, 1.0)


@Traits(FRACTION, "down")
def agreement_error(label: Label, scores: Scores, from_logits: bool) -> Score:
    """The absolute difference between the agreement of p and that of q."""
    of_prediction = agreement(label, scores, from_logits)
    of_label = label_agreement(label, scores)
    return Score(abs(of_label.value - of_prediction.value), of_prediction.is_defined)


@Traits(FRACTION, needs_label=False)
def margin(label: Label, scores: Scores, from_logits: bool) -> Score:
    """The largest share of q minus its second largest."""
    q = scores.shares(from_logits)
    kernel = kernel_for(q.matrix)
    span = kernel.extremes(q.matrix)
    return Score(q.of(span.high) - q.of(kernel.cut(span, 2).value), q.valid)


@Traits(FRACTION, needs_prediction=False)
def label_margin(label: Label, scores: Scores) -> Score:
    """The largest share of p minus its second largest."""
    return Score(label.margin())
