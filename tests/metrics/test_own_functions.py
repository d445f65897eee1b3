"""`RowMean` and `ByGroup`: the user's own scores and groups."""

import copy
import functools
import pickle

import keras
import numpy as np
import pytest
from helpers import close, each_mode, measure, measure_compiled, tensor, to_numpy
from own_functions import high_scores, label_score

import keras_topk as kt

IDS = np.array([[0, 0, 1], [0, 1, 1]], "int32")
SCORES = np.tile(np.array([3, 1], "float32"), (2, 3, 1))


def by_group(count=3, **options):
    return kt.ByGroup(kt.TopKCategoricalAccuracy(1, ignore_class=-100), count, **options)


def first_score(y_true, y_pred):
    """Not registered with Keras."""
    return y_pred[:, 0]


def test_fn_gets_flat_rows_with_safe_ids_or_shares():
    seen = []

    def spy(y_true, y_pred):
        seen.append((to_numpy(y_true), to_numpy(y_pred)))
        return y_pred[:, 0]

    metric = kt.RowMean(spy, ignore_class=-100, axis=1)
    scores = np.array([[[1, 2, 3], [4, 5, 6]]], "float16")
    metric.update_state([[1, -100, 7]], scores)
    metric.update_state([[[3, 0, 1], [1, 2, 1]]], scores)
    (ids, rows), (shares, _) = seen
    assert (ids.dtype.kind, ids.shape, ids[0], set(ids) <= {0, 1}) == ("i", (3,), 1, True)
    assert (rows.dtype, rows.tolist()) == ("float32", [[1, 4], [2, 5], [3, 6]])
    assert shares.tolist() == [[0.75, 0.25], [0, 1], [0.5, 0.5]]
    assert metric.counts() == (7, 4, 1)


@each_mode
def test_a_score_may_be_negative_and_must_be_finite_unless_its_row_is_skipped(run):
    scores = np.array([[-2, 0], [np.nan, 0], [np.inf, 0], [-np.inf, 0], [np.nan, 0]], "float32")
    metric = kt.RowMean(first_score, ignore_class=1)
    assert np.isnan(run(metric, [0, 0, 0, 1, 0], scores, [3.0, 1, 1, 1, 0]))
    assert metric.counts() == (-6, 3, 2)


def test_an_eager_fn_may_use_numpy_and_is_called_anew_each_time():
    values = iter([1.0, 4.0])
    metric = kt.RowMean(lambda y_true, y_pred: np.full(len(y_pred), next(values)))
    metric.update_state(IDS, SCORES)
    assert measure(metric, IDS, SCORES) == 2.5


@pytest.mark.parametrize(
    "fn", [lambda y, p: keras.ops.mean(p), lambda y, p: p, lambda y, p: p[1:, 0], lambda y, p: None]
)
def test_a_score_of_the_wrong_shape_raises_and_leaves_the_counts(fn):
    functions = iter([first_score, fn])
    metric = kt.RowMean(lambda *rows: next(functions)(*rows))
    metric.update_state(IDS, SCORES)
    with pytest.raises(ValueError, match="`fn`"):
        metric.update_state(IDS, SCORES)
    assert metric.counts() == (18, 6, 0)


@pytest.mark.any_backend
def test_the_log_key_is_the_name_of_the_function():
    top_1 = functools.partial(kt.functional.top_k_categorical_accuracy, k=1)
    names = [kt.RowMean(fn).name for fn in (first_score, top_1, lambda y, p: p)]
    assert names == ["first_score", "top_k_categorical_accuracy", "lambda"]
    assert measure(kt.RowMean(top_1), IDS, SCORES) == 0.5


