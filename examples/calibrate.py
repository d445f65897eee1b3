"""Calibrates a classifier, and decides which of its predictions to accept.

The temperature and the threshold are both chosen on validation data, and then checked on test data
that played no part in either choice. The data are scikit-learn's digits, so nothing is downloaded.
"""

import keras
import numpy as np
from sklearn.datasets import load_digits

import keras_topk

TARGET_ACCURACY = 0.95

# Noise makes the digits hard enough to read that the model cannot be trusted with all of them.
images, digits = load_digits(return_X_y=True)
rng = np.random.default_rng(0)
order = rng.permutation(len(digits))
images = images[order] / 16 + rng.normal(0, 0.3, images.shape)
x_train, x_val, x_test = np.split(images.astype("float32"), [600, 1200])
y_train, y_val, y_test = np.split(digits[order], [600, 1200])

# Training for long on little data makes a model over-confident.
keras.utils.set_random_seed(0)
model = keras.Sequential(
    [keras.Input((64,)), keras.layers.Dense(128, "relu"), keras.layers.Dense(10)]
)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.Adam(0.02), loss)
model.fit(x_train, y_train, batch_size=200, epochs=40, verbose=0)

# 1. Find the temperature on the validation data.
metric = keras_topk.CalibratedCrossEntropy(from_logits=True)
metric.update_state(y_val, model.predict(x_val, verbose=0))
temperature = metric.temperature()
print(f"temperature: {temperature:.2f}")

# 2. Apply it. The new model outputs probabilities, and predicts the same classes as before.
calibrated = keras.Sequential(
    [keras.Input((64,)), model, keras.layers.Rescaling(1 / temperature), keras.layers.Softmax()]
)

# 3. Pick the threshold on the validation data. It comes after the temperature, which changes
# every confidence.
report = keras_topk.Report.from_model(calibrated, x_val, y_val, verbose=False)
threshold = report.threshold(TARGET_ACCURACY)
if threshold is None:
    raise SystemExit(f"The validation data supports no threshold for {TARGET_ACCURACY:.0%}.")
print(f"threshold: {threshold.confidence:.3f}")

# 4. Check both on the test data. The report sees from the loss that `model` outputs logits.
before = keras_topk.Report.from_model(model, x_test, y_test, verbose=False)
after = keras_topk.Report.from_model(calibrated, x_test, y_test, verbose=False, keep_rows=True)
for key in ("cross_entropy", "calibration_error"):
    old = before.to_dict()[key]["value"]
    new = after.to_dict()[key]["value"]
    print(f"test {key}: {old:.3f} before the temperature, {new:.3f} after it")

rows = after.rows
accepted = rows[rows.confidence >= threshold.confidence]
print(f"test accuracy of all rows: {rows.top_1_accuracy.mean():.1%}")
print(f"test accuracy of accepted rows: {accepted.top_1_accuracy.mean():.1%}")
print(f"accepted: {len(accepted) / len(rows):.1%} of the rows; the rest go to a person")
