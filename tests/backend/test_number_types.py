"""Half precision and 64-bit types, in compiled code."""

import keras
import pytest
from answers import answer
from entry_points import IDS, ONE_HOT
from helpers import (
    BACKEND,
    CLASSES,
    METRICS,
    compiled,
    measure,
    near,
    only_on,
    run_python,
    tensor,
    tied_counts,
    to_numpy,
)

import keras_topk as kt


@only_on("jax", "tensorflow")
def test_half_precision_that_is_made_inside_the_compiled_step(rng):
    """XLA may keep the rounding for one reader of a matrix, and drop it for another."""
    votes = tied_counts(rng, 32, CLASSES) * rng.uniform(1, 1.002, (32, CLASSES)).astype("float32")
    scores = (tied_counts(rng, 32, CLASSES) + 1) * rng.uniform(1, 1.002, votes.shape)
    scores = scores.astype("float32")
    metrics = {name: make() for name, make in METRICS.items() if name != "sparse_top_k"}
    metrics["relevant"], ids = kt.RecallAtK(2), votes.argmax(1)

    def step(votes, scores):
        votes, scores = (keras.ops.cast(x * 1.0001, "bfloat16") for x in (votes, scores))
        results = {}
        for name, metric in metrics.items():
            label = kt.Relevant(ids[:, None]) if name == "relevant" else votes
            state = metric.stateless_update_state(metric.stateless_reset_state(), label, scores)
            results[name] = metric.stateless_result(state)
        return results

    results = compiled(step)(tensor(votes), tensor(scores))
    votes, scores = (
        to_numpy(tensor(x * 1.0001, "bfloat16")).astype(float) for x in (votes, scores)
    )
    assert float(results.pop("relevant")) == near(answer("recall", ids, scores))
    for name, result in results.items():
        assert float(result) == pytest.approx(answer(name, votes, scores), 1e-4), name


@only_on("jax", "torch")  # `test_devices.py` reads TensorFlow's graph instead
def test_sums_by_group_need_no_int64(monkeypatch):
    from keras_topk._backend import ops

    types, segment_sum = [], ops.segment_sum
    monkeypatch.setattr(ops, "has_float64", lambda device: False)  # as on Apple's GPUs
    monkeypatch.setattr(
        ops, "segment_sum", lambda x, *y: types.append(x.dtype) or segment_sum(x, *y)
    )
    assert measure(kt.ByGroup(kt.NDCG(4), 17, fn=lambda y, _: y), IDS, ONE_HOT) == 1
    assert types
    assert "64" not in str(types), BACKEND


@only_on("jax")
def test_explicit_x64_mode():
    if not hasattr(keras.config, "set_x64_mode"):
        pytest.skip("This Keras has no x64 mode")
    printed = run_python(
        "-c",
        "import keras, numpy as np; keras.config.set_x64_mode('explicit_x64')\n"
        "import jax, keras_topk as kt\n"
        "x = keras.ops.convert_to_tensor(np.array([[1, 1 + 1e-12, -1.]]), 'float64')\n"
        "for f in kt.functional.top_k_categorical_accuracy, kt.functional.ndcg:\n"
        "    print(x.dtype, jax.jit(lambda x: f(x, x, 1))(x[:, :2])[0], f([1], x, 1)[0])",
    )
    assert printed.split() == ["float64", "1.0", "1.0"] * 2
