"""Trains three seeds each of two small networks, compares them, and writes table.tex.

The data are scikit-learn's digits, so nothing is downloaded.
"""

import keras
from sklearn.datasets import load_digits

import keras_topk

images, digits = load_digits(return_X_y=True)
x_train = images[:1200] / 16
y_train = digits[:1200]
x_test = images[1200:] / 16
y_test = digits[1200:]

# Keys of the form (name, seed) tell `compare` which runs belong to one model.
logits = {}
for name, width in [("narrow", 6), ("wide", 64)]:
    for seed in range(3):
        keras.utils.set_random_seed(seed)
        model = keras.Sequential([keras.layers.Dense(width, "relu"), keras.layers.Dense(10)])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(0.02), loss)
        model.fit(x_train, y_train, batch_size=200, epochs=8, verbose=0)
        logits[name, seed] = model(x_test)

metrics = [
    keras_topk.TopKCategoricalAccuracy(1),
    keras.metrics.F1Score(average="macro", name="macro_f1"),
    keras_topk.BrierScore(from_logits=True),
    keras_topk.CalibrationError(from_logits=True),
]
comparison = keras_topk.compare(y_test, logits, metrics=metrics, title="Hidden units: 6 or 64?")
print(comparison)
comparison.save("table.tex")
print("\nWrote table.tex")
