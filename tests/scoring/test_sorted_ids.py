"""Retrieval: `y_pred` lists ids instead of scoring classes."""

import keras
import numpy as np
import pytest
from helpers import close, each_mode, measure, measure_compiled, tensor, to_numpy

import keras_topk as kt


def listed(k, **options):
    return kt.SparseTopKCategoricalAccuracy(k, None, None, True, **options)


@pytest.mark.parametrize("k", [1, 5])
def test_equals_keras(rng, k):
    ids, lists = rng.integers(0, 9, 100), rng.integers(0, 9, (100, 5))
    theirs = keras.metrics.SparseTopKCategoricalAccuracy(k, from_sorted_ids=True)
    assert measure(listed(k), ids, lists) == close(measure(theirs, ids, lists))


@each_mode
def test_reciprocal_rank_is_that_of_the_first_mention(rng, run):
    ids, lists = rng.integers(0, 9, 100, "int32"), rng.integers(0, 9, (100, 5), "int32")
    places = [[*row[:4], label].index(label) + 1 for label, row in zip(ids, lists, strict=True)]
    expected = [1 / place if place <= 4 else 0 for place in places]
    metric = kt.MeanReciprocalRank(4, from_sorted_ids=True)
    assert run(metric, ids, lists) == close(np.mean(expected))
    rows = kt.functional.reciprocal_rank(ids, lists, 4, from_sorted_ids=True)
    assert to_numpy(rows) == close(expected)


@each_mode
def test_scores_in_place_of_ids_are_invalid_and_nan_is_a_miss(run):
    metric = listed(2)
    lists = np.array([[0.9, 0.1], [0, 1.5], [1, 0], [0, np.nan]], "float32")
    assert np.isnan(run(metric, np.zeros(4, "int32"), lists))
    assert metric.counts() == (1, 2, 2)


def test_large_ids_stay_exact():
    for big in (2**24, 2**31, 2**62):
        assert measure(listed(1), [big + 1, big + 1], [[big], [big + 1]]) == 0.5
    assert measure(listed(1), *(np.array(x, "uint64") for x in ([2**63 - 1], [[2**63 - 1]]))) == 1
    ids = np.array([2**24 + 1, 2**31 - 1], "int32")
    assert measure_compiled(listed(1), ids, np.array([[2**24], [2**31 - 1]], "int32")) == 0.5


@pytest.mark.parametrize(("dtype", "limit"), [("float32", 2**24), ("float16", 2**11)])
def test_an_id_that_floats_may_have_rounded_is_invalid(dtype, limit):
    assert measure(listed(1), [limit - 1], tensor([[limit - 1.0]], dtype)) == 1
    assert np.isnan(measure(listed(1), [limit + 1], tensor([[limit + 1.0]], dtype)))
    assert np.isnan(measure(listed(1), tensor([limit + 1.0], dtype), [[limit]]))


def test_padding_never_matches():
    assert np.isnan(measure(listed(2), [-1], [[4, -1]]))
    assert measure(listed(2, ignore_class=-1), [-1, 4, 5], [[4, -1]] * 3) == 0.5


def test_k_longer_than_the_list_raises():
    with pytest.raises(ValueError, match="k=3 needs at least"):
        listed(3).update_state([1], [[1, 2]])


def test_the_sparse_class_refuses_one_hot_labels():
    with pytest.raises(ValueError, match="use `TopKCategoricalAccuracy`"):
        kt.SparseTopKCategoricalAccuracy(1).update_state([[0, 1]], [[0.2, 0.8]])


def test_by_class_over_lists():
    metric = kt.ByClass(listed(2, ignore_class=99), 50)
    assert measure(metric, [40, 40, 7, 99], [[1, 40], [1, 2], [7, 7], [1, 2]]) == 0.75
    assert np.isnan(measure(metric, [50], [[50, 1]]))
