"""What every metric and breakdown must do."""

import copy
import json
import pickle

import keras
import numpy as np
import pytest
from answers import answer
from helpers import (
    BACKEND,
    CLASSES,
    ITEM_METRICS,
    METRICS,
    measure,
    measure_compiled,
    near,
    only_on,
    tensor,
    tied_counts,
)

import keras_topk as kt

ROWS = 24
FORMS = [(n, f) for n in METRICS for f in ("votes", "ids") if (n, f) != ("sparse_top_k", "votes")]
# Each new shape costs TensorFlow and JAX a program, so there a few metrics test the shared code.
FEW = [("by_class", "votes"), ("calibration", "ids"), ("row_mean", "ids")]
every = pytest.mark.parametrize(("name", "form"), FORMS)
some = pytest.mark.parametrize(("name", "form"), FORMS if BACKEND == "torch" else FEW)


@pytest.fixture
def batch(form, rng):
    votes = tied_counts(rng, ROWS, CLASSES)
    labels = votes if form == "votes" else rng.integers(0, CLASSES, ROWS).astype("int32")
    return labels, tied_counts(rng, ROWS, CLASSES), rng.random(ROWS, dtype="float32")


@pytest.mark.any_backend
def test_every_public_metric_is_in_the_harness():
    classes = {getattr(kt, name) for name in kt.__all__}
    metrics = {c for c in classes if isinstance(c, type) and issubclass(c, keras.metrics.Metric)}
    assert metrics == {type(make()) for make in METRICS.values()} | {kt.Binary, kt.Columns}


@every
def test_equals_the_reference(name, batch):
    assert measure(METRICS[name](), *batch) == near(answer(name, *batch))


@only_on("tensorflow", "torch")  # on JAX, the test above is compiled too
@pytest.mark.parametrize("form", ["votes", "ids"])
@pytest.mark.parametrize(
    "name", [*(n for n in METRICS if "by_" in n), "calibration", "calibrated", "row_mean"]
)
def test_what_no_row_function_covers_equals_the_reference_when_compiled(name, batch):
    assert measure_compiled(METRICS[name](), *batch) == near(answer(name, *batch))


@every
def test_a_row_of_weight_0_may_hold_anything(name, batch):
    expected = answer(name, *(x[2:] for x in batch))
    labels, scores, weights = batch
    labels[0], scores[1], weights[:2] = -1, np.nan, 0
    assert measure(METRICS[name](), *batch) == near(expected)


@every
def test_an_invalid_row_gives_nan_until_reset(name, batch):
    metric, broken = METRICS[name](), batch[0].copy()
    broken[3] = -1
    metric.update_state(broken, *batch[1:])
    assert np.isnan(measure(metric, *batch))
    metric.reset_state()
    assert measure(metric, *batch) == near(answer(name, *batch))


@every
def test_merged_pickled_and_copied_shards_equal_one_pass(name, batch):
    labels, scores, weights = batch
    shards = [METRICS[name](name=f"shard_{i}") for i in range(3)]
    for shard, rows in zip(shards, [range(8), range(0), range(8, ROWS)], strict=True):
        shard.update_state(labels, scores, weights * np.isin(range(ROWS), rows))
    merged = copy.deepcopy(shards[0])
    merged.merge_state(pickle.loads(pickle.dumps(shard)) for shard in shards[1:])
    assert float(merged.result()) == near(answer(name, *batch))
    assert float(shards[0].result()) == near(answer(name, *(x[:8] for x in batch)))


@pytest.mark.floor
@some
def test_any_split_into_batches_gives_the_same_result(name, batch):
    metric = METRICS[name]()
    for rows in [slice(0, 12), slice(12, 12), slice(12, ROWS)]:
        metric.update_state(*(x[rows] for x in batch))
    assert float(metric.result()) == near(answer(name, *batch))


@pytest.mark.floor
@some
def test_masked_rows_are_skipped(name, batch):
    expected = answer(name, *(x[5:] for x in batch))
    labels, scores, weights = batch
    scores[:5] = 0
    masked = keras.layers.Masking()(tensor(scores))
    assert measure(METRICS[name](), labels, masked, weights) == near(expected)


@pytest.mark.any_backend
@every
def test_config_round_trip(name, batch):
    metric = METRICS[name](ignore_class=np.array([4, 1]), name="mine", dtype="float16")
    stored = json.loads(json.dumps(keras.saving.serialize_keras_object(metric)))
    loaded = keras.metrics.get(stored)
    assert type(loaded) is type(metric)
    assert loaded.get_config() == metric.get_config()
    labels = batch[0] if batch[0].ndim == 2 else np.eye(CLASSES)[batch[0]]
    kept = (labels == labels.max(1, keepdims=True))[:, [0, 2, 3, 5]].any(1)
    if name in ITEM_METRICS:  # to these, an ignored class is only not relevant
        labels = labels * [1, 0, 1, 1, 0, 1]
        kept = labels.any(1)
    expected = answer(name, *(x[kept] for x in (labels, *batch[1:])))
    assert measure(loaded, *batch) == pytest.approx(expected, rel=1e-3)


@some
def test_classes_may_be_on_any_axis(name, batch):
    def as_images(x):
        return x.reshape(2, 3, 4) if x.ndim == 1 else np.moveaxis(x.reshape(2, 3, 4, -1), -1, 1)

    metric, images = METRICS[name](axis=1), [as_images(x) for x in batch]
    if name == "by_group":  # whose own function reads the last axis
        metric.update_state(*images, groups=as_images(np.minimum((batch[1] > 2).sum(1), 2)))
    else:
        metric.update_state(*images)
    assert float(metric.result()) == near(answer(name, *batch))


@pytest.mark.any_backend
@every
def test_the_value_lies_in_the_range_that_the_formula_declares(name, batch):
    metric = METRICS[name]()
    low, high = metric._update.scorer.traits.range
    assert low <= measure(metric, *batch) <= high
