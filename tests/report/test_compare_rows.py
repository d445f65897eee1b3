"""Which rows a report and a comparison count, refuse and keep."""

import keras
import numpy as np
import pandas as pd
import pytest
import reference as ref
from entry_points import value_in_compare
from helpers import (
    close,
    measure,
    tied_counts,
)
from report_helpers import ROW, analyse, identity_model
from scipy.special import softmax
from sklearn.metrics import f1_score

import keras_topk as kt
from keras_topk._metric import MeanOfRows
from keras_topk._scoring import formulas


@pytest.mark.any_backend
def test_a_multi_label_model_gets_no_macro_f1(rng):
    tags = (tied_counts(rng, 40, 4) > 0).astype(float)
    outputs = rng.random((40, 4))
    for call in (lambda: analyse(tags, outputs), lambda: kt.compare(tags, {"a": outputs})):
        with pytest.raises(ValueError, match="sigmoid outputs"):
            call()
    each = analyse(tags, outputs[..., None])["top_1_accuracy"]["value"]
    assert each == close(np.mean((outputs > 0.5) == tags))
    expected = ref.each_row(ref.recall, tags, outputs, k=2).mean()
    assert value_in_compare(tags, outputs, kt.RecallAtK(2)) == close(expected)
    report = kt.Report.from_predictions(tags, softmax(outputs, 1))
    assert not {"macro_f1", "f1_by_class", "precision_by_class"} & report.to_dict().keys()
    assert "recall" not in str(report)


def test_compare_refuses_a_nan_score():
    with pytest.raises(ValueError, match=r"Row 1 of model 'a'.*NaN"):
        value_in_compare([0, 1], [[1, 0], [np.nan, 1]], kt.TopKCategoricalAccuracy(1))


def test_compare_keeps_a_row_that_an_ignored_class_leads():
    grades, scores = [[3, 1, 0], [0, 1, 0]], [[0, 1.0, 0], [0, 0, 1]]
    assert value_in_compare(grades, scores, kt.RecallAtK(1), ignore_class=0) == 0.5


@pytest.mark.any_backend
def test_kept_rows_are_indexed_by_query_and_average_the_runs():
    answers = kt.Relevant({"q3": ["c"], "q1": ["a"], "q2": ["b"]})
    models = {
        "old": kt.Retrieved({"q1": ["a"], "q2": ["x", "b"], "q3": ["c"]}),
        ("new", 0): kt.Retrieved({"q2": ["b"], "q1": ["a"]}),
        ("new", 1): kt.Retrieved({"q3": ["x", "c"], "q2": ["b"], "q1": ["a"]}),
    }
    metrics = [kt.MeanReciprocalRank(name="mrr"), kt.RecallAtK(1, name="recall")]
    comparison = kt.compare(answers, models, metrics=metrics, keep_rows=True)
    rows = comparison.rows
    assert rows["old", "mrr"].to_dict() == {"q1": 1, "q2": 0.5, "q3": 1}
    assert rows["new", "mrr"].to_dict() == {"q1": 1, "q2": 1, "q3": 0.25}
    values = comparison.to_frame().set_index(["model", "metric"]).value
    assert rows.mean().to_dict() == close(values.to_dict())
    unmatched = comparison.to_dict()["unmatched"]
    assert [unmatched[model]["queries_without_results"] for model in ("old", "new")] == [0, 1]


@pytest.mark.any_backend
def test_relevant_ids_outside_the_candidates_are_counted():
    answers = kt.Relevant({"q1": ["a", "gone"], "q2": ["b"]})
    product = kt.DotProduct(np.eye(2), np.eye(2), query_ids=["q1", "q2"], candidate_ids=["a", "b"])
    data = kt.compare(answers, {"dense": product}).to_dict()
    assert data["unmatched"]["dense"]["relevant_ids_not_in_candidates"] == 1
    assert kt.compare([0], {"a": [ROW]}).to_dict()["unmatched"] == {"a": None}


