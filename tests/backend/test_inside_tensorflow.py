"""A metric inside someone's own TensorFlow program."""

from unittest import mock

import numpy as np
import pytest
from answers import answer
from helpers import BACKEND, CLASSES, METRICS, ON_GPU, measure, near, tied_counts

import keras_topk as kt
from keras_topk._scoring import scores as _scores

if BACKEND != "tensorflow":
    pytest.skip("for tensorflow", allow_module_level=True)

import tensorflow as tf

ANY_MATRIX, ANY_IDS = tf.TensorSpec((None, None)), tf.TensorSpec((None,), "int32")


@pytest.fixture
def batch(rng):
    return tied_counts(rng, 24, CLASSES), tied_counts(rng, 24, CLASSES)


def of_unknown_sizes(metric, xla, labels=ANY_MATRIX):
    return tf.function(metric.__call__, input_signature=[labels, ANY_MATRIX], jit_compile=xla)


# An eager call runs every other metric in a graph of unknown sizes too.
@pytest.mark.parametrize("xla", [False, True])
@pytest.mark.parametrize("name", ["by_class", "by_agreement", "reciprocal_rank", "row_mean"])
def test_sizes_unknown_while_tracing(batch, name, xla):
    votes, scores = batch
    step = of_unknown_sizes(metric := METRICS[name](), xla)
    assert float(step(votes, scores)) == near(answer(name, votes, scores))
    for labels in (votes[:1], votes[:, :1], votes.T):
        with pytest.raises(tf.errors.InvalidArgumentError):
            step(labels, scores)
    assert float(metric.result()) == near(answer(name, votes, scores))


@pytest.mark.parametrize("xla", [False, True])
def test_one_column_of_unknown_width_is_a_hit_only_as_a_lone_candidate(xla):
    step = of_unknown_sizes(kt.TopKCategoricalAccuracy(1), xla, ANY_IDS)
    assert float(step([0], [[1.0]])) == 1
    assert np.isnan(float(step([0, 0], [[0.5], [0.5]])))


@pytest.mark.parametrize("xla", [False, True])
def test_one_value_is_not_spread_over_an_unknown_number_of_rows(batch, xla):
    votes, scores = batch
    metric = kt.RowMean(lambda y_true, y_pred: y_pred[:1, 0])
    with pytest.raises(tf.errors.InvalidArgumentError):
        of_unknown_sizes(metric, xla)(votes, scores)
    assert metric.counts() == (0, 0, 0)
    with pytest.raises(tf.errors.InvalidArgumentError):
        of_unknown_sizes(kt.MeanAgreement(), xla, ANY_IDS)([0], scores)


@pytest.mark.floor
def test_no_gradient_flows_through_a_row_score(batch):
    votes, scores = map(tf.Variable, batch)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(scores) + tf.reduce_sum(kt.functional.brier_score(votes, scores))
    assert np.all(tape.gradient(loss, scores) == 1)


def test_autograph_has_nothing_to_warn_about_in_a_custom_step(batch, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_STRICT_CONVERSION", "1")  # which raises instead of warning

    def best_score(y_true, y_pred):
        if tf.reduce_min(y_pred) < 0:  # AutoGraph still converts a user's own function
            y_pred = -y_pred
        return tf.reduce_max(y_pred, axis=1)

    metrics = [kt.RowMean(best_score), METRICS["by_group"](), METRICS["by_class"]()]
    sigmoid, ndcg = kt.Binary(kt.BrierScore()), kt.NDCG(2)

    @tf.function
    def step(votes, scores):
        ids, product = tf.argmax(votes, 1)[:, None], kt.DotProduct(scores, tf.eye(CLASSES))
        for metric in metrics:
            metric.reset_state()
            metric.update_state(votes, product)
        sigmoid.update_state(votes[:, 0] > 0, tf.sigmoid(scores[:, 0]))
        ndcg.update_state(kt.Relevant(ids), kt.DotProduct(scores, scores, exclude=ids + 1))
        results = [metric.result() for metric in (*metrics, sigmoid, ndcg)]
        return results[0], kt.functional.brier_score(votes, scores, ignore_class=1)

    assert float(step(*map(tf.constant, batch))[0]) == near(batch[1].max(1).mean())


@pytest.fixture
def checked_numerics():
    # A graph traced earlier would go unchecked, and one traced now would stay checked.
    tf.config.run_functions_eagerly(True)
    tf.debugging.enable_check_numerics()
    yield
    tf.debugging.disable_check_numerics()
    tf.config.run_functions_eagerly(False)


@pytest.mark.usefixtures("checked_numerics")
@pytest.mark.parametrize("name", METRICS)
def test_valid_data_does_not_trip_check_numerics(batch, name):
    # One class leads every row, so most groups are empty.
    votes, scores = batch
    votes[:, 0], weights = 9, np.arange(24.0)
    for labels in [votes.argmax(1)] + [votes] * (name != "sparse_top_k"):
        expected = answer(name, labels, scores, weights)
        assert measure(METRICS[name](), labels, scores, weights) == near(expected)


@pytest.mark.usefixtures("checked_numerics")
def test_a_report_on_valid_data_does_not_trip_check_numerics(batch):
    votes, scores = (x[:21] for x in batch)
    report = kt.Report.from_predictions(votes, scores).to_dict()
    assert report["soft_top_2_accuracy"]["value"] == near(answer("soft_top_k", votes, scores))


@pytest.mark.floor
@pytest.mark.parametrize(
    ("shape", "has_xla"),
    [((32, 10), False), ((None, 10), False), ((4096, 10), True), ((None, 64, 64, 10), True)],
    ids=str,
)
def test_a_graph_holds_xla_only_where_a_batch_is_likely_to_be_large(shape, has_xla):
    specs = tf.TensorSpec(shape[:-1], "int32"), tf.TensorSpec(shape)
    step = tf.function(kt.TopKCategoricalAccuracy(1).update_state).get_concrete_function(*specs)
    functions = step.graph.as_graph_def().library.function
    assert any(x.attr["_XlaMustCompile"].b for x in functions) == (has_xla and not ON_GPU)


def counting_traces():
    """A trace of a top-k step asks for one rank."""
    rank = _scores.Scores.rank
    return mock.patch.object(_scores.Scores, "rank", autospec=True, side_effect=rank)


@pytest.mark.skipif(ON_GPU, reason="a GPU's graph holds the plain operations themselves")
def test_small_batches_of_any_size_share_one_trace():
    metric = kt.TopKCategoricalAccuracy(6, ties="optimistic")  # which no other test has traced
    with counting_traces() as tracing:
        for rows in (32, 8, None):
            specs = tf.TensorSpec((rows,), "int32"), tf.TensorSpec((rows, 10))
            tf.function(metric.update_state).get_concrete_function(*specs)
    assert tracing.call_count == 1


def test_an_eager_loop_over_ever_new_widths_stops_making_programs():
    metric = kt.TopKCategoricalAccuracy(7, ties="optimistic")  # which no other test has traced

    def traces_for(widths):
        with counting_traces() as tracing:
            for width in widths:
                metric.update_state(np.zeros(64, "int32"), np.zeros((64, width), "float32"))
        return tracing.call_count

    assert traces_for(range(500, 530)) == 1
    assert 0 < traces_for(range(500, 530)) < 10  # a few widths that recur are worth compiling
    assert traces_for([*range(500, 560)] * 2) == 0
    assert metric.counts() == (64 * 180, 64 * 180, 0)
