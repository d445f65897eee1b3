"""The benchmark's tables. Each is a generator of rows, a row being a dict of cells."""

import math
import sys
import time

import keras
import numpy as np
import timing
from keras import ops
from timing import BACKEND, MODES

import keras_topk as kt

LARGE, MEDIUM = (1024, 32000), (256, 1000)
COMPILED_MODES = [mode for mode in MODES if mode != "eager"] or MODES


def make_batch(rows, classes, scores="trained"):
    """Ids and logits. A trained model has the right class in its top 5 about nine times in ten."""
    rng = np.random.default_rng(0)
    ids = rng.integers(0, classes, rows).astype("int32")
    logits = rng.standard_normal((rows, classes), dtype="float32")
    if scores == "all equal":
        logits[:] = 0
    elif scores != "untrained":
        logits[np.arange(rows), ids] = math.sqrt(2 * math.log(classes)) + rng.normal(0.3, 1, rows)
    return ids, ops.cast(logits, "bfloat16" if scores == "bfloat16" else "float32")


def one_hot(ids, classes):
    labels = np.zeros((len(ids), classes), "float32")
    labels[np.arange(len(ids)), ids] = 1
    return labels


def cells(mode, shape):
    return {"Mode": f"{BACKEND} {mode}", "Size": f"{shape[0]} x {shape[1]}"}


def top_5_row(mode, shape, form, scores, seconds):
    ids, logits = make_batch(*shape, scores)
    labels = ops.convert_to_tensor(ids if form == "ids" else one_hot(ids, shape[1]))
    theirs = keras.metrics.SparseTopKCategoricalAccuracy
    if form != "ids":
        theirs = keras.metrics.TopKCategoricalAccuracy
    calls = {
        "Ours": timing.update(kt.TopKCategoricalAccuracy(5), mode, labels, logits),
        "Keras": timing.update(theirs(5), mode, labels, logits),
        "max": timing.call(lambda x: ops.max(x, axis=-1), mode, logits),
    }
    if BACKEND == "torch" and form == "ids":
        from torchmetrics.classification import MulticlassAccuracy

        other = MulticlassAccuracy(shape[1], top_k=5, average="micro", validate_args=False)
        calls["torchmetrics"] = timing.call(other.to(logits.device).update, mode, logits, labels)
    try:
        calls["Keras"]()
    except Exception as error:  # each backend has its own type for an unsupported dtype
        print(f"Keras's metric fails on {scores} scores: {type(error).__name__}", file=sys.stderr)
        del calls["Keras"]
    ms = timing.medians(calls, seconds)
    row = {**cells(mode, shape), "Labels": form, "Scores": scores, **ms}
    if "Keras" in ms:
        row["Keras / ours"] = ms["Keras"] / ms["Ours"]
    row["Ours / max"] = ms["Ours"] / ms["max"]
    if sys.platform == "linux" and shape[0] > MEDIUM[0]:
        for name in ("Ours", "Keras"):
            if name in calls:
                row[f"{name}, MB"] = round(timing.peak_megabytes(calls[name]))
    return row


def top_5(seconds):
    modes = MODES + ["graph, any batch size"] * (BACKEND == "tensorflow")
    for shape in [LARGE, (1000, 50257), MEDIUM, (32, 10)]:
        for form in ("ids", "one-hot"):
            for mode in modes:
                yield top_5_row(mode, shape, form, "trained", seconds)


def other_scores(seconds):
    for scores in ("untrained", "all equal", "bfloat16"):
        for mode in MODES:
            yield top_5_row(mode, LARGE, "ids", scores, seconds)


def obvious_soft_top_2(y_true, y_pred):
    guess = ops.cast(ops.argmax(y_pred, axis=-1), "int32")
    return ops.cast(ops.in_top_k(guess, y_true, 2), "float32")


def obvious_agreement(y_true, y_pred):
    shares = y_pred / ops.sum(y_pred, axis=-1, keepdims=True)
    return 1 + ops.sum(shares * ops.log(shares + 1e-12), axis=-1) / math.log(y_pred.shape[-1])


