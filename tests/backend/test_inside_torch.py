"""A metric inside someone's own torch program."""

import keras
import numpy as np
import pytest
from answers import answer
from helpers import BACKEND, CLASSES, METRICS, measure, near, run_python, tied_counts

import keras_topk as kt
from keras_topk._backend import ops

if BACKEND != "torch":
    pytest.skip("for torch", allow_module_level=True)

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard
from torch.overrides import TorchFunctionMode

IDS, ROWS = torch.tensor([0, 0, 1]), torch.tensor([[0.6, 0.4]] * 3)
WITH_APPLES_GPU = """
import keras, torch

torch.backends.mps.is_available = lambda: True
import keras_topk

metric = keras_topk.TopKCategoricalAccuracy(1)
metric.update_state([0], torch.tensor([[0.6, 0.4]]), torch.tensor([2**42 + 1]).double())
print(metric.counts().total)
"""


class RefuseFloat64(TorchFunctionMode):
    """As Apple's GPUs do."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        assert getattr(result, "dtype", None) != torch.float64, function
        return result


def test_cpu_tensors_keep_float64_where_apples_gpu_is_available():
    assert run_python("-c", WITH_APPLES_GPU).split()[-1] == f"{2**42 + 1}.0"
    assert not ops.has_float64(torch.device("mps"))


@pytest.mark.parametrize("name", METRICS)
def test_a_device_without_float64_is_asked_for_none(monkeypatch, rng, name):
    monkeypatch.setattr(ops, "has_float64", lambda device: False)
    votes, scores = tied_counts(rng, 2, 24, CLASSES)
    for labels in [votes.argmax(1)] + [votes] * (name != "sparse_top_k"):
        batch = labels, scores, np.arange(24)
        with RefuseFloat64():
            result = measure(METRICS[name](), *batch)
        assert result == near(answer(name, *batch))


def test_counts_stay_exact_without_float64(monkeypatch):
    monkeypatch.setattr(ops, "has_float64", lambda device: False)
    metric = kt.TopKCategoricalAccuracy(1)
    metric.update_state(IDS, ROWS, torch.tensor([2.0**42, 1, 2.0**41]))
    metric.update_state(IDS, ROWS)
    assert metric.counts() == (2**42 + 3, 2**42 + 2**41 + 4, 0)


@pytest.mark.floor
def test_results_are_ordinary_tensors_with_no_autograd_graph():
    scores = ROWS.clone().requires_grad_()
    metric = kt.DistributionOverlap()
    metric.update_state(IDS, scores, scores[:, 0])
    (state,) = metric.stateless_update_state([metric.variables[0].value], IDS, scores)
    rows = kt.functional.distribution_overlap(IDS, scores)
    for result in (metric.result(), state, rows):
        assert not (result.requires_grad or result.is_inference())
    (rows * scores[:, 0]).sum().backward()  # row scores can weight a loss
    assert scores.grad.numpy() == near(np.array([[0.6, 0], [0.6, 0], [0.4, 0]]))


def test_an_update_under_inference_mode_does_not_lock_the_state():
    metric = kt.TopKCategoricalAccuracy(1)
    with torch.inference_mode():
        metric.update_state(IDS, ROWS)
    metric.update_state(IDS, ROWS)
    assert metric.counts() == (4, 6, 0)


@pytest.mark.parametrize("name", METRICS)
def test_no_value_is_read_from_a_device(name):
    # A meta tensor has no values, so any copy to the host or branch on one raises.
    scores = torch.empty((512, CLASSES if name == "by_class" else 50_257), device="meta")
    for labels in [scores[:, 0].long()] + [scores] * (name != "sparse_top_k"):
        with keras.device("meta"):
            metric = METRICS[name](ignore_class=0)
            metric.update_state(labels, scores, scores[:, 0])
            assert metric.result().is_meta


@pytest.mark.floor
def test_evaluate_beside_a_metric_that_needs_values():
    # Keras builds metrics on the meta device, and if one fails, all again on the real one.
    def in_numpy(y_true, y_pred):
        return y_pred.detach().cpu().numpy()[:, 0]

    model = keras.Sequential([keras.Input((2,)), keras.layers.PReLU()])
    metrics = [kt.TopKCategoricalAccuracy(1), kt.RowMean(in_numpy)]
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=metrics)
    assert model.evaluate(ROWS, IDS, verbose=0)[1:] == near([2 / 3, 0.6])


@pytest.fixture
def batch(rng):
    return [torch.tensor(tied_counts(rng, 12, CLASSES)) for _ in range(2)]


@pytest.mark.parametrize("name", ["soft_top_k_accuracy", "brier_score"])
def test_a_row_function_under_vmap(batch, name):
    function = getattr(kt.functional, name)
    result = torch.vmap(function)(*[x.unflatten(0, (2, 6)) for x in batch])
    torch.testing.assert_close(result.flatten(), function(*batch))


@pytest.fixture
def mesh():
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    yield init_device_mesh("cpu", (1,))
    torch.distributed.destroy_process_group()


def test_a_row_function_on_dtensors(batch, mesh):
    shards = [DTensor.from_local(x, mesh, [Shard(0)]) for x in batch]
    result = kt.functional.soft_top_k_accuracy(*shards).full_tensor()
    torch.testing.assert_close(result, kt.functional.soft_top_k_accuracy(*batch))
