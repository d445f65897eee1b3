"""Writes what this release stores into a new folder, which every later release must open.

Run it from `tests`, as `python -m stored.make`.
"""

import json
import pickle
from pathlib import Path

import keras
import numpy as np
from helpers import BINARY_METRICS, CLASSES, COLUMNS_METRICS, METRICS, tied_counts

import keras_topk

folder = Path(__file__).with_name(keras_topk.__version__)
folder.mkdir()  # an earlier release's files are never rewritten

rng = np.random.default_rng(0)
ids, votes = rng.integers(0, CLASSES, 12), tied_counts(rng, 12, CLASSES)
scores = tied_counts(rng, 12, CLASSES)

metrics, expected = {}, {}
for name, make in METRICS.items():
    metrics[name] = metric = make(ignore_class=5)
    labels = ids if name == "sparse_top_k" else votes
    metric.update_state(labels, scores)
    expected[name] = {
        "config": keras.saving.serialize_keras_object(metric),
        "labels": labels.tolist(),
        "result": float(metric.result()),
    }
(folder / "metrics.pickle").write_bytes(pickle.dumps(metrics))

model = keras.Sequential([keras.Input((CLASSES,)), keras.layers.PReLU()])
compiled = [make(ignore_class=5) for make in METRICS.values()]
# On torch, Keras saves its commoner optimizers in a form that needs torch to load.
model.compile("lamb", "sparse_categorical_crossentropy", metrics=compiled, jit_compile=False)
logs = model.evaluate(scores, ids, return_dict=True, verbose=0)
del logs["loss"]  # Keras's own, and not the same on every backend
model.optimizer.build(model.trainable_variables)
model.save(folder / "model.keras")

record = {"ids": ids.tolist(), "scores": scores.tolist(), "logs": logs, "metrics": expected}
(folder / "expected.json").write_text(json.dumps(record) + "\n")

# Sigmoid models take other shapes, so they have a model of their own.
yes, outputs = votes.clip(0, 1), scores / 4
binary = {name: make() for name, make in BINARY_METRICS.items()}
results = {name: float(metric(yes, outputs)) for name, metric in binary.items()}
(folder / "binary.pickle").write_bytes(
    pickle.dumps((binary, results, yes.tolist(), outputs.tolist()))
)
model.compile(
    "lamb", "mse", metrics=[make() for make in BINARY_METRICS.values()], jit_compile=False
)
model.optimizer.build(model.trainable_variables)
model.save(folder / "binary.keras")

# `Columns` needs a dense label, which may be missing.
votes[0] = np.nan
scores += 1  # so that no question has only zeros
questions = {name: make(ignore_class=np.nan) for name, make in COLUMNS_METRICS.items()}
results = {name: float(metric(votes, scores)) for name, metric in questions.items()}
(folder / "columns.pickle").write_bytes(
    pickle.dumps((questions, results, votes.tolist(), scores.tolist()))
)
compiled = [make(ignore_class=np.nan) for make in COLUMNS_METRICS.values()]
model.compile("lamb", "mse", metrics=compiled, jit_compile=False)
model.optimizer.build(model.trainable_variables)
model.save(folder / "columns.keras")
