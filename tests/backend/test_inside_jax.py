"""A metric inside someone's own JAX program changes nothing around it."""

import re

import numpy as np
import pytest
import reference
from answers import answer
from helpers import BACKEND, CLASSES, METRICS, close, measure, near, tied_counts

import keras_topk as kt

if BACKEND != "jax":
    pytest.skip("for jax", allow_module_level=True)

import jax
import jax.numpy as jnp


@pytest.fixture
def batch(rng):
    return tied_counts(rng, 24, CLASSES), tied_counts(rng, 24, CLASSES)


def result_of(metric, *batch):
    state = metric.stateless_update_state(metric.stateless_reset_state(), *batch)
    return metric.stateless_result(state)


def every_result(votes, ids, scores, weights):
    return [
        result_of(make(), labels, scores, weights)
        for name, make in METRICS.items()
        for labels in ([ids] if name == "sparse_top_k" else [votes, ids])
    ]


def specs(rows):
    matrix, column = (
        jax.ShapeDtypeStruct(shape, "float32") for shape in [(rows, CLASSES), (rows,)]
    )
    return matrix, jax.ShapeDtypeStruct((rows,), "int32"), matrix, column


@pytest.mark.floor
def test_vmap_of_jit(batch):
    votes, scores = (x.reshape(2, 12, CLASSES) for x in batch)
    metric = METRICS["by_class"]()
    results = jax.vmap(jax.jit(lambda *batch: result_of(metric, *batch)))(votes, scores)
    assert results == near([answer("by_class", *half) for half in zip(votes, scores, strict=True)])


@pytest.mark.floor
@pytest.mark.parametrize("form", ["float64 one-hot", "int64 ids"])
def test_a_numpy_label_that_the_loss_closes_over_too(batch, form):
    ids, scores = batch[0].argmax(1), batch[1]
    labels, metric = ids if "ids" in form else np.eye(CLASSES)[ids], METRICS["top_k"]()

    def step(scores):
        picked = scores[jnp.arange(24), labels] if "ids" in form else labels * scores
        return jnp.sum(picked), result_of(metric, labels, scores)

    lowered = jax.jit(step).lower(scores)
    assert not re.search(r"[<x][fi]64>", lowered.as_text())
    expected = scores[range(24), ids].sum(), answer("top_k", ids, scores)
    assert lowered.compile()(scores) == near(expected)


@pytest.mark.floor
def test_grad_and_scan_pass_by(batch):
    (votes, scores), metric = batch, METRICS["brier"]()

    def loss(scores, state):
        state = metric.stateless_update_state(state, votes.astype("float64"), scores, np.arange(24))
        return scores.sum() + metric.stateless_result(state), state

    def step(state, scores):
        return jax.grad(loss, has_aux=True)(scores, state)[::-1]

    state, gradients = jax.lax.scan(step, metric.stateless_reset_state(), np.stack([scores] * 2))
    assert float(metric.stateless_result(state)) == near(answer("brier", *batch, np.arange(24)))
    assert (gradients == 1).all()


def test_an_eager_call_on_64_bit_input_leaves_the_switch_alone():
    assert measure(kt.TopKCategoricalAccuracy(1), [1], np.array([[1.0, 1.0 + 1e-12]])) == 1
    assert jnp.asarray(np.ones(1)).dtype == "float32"


@pytest.mark.parametrize("labels", [[0, 1], np.eye(2)], ids=["a list", "float64"])
def test_a_tpu_is_asked_for_no_64_bits(monkeypatch, labels):
    lowered, jit = [], jax.jit

    def jit_and_lower_for_a_tpu(function):
        def call(*args):
            lowered.append(jit(function).trace(*args).lower(lowering_platforms=("tpu",)).as_text())
            return jit(function)(*args)

        return call

    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    monkeypatch.setattr(jax, "jit", jit_and_lower_for_a_tpu)
    metric = kt.TopKCategoricalAccuracy(1, ignore_class=-55)  # which no other test has compiled
    assert measure(metric, labels, [[0.9, 0.1], [0.8, 0.2]]) == 0.5
    assert lowered
    assert not re.search(r"[<x][fi]64>", "".join(lowered))


def test_a_step_lowers_to_the_same_program_each_time():
    # Otherwise JAX's persistent cache of programs would never hit.
    def lowered(unused_id):
        metric = kt.SoftTopKAccuracy(ignore_class=unused_id)  # which makes it trace anew
        wide = jax.ShapeDtypeStruct((1024, 32_000), "float32")
        return jax.jit(lambda *batch: result_of(metric, *batch)).lower(wide, wide).as_text()

    assert lowered(2**31 - 1) == lowered(2**31)


def test_every_metric_exports_with_a_symbolic_batch_strict_types_and_no_64_bits():
    (rows,) = jax.export.symbolic_shape("rows")
    with jax.numpy_dtype_promotion("strict"):
        exported = jax.export.export(jax.jit(every_result))(*specs(rows))
    assert {str(x) for x in exported.out_avals} == {"float32[]"}
    assert not re.search(r"\b[fiu]64\b", str(jax.make_jaxpr(every_result)(*specs(24))))


def test_an_exported_step_takes_any_batch(batch):
    matrix = specs(*jax.export.symbolic_shape("rows"))[0]
    step = jax.jit(lambda *batch: result_of(METRICS["by_class"](), *batch))
    exported = jax.export.export(step)(matrix, matrix)
    for part in (batch, [x[:5] for x in batch]):
        assert float(exported.call(*part)) == near(answer("by_class", *part))


# JAX checks only what leaves a compiled step, so the kinds of result matter and the formulas don't.
@pytest.mark.parametrize("name", ["perplexity", "calibration", "row_mean", "by_class", "by_group"])
def test_valid_data_does_not_trip_debug_nans(rng, name):
    # One class leads every row, so most groups are empty.
    labels = np.zeros(24, "int32")
    batch = labels, tied_counts(rng, 24, CLASSES), np.arange(24, dtype="float32")
    with jax.debug_nans(True):
        assert measure(METRICS[name](), *batch) == near(answer(name, *batch))


def test_a_report_on_valid_data_does_not_trip_debug_nans(batch):
    votes, scores = (x[:21] for x in batch)
    with jax.debug_nans(True):
        report = kt.Report.from_predictions(votes, scores).to_dict()
    expected = reference.each_row(reference.top_k, votes, scores, k=1).mean()
    assert report["top_1_accuracy"]["value"] == close(expected)


def test_many_metrics_over_many_lengths_compile_only_once(caplog):
    metrics = [kt.SparseTopKCategoricalAccuracy(k, from_sorted_ids=True) for k in range(1, 6)]

    def programs_compiled_in_an_epoch():
        caplog.clear()
        with jax.log_compiles(True):
            for rows in range(1, 14):
                for metric in metrics:
                    metric.update_state(np.zeros(rows, "int32"), np.zeros((rows, 5), "int32"))
        return sum(message.startswith("Compiling") for message in caplog.messages)

    assert programs_compiled_in_an_epoch() >= 65
    assert programs_compiled_in_an_epoch() == 0
