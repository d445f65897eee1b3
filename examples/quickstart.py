"""Trains a small network on overlaid digits, and writes report.html and report.png.

Each image blends one, two or three of scikit-learn's digits. Its label gives each digit's share:
100, 50/50, 67/33 or 33/33/33 percent. Nothing is downloaded.
"""

import keras
import numpy as np
from sklearn.datasets import load_digits

import keras_topk

MIXES = np.array([[1, 0, 0], [1 / 2, 1 / 2, 0], [2 / 3, 1 / 3, 0], [1 / 3, 1 / 3, 1 / 3]])


def overlay(images, digits, count, rng):
    """Returns `count` blended images, and their labels: each digit's share of the blend."""
    images_of_digit = [images[digits == digit] for digit in range(10)]
    blends = np.zeros((count, 64))
    labels = np.zeros((count, 10))
    for row in range(count):
        three_digits = rng.permutation(10)[:3]
        for digit, share in zip(three_digits, rng.choice(MIXES), strict=True):
            blends[row] += share * rng.choice(images_of_digit[digit])
            labels[row, digit] = share
    return blends, labels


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
metrics = [
    keras_topk.TopKCategoricalAccuracy(k=1),  # is the predicted digit the strongest in the blend?
    keras_topk.SoftTopKAccuracy(k=2),  # is it one of the two strongest?
    keras_topk.MeanAgreement(),  # how confident is the model, from 0 to 1?
]
model.compile(keras.optimizers.Adam(3e-3), "categorical_crossentropy", metrics=metrics)
history = model.fit(
    x_train, y_train, batch_size=128, epochs=8, validation_data=(x_test, y_test), verbose=2
)

report = keras_topk.Report.from_model(model, x_test, y_test, history=history, batch_size=512)
print(report)
report.save("report.png")
report.save("report.html")
print("\nWrote report.html and report.png")
