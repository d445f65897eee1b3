"""Functions that give the score of each row, where a metric gives the mean of those scores.

Use them to find the rows that a model gets wrong. They keep no state, and no gradient flows
through them. A row that is skipped or invalid gets NaN, as the row with no votes does here.

Example:
    >>> votes = [[6, 3, 1], [3, 1, 1], [0, 0, 0]]
    >>> scores = keras_topk.functional.soft_top_k_accuracy(votes, [[0.3, 0.1, 0.6]] * 3)
    >>> keras.ops.convert_to_numpy(scores).tolist()
    [0.0, 0.5, nan]
"""

from keras_topk.functional.classification import (
    agreement,
    margin,
    soft_top_k_accuracy,
    top_k_categorical_accuracy,
    top_k_label_share,
)
from keras_topk.functional.distributions import (
    agreement_error,
    brier_score,
    cross_entropy,
    distribution_overlap,
    jensen_shannon_distance,
    kl_divergence,
)
from keras_topk.functional.retrieval import (
    average_precision,
    ndcg,
    precision_at_k,
    recall_at_k,
    reciprocal_rank,
)

__all__ = [
    "agreement",
    "agreement_error",
    "average_precision",
    "brier_score",
    "cross_entropy",
    "distribution_overlap",
    "jensen_shannon_distance",
    "kl_divergence",
    "margin",
    "ndcg",
    "precision_at_k",
    "recall_at_k",
    "reciprocal_rank",
    "soft_top_k_accuracy",
    "top_k_categorical_accuracy",
    "top_k_label_share",
]
