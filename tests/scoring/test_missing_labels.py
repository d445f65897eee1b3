"""`ignore_class` skips a label that is missing, and a partly missing one stays invalid."""

import math
import pickle

import keras
import numpy as np
import pandas as pd
import pytest
from answers import answer
from entry_points import each_way
from helpers import CLASSES, METRICS, close, each_mode, measure, near, tensor, tied_counts
from report_helpers import analyse, identity_model

import keras_topk as kt

NAN = float("nan")
SCORES = [[0.8, 0.2], [0.3, 0.7]]


@each_mode
@pytest.mark.floor
@pytest.mark.parametrize(
    ("labels", "ignored", "expected"),
    [
        ([[0.9, 0.1], [-1, -1]], -1, 1),
        ([[0.9, 0.1], [NAN, NAN]], NAN, 1),
        ([[0.9, 0.1], [3, NAN]], NAN, NAN),
        ([[0.9, 0.1], [3, -1]], -1, NAN),
        ([[0.9, 0.1], [-2, -2]], [-1, NAN], NAN),
        ([[0.9, 0.1], [NAN, NAN]], -1, NAN),
        ([0, NAN], NAN, 1),
    ],
)
def test_only_a_label_that_is_all_missing_is_skipped(run, labels, ignored, expected):
    metric = kt.TopKCategoricalAccuracy(1, ignore_class=ignored)
    assert run(metric, np.array(labels, "float32"), SCORES) == close(expected)


@pytest.mark.any_backend
@pytest.mark.parametrize("filler", [-100, NAN])
@pytest.mark.parametrize("name", [name for name in METRICS if name != "sparse_top_k"])
def test_every_metric_skips_it(rng, name, filler):
    votes, scores = tied_counts(rng, 24, CLASSES), tied_counts(rng, 24, CLASSES)
    votes[:3] = filler
    value = measure(METRICS[name](ignore_class=filler), votes, scores)
    assert value == near(answer(name, votes[3:], scores[3:]))


@pytest.mark.any_backend
@each_way
@pytest.mark.parametrize("rows", [1, 1000])
@pytest.mark.parametrize("dtype", ["float64", "Int64"])
def test_every_entry_point_skips_it_in_a_frame(way, rows, dtype):
    scores = np.array([[0.8, 0.2]] * rows + [[0.3, 0.7]])
    votes = pd.DataFrame([[9, 1]] * rows + [[None, None]], dtype=dtype)
    ids = pd.Series([0] * rows + [None], dtype=dtype)
    for labels in (votes, ids):
        assert way(labels, scores, kt.TopKCategoricalAccuracy(1, ignore_class=np.nan)) == 1


@pytest.mark.any_backend
@pytest.mark.parametrize("filler", [-1, NAN])
def test_a_report_and_a_sigmoid_model_skip_it(filler):
    data = analyse([[9, 1], [filler, filler]], SCORES, ignore_class=filler)
    assert (data["rows"], data["skipped_rows"], data["top_1_accuracy"]["value"]) == (1, 1, 1)
    for labels in ([1, filler], [[0, 3], [filler, filler]]):
        metric = kt.Binary(kt.TopKCategoricalAccuracy(1, ignore_class=filler))
        assert measure(metric, labels, [0.9, 0.2]) == 1


@pytest.mark.parametrize("filler", [-1, NAN])
def test_a_mask_of_classes_does_not_hide_it(filler):
    mask = tensor([[True, True, False]] * 2)
    scores = keras.layers.Softmax()(tensor([[2.0, 1, 9]] * 2), mask=mask)
    labels = [[1, 0, 0], [filler] * 3]
    assert measure(kt.TopKCategoricalAccuracy(1, ignore_class=filler), labels, scores) == 1


@pytest.mark.floor
def test_nan_survives_saving_pickling_and_merging(tmp_path):
    labels, scores = np.eye(CLASSES), np.eye(CLASSES)
    labels[0] = NAN
    metric = kt.TopKCategoricalAccuracy(1, ignore_class=[NAN, -1])
    model = identity_model(metrics=[metric])
    model.fit(scores, labels, verbose=0)  # the loss is NaN, which would spoil the weights
    model.set_weights([np.eye(CLASSES), np.zeros(CLASSES)])
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.evaluate(scores, labels, return_dict=True, verbose=0)[metric.name] == 1
    copy = pickle.loads(pickle.dumps(metric))
    assert math.isnan(copy.get_config()["ignore_class"][-1])
    copy.merge_state([metric])
    assert copy.counts() == (10, 10, 0)


@pytest.mark.any_backend
def test_a_partly_missing_row_is_told_to_fill_its_gaps():
    metric = kt.TopKCategoricalAccuracy(1, ignore_class=NAN)
    with pytest.warns(UserWarning, match=r"fillna\(0\)"):
        metric([[9, 1], [3, NAN]], SCORES)
    with pytest.raises(ValueError, match=r"fillna\(0\)"):
        analyse([[9, 1], [3, NAN]], SCORES, ignore_class=NAN)


@each_mode
def test_the_agreement_of_labels_needs_no_predictions(run):
    assert run(kt.MeanAgreement(source="y_true"), [[5.0, 5, 0, 0]]) == close(0.5)


@pytest.mark.any_backend
def test_nothing_else_takes_the_label_for_its_predictions():
    votes, of_labels = pd.DataFrame({"a": [5, 9], "b": [5, 0]}), kt.MeanAgreement(source="y_true")
    assert kt.evaluate([of_labels], votes, None) == close({"mean_label_agreement": 0.5})
    assert measure(kt.ByClass(of_labels, 2), [[9, 0]], None) == 1
    for other in (kt.TopKCategoricalAccuracy(1), kt.ByConfidence(of_labels), kt.Binary(of_labels)):
        with pytest.raises(ValueError, match="y_pred=None"):
            kt.evaluate([kt.MeanAgreement(source="y_true", name="first"), other], votes, None)
    for ids in ([0, 1, 0], [[0], [1]]):
        with pytest.raises(ValueError, match="a column for each class"):
            of_labels(ids, None)
