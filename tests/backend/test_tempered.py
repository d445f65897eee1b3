"""The primitives for a prediction at 17 temperatures, against SciPy in float64."""

import math

import numpy as np
import pytest
from helpers import BACKEND, compiled, only_on, tensor, to_numpy
from scipy import special

from keras_topk._backend import ops
from keras_topk._backend.kernels import TEMPERATURES, Portable, kernel_for

FLOOR = math.log(1e-7)


def log_shares(scores, from_logits):
    """The log of the tempered prediction, as (rows, temperatures, classes)."""
    with np.errstate(divide="ignore"):
        logits = scores.astype("float64") if from_logits else np.log(scores.astype("float64"))
    return special.log_softmax(logits[:, None] / np.array(TEMPERATURES)[:, None], axis=2)


def make_batch(rng, shape, from_logits):
    logits = 4 * rng.normal(size=shape)
    logits[0] = 0
    logits[1, :2] = 20
    logits[2, 1] = logits[3, 1:] = -np.inf
    votes = rng.integers(0, 3, shape).astype("float32")
    votes[:, 0] += 1
    if from_logits:
        votes[np.isinf(logits)] = 0
    scores = logits if from_logits else 3 * special.softmax(logits, 1)
    return votes, scores.astype("float32")


def both_sums(votes, scores, from_logits, kernel=None, compile=BACKEND != "torch"):
    """The log of the first class's share, and the sum over the votes, at each temperature."""

    def step(votes, scores):
        used = kernel or kernel_for(scores)
        q = used.tempered(used.prediction_shares(scores, from_logits))
        p = used.label_shares(used.extremes(votes))
        return q.log_of(scores[:, :1]), used.tempered_log_sum(p, q, None if from_logits else FLOOR)

    return map(to_numpy, (compiled(step) if compile else step)(tensor(votes), tensor(scores)))


def assert_equals_scipy(results, votes, scores, from_logits):
    first, summed = results
    expected = log_shares(scores, from_logits)
    np.testing.assert_allclose(first, expected[:, :, 0], rtol=1e-4, atol=1e-12)
    floored = expected if from_logits else np.maximum(expected, FLOOR)
    p = (votes / votes.sum(1, keepdims=True))[:, None]
    expected_sum = (p * np.where(p > 0, floored, 0)).sum(2)
    np.testing.assert_allclose(summed, expected_sum, rtol=1e-4, atol=1e-12)


@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("shape", [(32, 10), (37, 30_011)], ids=str)
def test_tuned_kernel_equals_scipy(rng, shape, from_logits):
    batch = (*make_batch(rng, shape, from_logits), from_logits)
    assert_equals_scipy(both_sums(*batch), *batch)


@pytest.mark.parametrize("from_logits", [True, False])
def test_portable_kernel_equals_scipy(rng, from_logits):
    batch = (*make_batch(rng, (8, 10), from_logits), from_logits)
    assert_equals_scipy(both_sums(*batch, Portable(), compile=BACKEND == "jax"), *batch)


@pytest.mark.parametrize("from_logits", [True, False])
def test_a_confident_row_keeps_its_tiny_loss(from_logits):
    logits = np.array([[0, -25, -26]], "float32")
    scores = logits if from_logits else np.exp(logits)
    first, summed = both_sums(np.eye(1, 3, dtype="float32"), scores, from_logits)
    at_1 = TEMPERATURES.index(1)
    loss = math.exp(-25) + math.exp(-26)
    assert [-first[0, at_1], -summed[0, at_1]] == pytest.approx([loss, loss], rel=1e-4, abs=0)


@only_on("tensorflow")
@pytest.mark.parametrize("width", [10, 20_011])
def test_xla_takes_a_number_of_rows_that_is_unknown_while_tracing(rng, width):
    import tensorflow as tf

    @tf.function(jit_compile=True, input_signature=[tf.TensorSpec((None, width))])
    def first_class(scores):
        kernel = kernel_for(scores)
        q = kernel.tempered(kernel.prediction_shares(scores, True))
        return q.log_of(ops.as_column(scores[:, 0]))

    _, scores = make_batch(rng, (7, width), True)
    expected = log_shares(scores, True)[:, :, 0]
    np.testing.assert_allclose(first_class(scores), expected, rtol=1e-4, atol=1e-12)
    assert first_class(scores[:0]).shape == (0, 17)
