"""What a comparison prints about ids that found no match, and its table for a paper."""

import keras
import numpy as np
import pytest

import keras_topk as kt

pytestmark = pytest.mark.any_backend


def printed(result):
    return " ".join(repr(result).split())


def test_queries_without_results_are_counted_for_each_model():
    judged = kt.Relevant({"q1": ["a"], "q2": ["b"], "q3": ["c"]})
    whole = kt.Retrieved({"q1": ["a"], "q2": ["a"], "q3": ["c"]})
    one = kt.Retrieved({"q1": ["a"]})
    two = kt.Retrieved({"q1": ["a"], "q2": ["b"]})
    text = printed(kt.compare(judged, {"whole": whole, "one": one, ("x", 0): two, ("x", 1): whole}))
    assert 'no results from "one" for 2 of the 3 queries.' in text
    assert 'no results from a run of "x" for 1 of the 3 queries.' in text
    assert 'from "whole"' not in text
    assert "candidates" not in text


def test_relevant_ids_outside_the_candidates_are_counted_for_each_model():
    judged = kt.Relevant([["a", "y"], ["b", "z"]])
    models = {
        "small": kt.DotProduct(np.eye(2), np.eye(2), candidate_ids=["a", "b"]),
        "large": kt.DotProduct(np.eye(2), np.eye(4, 2), candidate_ids=["a", "b", "y", "z"]),
    }
    text = printed(kt.compare(judged, models, metrics=[kt.RecallAtK(1)]))
    assert 'The candidates of "small" lack 2 of the 4 relevant ids.' in text
    assert 'of "large"' not in text
    assert "no results" not in text


def latex(tmp_path, y_true, models, metrics):
    """The cells of the header, and of each model's line."""
    kt.compare(y_true, models, metrics=metrics).save(tmp_path / "table.tex")
    lines = (tmp_path / "table.tex").read_text().splitlines()
    return [line.removesuffix(r" \\").split(" & ")[1:] for line in lines if line.endswith(r"\\")]


def test_headings_are_written_as_in_papers(tmp_path):
    headings = {
        "NDCG@10": kt.NDCG(10),
        "MAP": kt.MeanAveragePrecision(None),
        "MRR@10": kt.MeanReciprocalRank(10),
        "Recall@2": kt.RecallAtK(2),
        "F1": keras.metrics.F1Score(average="macro"),
        r"$F_\beta$": keras.metrics.FBetaScore(average="macro"),
        "mIoU": keras.metrics.MeanIoU(12),
        r"ndcg\_at\_10\%\$": kt.NDCG(10, name="ndcg_at_10%$"),
        # Both would be "AUC".
        r"auc\_1": keras.metrics.AUC(name="auc_1"),
        r"auc\_2": keras.metrics.AUC(name="auc_2", curve="PR"),
    }
    header, _ = latex(tmp_path, [0], {"model": np.eye(1, 12)}, headings.values())
    assert [x.removesuffix(r" $\uparrow$").removesuffix(r" (\%)") for x in header] == [*headings]


def sure(miss, rows=200):
    return np.linspace([1 - 0.9 * miss, 0.9 * miss], [1 - 1.1 * miss, 1.1 * miss], rows)


def test_a_marked_difference_shows_in_the_digits(tmp_path):
    _, *lines = latex(tmp_path, [0] * 200, {"a": sure(0.2), "b": sure(0.20003)}, [kt.BrierScore()])
    assert lines == [[r"\textbf{0.08027}"], [r"0.08029\rlap{$^\dagger$}"]]


def test_small_values_have_two_digits_and_no_exponent(tmp_path):
    models = {("a", 0): sure(0.00028), ("a", 1): sure(0.0003), "b": sure(0.3)}
    _, *lines = latex(tmp_path, [0] * 200, models, [kt.CrossEntropy()])
    assert lines[0] == [r"\textbf{0.00029} $\pm$ 0.00001"]


def test_only_a_perfect_model_reads_as_100_percent(tmp_path):
    scores = np.array([[0.9, 0.1]] * 4999 + [[0.1, 0.9]])
    _, line = latex(tmp_path, [0] * 5000, {"a": scores}, [kt.TopKCategoricalAccuracy(1)])
    assert line == ["99.98"]
