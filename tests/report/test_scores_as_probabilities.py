"""Scores that are read as probabilities must look like probabilities."""

import keras
import numpy as np
import pytest
from helpers import close, tensor
from report_helpers import analyse
from scipy.special import softmax

import keras_topk as kt

pytestmark = pytest.mark.any_backend
REFUSAL = r"do not sum to 1 or to 100.*from_logits=True"


@pytest.mark.parametrize("rows", [1, 1000])
def test_positive_logits_are_refused(rng, rows):
    labels, logits = rng.integers(0, 3, rows), 2 + 5 * rng.random((rows, 3))
    shares = softmax(logits, 1)
    with pytest.raises(ValueError, match=f"`y_pred`.*{REFUSAL}"):
        analyse(labels, logits)
    with pytest.raises(ValueError, match=f"`reference`.*{REFUSAL}"):
        analyse(labels, shares, reference=logits)
    with pytest.raises(ValueError, match=REFUSAL):
        kt.compare(labels, {"a": logits}, metrics=[kt.BrierScore()])

    expected = close(analyse(labels, logits, from_logits=True)["brier_score"]["value"], 0.02)
    for valid in (shares, shares * 100, shares * 0.91, np.round(shares * 1000), shares.round(3)):
        assert analyse(labels, valid)["brier_score"]["value"] == expected
    assert len(kt.compare(labels, {"a": logits}, metrics=[kt.RecallAtK(1)]).to_frame())


@pytest.mark.parametrize("size", [1, 7, 40])
def test_the_batch_size_does_not_change_the_verdict(size):
    def report(scores):
        batches = [([0] * len(x), x) for x in np.split(scores, range(size, 40, size))]
        return kt.Report.from_batches(batches).to_dict()

    assert report(np.array([[3.5, 1.0]] * 15 + [[0.7, 0.3]] * 25))["rows"] == 40
    for first in ([0.7, 0.3], [3.0, 1.0]):
        with pytest.raises(ValueError, match=REFUSAL):
            report(np.array([first] * 15 + [[3.5, 1.0]] * 25))


def test_padding_may_have_any_scores():
    scores = np.array([[[0.7, 0.3], [0.0, 0.0], [2.5, 1.0], [2.5, 1.0]]] * 3)
    is_real = np.array([[True, False, False, False]] * 3)
    labels = np.zeros((3, 4), int)
    assert analyse(np.where(is_real, 0, -100), scores, ignore_class=-100)["rows"] == 3
    assert analyse(labels, scores, sample_weight=is_real)["rows"] == 3
    masked = keras.layers.Masking()(tensor(scores * is_real[..., None], "float32"))
    assert analyse(labels, masked)["rows"] == 3


def test_a_masked_class_takes_its_share_with_it():
    class WithoutLastClass(keras.layers.Layer):
        def call(self, x):
            return x + 0

        def compute_mask(self, x, previous_mask):
            return x < 0.5

    scores = WithoutLastClass()(tensor([[0.3, 0.1, 0.6]] * 4, "float32"))
    assert analyse([0] * 4, scores)["cross_entropy"]["value"] == close(-np.log(0.75))


def test_a_product_is_checked_like_stored_scores(rng):
    labels = rng.integers(0, 5, 30)
    topics, words = rng.dirichlet([1] * 3, 30), rng.dirichlet([1] * 5, 3)

    def brier_score(scores):
        return kt.compare(labels, {"a": scores}, metrics=[kt.BrierScore()]).to_frame().value[0]

    assert brier_score(kt.DotProduct(topics, words.T)) == close(brier_score(topics @ words))
    for logits in (
        kt.DotProduct(3 * topics, words.T),
        kt.DotProduct(topics, words.T, bias=[1] * 5),
    ):
        with pytest.raises(ValueError, match=REFUSAL):
            brier_score(logits)


@pytest.mark.parametrize("rows", [10, 1000])
@pytest.mark.parametrize("own_option", [False, True])
def test_keras_metrics_refuse_probabilities_that_are_called_logits(rng, rows, own_option):
    labels, logits = rng.integers(0, 3, rows), rng.normal(size=(rows, 3))
    metrics = [keras.metrics.CategoricalCrossentropy(from_logits=own_option)]
    result = kt.compare(labels, {"a": logits}, metrics=metrics, from_logits=True)
    expected = -np.log(softmax(logits, 1)[np.arange(rows), labels]).mean()
    assert result.to_frame().value[0] == close(expected)
    with pytest.raises(ValueError, match=r"'b'.*Remove from_logits=True"):
        kt.compare(
            labels, {"a": logits, "b": softmax(logits, 1)}, metrics=metrics, from_logits=True
        )
