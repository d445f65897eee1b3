"""Sigmoid models."""

import json
import pickle

import keras
import numpy as np
import pandas as pd
import pytest
from answers import answer
from helpers import BINARY_METRICS, METRICS, close, each_mode, measure, near, tensor
from scipy.special import expit
from sklearn.calibration import calibration_curve
from sklearn.metrics import balanced_accuracy_score, log_loss

import keras_topk as kt


@pytest.fixture
def batch(rng):
    logits = rng.normal(0, 2, 33).astype("float32")
    return (rng.random(33) < expit(logits)).astype("float32"), logits


def top_1(**options):
    return kt.TopKCategoricalAccuracy(1, **options)


def binary_calibration_error(labels, p):
    torch = pytest.importorskip("torch")
    theirs = pytest.importorskip("torchmetrics.functional.classification").binary_calibration_error
    return float(theirs(torch.tensor(p), torch.tensor(labels).long(), 15))


@pytest.mark.floor
def test_fit_with_a_last_batch_of_one_row(batch):
    labels, logits = batch
    layer = keras.layers.Dense(1, "sigmoid", kernel_initializer="ones")
    model = keras.Sequential([keras.Input((1,)), layer])
    wrapped = [kt.CrossEntropy(), kt.CalibrationError(), kt.ByClass(top_1(), 2, name="recall")]
    model.compile(
        keras.optimizers.SGD(0.0), "binary_crossentropy", metrics=[*map(kt.Binary, wrapped)]
    )
    logs = model.fit(logits[:, None], labels, batch_size=16, verbose=0).history
    p = expit(logits)
    assert logs["cross_entropy"] == close([log_loss(labels, p)], 1e-5)
    assert logs["recall"] == close([balanced_accuracy_score(labels, p > 0.5)])
    assert logs["calibration_error"] == close([binary_calibration_error(labels, p)], 1e-5)


@pytest.mark.any_backend
@pytest.mark.parametrize(
    "name",
    [
        "top_k",
        "agreement",
        "label_share",
        "jensen_shannon",
        "brier",
        "by_margin",
        "by_confidence",
        "row_mean",
    ],
)
def test_other_figures_are_those_of_the_two_columns(rng, name):
    votes, p = rng.integers(1, 4, (24, 2)), rng.choice([0.125, 0.5, 0.75], 24)
    expected = answer(name, votes, np.c_[1 - p, p])
    for labels in (votes, votes[:, 1] / votes.sum(1)):
        assert measure(kt.Binary(METRICS[name]()), labels, p) == near(expected)


@each_mode
@pytest.mark.parametrize(
    ("labels", "outputs"), [((6,), (6, 1)), ((6, 1), (6,)), ((3, 2), (3, 2)), ((2, 3), (2, 3, 1))]
)
def test_each_entry_is_a_row(run, batch, labels, outputs):
    y, z = (x[:6] for x in batch)
    metric = kt.Binary(kt.CrossEntropy(), from_logits=True)
    assert run(metric, y.reshape(labels), z.reshape(outputs)) == close(log_loss(y, expit(z)))


@each_mode
def test_recall_by_class_outside_fit(run, batch):
    labels, p = batch[0], expit(batch[1])
    metric = kt.Binary(kt.ByClass(top_1(), 2))
    assert run(metric, labels, p) == close(balanced_accuracy_score(labels, p > 0.5))


def test_padding_is_skipped_and_what_is_outside_0_to_1_is_invalid():
    metric = kt.Binary(top_1(ignore_class=-100))
    metric.update_state([1, -100, 1, 1, 2, -0.1], [0.9, 7, 1.5, -0.1, 0.9, 0.9])
    assert metric.counts() == (1, 1, 4)


def test_a_mask_skips_rows():
    metric = kt.Binary(top_1())
    metric.update_state([[1, 1]], keras.layers.Masking()(tensor([[[0.9], [0.0]]])))
    assert metric.counts() == (1, 1, 0)


@pytest.mark.any_backend
def test_it_stands_wherever_its_metric_can(batch):
    labels, logits = batch
    loss = kt.CrossEntropy(from_logits=True)
    inside, outside = kt.ByConfidence(kt.Binary(loss), 4), kt.Binary(kt.ByConfidence(loss, 4))
    logs = kt.evaluate([kt.Binary(loss), inside], *batch)
    assert logs["cross_entropy"] == close(log_loss(labels, expit(logits)))
    assert measure(outside, *batch) == logs[outside.name]
    assert outside._direction == "down"
    by_site = kt.Binary(kt.ByGroup(top_1(), 2))
    by_site.update_state([1, 1], [0.9, 0.1], groups=[1, 0])
    assert by_site.breakdown().values.tolist() == [0, 1]
    table = kt.compare(labels, {"a": logits}, metrics=[kt.Binary(loss)]).to_frame()
    assert table["value"][0] == close(logs["cross_entropy"])


@pytest.mark.any_backend
@pytest.mark.parametrize("name", BINARY_METRICS)
def test_configs_pickles_and_merging(batch, name):
    metric, batch = BINARY_METRICS[name](), (batch[0], expit(batch[1]))
    expected = measure(metric, *batch)
    loaded = keras.metrics.get(json.loads(json.dumps(keras.saving.serialize_keras_object(metric))))
    loaded.merge_state([pickle.loads(pickle.dumps(metric))])
    assert (loaded.name, float(loaded.result())) == (metric.name, close(expected))


@pytest.mark.any_backend
def test_what_it_refuses_and_the_error_that_names_it():
    for wrapped in (keras.metrics.AUC(), kt.Binary(top_1()), kt.NDCG(from_sorted_ids=True)):
        with pytest.raises(ValueError, match=r"`metric` must|already wrapped|from_sorted_ids"):
            kt.Binary(wrapped)
    with pytest.raises(ValueError, match="share of"):
        kt.Binary(top_1()).update_state([0, 1, 1], [[0.2], [0.9]])
    with pytest.raises(ValueError, match=r"keras_topk\.Binary"):
        top_1().update_state([0, 1], [[0.2], [0.9]])


@pytest.mark.any_backend
@pytest.mark.parametrize("columns", [["yes", "no"], [1, 0], [True, False]])
def test_votes_go_by_their_columns_names(columns):
    votes = pd.DataFrame([[9, 1], [2, 8]], columns=columns)
    assert measure(kt.Binary(top_1()), votes, [0.9, 0.1]) == 1


@pytest.mark.any_backend
@pytest.mark.parametrize("form", [np.ravel, lambda p: p[:, None], pd.Series, pd.DataFrame])
def test_a_report_reads_one_column(batch, form):
    labels, p = batch[0], expit(batch[1])
    report = kt.Report.from_predictions(labels, form(p)).to_dict()
    assert report["cross_entropy"]["value"] == close(log_loss(labels, p))
    assert report["calibration_error"]["value"] == close(binary_calibration_error(labels, p))
    bins = [x for x in report["yes_share_by_probability"]["groups"] if x["rows"]]
    assert [x["value"] for x in bins] == close(calibration_curve(labels, p, n_bins=10)[0])
