"""`Columns`: one question of several in the same output."""

import pickle

import keras
import numpy as np
import pandas as pd
import pytest
import reference as ref
from answers import answer
from entry_points import each_way
from helpers import (
    CLASSES,
    COLUMNS_METRICS,
    METRICS,
    close,
    each_mode,
    measure,
    near,
    only_on,
    tensor,
    tied_counts,
)
from report_helpers import identity_model

import keras_topk as kt

PICKED = [8, 1, 2, 3, 5, 6]  # as many as the harness's metrics have classes


def top_1():
    return kt.TopKCategoricalAccuracy(1)


@pytest.fixture
def batch(rng):
    """Nobody was asked the picked question in the first rows. The other columns are unusable."""
    votes, scores = np.full((2, 24, 9), np.nan, "float32")
    votes[:, PICKED] = tied_counts(rng, 24, CLASSES) * (np.arange(24) >= 4)[:, None]
    scores[:, PICKED] = tied_counts(rng, 24, CLASSES)
    return votes, scores, rng.random(24, "float32")


def expected(name, votes, scores, weights):
    return near(answer(name, votes[4:, PICKED], scores[4:, PICKED], weights[4:]))


@pytest.mark.any_backend
@pytest.mark.parametrize("name", [x for x in METRICS if x not in ("sparse_top_k", "by_group")])
def test_every_metric_sees_only_its_columns(name, batch):
    metric = kt.Columns(METRICS[name](), PICKED, "question")
    assert measure(metric, *batch) == expected(name, *batch)
    assert float(pickle.loads(pickle.dumps(metric)).result()) == expected(name, *batch)


@each_mode
@pytest.mark.floor
def test_inside_or_outside_a_breakdown(run, batch):
    outside = kt.Columns(kt.ByClass(top_1(), CLASSES), PICKED, "outside")
    inside = kt.ByClass(kt.Columns(top_1(), PICKED, "inside"), CLASSES)
    for metric in (outside, inside):
        assert run(metric, *batch) == expected("by_class", *batch)
        assert metric.breakdown().support.sum() == near(batch[2][4:].sum())


@pytest.mark.any_backend
def test_classes_on_another_axis(batch):
    votes, scores, weights = batch
    images = [np.moveaxis(x.reshape(4, 6, 9), -1, 1) for x in (votes, scores)]
    metric = kt.Columns(kt.BrierScore(axis=1), PICKED, "question")
    assert measure(metric, *images, weights.reshape(4, 6)) == expected("brier", *batch)


@pytest.mark.any_backend
def test_groups_and_options_refer_to_the_question():
    votes = [[1, 0, 9, 0, 0], [0, 1, 0, 9, 0], [0, 1, 0, 0, 9]]
    scores = [[0.5, 0.5, 0.1, 0.8, 0.1]] * 3
    ignoring = kt.Columns(kt.TopKCategoricalAccuracy(1, ignore_class=0), [2, 3, 4], "q")
    assert measure(ignoring, votes, scores) == 0.5
    by_site = kt.Columns(kt.ByGroup(top_1(), 2), [2, 3, 4], "q")
    by_site.update_state(votes, scores, groups=[0, 1, 0])
    assert by_site.breakdown().values.tolist() == [0, 1]
    named = kt.ByClass(top_1(), 3, class_names=["a", "b", "c"], log_groups=True)
    logs = kt.evaluate([kt.Columns(named, range(2, 5), "q")], votes, scores)
    assert logs == close({"q": 1 / 3, "q_a": 0, "q_b": 1, "q_c": 0})


@pytest.mark.any_backend
@each_way
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_a_perfect_model_of_two_questions_scores_1(rng, way, form):
    shares = np.hstack([rng.dirichlet(np.ones(3), 50), rng.dirichlet(np.ones(2), 50)])
    votes = shares * [30, 30, 30, 10, 10]
    for columns in (range(3), range(3, 5)):
        assert way(form(votes), form(shares), kt.Columns(top_1(), columns, "q")) == 1
        assert way(form(votes), form(shares), kt.Columns(kt.KLDivergence(), columns, "q")) == close(
            0
        )


@pytest.mark.any_backend
def test_questions_share_one_pass_without_mixing(rng):
    votes, scores = tied_counts(rng, 30, 6) + 1, tied_counts(rng, 30, 6) + 1
    metrics = [top_1(), *(make() for make in COLUMNS_METRICS.values())]
    alone = {metric.name: measure(metric, votes, scores) for metric in metrics}
    assert kt.evaluate(metrics, votes, scores) == near(alone)


@pytest.mark.floor
def test_in_fit_and_in_a_saved_model(rng, tmp_path):
    votes, scores = tied_counts(rng, 64, 6) + 1, tied_counts(rng, 64, 6) + 1
    votes[:10, 3:] = 0
    right = {
        "first": ref.each_row(ref.brier, votes[:, :3], scores[:, :3]).mean(),
        "second": answer("by_class", votes[10:, 3:], scores[10:, 3:]),
    }
    model = identity_model(metrics=[make() for make in COLUMNS_METRICS.values()])
    history = model.fit(scores, votes, verbose=0).history
    assert {key: history[key][0] for key in right} == near(right)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    logs = loaded.evaluate(scores, votes, return_dict=True, verbose=0)
    assert {key: logs[key] for key in right} == near(right)
    assert [getattr(make(), "_direction", None) for make in COLUMNS_METRICS.values()] == [
        "down",
        "up",
    ]


@only_on("tensorflow")
def test_a_column_that_is_missing_at_run_time_fails():
    import tensorflow as tf

    metric = kt.Columns(top_1(), [1, 2, 3], "q")
    update = tf.function(metric.update_state, input_signature=[tf.TensorSpec([None, None])] * 2)
    update(tensor([[0.0, 1, 0, 0]]), tensor([[9.0, 3, 2, 1]]))
    assert float(metric.result()) == 1
    with pytest.raises(tf.errors.InvalidArgumentError):
        update(tf.ones((3, 3)), tf.ones((3, 3)))


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        *[
            (lambda columns=columns: kt.Columns(top_1(), columns, "q"), "positions")
            for columns in ([0], [0, 0], [-1, 0], ["a", "b"], [True, False], 3)
        ],
        (lambda: kt.Columns(kt.ByClass(top_1(), 5), [0, 1], "q"), "num_classes=2"),
        (lambda: kt.ByClass(kt.Columns(top_1(), [0, 1], "q"), 5), "num_classes=2"),
        (lambda: kt.Columns(kt.SparseTopKCategoricalAccuracy(), [0, 1], "q"), "only class ids"),
        (lambda: kt.Columns(kt.Binary(top_1()), [0, 1], "q"), "question of its own"),
        (lambda: kt.Binary(kt.Columns(top_1(), [0, 1], "q")), "question of its own"),
        (lambda: kt.Columns(keras.metrics.AUC(), [0, 1], "q"), "keras_topk metric"),
        (lambda: kt.Columns(top_1(), [0, 1], "q")([0, 1], np.eye(3)[:2]), "every class"),
        (lambda: kt.Columns(top_1(), [2, 3], "q")(np.eye(3), np.eye(3)), "columns 0 to 2"),
    ],
)
def test_what_is_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