def soft(seconds):
    for shape in (LARGE, MEDIUM):
        ids, logits = make_batch(*shape)
        scores = ops.softmax(logits)
        blend = 0.7 * one_hot(ids, shape[1]) + 0.3 * one_hot(np.roll(ids, 1), shape[1])
        for metric, obvious, form, labels in [
            (kt.SoftTopKAccuracy, obvious_soft_top_2, "mixup", blend),
            (kt.MeanAgreement, obvious_agreement, "ids", ids),
            (kt.MeanAgreement, obvious_agreement, "mixup", blend),
        ]:
            for mode in COMPILED_MODES:
                batch = mode, ops.convert_to_tensor(labels), scores
                calls = {
                    "Ours": timing.update(metric(), *batch),
                    "Obvious": timing.update(keras.metrics.MeanMetricWrapper(obvious), *batch),
                }
                ms = timing.medians(calls, seconds)
                row = {**cells(mode, shape), "Metric": metric.__name__, "Labels": form, **ms}
                yield {**row, "Obvious / ours": ms["Obvious"] / ms["Ours"]}


def breakdowns(seconds):
    ids, logits = make_batch(*MEDIUM)
    top_k = kt.TopKCategoricalAccuracy(5)
    wrappers = [kt.ByAgreement(top_k), kt.ByMargin(top_k), kt.ByClassCount(top_k)]
    for mode in MODES:
        calls = {
            type(metric).__name__: timing.update(metric, mode, ops.convert_to_tensor(ids), logits)
            for metric in [top_k, kt.ByClass(top_k, MEDIUM[1]), *wrappers]
        }
        ms = timing.medians(calls, seconds)
        base = ms.pop("TopKCategoricalAccuracy")
        yield {**cells(mode, MEDIUM), "Top-5": base, **{f"{n} / top-5": ms[n] / base for n in ms}}


def scaling(seconds):
    shapes = {"Base": (512, 16000), "10x rows": (5120, 16000), "10x classes": (512, 160000)}
    batches = {name: make_batch(*shape) for name, shape in shapes.items()}
    for mode in MODES:
        calls = {
            name: timing.update(kt.TopKCategoricalAccuracy(5), mode, ops.array(ids), logits)
            for name, (ids, logits) in batches.items()
        }
        ms = timing.medians(calls, seconds)
        base = ms.pop("Base")
        yield {
            **cells(mode, shapes["Base"]),
            "Base": base,
            **{f"{n} / base": ms[n] / base for n in ms},
        }


def fit(seconds):
    steps, batch_size = 10, 128
    rng = np.random.default_rng(0)
    images = rng.random((steps * batch_size, 28, 28, 1), dtype="float32")
    labels = rng.dirichlet(np.full(10, 0.1), len(images)).astype("float32")

    def epoch(metrics):
        layers = keras.layers
        model = keras.Sequential([keras.Input(images.shape[1:])])
        for filters in (32, 64):
            model.add(layers.Conv2D(filters, 3, activation="relu"))
            model.add(layers.MaxPooling2D())
        model.add(layers.Flatten())
        model.add(layers.Dense(10, activation="softmax"))
        model.compile("adam", "categorical_crossentropy", metrics=metrics)
        return lambda: model.fit(images, labels, batch_size, verbose=0)

    calls = {
        "Our three": epoch(
            [kt.TopKCategoricalAccuracy(), kt.SoftTopKAccuracy(), kt.MeanAgreement()]
        ),
        "Keras's top-5": epoch([keras.metrics.TopKCategoricalAccuracy()]),
    }
    ms = {name: value / steps for name, value in timing.medians(calls, 30 * seconds).items()}
    extra = 100 * (ms["Our three"] / ms["Keras's top-5"] - 1)
    yield {"Backend": BACKEND, **ms, "Extra": f"{extra:+.1f}%"}


def report(seconds):
    rng = np.random.default_rng(0)
    scores = rng.dirichlet(np.full(10, 0.3), 1_000_000)
    votes, scores = rng.multinomial(20, scores), scores.astype("float32")

    def build(rows):
        return lambda: kt.Report.from_predictions(votes[:rows], scores[:rows])

    start = time.perf_counter()
    build(len(votes))()
    first = 1000 * (time.perf_counter() - start)
    ms = timing.medians({"100,000 rows": build(100_000), "1,000,000 rows": build(len(votes))}, 0, 3)
    ratio = ms["1,000,000 rows"] / ms["100,000 rows"]
    yield {"Backend": BACKEND, "1,000,000 rows, first call": first, **ms, "Ratio": ratio}


TABLES = {f.__name__: f for f in [top_5, other_scores, soft, breakdowns, scaling, fit, report]}
