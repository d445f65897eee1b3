"""The metrics inside `fit`, `evaluate`, callbacks and saved models."""

import keras
import numpy as np
import pandas as pd
import pytest
import reference
from answers import answer
from helpers import (
    BACKEND,
    CLASSES,
    METRICS,
    close,
    near,
    numbers,
    only_on,
    skip_torch_before_keras,
    tied_counts,
)
from own_functions import label_score

import keras_topk as kt

ROWS = 24
ALL = [name for name in METRICS if name != "sparse_top_k"]  # which shares its log key with top_k
FEW = ["top_k", "by_class"]
OWN = ["row_mean", "by_group"]  # their functions run as part of the caller's program


def make(names):
    return [METRICS[name]() for name in names]


def passthrough(x, dtype=None, name=None):
    """A trainable layer that returns its input, so that the logs can be predicted."""
    layer = keras.layers.Dense(CLASSES, use_bias=False, kernel_initializer="identity", dtype=dtype)
    layer.name = name or layer.name
    return layer(x)


def mean_score(y_true, y_pred):
    """A loss for any form of label."""
    return keras.ops.mean(y_pred, axis=-1)


def frozen_model(shape=(CLASSES,), dtype=None, mask=False, **options):
    if options.get("jit_compile") is True:
        skip_torch_before_keras(12, "`jit_compile`")
    if "steps_per_execution" in options:
        skip_torch_before_keras(16, "`steps_per_execution`")
    x = keras.Input(shape)
    model = keras.Model(x, passthrough(keras.layers.Masking()(x) if mask else x, dtype))
    model.compile(keras.optimizers.SGD(0.0), mean_score, **options)
    return model


def right_logs(names, *batch, prefix=""):
    return {prefix + METRICS[name]().name: answer(name, *batch) for name in names}


def assert_logs(logs, expected):
    assert {key: float(np.ravel(logs[key])[-1]) for key in expected} == near(expected)


@pytest.fixture
def data(rng):
    return tied_counts(rng, ROWS, CLASSES), tied_counts(rng, ROWS, CLASSES)


@pytest.mark.floor
def test_fit_logs_every_metric(data, rng):
    (scores, votes), weights = data, rng.random(ROWS, dtype="float32")
    model = frozen_model(weighted_metrics=make(ALL), jit_compile=BACKEND != "torch")
    history = model.fit(scores, votes, 8, 2, sample_weight=weights, verbose=0).history
    assert_logs(history, right_logs(ALL, votes, scores, weights))


@pytest.mark.parametrize(
    "options",
    [
        {"jit_compile": BACKEND == "torch"},  # the mode that the test above leaves
        {"steps_per_execution": 2},
        {"run_eagerly": True},
        {"dtype": "mixed_float16"},
        {"dtype": "mixed_bfloat16"},
    ],
    ids=str,
)
def test_fit_in_any_mode(data, options):
    scores, votes = data
    names = ["by_class", *OWN]
    model = frozen_model(metrics=make(names), **options)
    history = model.fit(scores, votes, 8, 2, verbose=0).history
    assert_logs(history, right_logs(names, votes, scores))


def test_validation_and_evaluate_start_from_no_rows(data):
    scores, votes = data
    model, validation = frozen_model(metrics=make(FEW)), (scores[:8], votes[8:16])
    history = model.fit(scores, votes, 8, 2, validation_data=validation, verbose=0).history
    assert_logs(history, right_logs(FEW, votes, scores))
    assert_logs(history, right_logs(FEW, *validation[::-1], prefix="val_"))
    logs = model.evaluate(scores, votes, batch_size=8, return_dict=True, verbose=0)
    assert_logs(logs, right_logs(FEW, votes, scores))


def test_fit_with_ties_by_index_and_dense_labels(data):
    scores, votes = data
    metrics = [cls(2, ties="first") for cls in (kt.TopKCategoricalAccuracy, kt.SoftTopKAccuracy)]
    history = frozen_model(metrics=metrics).fit(scores, votes, verbose=0).history
    for metric, function in zip(metrics, (reference.top_k, reference.soft_top_k), strict=True):
        expected = reference.each_row(function, votes, scores, k=2, ties="first").mean()
        assert history[metric.name] == close([expected])


def test_a_keras_loss_by_class_leaves_out_padding(rng):
    shares, ids = rng.dirichlet(np.full(CLASSES, 5), (4, 6)), rng.integers(0, CLASSES, (4, 6))
    ids[:, 4:] = -100
    loss = kt.RowMean(keras.losses.sparse_categorical_crossentropy, "down", ignore_class=-100)
    model = frozen_model((6, CLASSES), metrics=[loss, kt.ByClass(loss, CLASSES)])
    history = model.fit(shares, ids, verbose=0).history
    losses = [-np.log(shares[ids == c][:, c]) for c in np.unique(ids[:, :4])]
    assert history[loss.name] == near([np.concatenate(losses).mean()])
    assert history[f"{loss.name}_by_class"] == near([np.mean([x.mean() for x in losses])])


@pytest.mark.any_backend
def test_only_weighted_metrics_get_the_weights(data, rng):
    (scores, votes), weights = data, rng.random(ROWS)
    model = frozen_model(metrics=make(FEW), weighted_metrics=make(FEW))
    history = model.fit(scores, votes, sample_weight=weights, verbose=0).history
    assert_logs(history, right_logs(FEW, votes, scores))
    assert_logs(history, right_logs(FEW, votes, scores, weights, prefix="weighted_"))


