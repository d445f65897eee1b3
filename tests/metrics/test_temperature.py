"""`CalibratedCrossEntropy` and its temperature, against SciPy's minimiser."""

import pickle

import keras
import numpy as np
import pytest
import reference as ref
from helpers import BACKEND, each_mode, measure, tensor
from scipy.special import expit, softmax

import keras_topk as kt


def miscalibrated(rng, temperature, classes=5, rows=400, votes=1):
    """Votes that are drawn from softmax(logits / temperature), and the logits."""
    truth = 2 * rng.normal(size=(rows, classes))
    labels = rng.multinomial(votes, softmax(truth, 1))
    return labels.astype("float32"), (temperature * truth).astype("float32")


def assert_equals_scipy(metric, value, *data, from_logits=True):
    temperature, loss = ref.best_temperature(*data, from_logits=from_logits)
    assert metric.temperature() == pytest.approx(temperature, rel=0.01)
    assert value == pytest.approx(loss, rel=0.003)


@each_mode
@pytest.mark.floor
@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("form", ["ids", "votes"])
def test_weighted_rows_equal_scipy(rng, run, form, from_logits):
    votes, logits = miscalibrated(rng, 2.3, votes=1 if form == "ids" else 7)
    scores = logits if from_logits else softmax(logits, 1)
    weights = rng.random(len(votes), "float32")
    metric = kt.CalibratedCrossEntropy(from_logits=from_logits)
    value = run(metric, votes.argmax(1) if form == "ids" else votes, scores, weights)
    assert_equals_scipy(metric, value, votes, scores, weights, from_logits=from_logits)


@pytest.mark.any_backend
@pytest.mark.parametrize("classes", [2, 10, 300])
@pytest.mark.parametrize("temperature", [0.09, 0.4, 1, 1.2, 5, 11])
def test_any_temperature_in_the_range_equals_scipy(rng, temperature, classes):
    votes, logits = miscalibrated(rng, temperature, classes)
    metric = kt.CalibratedCrossEntropy(from_logits=True)
    assert_equals_scipy(metric, measure(metric, votes.argmax(1), logits), votes, logits)


@pytest.mark.any_backend
@pytest.mark.parametrize(("label", "temperature"), [("votes", 1.847), ("majority", 1.499)])
def test_cifar10h(data_folder, label, temperature):
    votes = np.load(data_folder / "cifar10h" / "cifar10h-counts.npy")
    scores = np.load(data_folder / "cifar10h" / "cifar10_test_set_pyx.npy").astype("float32")
    votes = votes if label == "votes" else np.eye(10)[votes.argmax(1)]
    metric = kt.CalibratedCrossEntropy()
    assert_equals_scipy(metric, measure(metric, votes, scores), votes, scores, from_logits=False)
    assert metric.temperature() == pytest.approx(temperature, rel=0.01)


@pytest.mark.any_backend
def test_the_scaled_probability_is_floored_and_not_the_original():
    labels = np.array([[99, 1]])
    scores = np.array([[1, 1e-12]])
    metric = kt.CalibratedCrossEntropy()
    measure(metric, labels, scores)
    assert metric.temperature() == pytest.approx(np.log(1e12) / np.log(99), rel=0.01)


@pytest.mark.any_backend
@pytest.mark.parametrize("from_logits", [True, False])
def test_a_sigmoid_model(rng, from_logits):
    votes, logits = miscalibrated(rng, 0.5, classes=2)
    outputs = logits[:, 1] - logits[:, 0]
    metric = kt.Binary(kt.CalibratedCrossEntropy(from_logits=from_logits))
    value = measure(metric, votes[:, 1], outputs if from_logits else expit(outputs))
    assert_equals_scipy(metric, value, votes, logits)
    assert pickle.loads(pickle.dumps(metric)).temperature() == metric.temperature()


@pytest.mark.any_backend
def test_masked_classes_and_a_product(rng):
    votes, logits = miscalibrated(rng, 3)
    padded = np.concatenate([logits, np.full((len(logits), 1), -np.inf, "float32")], 1)
    for scores in (tensor(padded), kt.DotProduct(logits, np.eye(5))):
        metric = kt.CalibratedCrossEntropy(from_logits=True)
        assert_equals_scipy(metric, measure(metric, votes.argmax(1), scores), votes, logits)


@pytest.mark.any_backend
def test_counts_give_the_result(rng):
    metric = kt.CalibratedCrossEntropy(from_logits=True)
    assert metric.counts() == (0, 0, 0)
    value = measure(metric, *miscalibrated(rng, 2))
    assert metric.counts() == pytest.approx((400 * value, 400, 0), rel=1e-5)


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("labels", "logits", "cause"),
    [
        ([0, 1], [[3.0, 0], [0, 3.0]], "lowest at 1/16"),
        ([0, 1], [[300.0, 0], [0, 300.0]], "right on nearly every row|same at every"),
        ([1, 0], [[3.0, 0], [0, 3.0]], "lowest at 16"),
        ([1, 0], [[2.0, 2.0], [2.0, 2.0]], "same at every"),
        ([2, 0], [[3.0, 0], [0, 3.0]], "NaN"),
        (np.zeros(0, int), np.zeros((0, 2)), "no rows"),
    ],
)
def test_without_a_best_temperature_it_says_why(labels, logits, cause):
    metric = kt.CalibratedCrossEntropy(from_logits=True)
    value = measure(metric, labels, logits)
    assert np.isnan(value) == (cause in ("NaN", "no rows"))
    with pytest.raises(ValueError, match=cause):
        metric.temperature()


@pytest.mark.any_backend
def test_it_cannot_be_broken_down():
    with pytest.raises(ValueError, match="not a mean of row scores"):
        kt.ByClass(kt.CalibratedCrossEntropy(), 3)


def test_in_fit_with_early_stopping(rng):
    votes, logits = miscalibrated(rng, 2, rows=128)
    model = keras.Sequential([keras.Input((5,)), keras.layers.Dense(5, None, False, "identity")])
    metric = kt.CalibratedCrossEntropy(from_logits=True)
    model.compile(
        keras.optimizers.SGD(0.0), "mse", metrics=[metric], jit_compile=BACKEND != "torch"
    )
    stop = keras.callbacks.EarlyStopping("val_calibrated_cross_entropy")
    logs = model.fit(
        logits, votes, epochs=3, validation_data=(logits, votes), callbacks=[stop], verbose=0
    ).history
    assert_equals_scipy(metric, logs["val_calibrated_cross_entropy"][0], votes, logits)
    assert stop.monitor_op(0, 1)  # lower is better
