"""The metrics inside `fit`, `evaluate`, callbacks and saved models."""

import keras
import numpy as np
import pandas as pd
import pytest
import reference
from helpers import (
    BACKEND,
    CLASSES,
    METRICS,
    close,
    measure,
    numbers,
    only_on,
    skip_torch_before_keras,
    tied_counts,
)

import keras_topk as kt

ROWS = 24


def all_metrics():
    return [make() for name, make in METRICS.items() if name != "sparse_top_k"]


def core_metrics():
    top_k = kt.TopKCategoricalAccuracy(2)
    return [top_k, kt.SoftTopKAccuracy(), kt.MeanAgreement(), kt.ByClass(top_k, CLASSES)]


def passthrough(x, dtype=None, name=None):
    """A trainable layer that returns its input, so that the logs can be predicted."""
    layer = keras.layers.Dense(CLASSES, use_bias=False, kernel_initializer="identity", dtype=dtype)
    layer.name = name or layer.name
    return layer(x)


def frozen_model(shape=(CLASSES,), dtype=None, mask=False, **options):
    if options.get("jit_compile") is True:
        skip_torch_before_keras(12, "`jit_compile`")
    if "steps_per_execution" in options:
        skip_torch_before_keras(16, "`steps_per_execution`")
    x = keras.Input(shape)
    model = keras.Model(x, passthrough(keras.layers.Masking()(x) if mask else x, dtype))
    model.compile(keras.optimizers.SGD(0.0), lambda y, p: keras.ops.mean(p, axis=-1), **options)
    return model


def eager_logs(metrics, *batch, prefix=""):
    return {prefix + metric.name: measure(metric, *batch) for metric in metrics}


def assert_logs(logs, expected):
    assert {key: float(np.ravel(logs[key])[-1]) for key in expected} == close(expected)