@pytest.mark.any_backend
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
        assert_logs(history, {f"{output}_top_1_accuracy": float(top_1(label, scores))})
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
    kept, names = scores.any(-1), ["calibration", *OWN]
    model = frozen_model((5, CLASSES), mask=True, metrics=make(names), jit_compile=jit_compile)
    logs = model.evaluate(scores, ids, return_dict=True, verbose=0)
    assert_logs(logs, right_logs(names, ids[kept], scores[kept]))


@only_on("tensorflow")
@pytest.mark.parametrize(("jit_compile", "form"), [(False, "votes"), (True, "ids")])
def test_tf_data_with_unknown_batch_and_sequence_lengths(rng, jit_compile, form):
    import tensorflow as tf

    batches, names = [], ["by_class", *OWN]
    for shape in [(3, 4), (1, 1), (2, 2048)]:
        votes = tied_counts(rng, *shape, CLASSES)
        labels = votes if form == "votes" else votes.argmax(-1).astype("int32")
        scores = rng.random((*shape, CLASSES), dtype="float32") * 3
        batches.append((scores, labels, rng.random(shape, dtype="float32")))
    specs = tuple(tf.TensorSpec((None, None, *x.shape[2:]), x.dtype) for x in batches[0])
    dataset = tf.data.Dataset.from_generator(lambda: batches, output_signature=specs)
    model = frozen_model((None, CLASSES), weighted_metrics=make(names), jit_compile=jit_compile)
    history = model.fit(dataset.repeat(), steps_per_epoch=3, shuffle=False, verbose=0).history
    scores, labels, weights = (
        np.concatenate([np.concatenate(x) for x in part]) for part in zip(*batches, strict=True)
    )
    assert_logs(history, right_logs(names, labels, scores, weights))


@only_on("tensorflow")  # Keras's TensorBoard callback writes through it
def test_logs_reach_the_progress_bar_csv_and_tensorboard(data, tmp_path, capsys):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorflow import make_ndarray

    scores, votes = data
    names = ["cat", "tabby cat", "café", "a/b", "e", "f"]
    by_class = kt.ByClass(kt.SoftTopKAccuracy(), CLASSES, class_names=names, log_groups=True)
    callbacks = [
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.TensorBoard(tmp_path, write_graph=False),
    ]
    model = frozen_model(metrics=[*make(["top_k"]), by_class])
    fitted = model.fit(*data, epochs=2, validation_data=(votes, scores), callbacks=callbacks)
    printed, table = capsys.readouterr().out, pd.read_csv(tmp_path / "log.csv")
    for prefix, folder, batch in [("", "train", (votes, scores)), ("val_", "validation", data)]:
        by_class.reset_state()
        expected = right_logs(["top_k"], *batch) | numbers(by_class(*batch))
        events = EventAccumulator(str(tmp_path / folder)).Reload()
        for key, value in expected.items():
            board = [make_ndarray(event.tensor_proto) for event in events.Tensors(f"epoch_{key}")]
            for curve in (fitted.history[prefix + key], table[prefix + key], board):
                assert np.array(curve) == close([value, value])
            assert f" {prefix}{key}: " in printed


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("new_metric", "best_epoch"),
    [
        (lambda: kt.TopKCategoricalAccuracy(1), 1),
        (kt.JensenShannonDistance, 2),
        (lambda: kt.ByMargin(kt.DistributionOverlap(), log_groups=True), 1),
        (lambda: kt.ByClassCount(kt.AgreementError()), 2),
        (kt.CalibrationError, 2),
        (lambda: kt.RowMean(label_score, "down"), 2),
    ],
)
def test_callbacks_find_the_direction(data, tmp_path, new_metric, best_epoch):
    metric = new_metric()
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


@pytest.mark.any_backend
def test_agreement_needs_a_mode(data):
    model = frozen_model(metrics=[kt.MeanAgreement()])
    with pytest.raises(ValueError, match="mode='max'"):
        model.fit(*data, callbacks=[keras.callbacks.EarlyStopping("mean_agreement")], verbose=0)


def saved_and_loaded(metrics, folder):
    model = frozen_model()
    model.compile("sgd", "mse", metrics=metrics)
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


def test_a_saved_model_keeps_its_metrics(data, tmp_path):
    (scores, votes), names = data, ALL if BACKEND == "torch" else OWN  # torch compiles nothing
    loaded = saved_and_loaded(make(names), tmp_path)
    logs = loaded.evaluate(scores, votes, return_dict=True, verbose=0)
    assert_logs(logs, right_logs(names, votes, scores))


def test_a_model_compiled_with_a_row_function_loads_again(data, tmp_path):
    scores, votes = data
    loaded = saved_and_loaded([kt.functional.brier_score], tmp_path)
    logs = loaded.evaluate(scores, votes, return_dict=True, verbose=0)
    assert_logs(logs, right_logs(["brier"], votes, scores))


ROW_FUNCTIONS = [
    name
    for name, x in vars(kt.functional).items()
    if getattr(x, "__module__", None) == "keras_topk.functional" and not name.startswith("_")
]


@pytest.mark.any_backend
@pytest.mark.parametrize("name", ROW_FUNCTIONS)
def test_keras_finds_every_row_function_by_its_saved_name(name):
    function = getattr(kt.functional, name)
    assert keras.metrics.get(keras.saving.serialize_keras_object(function)) is function