@pytest.mark.any_backend
def test_kept_rows_of_a_classifier():
    labels = pd.Series([0, 2, 1], index=["x", "y", "z"])
    rows = kt.compare(labels, {"a": [ROW] * 3}, ignore_class=2, keep_rows=True).rows
    assert list(rows["a"]) == ["top_1_accuracy", "brier_score", "cross_entropy"]
    assert rows["a", "cross_entropy"].to_dict() == close({"x": -np.log(0.6), "z": -np.log(0.3)})

    tokens = kt.compare([[0, -1], [1, 0]], {"a": [[ROW] * 2] * 2}, ignore_class=-1, keep_rows=True)
    assert tokens.rows["a", "top_1_accuracy"].to_dict() == {(0, 0): 1, (1, 0): 0, (1, 1): 1}
    with pytest.raises(AttributeError, match="keep_rows=True"):
        _ = kt.compare([0], {"a": [ROW]}).rows
    with pytest.raises(ValueError, match="a score of its own"):
        kt.compare([0], {"a": [ROW]}, metrics=[kt.CalibrationError()], keep_rows=True)


@pytest.mark.any_backend
def test_each_question_counts_its_own_rows(rng):
    votes = np.hstack([rng.multinomial(5, [0.5, 0.5], 40), rng.multinomial(1, [0.2] * 5, 40)])
    votes[:10, :2] = votes[30:, 2:] = 0
    q = np.hstack([rng.dirichlet([1] * 2, 40), rng.dirichlet([1] * 5, 40)])
    votes, q = (np.hstack([x, np.full((40, 1), np.nan)]) for x in (votes, q))
    metrics = [
        kt.Columns(kt.BrierScore(), [0, 1], "first"),
        kt.Columns(kt.CalibrationError(), [2, 3, 4, 5, 6], "second"),
    ]
    first, second = kt.compare(votes, {"a": q}, metrics=metrics).to_dict()["results"]
    assert first["value"] == close(measure(kt.BrierScore(), votes[10:, :2], q[10:, :2]))
    assert second["value"] == close(measure(kt.CalibrationError(), votes[:30, 2:7], q[:30, 2:7]))
    assert first["rows"] == 30


@pytest.mark.any_backend
def test_a_value_outside_its_declared_range_is_not_clipped():
    @formulas.Traits(formulas.FRACTION, "up")
    def large(label, scores):
        return formulas.Score(3.8 * label.class_count())

    metric = MeanOfRows(large, {}, "large", dtype=None, ignore_class=None, axis=-1)
    assert value_in_compare([0, 1], [[0.9, 0.1]] * 2, metric) == pytest.approx(3.8)


@pytest.mark.any_backend
def test_a_constant_model_gains_no_f1_from_its_ties():
    labels = np.arange(400) % 4
    f1 = keras.metrics.F1Score(average="macro")
    expected = f1_score(labels, np.zeros(400), average="macro")
    assert value_in_compare(labels, np.full((400, 4), 0.25), f1) == pytest.approx(expected, 1e-5)


@pytest.mark.any_backend
def test_a_models_own_list_of_metrics_is_refused_with_the_remedy():
    model = identity_model(metrics=[kt.BrierScore()])
    with pytest.raises(ValueError, match=r"model\.compile"):
        kt.compare([0], {"a": [[0.9, 0.1]]}, metrics=model.metrics)


@pytest.mark.any_backend
@pytest.mark.parametrize("missing", [np.nan, -1])
def test_a_row_may_lack_the_label_of_one_question(missing):
    votes = np.array(
        [[3, 1, missing, missing], [missing, missing, 0, 2], [0, 2, 2, 0], [missing] * 4]
    )
    scores = np.array([[0.9, 0.1, 0.2, 0.8]] * 4)
    top_1 = kt.TopKCategoricalAccuracy(1, ignore_class=missing)
    metrics = [
        kt.Columns(top_1, [0, 1], "first"),
        kt.Columns(kt.ByClass(top_1, 2), [2, 3], "second"),
    ]
    table = kt.compare(votes, {"m": scores}, metrics=metrics).to_frame()
    assert table.value.tolist() == [0.5, 0.5]
    assert table.rows.tolist() == [2, 2]
    scores[1, 3] = np.nan
    with pytest.raises(ValueError, match=r"Row 1 .*prediction holds NaN"):
        kt.compare(votes, {"m": scores}, metrics=metrics)


@pytest.mark.any_backend
def test_a_nan_score_is_not_blamed_on_the_relevant_ids():
    scores = np.array([[0.5, 0.1], [np.nan, 0.2]])
    with pytest.raises(ValueError, match=r"Row 1 .*prediction holds NaN"):
        value_in_compare(kt.Relevant([[0], [0, 1]]), scores, kt.RecallAtK(1))
    with pytest.raises(ValueError, match=r"Row 0 .*relevant ids must be"):
        value_in_compare(kt.Relevant([[7], [0, 1]]), np.eye(2), kt.RecallAtK(1))
