"""Slow, plain answers in float64, from enumeration and SciPy. Nothing here uses keras_topk."""

import itertools
import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import jensenshannon
from scipy.special import log_softmax, rel_entr
from scipy.stats import entropy

OVER_TIE_BREAKS = {"average": np.mean, "optimistic": max, "pessimistic": min}


def orders(values):
    """Every order of the classes that is consistent with the values, best first."""
    levels = np.unique(values[values > -np.inf])[::-1]  # -inf rules a class out
    groups = [np.flatnonzero(values == value) for value in levels]
    for parts in itertools.product(*map(itertools.permutations, groups)):
        yield list(itertools.chain(*parts))


def first_order(values):
    return sorted(np.flatnonzero(values > -np.inf), key=lambda c: (-values[c], c))


def top_k(label, scores, k, ties="average"):
    if np.isnan(scores).any():
        return 0.0
    if ties == "first":
        return float(np.argmax(label) in first_order(scores)[:k])
    hits = [float(label[order[:k]].max(initial=0) == label.max()) for order in orders(scores)]
    return OVER_TIE_BREAKS[ties](hits)


def reciprocal_rank(label, scores, k, ties="average"):
    if np.isnan(scores).any():
        return 0.0

    def worth(order, leaders):
        return next((1 / place for place, c in enumerate(order[:k], 1) if c in leaders), 0.0)

    if ties == "first":
        return worth(first_order(scores), {np.argmax(label)})
    leaders = set(np.flatnonzero(label == label.max()))
    return OVER_TIE_BREAKS[ties]([worth(order, leaders) for order in orders(scores)])


def soft_top_k(label, scores, k, ties="average"):
    if np.isnan(scores).any() or scores.max() == -np.inf:
        return 0.0
    if ties == "first":
        guess = np.argmax(scores)
        return float(guess in first_order(label)[:k] and label[guess] > 0)

    def credit(guess):
        if label[guess] in (0, label.max()):
            return float(label[guess] > 0)
        return np.mean([guess in order[:k] for order in orders(label)])

    return OVER_TIE_BREAKS[ties]([credit(c) for c in np.flatnonzero(scores == scores.max())])


def label_share(label, scores, k):
    if np.isnan(scores).any():
        return 0.0
    return np.mean([label[order[:k]].sum() / label.sum() for order in orders(scores)])


def recall(label, scores, k):
    return precision(label, scores, k) * k / np.sum(label > 0)


def precision(label, scores, k):
    if np.isnan(scores).any():
        return 0.0
    return np.mean([np.sum(label[order[:k]] > 0) / k for order in orders(scores)])


def average_precision(label, scores, k):
    def of(order):
        hits = label[order[:k]] > 0
        return np.sum(hits * hits.cumsum() / np.arange(1, len(hits) + 1)) / np.sum(label > 0)

    return 0.0 if np.isnan(scores).any() else np.mean([of(order) for order in orders(scores)])


def ndcg(label, scores, k):
    def gain(grades):
        return sum(grade / math.log2(1 + place) for place, grade in enumerate(grades[:k], 1))

    if np.isnan(scores).any():
        return 0.0
    return np.mean([gain(label[order]) for order in orders(scores)]) / gain(np.sort(label)[::-1])


def agreement(x):
    return 1 - entropy(x) / math.log(len(x))


def margin(x):
    second, first = np.sort(x)[-2:]
    return (first - second) / x.sum()


def overlap(label, scores):
    return 1 - np.abs(label / label.sum() - scores / scores.sum()).sum() / 2


def jensen_shannon(label, scores):
    # SciPy's divergence of equal rows can round to just below 0.
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(jensenshannon(label, scores))


def agreement_error(label, scores):
    return abs(agreement(label) - agreement(scores))


def cross_entropy(label, scores, from_logits=False):
    log_q = log_softmax(scores) if from_logits else np.log(np.maximum(scores / scores.sum(), 1e-7))
    return -np.average(log_q[label > 0], weights=label[label > 0])


def kl_divergence(label, scores):
    p, q = label / label.sum(), scores / scores.sum()
    return max(rel_entr(p, np.where(q == 0, np.minimum(p, 1e-7), q)).sum(), 0)


def brier(label, scores):
    """The squared error against each vote in turn."""
    errors = [np.sum((vote - scores / scores.sum()) ** 2) for vote in np.eye(len(label))]
    return np.average(errors, weights=label)


def confidence(scores):
    return scores.max() / scores.sum()


def in_bins(values, bins):
    """A row for each value, with 1 in its bin. A rounding below an edge is on the edge."""
    return np.eye(bins)[np.digitize(values + 1e-9, np.arange(1, bins) / bins)]


def exact_margin_bins(counts):
    """Which of 10 bins holds each margin, in integers alone."""
    second, first = np.sort(counts.astype(int))[:, -2:].T
    return np.minimum(10 * (first - second) // counts.sum(1).astype(int), 9)


def group_means(values, membership, weights):
    """The mean and the support of each group, where `membership` is (rows, groups)."""
    support = weights @ membership
    return (values * weights) @ membership / np.where(support > 0, support, np.nan), support


def calibration_error(labels, scores, weights, bins=15):
    sure, right = each_row(confidence, scores), each_row(label_share, labels, scores, k=1)
    membership = in_bins(sure, bins)
    mean_sure, support = group_means(sure, membership, weights)
    mean_right, _ = group_means(right, membership, weights)
    return np.nansum(abs(mean_sure - mean_right) * support) / support.sum()


def each_row(function, *matrices, **options):
    rows = zip(*(np.asarray(matrix, "float64") for matrix in matrices), strict=True)
    return np.array([function(*row, **options) for row in rows])


def loss_at_temperature(labels, scores, weights, temperature, from_logits=True):
    """The mean cross-entropy of dense labels after temperature scaling, in float64."""
    labels, scores = np.asarray(labels, float), np.asarray(scores, float)
    with np.errstate(divide="ignore"):
        log_q = log_softmax((scores if from_logits else np.log(scores)) / temperature, axis=1)
    log_q = log_q if from_logits else np.maximum(log_q, np.log(1e-7))
    losses = -(labels * np.where(labels > 0, log_q, 0)).sum(1) / labels.sum(1)
    return np.average(losses, weights=weights)


def best_temperature(labels, scores, weights=None, from_logits=True):
    """The temperature and its loss, by SciPy's minimiser."""
    best = minimize_scalar(
        lambda x: loss_at_temperature(labels, scores, weights, 2**x, from_logits),
        bounds=(-4, 4),
        method="bounded",
    )
    return 2**best.x, best.fun


def interpolated_temperature(labels, logits, weights):
    """The same by the documented method: a quartic through the best five of 17 temperatures."""
    powers = np.linspace(-4, 4, 17)
    losses = np.array([loss_at_temperature(labels, logits, weights, 2**x) for x in powers])
    first = np.clip(losses.argmin() - 2, 0, 12)
    quartic = np.polynomial.Polynomial.fit(powers[first : first + 5], losses[first : first + 5], 4)
    near = (powers[losses.argmin()] + np.linspace(-0.5, 0.5, 4001)).clip(-4, 4)
    return 2 ** near[quartic(near).argmin()], quartic(near).min()
