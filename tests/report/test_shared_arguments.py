"""What a report and `compare` must do alike, and what their errors advise."""

import keras
import numpy as np
import pytest
from helpers import close, measure
from report_helpers import ROW, analyse, leaves, tied_data
from scipy.special import softmax

import keras_topk as kt

pytestmark = pytest.mark.any_backend
TOP_1 = kt.TopKCategoricalAccuracy(1)


def test_a_report_accepts_the_metrics_that_it_has_anyway():
    votes, ours, theirs = tied_data(3)
    options = {"reference": theirs, "groups": {"half": np.arange(200) // 100}, "keep_rows": True}
    metrics = [TOP_1, kt.TopKCategoricalAccuracy(3), kt.CrossEntropy(), kt.CalibrationError()]
    plain = kt.Report.from_predictions(votes, ours, **options)
    report = kt.Report.from_predictions(votes, ours, metrics=metrics, **options)
    data, expected = report.to_dict(), plain.to_dict()
    assert list(data["own_metrics"]) == [metric.name for metric in metrics]
    for key in ("top_1_accuracy", "top_3_accuracy", "cross_entropy_by_half"):
        assert leaves(data[key]) == close(leaves(expected[key]))
    assert len(data["top_3_accuracy_by_half"]["groups"]) == 2
    # The report's own calibration error has no test, and gains one.
    assert data["calibration_error"]["value"] == close(expected["calibration_error"]["value"])
    assert expected["calibration_error"]["difference"]["p_value"] is None
    assert 0 < data["calibration_error"]["difference"]["p_value"] <= 1
    assert list(report.rows) == list(plain.rows)
    assert not report.to_frame().duplicated(["model", "metric", "grouping", "group"]).any()


@pytest.mark.parametrize(
    "metric",
    [
        kt.TopKCategoricalAccuracy(1, ties="first", name="top_1_accuracy"),
        kt.TopKCategoricalAccuracy(1, ignore_class=1),
        kt.TopKCategoricalAccuracy(2, name="top_1_accuracy"),
        kt.Perplexity(name="cross_entropy"),
        kt.BrierScore(name="calibration_error"),
        keras.metrics.CategoricalAccuracy(name="top_1_accuracy"),
    ],
)
def test_another_metric_under_one_of_the_reports_names_raises(metric):
    with pytest.raises(ValueError, match="another `name`"):
        analyse([0], [ROW], metrics=[metric])


def test_a_metric_with_from_logits_makes_the_whole_report_read_logits(rng):
    labels, logits = rng.integers(0, 3, 50), rng.normal(size=(50, 3))
    data = analyse(labels, logits, metrics=[kt.Perplexity(from_logits=True)])
    assert data["brier_score"]["value"] == close(
        measure(kt.BrierScore(), labels, softmax(logits, 1))
    )


def linear_model(activation, from_logits):
    dense = keras.layers.Dense(3, activation, kernel_initializer="identity")
    model = keras.Sequential([keras.Input((3,)), dense])
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=from_logits))
    return model


def test_from_model_takes_from_logits_from_the_loss(rng):
    labels, x = rng.integers(0, 3, 32), rng.integers(1, 6, (32, 3)).astype("float32")
    of_logits, of_softmax = linear_model(None, True), linear_model("softmax", False)

    def brier(model, **options):
        report = kt.Report.from_model(model, x, labels, verbose=False, **options)
        return report.to_dict()["brier_score"]["value"]

    expected = measure(kt.BrierScore(), labels, softmax(x, 1))
    assert [brier(of_logits), brier(of_softmax)] == close([expected] * 2)
    assert brier(of_logits, from_logits=False) == close(measure(kt.BrierScore(), labels, x))
    with pytest.raises(ValueError, match=r"`reference` outputs logits.*`model` outputs prob"):
        brier(of_softmax, reference=of_logits)
    with pytest.raises(ValueError, match="because the loss that `model` was compiled with"):
        brier(of_logits, metrics=[kt.Perplexity()])


def test_a_metric_with_no_declared_range_is_not_clipped():
    metric = kt.RowMean(lambda _, y_pred: 2 + 3 * y_pred[:, 0], name="large")
    (line,) = kt.compare([0] * 4, {"a": [ROW] * 4}, metrics=[metric]).to_dict()["results"]
    assert line["value"] == close(3.8)
    assert analyse([0] * 4, [ROW] * 4, metrics=[metric])["large"]["value"] == close(3.8)


def both_entry_points(y_true, y_pred):
    return lambda: analyse(y_true, y_pred), lambda: kt.compare(y_true, {"a": y_pred})


@pytest.mark.parametrize("rows", [1, 1000])
@pytest.mark.parametrize(
    ("label", "y_pred", "advice"),
    [
        (0, [0.7, 0.4, -0.1], r"negative value, -0\.1.*from_logits=True.*regression.*np\.maximum"),
        ([2.5, -1.5, 0.3], ROW, r"label holds a negative value.*teacher's logits.*softmax"),
    ],
)
def test_negative_values_get_advice_for_each_thing_they_may_be(rows, label, y_pred, advice):
    for call in both_entry_points(np.array([label] * rows), np.array([y_pred] * rows)):
        with pytest.raises(ValueError, match=advice):
            call()


def test_positive_logits_are_not_read_as_probabilities(rng):
    labels, logits = rng.integers(0, 3, 50), 5 + rng.normal(size=(50, 3))
    for call in both_entry_points(labels, logits):
        with pytest.raises(ValueError, match="from_logits=True"):
            call()
    (line,) = kt.compare(labels, {"a": logits}, metrics=[TOP_1]).to_dict()["results"]
    assert line["value"] == close(np.mean(logits.argmax(1) == labels))


def test_compare_says_that_it_does_not_run_models():
    model = linear_model("softmax", False)
    for predictions in (model, {"a": model}, {"a": [model, model]}):
        with pytest.raises(ValueError, match=r"does not run models.*model\.predict\(x\)"):
            kt.compare([0], predictions)


@pytest.mark.parametrize("rows", [1, 1000])
def test_compare_shows_how_to_pass_several_runs(rows):
    labels, scores = np.zeros(rows, int), np.tile(ROW, (rows, 1))
    for runs in ([scores, scores], [scores.tolist()] * 2, {7: scores, 8: scores}):
        with pytest.raises(ValueError, match=r"\{\('a', run\): scores for run, scores in "):
            kt.compare(labels, {"a": runs})
    run = kt.Retrieved({"q": ["d"]})
    with pytest.raises(ValueError, match="list of 2 whole sets"):
        kt.compare(kt.Relevant({"q": ["d"]}), {"a": [run, run]})


def test_a_list_of_rows_is_not_taken_for_several_runs():
    assert kt.compare([0, 0, 1], {"a": [np.array(ROW)] * 3}).to_dict()["rows"] == 3
    sequences = [np.array([ROW, ROW])] * 2
    assert kt.compare([[0, 1], [0, 0]], {"a": sequences}).to_dict()["rows"] == 4
    by_class = list(np.tile(ROW, (4, 1)).T)
    assert kt.compare([0, 0, 0, 1], {"a": by_class}, axis=0).to_dict()["rows"] == 4


def test_binary_beside_a_metric_that_reads_classes_raises():
    metrics = [kt.Binary(kt.BrierScore()), kt.RecallAtK(1)]
    with pytest.raises(ValueError, match="Wrap both in Binary"):
        kt.compare([[1, 0, 1]], {"a": [[0.9, 0.2, 0.7]]}, metrics=metrics)
