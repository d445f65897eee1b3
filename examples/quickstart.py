"""Trains a small network on overlaid digits, and writes report.html and report.png.

Each image blends one, two or three of scikit-learn's digits. Its label is the mix: 100, 50/50,
66/33 or 33/33/33. Nothing is downloaded.
"""

import keras
import numpy as np
from sklearn.datasets import load_digits

import keras_topk

MIXES = np.array([[3, 0, 0], [1.5, 1.5, 0], [2, 1, 0], [1, 1, 1]]) / 3


def overlay(images, digits, count, rng):
    shares = MIXES[rng.integers(len(MIXES), size=count)]
    chosen = rng.permuted(np.tile(np.arange(10), (count, 1)), axis=1)[:, :3]
    picks = np.empty_like(chosen)
    for digit in range(10):
        picks[chosen == digit] = rng.choice(
            np.flatnonzero(digits == digit), np.sum(chosen == digit)
        )
    labels = np.zeros((count, 10))
    np.put_along_axis(labels, chosen, shares, axis=1)
    return np.einsum("ij,ijk->ik", shares, images[picks]), labels


keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
images, digits = load_digits(return_X_y=True)
x_train, y_train = overlay(images[:1400] / 16, digits[:1400], 12_800, rng)
x_test, y_test = overlay(images[1400:] / 16, digits[1400:], 2_048, rng)

model = keras.Sequential(
    [
        keras.Input((64,)),
        keras.layers.Dense(128, activation="relu"),
        keras.layers.Dense(10, activation="softmax"),
    ]
)
top_1 = keras_topk.TopKCategoricalAccuracy(k=1)
model.compile(
    keras.optimizers.Adam(3e-3),
    "categorical_crossentropy",
    metrics=[top_1, keras_topk.SoftTopKAccuracy(), keras_topk.MeanAgreement()],
)
history = model.fit(
    x_train, y_train, batch_size=128, epochs=8, validation_data=(x_test, y_test), verbose=2
)

report = keras_topk.Report.from_model(model, x_test, y_test, history=history, batch_size=512)
print(report)
report.save("report.png")
report.save("report.html")
print("\nWrote report.html and report.png")
