"""Input that means something else than it seems to is refused."""

import numpy as np
import pandas as pd
import pytest
from entry_points import each_way, value_in_compare
from helpers import (
    close,
    measure_compiled,
)
from report_helpers import analyse

import keras_topk as kt


def test_a_vector_of_sigmoid_outputs_is_no_row():
    batch = [1, 0, 1, 1], [0.9, 0.2, 0.4, 0.8]
    with pytest.raises(ValueError, match="Binary"):
        kt.evaluate([kt.TopKCategoricalAccuracy(1)], *batch)
    assert np.isnan(measure_compiled(kt.TopKCategoricalAccuracy(1), *batch))
    assert analyse(*batch)["top_1_accuracy"]["value"] == 0.75


@pytest.mark.any_backend
def test_a_long_table_of_results_is_not_taken_for_sigmoid_rows():
    grades, scores = [1, 0, 0, 1], [0.9, 0.2, 0.4, 0.8]
    for metric in (kt.NDCG(), kt.RecallAtK(), kt.PrecisionAtK(), kt.MeanReciprocalRank()):
        with pytest.raises(ValueError, match="long table"):
            value_in_compare(grades, scores, metric)
        with pytest.raises(ValueError, match="long table"):
            kt.Binary(metric)(grades, scores)


@pytest.mark.any_backend
@each_way
@pytest.mark.parametrize("place", [0, 3])
@pytest.mark.parametrize("extra", ["label", "confidence"])
def test_a_leftover_column_is_no_class(rng, way, place, extra):
    labels, shares = np.sort(rng.integers(0, 3, 200)), rng.dirichlet([1, 1, 1], 200).round(4)
    frame, metric = pd.DataFrame(shares, columns=[*"abc"]), kt.TopKCategoricalAccuracy(1)
    assert way(labels, frame.assign(d=0.0), metric) == close(np.mean(shares.argmax(1) == labels))
    frame.insert(place, extra, labels if extra == "label" else shares.max(1))
    with pytest.raises(ValueError, match=f"'{extra}'"):
        way(labels, frame, metric)
