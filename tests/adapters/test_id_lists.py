"""Lists of relevant and excluded ids, in the forms that users hold them in."""

import keras
import numpy as np
import pytest
import reference as ref
from entry_points import HELD_OUT, QUERIES, SEEN, each_way, value_in_compare, value_of_metric
from helpers import (
    close,
    measure,
    tensor,
    to_numpy,
)
from report_helpers import analyse
from scipy import sparse

import keras_topk as kt


@each_way
@pytest.mark.parametrize("form", [np.array, tensor, sparse.csr_array, np.ndarray.tolist])
def test_a_boolean_matrix_is_a_mask(way, form):
    scores = kt.DotProduct(QUERIES, np.eye(4), exclude=form(SEEN > 0))
    assert way(kt.Relevant(form(HELD_OUT > 0)), scores, kt.RecallAtK(1)) == 1


@each_way
def test_repeated_zeros_are_padding_or_counts(way):
    padded = kt.Relevant([[3, 0, 0], [2, 1, 0]])
    with pytest.raises(ValueError, match="repeats the id 0"):
        way(padded, QUERIES, kt.RecallAtK(1))
    assert way(padded, QUERIES, kt.RecallAtK(1, ignore_class=0)) == 0.5
    graded = kt.Relevant([[3, 0, 0], [2, 1, 0]], [[1, 0, 0], [1, 1, 0]])
    assert way(graded, QUERIES, kt.RecallAtK(1)) == 0.5
    with pytest.raises(ValueError, match="repeats the id 0"):
        kt.DotProduct(QUERIES, np.eye(4), exclude=SEEN)


def test_sparse_duplicates_add_up_and_a_sparse_vector_is_one_row():
    twice = sparse.coo_array(([1, 1, 1], ([0, 0, 0], [0, 0, 3])), (1, 4))
    expected = ref.ndcg(np.array([2, 0, 0, 1]), QUERIES[0], 4)
    assert measure(kt.NDCG(4), kt.Relevant(twice), QUERIES[:1]) == close(expected)
    vector = sparse.coo_array(np.array([2, 0, 0, 1]))
    assert measure(kt.NDCG(4), kt.Relevant(vector), QUERIES[0]) == close(expected)


@each_way
def test_an_excluded_item_earns_nothing(way):
    scores = kt.DotProduct(QUERIES, np.eye(4), exclude=[[0, 1, 2], []])
    for metric in (kt.RecallAtK(3), kt.NDCG(3), kt.MeanReciprocalRank(None)):
        assert way(kt.Relevant([[0], [0]]), scores, metric) == 0.5


@each_way
@pytest.mark.parametrize("label", [[1, 2], kt.Relevant([[1], [2]]), HELD_OUT])
def test_filtered_ranking(way, label):
    known = [[1, 2, 3], [2]]
    kept = kt.DotProduct(QUERIES, np.eye(4), exclude=known, keep_relevant=True)
    assert way(label, kept, kt.MeanReciprocalRank()) == 0.75
    if way is not value_of_metric:
        with pytest.raises(ValueError, match="keep_relevant"):
            way(label, kt.DotProduct(QUERIES, np.eye(4), exclude=known), kt.MeanReciprocalRank())


@pytest.mark.any_backend
def test_ids_are_not_taken_for_scores(rng):
    tokens, retrieved = rng.integers(0, 9, (2, 5, 12))
    with pytest.raises(ValueError, match="could be ids"):
        analyse(tokens, retrieved)
    with pytest.raises(ValueError, match="Retrieved"):
        kt.compare(kt.Relevant(tokens[:, :1]), {"a": retrieved})
    assert analyse(tokens, retrieved + 0.0)["rows"] == 5


def test_a_product_keeps_its_values_as_training_goes_on(rng):
    inputs, ids = rng.normal(size=(32, 4)).astype("float32"), rng.integers(0, 20, 32)
    model = keras.Sequential([keras.Input((20,)), layer := keras.layers.Dense(4, use_bias=False)])
    model.compile(keras.optimizers.SGD(1.0), "mse")
    expected = measure(kt.NDCG(), ids, inputs @ to_numpy(layer.kernel).T)
    checkpoint = kt.DotProduct(inputs, layer.kernel)
    model.fit(np.eye(20)[ids], inputs, epochs=3, verbose=0)
    inputs *= -1
    assert measure(kt.NDCG(), ids, checkpoint) == close(expected)


def test_what_was_refused_for_no_good_reason():
    over = np.float32(1.0000001)
    assert measure(kt.Binary(kt.BrierScore()), [over, 0], [over, -1e-7]) == close(0)
    assert analyse([over, 0], [over, -1e-7])["brier_score"]["value"] == close(0)
    assert measure(kt.RecallAtK(1), kt.Relevant([[3, 1]], [[1, -2]]), QUERIES[:1]) == 1
    rows = [tensor([3, 1]), tensor([0])]
    assert measure(kt.RecallAtK(1), kt.Relevant(rows), list(map(tensor, QUERIES))) == 0.75


def test_what_was_accepted_wrongly():
    with pytest.raises(ValueError, match="one grade for each"):
        kt.Relevant([[0], [1, 2]], [[1, 5], [1, 2]])
    with pytest.raises(ValueError, match="rounds whole numbers"):
        kt.DotProduct([[1.0]], np.ones((3000, 1)), exclude=np.array([[2049]], "float16"))
    rounded = kt.DotProduct([[1.0]], np.ones((3000, 1)), exclude=tensor([[2049]], "float16"))
    assert np.isnan(measure(kt.RecallAtK(), [5], rounded))
    with pytest.raises(ValueError, match="exclude"):
        value_in_compare([5], rounded, kt.RecallAtK())
    label = kt.Relevant(tensor([[1], [2], [3]]))[np.array([False, False, True])]
    assert measure(kt.RecallAtK(1), label, QUERIES[:1]) == 1


@pytest.mark.any_backend
@each_way
def test_one_long_list_changes_no_other_row(rng, way):
    items, users = rng.normal(size=(3000, 4)), rng.normal(size=(400, 4))
    relevant = rng.random((400, 3000)) < 0.004
    relevant[:, 0], relevant[7] = True, rng.random(3000) < 0.9
    seen = ~relevant & (rng.random((400, 3000)) < 0.002)
    scores = np.where(seen, -np.inf, users @ items.T)
    hits = np.take_along_axis(relevant, np.argsort(-scores)[:, :50], 1).sum(1)
    product = kt.DotProduct(users, items, exclude=sparse.csr_array(seen))
    label = kt.Relevant(sparse.csr_array(relevant))
    assert way(label, product, kt.RecallAtK(50)) == close(np.mean(hits / relevant.sum(1)))
    if way is value_of_metric:
        assert to_numpy(kt.functional.precision_at_k(label, scores, 50)) == close(hits / 50)
