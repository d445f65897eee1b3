"""One metric's value through each entry point, and small inputs that several tests share."""

import numpy as np
import pytest
from helpers import (
    BACKEND,
    CLASSES,
    compiled,
    measure,
    tensor,
)

import keras_topk as kt


def value_in_compare(y_true, y_pred, metric, **options):
    return kt.compare(y_true, {"a": y_pred}, metrics=[metric], **options).to_frame().value[0]


def value_in_evaluate(y_true, y_pred, metric):
    return kt.evaluate([metric], y_true, y_pred)[metric.name]


def value_of_metric(y_true, y_pred, metric):
    return measure(metric, y_true, y_pred)


each_way = pytest.mark.parametrize("way", [value_of_metric, value_in_evaluate, value_in_compare])


IDS = np.arange(48) % CLASSES


ONE_HOT = np.eye(CLASSES, dtype="float32")[IDS]


SEEN, HELD_OUT = np.array([[0, 0, 1, 1], [1, 0, 0, 0]]), np.array([[0, 1, 0, 0], [0, 0, 1, 0]])


QUERIES = np.array([[1.0, 2, 3, 4], [4, 1, 3, 2]])


def result_compiled(metric, make_batch, *arrays):
    def step(*arrays):
        if BACKEND != "jax":
            return metric(*make_batch(*arrays))
        state = metric.stateless_update_state(metric.stateless_reset_state(), *make_batch(*arrays))
        return metric.stateless_result(state)

    return float(compiled(step)(*map(tensor, arrays)))
