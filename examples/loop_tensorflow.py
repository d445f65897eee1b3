"""A custom training loop on TensorFlow: `GradientTape` inside `tf.function`."""

import os

os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import tensorflow as tf
from sklearn.datasets import load_digits

import keras_topk

images, digits = load_digits(return_X_y=True)
dataset = tf.data.Dataset.from_tensor_slices((images / 16, digits)).batch(64)
model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(10)])
optimizer = keras.optimizers.SGD(0.5)
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
metric = keras_topk.TopKCategoricalAccuracy(k=2)


@tf.function
def train_step(x, y):
    with tf.GradientTape() as tape:
        logits = model(x, training=True)
        value = loss(y, logits)
    optimizer.apply(tape.gradient(value, model.trainable_weights), model.trainable_weights)
    metric.update_state(y, logits)


for epoch in range(1, 4):
    metric.reset_state()
    for x, y in dataset:
        train_step(x, y)
    print(f"epoch {epoch}: {metric.name} {float(metric.result()):.4f}")
