"""Slow, plain answers in float64, from enumeration and SciPy. Nothing here uses keras_topk."""

import itertools
import math

import numpy as np
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy

OVER_TIE_BREAKS = {"average": np.mean, "optimistic": max, "pessimistic": min}


def orders(values):
    """Every order of the classes that is consistent with the values, best first."""
    groups = [np.flatnonzero(values == value) for value in np.unique(values)[::-1]]
    for parts in itertools.product(*map(itertools.permutations, groups)):
        yield list(itertools.chain(*parts))


def first_order(values):
    return sorted(range(len(values)), key=lambda c: (-values[c], c))


def top_k(label, scores, k, ties="average"):
    if np.isnan(scores).any():
        return 0.0
    if ties == "first":
        return float(np.argmax(label) in first_order(scores)[:k])
    hits = [float(label[order[:k]].max() == label.max()) for order in orders(scores)]
    return OVER_TIE_BREAKS[ties](hits)


def soft_top_k(label, scores, k, ties="average"):
    if np.isnan(scores).any():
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


def each_row(function, *matrices, **options):
    rows = zip(*(np.asarray(matrix, "float64") for matrix in matrices), strict=True)
    return np.array([function(*row, **options) for row in rows])
