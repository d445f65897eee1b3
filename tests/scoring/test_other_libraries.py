"""Where a metric has a namesake in Keras, scikit-learn or torchmetrics, the two agree."""

import keras
import numpy as np
import pytest
from helpers import close, measure, near, only_on, tied_counts
from scipy.special import softmax
from sklearn import metrics as sklearn

import keras_topk as kt

CLASSES = 20


@pytest.fixture
def batch(rng):
    """Ids that follow the scores, though less closely than the scores claim."""
    logits = rng.normal(size=(300, CLASSES)) * 2
    ids = (logits + 1.5 * rng.gumbel(size=logits.shape)).argmax(1)
    return ids, softmax(logits, axis=1).astype("float32"), rng.random(300)


@pytest.mark.parametrize("k", [1, 5])
def test_top_k_without_ties(batch, k):
    ids, scores, _ = batch
    one_hot = np.eye(CLASSES, dtype="float32")[ids]
    ours = measure(kt.TopKCategoricalAccuracy(k), one_hot, scores)
    assert ours == close(sklearn.top_k_accuracy_score(ids, scores, k=k, labels=range(CLASSES)))
    assert ours == close(measure(keras.metrics.TopKCategoricalAccuracy(k), one_hot, scores))
    assert ours == close(measure(kt.SparseTopKCategoricalAccuracy(k), ids, scores))


def test_optimistic_equals_keras_on_tied_scores(rng):
    ids, scores = rng.integers(0, 6, 300), tied_counts(rng, 300, 6)
    ours = measure(kt.TopKCategoricalAccuracy(2, ties="optimistic"), ids, scores)
    assert ours == close(measure(keras.metrics.SparseTopKCategoricalAccuracy(2), ids, scores))


def test_overlap_of_one_hot_rows_is_accuracy(rng):
    ids, guesses = rng.integers(0, 4, (2, 100))
    overlap = measure(kt.DistributionOverlap(), np.eye(4)[ids], np.eye(4)[guesses])
    assert overlap == close(sklearn.accuracy_score(ids, guesses))


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
def test_by_class_of_top_1_is_balanced_accuracy_over_the_classes_present(rng):
    ids, scores = rng.choice([0, 1, 3], 200, p=[0.7, 0.2, 0.1]), rng.random((200, 5))
    metric = kt.ByClass(kt.TopKCategoricalAccuracy(1), 5)
    expected = sklearn.balanced_accuracy_score(ids, scores.argmax(1))
    assert measure(metric, ids, scores) == close(expected)
    assert np.isnan(metric.breakdown().values).tolist() == [False, False, True, False, True]


def test_cross_entropy_and_perplexity_follow_log_loss(batch):
    ids, scores, weights = batch
    loss = sklearn.log_loss(ids, scores, sample_weight=weights, labels=range(CLASSES))
    assert measure(kt.CrossEntropy(), *batch) == near(loss)
    perplexity = kt.Perplexity()
    assert measure(perplexity, *batch) == near(np.exp(loss))
    assert perplexity.counts() == near((loss * weights.sum(), weights.sum(), 0))


def test_brier_score(batch):
    ids, scores, weights = batch
    theirs = sklearn.brier_score_loss(ids, scores, sample_weight=weights, labels=range(CLASSES))
    assert measure(kt.BrierScore(), *batch) == close(theirs)


@only_on("torch")
@pytest.mark.parametrize("bins", [1, 4, 15])
def test_calibration_error(batch, bins):
    torchmetrics = pytest.importorskip("torchmetrics")
    import torch

    ids, scores, _ = batch
    metric = torchmetrics.CalibrationError("multiclass", n_bins=bins, num_classes=CLASSES)
    theirs = float(metric(torch.tensor(scores), torch.tensor(ids)))
    assert measure(kt.CalibrationError(bins), ids, scores) == close(theirs)
    logits = np.log(scores) + 5
    assert measure(kt.CalibrationError(bins, from_logits=True), ids, logits) == close(theirs)
