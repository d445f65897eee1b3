"""A custom training loop on JAX: the metric's stateless API inside `jax.jit`."""

import os

os.environ["KERAS_BACKEND"] = "jax"

import jax
import keras
from sklearn.datasets import load_digits

import keras_topk

images, digits = load_digits(return_X_y=True)
model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(10)])
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
metric = keras_topk.TopKCategoricalAccuracy(k=2)


def loss_and_logits(weights, x, y):
    logits, _ = model.stateless_call(weights, [], x, training=True)
    return loss(y, logits), logits


@jax.jit
def train_step(weights, state, x, y):
    gradients, logits = jax.grad(loss_and_logits, has_aux=True)(weights, x, y)
    weights = jax.tree.map(lambda weight, gradient: weight - 0.5 * gradient, weights, gradients)
    return weights, metric.stateless_update_state(state, y, logits)


weights = [weight.value for weight in model.trainable_variables]
for epoch in range(1, 4):
    state = metric.stateless_reset_state()
    for start in range(0, len(images), 64):
        rows = slice(start, start + 64)
        weights, state = train_step(weights, state, images[rows] / 16, digits[rows])
    print(f"epoch {epoch}: {metric.name} {float(metric.stateless_result(state)):.4f}")
