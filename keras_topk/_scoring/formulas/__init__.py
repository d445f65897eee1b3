"""The formula of each metric: a function from a batch's labels and predictions to row scores.

A formula takes a `Label`, the `Scores`, and its own options. It asks the first two for what it
needs, such as the rank of the true class, and they get that from a kernel. So a formula only does
arithmetic on *columns*: tensors of shape `(rows, 1)`, with one value for each row.

In the docstrings, `p` is the label and `q` is the prediction, both scaled to sum to 1. The code
writes `0.0 - x` for `-x` where the result could otherwise be a negative zero.
"""

from keras_topk._scoring.formulas.accuracy import (
    label_share,
    soft_credit,
    soft_cut,
    soft_top_k,
    top_k,
)
from keras_topk._scoring.formulas.agreements import (
    agreement,
    agreement_error,
    label_agreement,
    label_margin,
    margin,
)
from keras_topk._scoring.formulas.calibration import (
    confidence,
    cross_entropy_by_temperature,
    overconfidence,
    yes_overestimate,
    yes_probability,
    yes_share,
)
from keras_topk._scoring.formulas.distributions import (
    brier,
    cross_entropy,
    jensen_shannon,
    kl_divergence,
    overlap,
)
from keras_topk._scoring.formulas.others import has_scores, predicted_shares, users_score
from keras_topk._scoring.formulas.retrieval import (
    NO_CUT_OFF,
    average_precision,
    ndcg,
    precision,
    recall,
    reciprocal_rank,
)
from keras_topk._scoring.formulas.traits import ANY, FRACTION, POSITIVE, Score, Traits, traits_of

__all__ = [
    "ANY",
    "FRACTION",
    "NO_CUT_OFF",
    "POSITIVE",
    "Score",
    "Traits",
    "agreement",
    "agreement_error",
    "average_precision",
    "brier",
    "confidence",
    "cross_entropy",
    "cross_entropy_by_temperature",
    "has_scores",
    "jensen_shannon",
    "kl_divergence",
    "label_agreement",
    "label_margin",
    "label_share",
    "margin",
    "ndcg",
    "overconfidence",
    "overlap",
    "precision",
    "predicted_shares",
    "recall",
    "reciprocal_rank",
    "soft_credit",
    "soft_cut",
    "soft_top_k",
    "top_k",
    "traits_of",
    "users_score",
    "yes_overestimate",
    "yes_probability",
    "yes_share",
]
