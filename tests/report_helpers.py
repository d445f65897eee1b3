import keras
import numpy as np
from helpers import CLASSES, tied_counts

import keras_topk as kt

ROW = [0.6, 0.3, 0.1]


def analyse(*args, **options):
    return kt.Report.from_predictions(*args, **options).to_dict()


def leaves(tree):
    return keras.tree.flatten(tree)


def tied_data(count=2):
    """Votes, then one or more models' scores."""
    rng = np.random.default_rng(1)
    return tuple(tied_counts(rng, 200, CLASSES) for _ in range(count))


def identity_model(shape=(CLASSES,), mask=False, metrics=None):
    """Predicts its input, and learns nothing in `fit`."""
    inputs = keras.Input(shape)
    outputs = keras.layers.Masking()(inputs) if mask else inputs
    dense = keras.layers.Dense(CLASSES, kernel_initializer="identity")
    model = keras.Model(inputs, dense(outputs))
    model.compile(keras.optimizers.SGD(0.0), "mse", metrics=metrics)
    return model
