"""Which rows a report and a comparison count, and which they refuse."""

import numpy as np
import pytest
import reference as ref
from entry_points import value_in_compare
from helpers import (
    close,
    tied_counts,
)
from report_helpers import analyse
from scipy.special import softmax

import keras_topk as kt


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
