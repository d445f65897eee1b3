"""The benchmark's tables for `compare` with metrics that are no mean of rows."""

import keras
import numpy as np
import timing
from scipy.special import softmax
from timing import BACKEND, NAME, rounded

import keras_topk as kt

RUNS = 600


def equal_models(rng, rows, classes, skew=0):
    """Labels, and two models' probabilities. A class's frequency is 1 / its rank ** skew."""
    frequencies = np.arange(1.0, classes + 1) ** -skew
    labels = rng.choice(classes, rows, p=frequencies / frequencies.sum())
    logits = rng.standard_normal((2, rows, classes), "float32")
    logits[:, np.arange(rows), labels] += 1.5
    return labels, dict(zip("ab", softmax(logits, -1), strict=True))


def comparison(rows, by_f1=True):
    labels, models = equal_models(np.random.default_rng(0), rows, 10)
    metrics = [keras.metrics.F1Score(average="macro")] if by_f1 else None
    return lambda: kt.compare(labels, models, metrics=metrics)


def any_metric(seconds):
    calls = {"defaults": comparison(10**6, by_f1=False), "f1": comparison(10**6)}
    ms = timing.medians(calls, seconds, 2)
    row = {"Backend": NAME, "Default metrics": rounded(ms["defaults"])}
    row["F1"] = timing.against(ms["f1"], ms["defaults"])
    memory = [timing.extra_megabytes(comparison, [1000], [rows]) for rows in (10**6, 4 * 10**6)]
    yield row | {"Memory; with 4 x the rows": "; ".join(f"{x:.0f} MB" for x in memory)}


def false_verdicts(seconds):
    """How often two equal models are called different. It is the same on every backend."""
    if BACKEND != "torch":
        return
    for rows, classes, skew in [(32, 3, 0), (64, 20, 0), (200, 10, 2), (3000, 3, 0)]:
        metrics = [
            keras.metrics.F1Score(average="macro", name="F1"),
            kt.ByClass(kt.TopKCategoricalAccuracy(1), classes, name="balanced"),
            keras.metrics.MeanIoU(classes, sparse_y_pred=False, name="IoU"),
            keras.metrics.AUC(name="AUC"),
        ]
        rng, p_values = np.random.default_rng(0), []
        for _ in range(RUNS):
            table = kt.compare(*equal_models(rng, rows, classes, skew), metrics=metrics).to_frame()
            p_values.append(table.p_value[table.model == "b"])
        rates = np.less(p_values, 0.05).mean(0)
        case = f"{rows} rows, {classes} {'skewed ' * bool(skew)}classes"
        yield {"Case": case} | {x.name: f"{y:.1%}" for x, y in zip(metrics, rates, strict=True)}
