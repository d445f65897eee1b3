"""Classes that are named by numbers are looked up where the labels are."""

import numpy as np
import pytest
from helpers import close, measure_compiled, tensor

import keras_topk as kt
from keras_topk._adapters import classes
from keras_topk._backend import ops

SCORES = np.eye(3, dtype="float32")[[0, 0, 2, 1]]


def by_class(names, ignore_class=None):
    metric = kt.TopKCategoricalAccuracy(1, ignore_class=ignore_class)
    return kt.ByClass(metric, 3, class_names=names)


@pytest.fixture
def on_a_device(monkeypatch):
    monkeypatch.setattr(ops, "is_on_cpu", lambda x: False)
    monkeypatch.setattr(classes, "to_host", lambda x: pytest.fail("copied to the host"))


@pytest.mark.parametrize(
    ("names", "dtype", "padding"),
    [
        ([30, 10, 20], "int32", -100),
        ([2**30 + 1, 2**30, 5], "int32", -100),
        ([0.3, 0.1, 2], "float32", -100),
        ([30, 10, 20], "float16", float("nan")),
    ],
)
def test_labels_stay_on_their_device(on_a_device, names, dtype, padding):
    labels = np.array([*names, padding], dtype)
    metric = by_class(names, padding)
    metric.update_state(tensor(labels), tensor(SCORES), tensor(np.ones(4, "float32")))
    assert metric.breakdown().values.tolist() == [1, 0, 1]
    assert measure_compiled(by_class(names, padding), labels, SCORES) == close(2 / 3)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_label_that_names_no_class_is_invalid_there(on_a_device):
    metric = by_class([30, 10, 20])
    metric.update_state(tensor(np.array([30, 10, 20, 1], "int32")), tensor(SCORES))
    assert np.isnan(float(metric.result()))
