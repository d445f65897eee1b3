"""Probabilities are never taken for logits."""

import numpy as np
import pytest
import reference as ref
from helpers import (
    CLASSES,
    close,
    each_mode,
    measure,
    near,
    tensor,
    tied_counts,
    to_numpy,
)
from report_helpers import analyse
from scipy import stats
from scipy.special import softmax

import keras_topk as kt


@each_mode
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_probabilities_are_no_logits(rng, run, dtype):
    logits, ids = rng.normal(size=(12, 50)).astype("float32"), rng.integers(0, 50, 12)
    assert np.isnan(run(kt.BrierScore(from_logits=True), ids, tensor(softmax(logits, 1), dtype)))
    assert np.isfinite(run(kt.BrierScore(from_logits=True), ids, tensor(logits, dtype)))


def test_a_softmax_model_does_not_lose_to_its_own_logits(rng):
    logits, ids = rng.normal(size=(12, 5)), rng.integers(0, 5, 12)
    with pytest.raises(ValueError, match=r"'softmax'.*from_logits=False"):
        kt.compare(ids, {"logits": logits, "softmax": softmax(logits, 1)}, from_logits=True)
    assert analyse([0], [[0.9, 0.1]], from_logits=True)["rows"] == 1  # too few rows to tell


@pytest.mark.any_backend
def test_probabilities_are_no_logits_when_rounded_or_from_a_sigmoid(rng):
    shares = rng.dirichlet([1, 1, 1], 40)
    assert np.isnan(measure(kt.CrossEntropy(from_logits=True), [0] * 40, shares.round(2)))
    labels, yes = np.arange(40) % 2, shares[:, 0]
    with pytest.raises(ValueError, match=r"'b'.*Remove from_logits"):
        kt.compare(labels, {"a": yes - 0.5, "b": yes}, from_logits=True)
    with pytest.raises(ValueError, match="Remove from_logits"):
        kt.Report.from_predictions(labels, yes, from_logits=True)
    batches = [(labels, yes), (labels, -yes)]
    assert kt.Report.from_batches(batches, from_logits=True).to_dict()["rows"] == 80


@pytest.mark.parametrize("ties", ["average", "optimistic", "pessimistic", "first"])
def test_a_score_of_minus_infinity_is_ruled_out(rng, ties):
    votes, scores = tied_counts(rng, 60, 5), tied_counts(rng, 60, 5)
    scores[scores < 2] = -np.inf
    functions = kt.functional
    pairs = [
        (functions.top_k_categorical_accuracy, ref.top_k, {"ties": ties}),
        (functions.reciprocal_rank, ref.reciprocal_rank, {"ties": ties}),
        (functions.soft_top_k_accuracy, ref.soft_top_k, {"ties": ties}),
    ]
    if ties == "average":
        pairs += [(functions.top_k_label_share, ref.label_share, {})]
        pairs += [(functions.recall_at_k, ref.recall, {}), (functions.ndcg, ref.ndcg, {})]
    for ours, theirs, options in pairs:
        expected = ref.each_row(theirs, votes, scores, k=3, **options)
        assert to_numpy(ours(votes, scores, 3, **options)) == close(expected), ours.__name__


@each_mode
def test_a_sigmoids_logits_near_1_are_no_probabilities(run):
    logits = np.linspace(0.99, 1.01, 8, dtype="float32")
    value = run(kt.Binary(kt.CrossEntropy(from_logits=True)), np.ones(8), logits)
    assert value == close(np.log1p(np.exp(-logits)).mean())


@each_mode
@pytest.mark.parametrize("padding", ["ignored", "weight 0", "zeros"])
def test_padded_rows_do_not_hide_that_logits_are_probabilities(rng, run, padding):
    logits = rng.normal(size=(32, CLASSES)).astype("float32")
    padded = slice(2, 3) if padding == "zeros" else slice(0, 20)
    ids, weights = np.zeros(32, "int32"), np.ones(32, "float32")
    ids[padded] = -100 if padding == "ignored" else 0
    weights[padded] = padding != "weight 0"
    for scores, is_refused in [(softmax(logits, 1), True), (logits, False)]:
        scores[padded] = 0 if padding == "zeros" else -3
        metric = kt.CrossEntropy(from_logits=True, ignore_class=-100)
        assert np.isnan(run(metric, ids, scores, weights)) == is_refused


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_kl_divergence_floors_no_small_probability_of_a_large_vocabulary(rng, dtype):
    teacher = 4 * rng.normal(size=(4, 128_000))
    student = teacher + 0.035 * rng.normal(size=teacher.shape)
    p, q = (softmax(x, 1).astype(dtype) for x in (teacher, student))
    expected = stats.entropy(p.astype(float), q.astype(float), axis=1).mean()
    assert measure(kt.KLDivergence(), p, q) == pytest.approx(expected, rel=0.005)


@pytest.mark.any_backend
def test_kl_divergence_floors_only_a_probability_of_0():
    assert measure(kt.KLDivergence(), [0], [[1e-60, 1.0]]) == near(60 * np.log(10))
    assert measure(kt.KLDivergence(), [0], [[0.0, 1.0]]) == near(7 * np.log(10))
    assert measure(kt.KLDivergence(), [[1, 1e-9]], [[1.0, 0.0]]) == close(0)