@pytest.mark.parametrize(
    "fn", [label_score, kt.functional.brier_score, keras.losses.sparse_categorical_crossentropy]
)
def test_a_registered_function_is_found_again(fn):
    metric = kt.ByGroup(kt.RowMean(fn, "down"), 3, fn=high_scores, group_names=list("abc"))
    expected = measure(metric, IDS, SCORES)
    assert float(pickle.loads(pickle.dumps(metric)).result()) == expected
    loaded = keras.metrics.get(keras.saving.serialize_keras_object(metric))
    assert measure(loaded, IDS, SCORES) == expected
    assert (loaded._direction, loaded.breakdown().labels) == ("down", list("abc"))
    loaded.merge_state([metric])
    assert loaded.breakdown().support.tolist() == [0, 12, 0]


@pytest.mark.any_backend
def test_pickle_finds_a_function_that_keras_does_not_know():
    metric = kt.ByClass(kt.RowMean(first_score), 2)
    metric.update_state(IDS, SCORES)
    assert measure(pickle.loads(pickle.dumps(metric)), IDS, SCORES / 3) == 2


@pytest.mark.any_backend
@pytest.mark.parametrize("store", [pickle.dumps, copy.deepcopy, keras.metrics.serialize])
@pytest.mark.parametrize(
    "make", [kt.RowMean, lambda fn: kt.ByClass(kt.RowMean(fn), 2), lambda fn: by_group(fn=fn)]
)
def test_storing_a_lambda_says_what_to_do(store, make):
    with pytest.raises(ValueError, match="register_keras_serializable"):
        store(make(lambda y_true, y_pred: y_pred[:, 0]))


@pytest.mark.any_backend
def test_saving_a_model_with_a_lambda_says_what_to_do(tmp_path):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Softmax()])
    model.compile("sgd", "mse", metrics=[kt.RowMean(lambda y_true, y_pred: y_pred[:, 0])])
    with pytest.raises(ValueError, match="register_keras_serializable"):
        model.save(tmp_path / "model.keras")


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("groups", "values", "support"),
    [
        (1, [np.nan, 0.5, np.nan], [0, 6, 0]),
        ([2, 0], [1 / 3, np.nan, 2 / 3], [3, 0, 3]),
        ([[0, 1, 2]], [1, 0.5, 0], [2, 2, 2]),
        ([[0, 0, 1], [1, 2, 2]], [1, 0.5, 0], [2, 2, 2]),
        ([True, False], [1 / 3, 2 / 3, np.nan], [3, 3, 0]),
    ],
)
def test_group_ids_align_as_weights_do(groups, values, support):
    metric = by_group()
    metric.update_state(IDS, SCORES, groups=groups)
    assert metric.breakdown().values == close(values)
    assert metric.breakdown().support.tolist() == support


def test_fn_sees_the_shapes_that_were_passed_and_gives_way_to_groups():
    metric = by_group(fn=lambda y_true, y_pred: keras.ops.arange(y_pred.shape[1])[None])
    assert measure_compiled(metric, IDS, SCORES) == 0.5
    metric.update_state(IDS, SCORES, groups=0)
    assert metric.breakdown().support.tolist() == [8, 2, 2]


@pytest.mark.parametrize("bad", [-1, 3, 0.5, np.nan])
def test_a_bad_group_id_makes_its_row_invalid_unless_it_is_skipped(bad):
    metric, groups = by_group(), tensor([0.0, bad])
    metric.update_state([0, -100], SCORES[:, 0], groups=groups)
    assert float(metric.result()) == 1
    metric.update_state([0, 0], SCORES[:, 0], groups=groups)
    assert np.isnan(float(metric.result()))
    assert metric.breakdown().support.tolist() == [2, 0, 0]


@pytest.mark.parametrize(
    ("groups", "message"),
    [(None, "Pass `groups=`.*`fn=`"), ([0, 1, 2], "`groups` has shape"), (["a", "b"], "`groups`")],
)
def test_missing_or_misshapen_groups_raise_and_leave_the_counts(groups, message):
    metric = by_group()
    metric.update_state(IDS, SCORES, groups=0)
    with pytest.raises(ValueError, match=message):
        metric.update_state(IDS, SCORES, groups=groups)
    assert metric.breakdown().support.tolist() == [6, 0, 0]
