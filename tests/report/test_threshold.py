"""`Report.threshold` and the coverage curve, against brute force and in simulations."""

import json

import ml_dtypes
import numpy as np
import pytest
from helpers import close
from report_helpers import ROW, analyse
from scipy import stats
from scipy.special import expit, softmax

import keras_topk as kt

THRESHOLDS = np.append(0, expit(np.arange(-128, 257) / 16))


def brute_force(confidence, is_right, target):
    def first_to_reach(level):
        for threshold in THRESHOLDS[confidence.max() >= THRESHOLDS]:
            kept = confidence >= threshold
            test = stats.binomtest(int(is_right[kept].sum()), int(kept.sum()))
            if test.proportion_ci(level, method="wilson").low >= target:
                return threshold, kept.mean(), is_right[kept].mean()
        return None

    return first_to_reach(0.98) and first_to_reach(0.95)


@pytest.fixture
def labels_and_logits(rng):
    labels = rng.integers(0, 4, 1000)
    return labels, 2 * (rng.normal(size=(1000, 4)) + 2 * np.eye(4)[labels])


@pytest.mark.parametrize("from_logits", [False, True])
def test_it_equals_brute_force_and_the_kept_rows(labels_and_logits, from_logits):
    labels, logits = labels_and_logits
    q = softmax(logits, 1)
    report = kt.Report.from_predictions(
        labels, logits if from_logits else q, from_logits=from_logits, keep_rows=True
    )
    assert report.rows.confidence.to_numpy() == close(q.max(1))
    is_right = q.argmax(1) == labels
    for target in (0.5, 0.9, 0.97):
        found = report.threshold(target)
        assert found == close(brute_force(q.max(1), is_right, target))
        accepted = report.rows[report.rows.confidence >= found.confidence]
        assert (len(accepted) / 1000, accepted.top_1_accuracy.mean()) == close(found[1:])
    assert report.threshold(0.5) == close((0, 1, is_right.mean()))
    assert report.threshold(0.999) is brute_force(q.max(1), is_right, 0.999) is None


@pytest.mark.any_backend
def test_the_data_lists_the_targets_that_all_rows_do_not_reach(labels_and_logits):
    report = kt.Report.from_predictions(*labels_and_logits, from_logits=True)
    listed = report.to_dict()["coverage"]["thresholds"]
    assert [line.pop("target") for line in listed] == [0.9, 0.95, 0.98, 0.99]
    assert listed[1] == report.threshold(0.95)._asdict()
    listed = analyse([0] * 96 + [1] * 4, [ROW] * 100)["coverage"]["thresholds"]
    unsupported = {"confidence": None, "coverage": None, "accuracy": None}
    assert listed == [{"target": target, **unsupported} for target in (0.98, 0.99)]


@pytest.mark.any_backend
def test_the_curve_is_weighted_and_starts_at_the_whole_test_set(labels_and_logits, rng):
    labels, logits = labels_and_logits
    weights = rng.random(1000) * (rng.random(1000) < 0.9)
    options = {"sample_weight": weights, "clusters": np.arange(1000) // 20}
    data = analyse(labels, logits, from_logits=True, **options)
    curve = data["coverage"]["curve"]
    assert curve[0]["interval"] == close(data["top_1_accuracy"]["interval"])
    assert (np.diff([point["rows"] for point in curve]) < 0).all()
    for point in curve[::20]:
        kept = weights * (softmax(logits, 1).max(1) >= point["confidence"])
        assert point["coverage"] == close(kept.sum() / weights.sum())
        assert point["accuracy"] == close(np.average(logits.argmax(1) == labels, weights=kept))


@pytest.mark.any_backend
@pytest.mark.parametrize(("rows", "is_found"), [(102, False), (103, True)])
def test_a_subset_of_the_rows_needs_more_evidence_than_all_of_them(rows, is_found):
    assert kt.Report.from_predictions([0] * 73, [ROW] * 73).threshold(0.95) == (0, 1, 1)
    y_pred = [[0.9, 0.1]] * rows + [[0.4, 0.6]] * 50
    found = kt.Report.from_predictions([0] * len(y_pred), y_pred).threshold(0.95)
    assert (found is not None) == is_found


@pytest.mark.any_backend
def test_the_curve_counts_what_a_user_would_accept_next_to_a_confidence_of_1():
    report = kt.Report.from_predictions(
        [1] * 200, np.linspace(12, 18, 200), from_logits=True, keep_rows=True
    )
    for point in report.to_dict()["coverage"]["curve"]:
        assert (report.rows.confidence >= point["confidence"]).sum() == point["rows"]


@pytest.mark.any_backend
@pytest.mark.parametrize(
    "options",
    [
        {"clusters": [0] * 200},
        {"clusters": [0] * 199 + [1]},
        {"sample_weight": [1e-200] * 199 + [1]},
        {"sample_weight": [1] + [1e-200] * 199, "clusters": np.arange(200) % 2},
    ],
)
def test_what_amounts_to_one_row_supports_no_decision(options):
    report = kt.Report.from_predictions([1] * 200, np.linspace(0.6, 0.99, 200), **options)
    assert report.threshold(0.5) is None
    data = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert data["temperature"]["verdict"] is None


@pytest.mark.any_backend
def test_a_sigmoid_model_is_confident_of_no_as_well_as_yes():
    outputs = [0.01] * 100 + [0.99] * 100 + [0.4] * 100
    labels = [0] * 100 + [1] * 100 + [0, 1] * 50
    confidence, coverage, accuracy = kt.Report.from_predictions(labels, outputs).threshold(0.95)
    assert (0.6 < confidence < 0.62, coverage, accuracy) == (True, close(2 / 3), 1)


@pytest.mark.any_backend
@pytest.mark.parametrize("accuracy", [95, 1, 0, -0.5, np.nan, True, "0.9", None])
def test_a_target_that_is_no_share_raises(accuracy):
    with pytest.raises(ValueError, match=r"such as 0\.95 for 95%"):
        kt.Report.from_predictions([0], [ROW]).threshold(accuracy)


@pytest.mark.any_backend
@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16])
@pytest.mark.parametrize("scale", [1, 4])
def test_it_holds_for_probabilities_in_half_precision(labels_and_logits, dtype, scale):
    labels, logits = labels_and_logits
    q = softmax(scale * logits, 1).astype(dtype)
    report = kt.Report.from_predictions(labels, q)
    found = {target: report.threshold(target) for target in (0.88, 0.9, 0.92, 0.95, 0.98)}
    assert found[0.9] is not None
    for target, threshold in found.items():
        if threshold is None:
            continue
        assert (q.max(1).astype(float) >= threshold.confidence).mean() == close(threshold.coverage)
        kept = q.max(1) >= threshold.confidence  # which rounds the threshold
        assert kept.mean() == close(threshold.coverage, 0.01)
        assert (q.argmax(1) == labels)[kept].mean() >= target
