"""What every metric and breakdown must do."""

import copy
import json
import pickle

import keras
import numpy as np
import pytest
from helpers import CLASSES, METRICS, close, measure, measure_compiled, tied_counts

import keras_topk as kt

ROWS = 24
FORMS = [(n, f) for n in METRICS for f in ("votes", "ids") if (n, f) != ("sparse_top_k", "votes")]


# At module scope, one case's tests run in a row and share its compiled steps.
@pytest.fixture(params=FORMS, ids="-".join, scope="module")
def case(request):
    (name, form), rng = request.param, np.random.default_rng(1)
    votes = tied_counts(rng, ROWS, CLASSES)
    labels = votes if form == "votes" else rng.integers(0, CLASSES, ROWS).astype("int32")
    return METRICS[name], labels, tied_counts(rng, ROWS, CLASSES)


def test_every_public_metric_is_in_the_harness():
    classes = {getattr(kt, name) for name in kt.__all__}
    metrics = {c for c in classes if isinstance(c, type) and issubclass(c, keras.metrics.Metric)}
    assert metrics == {type(make()) for make in METRICS.values()}


def test_any_split_into_batches_gives_the_same_result(case):
    make, labels, scores = case
    metric = make()
    for start, stop in [(0, 8), (8, 8), (8, ROWS)]:
        metric.update_state(labels[start:stop], scores[start:stop])
    assert float(metric.result()) == close(measure(make(), labels, scores))


def test_reordering_classes_changes_nothing(case, rng):
    make, labels, scores = case
    order = rng.permutation(CLASSES)
    moved = labels[:, order] if labels.ndim == 2 else np.argsort(order)[labels].astype("int32")
    assert measure(make(), moved, scores[:, order]) == close(measure(make(), labels, scores))


def test_a_weight_equals_repeating_the_row(case, rng):
    make, labels, scores = case
    weights = rng.multinomial(ROWS, np.ones(ROWS) / ROWS)
    repeated = np.repeat(labels, weights, 0), np.repeat(scores, weights, 0)
    weighted = measure(make(), labels, scores, weights.astype("float32"))
    assert weighted == close(measure(make(), *repeated))


def test_an_invalid_row_gives_nan_until_reset(case):
    make, labels, scores = case
    metric, broken = make(), labels.copy()
    broken[3] = -1
    metric.update_state(broken, scores)
    assert np.isnan(measure(metric, labels, scores))
    metric.reset_state()
    assert float(metric.result()) == close(float(make().result()))
    assert measure(metric, labels, scores) == measure(make(), labels, scores)


def test_config_round_trip(case):
    make, labels, scores = case
    metric = make(ignore_class=np.array([4, 1]), name="mine", dtype="float16")
    stored = json.loads(json.dumps(keras.saving.serialize_keras_object(metric)))
    loaded = keras.metrics.get(stored)
    assert type(loaded) is type(metric)
    assert loaded.get_config() == metric.get_config()
    assert measure(loaded, labels, scores) == measure(metric, labels, scores)


def test_eager_equals_compiled(case, rng):
    make, labels, scores = case
    weights = rng.random(ROWS).astype("float32")
    expected = measure(make(), labels, scores, weights)
    assert measure_compiled(make(), labels, scores, weights) == close(expected)


def test_classes_may_be_on_any_axis(case):
    make, labels, scores = case

    def as_images(x):
        return x.reshape(2, 3, 4) if x.ndim == 1 else np.moveaxis(x.reshape(2, 3, 4, -1), -1, 1)

    result = measure(make(axis=1), as_images(labels), as_images(scores))
    assert result == close(measure(make(), labels, scores))


def test_merged_pickled_and_copied_shards_equal_one_pass(case):
    make, labels, scores = case
    shards = [make(name=f"shard_{i}") for i in range(3)]
    for shard, rows in zip(shards, [slice(0, 8), slice(8, 8), slice(8, ROWS)], strict=True):
        shard.update_state(labels[rows], scores[rows])
    before = float(shards[0].result())
    merged = copy.deepcopy(shards[0])
    merged.merge_state(pickle.loads(pickle.dumps(shard)) for shard in shards[1:])
    assert float(merged.result()) == close(measure(make(), labels, scores))
    assert float(shards[0].result()) == before
