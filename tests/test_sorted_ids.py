"""Retrieval: `y_pred` lists ids instead of scoring classes."""

import keras
import numpy as np
import pytest
from helpers import close, measure, measure_compiled, tensor

import keras_topk as kt


def listed(k, **options):
    return kt.SparseTopKCategoricalAccuracy(k, None, None, True, **options)


@pytest.mark.parametrize("k", [1, 3, 5])
def test_equals_keras(rng, k):
    ids, lists = rng.integers(0, 9, 100), rng.integers(0, 9, (100, 5))
    theirs = keras.metrics.SparseTopKCategoricalAccuracy(k, from_sorted_ids=True)
    assert measure(listed(k), ids, lists) == close(measure(theirs, ids, lists))


def test_large_ids_stay_exact():
    for big in (2**24, 2**31, 2**62):
        assert measure(listed(1), [big + 1, big + 1], [[big], [big + 1]]) == 0.5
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
