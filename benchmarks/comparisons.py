"""The benchmark's table for `compare` with a metric that is not a mean of row scores."""

import keras
import numpy as np
import timing
from scipy.special import softmax
from timing import NAME, rounded

import keras_topk as kt


def equal_models(rng, rows, classes):
    """Labels, and two models' probabilities."""
    labels = rng.integers(0, classes, rows)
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
