"""Row scores against brute force, SciPy, scikit-learn and Keras."""

import itertools

import keras
import numpy as np
import pytest
import reference
from helpers import close, measure, tensor, tied_counts, to_numpy
from scipy.special import softmax
from scipy.stats import hypergeom
from sklearn.metrics import top_k_accuracy_score

import keras_topk as kt
from keras_topk import functional as F

TIES = ["average", "optimistic", "pessimistic", "first"]
DISTRIBUTION_MEASURES = [
    (F.distribution_overlap, reference.overlap),
    (F.jensen_shannon_distance, reference.jensen_shannon),
    (F.agreement_error, reference.agreement_error),
]


def awkward_scores(rng, rows, classes):
    values = [-np.inf, -1.0, -0.0, 0.0, 1e-42, 2.0, np.inf, np.nan, -np.nan]
    odds = np.array([3, 3, 3, 3, 3, 3, 3, 0.2, 0.2])
    return rng.choice(values, (rows, classes), p=odds / odds.sum()).astype("float32")


def check_both_label_forms(function, answer, votes, scores, **options):
    expected = reference.each_row(answer, votes, scores, **options)
    assert to_numpy(function(votes, scores, **options)) == close(expected)
    ids = votes.argmax(1)
    expected = reference.each_row(answer, np.eye(votes.shape[1])[ids], scores, **options)
    assert to_numpy(function(ids, scores, **options)) == close(expected)


@pytest.mark.parametrize(
    ("k", "ties"), [*itertools.product([1, 3, 5], TIES), (2, "average"), (8, "average")]
)
@pytest.mark.parametrize(
    ("function", "answer"),
    [
        (F.top_k_categorical_accuracy, reference.top_k),
        (F.soft_top_k_accuracy, reference.soft_top_k),
    ],
)
def test_accuracies_equal_enumeration_of_tie_breaks(rng, function, answer, k, ties):
    votes, scores = tied_counts(rng, 150, 6), awkward_scores(rng, 150, 6)
    votes[::3] += 1
    check_both_label_forms(function, answer, votes, scores, k=k, ties=ties)


@pytest.mark.parametrize(("k", "classes"), [(1, 6), (2, 6), (4, 6), (5, 6), (8, 6), (4, 2)])
def test_label_share_equals_enumeration(rng, k, classes):
    votes, scores = tied_counts(rng, 150, classes), awkward_scores(rng, 150, classes)
    check_both_label_forms(F.top_k_label_share, reference.label_share, votes, scores, k=k)


def test_wide_tie_with_many_leaders_is_hypergeometric():
    votes = np.zeros((1, 50_000), "float32")
    votes[0, :40] = 1
    score = F.top_k_categorical_accuracy(votes, np.zeros_like(votes), k=500)
    assert float(score[0]) == pytest.approx(hypergeom.sf(0, 50_000, 40, 500), rel=1e-6)


@pytest.mark.parametrize("k", [1, 5])
def test_equals_keras_and_scikit_learn_without_ties(rng, k):
    ids, scores = rng.integers(0, 20, 300), rng.normal(size=(300, 20)).astype("float32")
    one_hot = np.eye(20, dtype="float32")[ids]
    ours = measure(kt.TopKCategoricalAccuracy(k), one_hot, scores)
    assert ours == close(top_k_accuracy_score(ids, scores, k=k, labels=range(20)))
    assert ours == close(measure(keras.metrics.TopKCategoricalAccuracy(k), one_hot, scores))
    assert ours == close(measure(kt.SparseTopKCategoricalAccuracy(k), ids, scores))


def test_optimistic_equals_keras_on_tied_scores(rng):
    ids, scores = rng.integers(0, 6, 300), tied_counts(rng, 300, 6)
    ours = measure(kt.TopKCategoricalAccuracy(2, ties="optimistic"), ids, scores)
    assert ours == close(measure(keras.metrics.SparseTopKCategoricalAccuracy(2), ids, scores))


@pytest.mark.parametrize(("function", "answer"), DISTRIBUTION_MEASURES)
def test_distribution_measures_equal_scipy(rng, function, answer):
    votes, scores = tied_counts(rng, 200, 6), tied_counts(rng, 200, 6)
    check_both_label_forms(function, answer, votes, scores)
    logits = rng.normal(size=(200, 6)).astype("float32") * 8 + 500
    logits[::2, 3] = -np.inf
    expected = reference.each_row(answer, votes, softmax(logits.astype("float64"), axis=1))
    assert to_numpy(function(votes, logits, from_logits=True)) == close(expected)


@pytest.mark.parametrize("classes", [2, 7, 50_257])
@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_agreement_and_margin_equal_scipy(rng, classes, scale):
    x = tied_counts(rng, 12, classes) * np.float32(scale)
    x[0], x[1, 1:], x[1, 0] = scale, 0.1 * scale / classes, scale
    assert to_numpy(F.agreement(x)) == close(reference.each_row(reference.agreement, x), 3e-6)
    assert to_numpy(F.margin(x)) == close(reference.each_row(reference.margin, x))


def test_jensen_shannon_is_accurate_near_zero(rng):
    p = rng.dirichlet(np.ones(10), 100).astype("float32")
    assert to_numpy(F.jensen_shannon_distance(p, p)) == close(np.zeros(100))
    almost_sure = np.array([[1.0, 1e-8, 1e-8]], "float32")
    expected = reference.each_row(reference.jensen_shannon, [[1, 0, 0]], almost_sure)
    assert to_numpy(F.jensen_shannon_distance([0], almost_sure)) == close(expected)


def test_overlap_of_one_hot_rows_is_accuracy(rng):
    ids, guesses = rng.integers(0, 4, (2, 100))
    overlap = measure(kt.DistributionOverlap(), np.eye(4)[ids], np.eye(4)[guesses])
    assert overlap == close(np.mean(ids == guesses))


def test_functions_keep_the_shape_of_the_rows_and_give_nan_for_those_left_out():
    ids = [[0, -100], [9, 1]]
    scores = tensor(np.tile([0.6, 0.3, 0.1], (2, 2, 1)), "float32")
    rows = to_numpy(F.top_k_categorical_accuracy(ids, scores, k=1, ignore_class=-100))
    np.testing.assert_array_equal(rows, [[1, np.nan], [np.nan, 0]])
    bad = [[0, 0, 0], [1, -1, 1], [1, np.nan, 0], [1, np.inf, 0]]
    assert np.isnan(to_numpy(F.agreement(bad))).all()
    assert np.isnan(to_numpy(F.margin(bad))).all()
