"""The right result of each metric in `helpers.METRICS`, from `reference` alone."""

import numpy as np
import reference as ref


def _mean(function, **options):
    return lambda y, s, w: np.average(ref.each_row(function, y, s, **options), weights=w)


def _mean_of_groups(membership, function, finish=np.asarray, **options):
    def answer(y, s, w):
        means, _ = ref.group_means(ref.each_row(function, y, s, **options), membership(y, s), w)
        return np.nanmean(finish(means))

    return answer


def _true_classes(y, s):
    leads = y == y.max(1, keepdims=True)
    return leads / leads.sum(1, keepdims=True)


_ANSWERS = {
    "top_k": _mean(ref.top_k, k=2),
    "sparse_top_k": _mean(ref.top_k, k=2),
    "soft_top_k": _mean(ref.soft_top_k, k=2),
    "agreement": _mean(lambda y, s: ref.agreement(s)),
    "label_agreement": _mean(lambda y, s: ref.agreement(y)),
    "label_share": _mean(ref.label_share, k=2),
    "overlap": _mean(ref.overlap),
    "jensen_shannon": _mean(ref.jensen_shannon),
    "agreement_error": _mean(ref.agreement_error),
    "by_class": _mean_of_groups(_true_classes, ref.top_k, k=1),
    "by_agreement": _mean_of_groups(
        lambda y, s: ref.in_bins(ref.each_row(ref.agreement, y), 10), ref.soft_top_k, k=2
    ),
    "by_margin": _mean_of_groups(
        lambda y, s: ref.in_bins(ref.each_row(ref.margin, y), 5), ref.jensen_shannon
    ),
    "by_class_count": _mean_of_groups(
        lambda y, s: np.eye(4)[np.minimum((y > 0).sum(1), 4) - 1], ref.overlap
    ),
    "reciprocal_rank": _mean(ref.reciprocal_rank, k=3),
    "recall": _mean(ref.recall, k=2),
    "precision": _mean(ref.precision, k=3),
    "ndcg": _mean(ref.ndcg, k=3),
    "average_precision": _mean(ref.average_precision, k=4),
    "kl_divergence": _mean(ref.kl_divergence),
    "cross_entropy": _mean(ref.cross_entropy),
    "perplexity": lambda *batch: np.exp(_mean(ref.cross_entropy, from_logits=True)(*batch)),
    "calibrated": lambda *batch: ref.interpolated_temperature(*batch)[1],
    "brier": _mean(ref.brier),
    "calibration": ref.calibration_error,
    "row_mean": _mean(lambda y, s: np.average(s, weights=y) - 1),
    "by_confidence": _mean_of_groups(
        lambda y, s: ref.in_bins(ref.each_row(ref.confidence, s), 4), ref.brier
    ),
    "by_group": _mean_of_groups(
        lambda y, s: np.eye(3)[np.minimum((s > 2).sum(1), 2)],
        ref.cross_entropy,
        np.exp,
        from_logits=True,
    ),
}


def answer(name, labels, scores, weights=None):
    """`labels` are ids or votes, in rows that are all valid."""
    votes = np.eye(scores.shape[1])[labels] if labels.ndim == 1 else labels
    weights = np.ones(len(scores)) if weights is None else np.asarray(weights, "float64")
    return float(_ANSWERS[name](votes, scores, weights))
