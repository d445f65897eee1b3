"""A report's temperature and calibrated cross-entropy, against SciPy."""

import numpy as np
import pytest
from helpers import close, measure
from report_helpers import ROW, analyse
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

import keras_topk as kt


def by_scipy(shares, logits, weights=None, floor=-np.inf):
    """The best temperature and the loss there."""

    def loss(log_temperature):
        log_q = np.maximum(log_softmax(logits / np.exp(log_temperature), 1), floor)
        return np.average(-(shares * log_q).sum(1), weights=weights)

    best = minimize_scalar(loss, bounds=(-3, 3), method="bounded", options={"xatol": 1e-6})
    return np.exp(best.x), best.fun


def assert_near_scipy(data, expected):
    assert data["temperature"]["value"] == pytest.approx(expected[0], rel=0.01)
    assert data["calibrated_cross_entropy"]["value"] == pytest.approx(expected[1], rel=0.003)


@pytest.mark.parametrize(("scale", "verdict"), [(2.5, "over_confident"), (0.4, "under_confident")])
def test_weighted_logits_with_a_reference(rng, scale, verdict):
    truth = 2 * rng.normal(size=(1000, 5))
    votes = rng.multinomial(3, softmax(truth, 1))
    weights = rng.random(1000)
    data = analyse(votes, scale * truth, from_logits=True, sample_weight=weights, reference=truth)
    assert_near_scipy(data, by_scipy(votes / 3, scale * truth, weights))
    assert data["temperature"]["verdict"] == verdict
    assert data["temperature"]["reference"]["verdict"] is None
    assert data["calibrated_cross_entropy"]["difference"]["value"] == close(0, 0.002)


@pytest.mark.any_backend
@pytest.mark.parametrize("has_votes", [True, False])
def test_cifar10h(data_folder, has_votes):
    votes = np.load(data_folder / "cifar10h" / "cifar10h-counts.npy")
    q = np.load(data_folder / "cifar10h" / "cifar10_test_set_pyx.npy")
    shares = votes / votes.sum(1, keepdims=True) if has_votes else np.eye(10)[votes.argmax(1)]
    expected = by_scipy(shares, np.log(q.astype(float).clip(1e-300)), floor=np.log(1e-7))
    data = analyse(votes if has_votes else votes.argmax(1), q)
    print(expected, data["temperature"]["value"], data["calibrated_cross_entropy"]["value"])
    assert_near_scipy(data, expected)
    assert data["temperature"]["verdict"] == "over_confident"


@pytest.mark.any_backend
@pytest.mark.parametrize("from_logits", [False, True])
def test_a_sigmoid_model(rng, from_logits):
    z = 3 * rng.normal(size=2000)
    labels = 1 * (rng.logistic(size=2000) < z / 2)
    logits = np.stack([0 * z, z], 1)
    data = analyse(labels, z if from_logits else softmax(logits, 1)[:, 1], from_logits=from_logits)
    assert_near_scipy(data, by_scipy(np.eye(2)[labels], logits))


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("labels", "y_pred", "verdict"),
    [
        ([0] * 200, [ROW] * 200, "under_confident"),  # never wrong, so the colder the better
        ([2] * 200, [ROW] * 200, "over_confident"),  # never right
        ([0] * 150 + [1] * 50, [[1.0, 0, 0]] * 200, None),  # no temperature changes these
        ([0] * 200, [[1 / 3] * 3] * 200, None),
    ],
)
def test_no_temperature_is_best(labels, y_pred, verdict):
    temperature = analyse(labels, y_pred)["temperature"]
    assert (temperature["value"], temperature["verdict"]) == (None, verdict)


def test_an_infinite_loss_has_no_temperature_and_a_ruled_out_class_does_no_harm(rng):
    logits = 4 * rng.normal(size=(256, 3))
    labels = rng.multinomial(1, softmax(logits[:, :2] / 2, 1)).argmax(1)
    logits[:, 2] = -np.inf
    data = analyse(labels, logits, from_logits=True)
    assert_near_scipy(data, by_scipy(np.eye(2)[labels], logits[:, :2]))
    assert data["temperature"]["verdict"] == "over_confident"
    labels[0] = 2
    data = analyse(labels, logits, from_logits=True)
    assert data["calibrated_cross_entropy"]["value"] is None
    assert [data["temperature"][key] for key in ("value", "p_value", "verdict")] == [None] * 3


@pytest.mark.any_backend
def test_above_1000_classes_it_takes_the_metric(rng):
    keys = {"temperature", "calibrated_cross_entropy"}
    logits = rng.normal(size=(64, 1001)).astype("float32")
    labels = np.where(np.arange(64) % 2, logits[:, :1000].argmax(1), 0)
    assert keys <= analyse(labels, logits[:, :1000], from_logits=True).keys()
    assert not keys & analyse(labels, logits, from_logits=True).keys()
    metric = kt.CalibratedCrossEntropy(from_logits=True)
    data = analyse(labels, logits, metrics=[metric])
    assert data["calibrated_cross_entropy"]["value"] == close(measure(metric, labels, logits), 1e-5)
    assert data["temperature"]["value"] == pytest.approx(metric.temperature(), rel=0.002)


@pytest.mark.any_backend
def test_multi_hot_labels_have_none():
    assert "temperature" not in analyse([[1, 1, 0], [0, 1, 0]], [ROW] * 2)


@pytest.mark.any_backend
def test_compare_tests_the_metric_and_sees_through_a_temperature(rng):
    truth = 2 * rng.normal(size=(1000, 4))
    labels = rng.multinomial(1, softmax(truth, 1)).argmax(1)
    models = {"true": truth, "cold": 2 * truth, "noisy": truth + 2 * rng.normal(size=(1000, 4))}
    metric = kt.CalibratedCrossEntropy(from_logits=True)
    table = kt.compare(labels, models, metrics=[metric]).to_frame().set_index("model")
    assert table.value["noisy"] == pytest.approx(
        by_scipy(np.eye(4)[labels], models["noisy"])[1], rel=0.003
    )
    assert table.difference["cold"] == close(0, 1e-4)
    assert table.p_value["cold"] > 0.05
    assert table.p_value["noisy"] < 0.001
