"""Data and metrics for the distributed runs, each of which needs a process of its own."""

import json

import keras
import numpy as np

import keras_topk as kt

# Wide enough that a replica's share of a batch reaches the tuned kernels.
ROWS, CLASSES = 33, 4100


def make_data():
    rng = np.random.default_rng(0)
    scores = rng.random((ROWS, CLASSES), dtype="float32")
    votes = np.zeros_like(scores)
    for row in range(ROWS):
        contenders = rng.choice(np.arange(0, CLASSES, 400), 6, replace=False)
        scores[row, contenders] = rng.choice([50, 500, 500], 6)
        votes[row, contenders[:4]] = rng.integers(1, 4, 4)
    return scores, votes, rng.random(ROWS, dtype="float32")


def make_metrics():
    """Few, since each is traced anew for every replica."""
    return [
        kt.ByClass(kt.SoftTopKAccuracy(), CLASSES),
        kt.ByMargin(kt.TopKCategoricalAccuracy(2), 2, log_groups=True),
        kt.RecallAtK(3),
    ]


def half(y_true, y_pred):
    return keras.ops.cast(y_pred[:, 1] > 0.5, "int32")


def make_more_metrics():
    """With those above, every kind of sum, of result and of user's function."""
    return [
        *make_metrics(),
        kt.CalibrationError(),
        kt.ByGroup(kt.Perplexity(), 2, fn=half),
        kt.RowMean(kt.functional.cross_entropy),
    ]


def make_model():
    """Returns its input, and does not learn."""
    inputs = keras.Input((CLASSES,))
    model = keras.Model(inputs, keras.layers.PReLU()(inputs))
    model.compile(keras.optimizers.SGD(0.0), "mse", weighted_metrics=make_more_metrics())
    return model


def retrieval_logs(place=lambda x: x):
    """`place` puts the queries on the devices."""
    rng = np.random.default_rng(0)
    queries, items = (rng.standard_normal((n, 4), "float32") for n in (48, CLASSES))
    best = np.argsort(-queries @ items.T)[:, :9]
    scores = kt.DotProduct(place(queries), items, exclude=best[:, :2])
    metrics = [kt.NDCG(5), kt.RecallAtK(5), kt.MeanReciprocalRank()]
    return kt.evaluate(metrics, kt.Relevant(best[:, 3::2]), scores)


def report_logs(model):
    scores, votes, _ = make_data()
    probabilities = scores / scores.sum(1, keepdims=True)
    report = kt.Report.from_model(
        model, probabilities[:32], votes[:32], batch_size=16, verbose=False
    ).to_dict()
    return {key: report[key]["value"] for key in ("top_1_accuracy", "brier_score")}


def as_logs(metrics, results=None):
    logs = {}
    for metric, result in zip(metrics, results or [m.result() for m in metrics], strict=True):
        logs |= result if isinstance(result, dict) else {metric.name: result}
    return {key: float(value) for key, value in logs.items()}


def last_epoch(history):
    return {key: values[-1] for key, values in history.history.items()}


def announce(setup, logs):
    print("RESULT", json.dumps([setup, logs]), flush=True)