@pytest.fixture
def data(rng):
    return tied_counts(rng, ROWS, CLASSES), tied_counts(rng, ROWS, CLASSES)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        # Every metric runs in one of the two modes. The harness compares eager with compiled.
        (all_metrics if BACKEND == "torch" else core_metrics, {"jit_compile": False}),
        (core_metrics if BACKEND == "torch" else all_metrics, {"jit_compile": True}),
        (core_metrics, {"steps_per_execution": 2}),
        (core_metrics, {"run_eagerly": True}),
        (core_metrics, {"dtype": "mixed_float16"}),
        (core_metrics, {"dtype": "mixed_bfloat16"}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_fit_and_evaluate_log_the_eager_figures(data, make, options):
    scores, votes = data
    model = frozen_model(metrics=make(), **options)
    validation = scores[:8], votes[8:16]
    history = model.fit(scores, votes, 8, 2, validation_data=validation, verbose=0).history
    assert_logs(history, eager_logs(make(), votes, scores))
    assert_logs(history, eager_logs(make(), *validation[::-1], prefix="val_"))
    logs = model.evaluate(*validation, batch_size=8, return_dict=True, verbose=0)
    assert_logs(logs, eager_logs(make(), *validation[::-1]))


def test_only_weighted_metrics_get_the_weights(data, rng):
    (scores, votes), weights = data, rng.random(ROWS)
    model = frozen_model(metrics=core_metrics(), weighted_metrics=core_metrics())
    history = model.fit(scores, votes, sample_weight=weights, verbose=0).history
    assert_logs(history, eager_logs(core_metrics(), votes, scores))
    assert_logs(history, eager_logs(core_metrics(), votes, scores, weights, prefix="weighted_"))


def test_a_metric_and_its_breakdown_can_be_compiled_together(data):
    scores, votes = data
    history = frozen_model(metrics=core_metrics()).fit(scores, votes, verbose=0).history
    expected = reference.each_row(reference.top_k, votes, scores, k=2).mean()
    assert history["top_2_accuracy"] == close([expected])


def test_multi_output_keys_stay_apart(data):
    scores, votes = data
    labels = {"left": votes, "right": votes.argmax(1)}

    def metrics(output):
        top_1 = kt.TopKCategoricalAccuracy(1)
        return [top_1, kt.ByClass(top_1, CLASSES, name=f"{output}_recall", log_groups=True)]

    x = keras.Input((CLASSES,))
    model = keras.Model(x, {output: passthrough(x, name=output) for output in labels})
    model.compile(
        keras.optimizers.SGD(0.0),
        {"left": "mse", "right": "sparse_categorical_crossentropy"},
        metrics={output: metrics(output) for output in labels},
    )
    history = model.fit(scores, labels, verbose=0).history
    for output, label in labels.items():
        top_1, by_class = metrics(output)
        assert_logs(history, eager_logs([top_1], label, scores, prefix=f"{output}_"))
        assert_logs(history, numbers(by_class(label, scores)))


@pytest.fixture
def tracing_alone():
    """On torch, compiles without building C++, which is slow and comes after masks are read."""
    if BACKEND != "torch":
        yield
        return
    import torch

    with torch.compiler.set_stance(force_backend="aot_eager"):
        yield


@pytest.mark.usefixtures("tracing_alone")
@pytest.mark.parametrize("jit_compile", [False, True])
def test_masked_positions_are_skipped(rng, jit_compile):
    scores, ids = tied_counts(rng, 4, 5, CLASSES), rng.integers(0, CLASSES, (4, 5))
    scores[:2, 3:] = 0
    kept = scores.any(-1)
    metric = kt.TopKCategoricalAccuracy(2)
    model = frozen_model((5, CLASSES), mask=True, metrics=[metric], jit_compile=jit_compile)
    expected = eager_logs([kt.TopKCategoricalAccuracy(2)], ids[kept], scores[kept])
    assert_logs(model.evaluate(scores, ids, return_dict=True, verbose=0), expected)
    assert metric.counts().total == 16
    if BACKEND != "jax":  # Keras's JAX `fit` drops the mask
        assert_logs(model.fit(scores, ids, verbose=0).history, expected)


@pytest.mark.parametrize("jit_compile", [False, True] if BACKEND == "tensorflow" else ["auto"])
@pytest.mark.parametrize("form", ["ids", "votes"])
def test_tf_data_with_unknown_batch_and_sequence_lengths(rng, jit_compile, form):
    tf = pytest.importorskip("tensorflow")
    batches = []
    for shape in [(3, 4), (1, 1), (2, 2048)]:
        votes = tied_counts(rng, *shape, CLASSES)
        labels = votes if form == "votes" else votes.argmax(-1).astype("int32")
        weights = rng.random(shape, dtype="float32")
        batches.append((tied_counts(rng, *shape, CLASSES), labels, weights))
    specs = tuple(tf.TensorSpec((None, None, *x.shape[2:]), x.dtype) for x in batches[0])
    dataset = tf.data.Dataset.from_generator(lambda: batches, output_signature=specs)
    model = frozen_model((None, CLASSES), weighted_metrics=core_metrics(), jit_compile=jit_compile)
    history = model.fit(dataset.repeat(), steps_per_epoch=3, shuffle=False, verbose=0).history
    metrics = core_metrics()
    for scores, labels, weights in batches:
        expected = eager_logs(metrics, labels, scores, weights)
    assert_logs(history, expected)


@only_on("tensorflow")
@pytest.mark.parametrize("xla", [False, True])
def test_sizes_unknown_while_tracing(data, xla):
    import tensorflow as tf

    scores, votes = data
    specs = [tf.TensorSpec((None, None))] * 2
    for metric, eager in zip(all_metrics(), all_metrics(), strict=True):
        step = tf.function(metric.__call__, input_signature=specs, jit_compile=xla)
        assert float(step(votes, scores)) == close(measure(eager, votes, scores))
    for labels in (votes[:1], votes[:, :1], votes.T):
        with pytest.raises(tf.errors.InvalidArgumentError):
            step(labels, scores)
    assert float(metric.result()) == close(float(eager.result()))
    assert np.isnan(float(step(votes[:, :1] + 1, scores[:, :1] + 1)))


def test_logs_reach_the_progress_bar_csv_and_tensorboard(data, tmp_path, capsys):
    pytest.importorskip("tensorflow")  # Keras's TensorBoard callback writes through it
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorflow import make_ndarray

    scores, votes = data
    names = ["cat", "tabby cat", "café", "a/b", "e", "f"]
    by_class = kt.ByClass(kt.SoftTopKAccuracy(), CLASSES, class_names=names, log_groups=True)
    callbacks = [
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.TensorBoard(tmp_path, write_graph=False),
    ]
    model = frozen_model(metrics=[*core_metrics(), by_class])
    fitted = model.fit(*data, epochs=2, validation_data=(votes, scores), callbacks=callbacks)
    printed, table = capsys.readouterr().out, pd.read_csv(tmp_path / "log.csv")
    for prefix, folder, batch in [("", "train", (votes, scores)), ("val_", "validation", data)]:
        by_class.reset_state()
        expected = eager_logs(core_metrics(), *batch)
        expected |= numbers(by_class(*batch))
        events = EventAccumulator(str(tmp_path / folder)).Reload()
        for key, value in expected.items():
            board = [make_ndarray(event.tensor_proto) for event in events.Tensors(f"epoch_{key}")]
            for curve in (fitted.history[prefix + key], table[prefix + key], board):
                assert np.array(curve) == close([value, value])
            assert f" {prefix}{key}: " in printed


@pytest.mark.parametrize(
    ("make", "best_epoch"),
    [
        (lambda: kt.TopKCategoricalAccuracy(1), 1),
        (kt.JensenShannonDistance, 2),
        (lambda: kt.ByMargin(kt.DistributionOverlap(), log_groups=True), 1),
        (lambda: kt.ByClassCount(kt.AgreementError()), 2),
    ],
)
def test_callbacks_find_the_direction(data, tmp_path, make, best_epoch):
    metric = make()
    key = f"val_{metric.name}"
    curve = [0.5, 0.9, 0.1, 0.5]
    script = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda i, logs: logs.update({key: curve[i]})
    )
    callbacks = [
        keras.callbacks.EarlyStopping(key, patience=9),
        keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", key, save_best_only=True),
        keras.callbacks.ReduceLROnPlateau(key),
    ]
    frozen_model(metrics=[metric]).fit(*data, epochs=4, callbacks=[script, *callbacks], verbose=0)
    assert [callback.best for callback in callbacks] == [curve[best_epoch]] * 3


def test_agreement_needs_a_mode(data):
    model = frozen_model(metrics=[kt.MeanAgreement()])
    with pytest.raises(ValueError, match="mode='max'"):
        model.fit(*data, callbacks=[keras.callbacks.EarlyStopping("mean_agreement")], verbose=0)


def test_a_saved_model_keeps_every_metric(data, tmp_path):
    scores, votes = data
    model = frozen_model()
    model.compile("sgd", "mse", metrics=all_metrics())
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    logs = loaded.evaluate(scores, votes, return_dict=True, verbose=0)
    assert_logs(logs, eager_logs(all_metrics(), votes, scores))
