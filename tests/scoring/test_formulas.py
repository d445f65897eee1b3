"""Row scores against brute force and SciPy. Every branch of every formula also runs compiled."""

import numpy as np
import pytest
import reference
from helpers import BACKEND, close, compiled, near, tensor, tied_counts, to_numpy
from scipy.special import softmax
from scipy.stats import hypergeom

from keras_topk import functional as F

TIES = ["average", "optimistic", "pessimistic", "first"]
RANKINGS = {
    F.top_k_categorical_accuracy: reference.top_k,
    F.soft_top_k_accuracy: reference.soft_top_k,
    F.reciprocal_rank: reference.reciprocal_rank,
}
DISTRIBUTIONS = {
    F.distribution_overlap: reference.overlap,
    F.jensen_shannon_distance: reference.jensen_shannon,
    F.agreement_error: reference.agreement_error,
    F.cross_entropy: reference.cross_entropy,
    F.brier_score: reference.brier,
}


def awkward_batch(rng, classes=6):
    values = [-np.inf, -1.0, -0.0, 0.0, 1e-42, 2.0, np.inf, np.nan, -np.nan]
    odds = np.array([3, 3, 3, 3, 3, 3, 3, 0.2, 0.2])
    votes = tied_counts(rng, 150, classes)
    votes[::3] += 1
    return votes, rng.choice(values, votes.shape, p=odds / odds.sum()).astype("float32")


def check(function, answer, votes, scores, compile_it=True, **options):
    """`function` on votes and on class ids, against `answer` for each row."""
    ids = votes.argmax(1).astype("int32")
    one_hot = np.eye(votes.shape[1])[ids]
    expected = [reference.each_row(answer, y, scores, **options) for y in (votes, one_hot)]

    def both_forms(votes, ids, scores):
        return function(votes, scores, **options), function(ids, scores, **options)

    steps = [both_forms, compiled(both_forms)] if compile_it else [both_forms]
    for step in steps[-1:] if BACKEND == "jax" else steps:  # where an eager call is compiled too
        rows = step(tensor(votes), tensor(ids), tensor(scores))
        assert np.array([to_numpy(x) for x in rows]) == near(np.array(expected))


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("function", RANKINGS)
def test_rankings_equal_enumeration_of_tie_breaks(rng, function, ties):
    check(function, RANKINGS[function], *awkward_batch(rng), k=3, ties=ties)


@pytest.mark.parametrize("k", [1, 5, 8])
@pytest.mark.parametrize("ties", TIES if BACKEND == "torch" else ["average"])  # free of compiling
@pytest.mark.parametrize("function", RANKINGS)
def test_rankings_at_any_k(rng, function, ties, k):
    check(function, RANKINGS[function], *awkward_batch(rng), compile_it=False, k=k, ties=ties)


@pytest.mark.parametrize(("k", "classes"), [(1, 6), (3, 6), (8, 6), (4, 2)])
def test_label_share_equals_enumeration(rng, k, classes):
    batch = awkward_batch(rng, classes)
    check(F.top_k_label_share, reference.label_share, *batch, compile_it=k in (3, 8), k=k)


def test_wide_tie_with_many_leaders_is_hypergeometric():
    votes = np.zeros((1, 50_000), "float32")
    votes[0, :40] = 1
    hits = hypergeom.sf(0, 50_000, 40, np.arange(501))
    score = F.top_k_categorical_accuracy(votes, np.zeros_like(votes), k=500)
    assert float(score[0]) == pytest.approx(hits[-1], rel=1e-6)
    score = F.reciprocal_rank(votes, np.zeros_like(votes), k=500)
    assert float(score[0]) == pytest.approx(np.sum(np.diff(hits) / np.arange(1, 501)), rel=1e-5)


@pytest.mark.parametrize("function", DISTRIBUTIONS)
def test_scores_of_probabilities(rng, function):
    check(function, DISTRIBUTIONS[function], tied_counts(rng, 150, 6), tied_counts(rng, 150, 6))


@pytest.mark.parametrize("function", DISTRIBUTIONS)
def test_scores_of_logits(rng, function):
    def answer(label, logits, from_logits):
        if function is F.cross_entropy:  # which is not floored here
            return reference.cross_entropy(label, logits, from_logits)
        return DISTRIBUTIONS[function](label, softmax(logits))

    votes, logits = tied_counts(rng, 150, 6), rng.normal(size=(150, 6)).astype("float32") * 8 + 500
    logits[votes[:, 3] == 0, 3] = -np.inf
    check(function, answer, votes, logits, from_logits=True)


def test_cross_entropy_floors_probabilities_and_not_logits():
    assert to_numpy(F.cross_entropy([1], [[1.0, 0.0]])) == near([-np.log(1e-7)])
    logits = [[0, -1000.0], [0, -np.inf], [-np.inf, 0]]
    for labels in ([1, 1, 1], [[0, 3]] * 3):
        rows = F.cross_entropy(labels, logits, from_logits=True)
        assert to_numpy(rows) == near([1000, np.nan, 0])


@pytest.mark.parametrize("from_logits", [False, True])
def test_agreement_and_margin(rng, from_logits):
    def both(x):
        return F.agreement(x, from_logits=from_logits), F.margin(x, from_logits=from_logits)

    x = tied_counts(rng, 150, 6)
    shares = softmax(x.astype("float64"), axis=1) if from_logits else x
    agreement, margin = compiled(both)(tensor(x))
    assert to_numpy(agreement) == close(reference.each_row(reference.agreement, shares))
    assert to_numpy(margin) == close(reference.each_row(reference.margin, shares))


@pytest.mark.parametrize("classes", [2, 50_257])
@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_agreement_and_margin_at_any_width_and_scale(rng, classes, scale):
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


def test_functions_keep_the_shape_of_the_rows_and_give_nan_for_those_left_out():
    ids = [[0, -100], [9, 1]]
    scores = tensor(np.tile([0.6, 0.3, 0.1], (2, 2, 1)), "float32")
    rows = to_numpy(F.top_k_categorical_accuracy(ids, scores, k=1, ignore_class=-100))
    np.testing.assert_array_equal(rows, [[1, np.nan], [np.nan, 0]])
    bad = [[0, 0, 0], [1, -1, 1], [1, np.nan, 0], [1, np.inf, 0]]
    assert np.isnan(to_numpy(F.agreement(bad))).all()
    assert np.isnan(to_numpy(F.margin(bad))).all()
