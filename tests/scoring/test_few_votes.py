"""Which scores can choose a model when few people voted on each row."""

import numpy as np
import pytest
from helpers import close, measure

import keras_topk as kt

pytestmark = pytest.mark.any_backend


@pytest.fixture
def truth(rng):
    return rng.dirichlet(np.ones(4), 4000)


@pytest.mark.parametrize(
    ("cls", "prefers_truth"),
    [(kt.BrierScore, True), (kt.CrossEntropy, True), (kt.DistributionOverlap, False)],
)
def test_with_two_votes_only_proper_scores_prefer_the_truth(rng, truth, cls, prefers_truth):
    votes, sharpened = rng.multinomial(2, truth), truth**2
    gain = measure(cls(), votes, truth) - measure(cls(), votes, sharpened)
    gain *= 1 if cls is kt.DistributionOverlap else -1  # for the others, lower is better
    assert gain > 0.005 if prefers_truth else gain < -0.005


@pytest.mark.parametrize("cls", [kt.BrierScore, kt.CrossEntropy])
def test_vote_counts_score_as_their_voters_do_one_by_one(rng, truth, cls):
    votes = rng.multinomial(10, truth)
    rows, choices = np.divmod(np.repeat(np.arange(votes.size), votes.ravel()), 4)
    assert measure(cls(), votes, truth) == close(measure(cls(), choices, truth[rows]))


def test_the_crowds_own_shares_are_calibrated(truth):
    assert measure(kt.CalibrationError(), truth, truth) == close(0)
    assert measure(kt.CalibrationError(), truth, truth**2) > 0.1
