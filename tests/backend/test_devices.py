"""What a GPU would do differently, simulated on a CPU or read from a traced graph."""

import numpy as np
import pytest
from helpers import CLASSES, METRICS, compiled, near, only_on, tensor, to_numpy

import keras_topk as kt
from keras_topk._backend import ops

ROWS = 37  # no other size in a graph has this value
# Without XLA, TensorFlow runs nearly every operation on int32 in host memory. These it does not.
ON_THE_DEVICE = {"Bitcast", "BitwiseAnd", "Cast", "UnsortedSegmentSum"}


@pytest.fixture
def gpu_graph(monkeypatch):
    """Traces a function as on a machine with a GPU, and returns its graph."""
    import tensorflow as tf

    monkeypatch.setattr(ops, "has_gpu", lambda: True)
    tf.config.run_functions_eagerly(True)  # which puts the inner functions in the one graph
    yield lambda step, *specs: tf.function(step).get_concrete_function(*specs).graph
    tf.config.run_functions_eagerly(False)


def batch_sized_on_the_host(graph):
    def is_batch_sized(x):
        return x.dtype.name == "int32" and x.shape.rank and ROWS in x.shape.as_list()

    operations = [x for x in graph.get_operations() if "T" in x.node_def.attr]
    assert any(x.type == "Sum" for x in operations)
    return {
        x.type
        for x in operations
        if x.get_attr("T") == "int32" and any(map(is_batch_sized, [*x.inputs, *x.outputs]))
    } - ON_THE_DEVICE


# What a user's own function computes is up to the user, so these two get functions without int32.
WITHOUT_INT32 = METRICS | {
    "row_mean": lambda: kt.RowMean(lambda y_true, y_pred: y_pred[:, 0]),
    "by_group": lambda: kt.ByGroup(kt.NDCG(3), 3, fn=lambda y_true, y_pred: y_pred[:, 0]),
}


@only_on("tensorflow")
@pytest.mark.parametrize("name", METRICS)
def test_no_batch_is_copied_to_the_host_without_xla(gpu_graph, name):
    import tensorflow as tf

    scores = tf.TensorSpec((ROWS, CLASSES))
    for labels in [tf.TensorSpec([ROWS], "int64")] + [scores] * (name != "sparse_top_k"):
        metric = WITHOUT_INT32[name]()
        graph = gpu_graph(metric.update_state, labels, scores, tf.TensorSpec([ROWS]))
        assert batch_sized_on_the_host(graph) == set()
        # This is the one operation here that a GPU lacks for int64.
        sums = [x for x in graph.get_operations() if x.type == "UnsortedSegmentSum"]
        assert all(x.get_attr("T") != "int64" for x in sums)


@only_on("tensorflow")
def test_no_list_of_ids_is_copied_to_the_host_without_xla(gpu_graph):
    import tensorflow as tf

    metrics = [kt.NDCG(3), kt.MeanAveragePrecision(None), kt.MeanReciprocalRank(3)]

    def step(ids, queries):
        for metric in metrics:
            scores = kt.DotProduct(queries, tf.ones((50, 8)), exclude=ids + 1)
            metric.update_state(kt.Relevant(ids), scores)

    graph = gpu_graph(step, tf.TensorSpec((ROWS, 4), "int64"), tf.TensorSpec((ROWS, 8)))
    assert batch_sized_on_the_host(graph) == set()


def cut_to_bits(x, bits):
    return ops.bitcast(ops.bitcast(x, ops.int32) & -(2 ** (24 - bits)), ops.float32)


@only_on("tensorflow", "torch")
@pytest.mark.parametrize("bits", [11, 8], ids=["TF32", "bfloat16"])
def test_a_product_keeps_its_precision_on_a_device_that_rounds(monkeypatch, rng, bits):
    product = ops.product

    def rounding_product(a, b, out):
        return product(cut_to_bits(a, bits), cut_to_bits(b, bits), out)

    # Candidates this close together differ only in the bits that such a device drops.
    queries = rng.normal(size=(64, 16)).astype("float32")
    candidates = (1 + 1e-3 * rng.normal(size=(20 + bits, 16))).astype("float32")
    scores = queries.astype("float64") @ candidates.astype("float64").T
    best = scores.argmax(1)
    ordered = np.sort(scores)
    is_clear = ordered[:, -1] - ordered[:, -2] > 1e-4

    def share_found(ignore_class):  # a new value of which keeps a trace from being reused
        student = kt.DotProduct(queries, candidates)
        hits = kt.functional.top_k_categorical_accuracy(best, student, 1, ignore_class=ignore_class)
        return to_numpy(hits)[is_clear].mean()

    monkeypatch.setattr(ops, "product", rounding_product)
    assert share_found(-31) < 0.9
    monkeypatch.setattr(ops, "product_bits", lambda x: bits)
    assert share_found(-32) == 1


@only_on("tensorflow")
def test_tensorflow_rounds_products_on_a_gpu_unless_tf32_is_off(monkeypatch):
    import tensorflow as tf

    from keras_topk._backend.ops import tensorflow as backend

    monkeypatch.setattr(backend, "has_gpu", lambda: False)
    assert ops.product_bits(tensor([1.0])) == 24
    monkeypatch.setattr(backend, "has_gpu", lambda: True)
    assert ops.product_bits(tensor([1.0])) == 11
    monkeypatch.setattr(tf.config.experimental, "tensor_float_32_execution_enabled", lambda: False)
    assert ops.product_bits(tensor([1.0])) == 24


@pytest.mark.floor
@only_on("torch")
@pytest.mark.parametrize(("setting", "bits"), [("highest", 24), ("high", 11), ("medium", 8)])
def test_torchs_setting_is_followed_and_left_alone(rng, setting, bits):
    import torch

    queries, candidates = torch.tensor(rng.normal(size=(2, 20, 8)).astype("float32"))
    teacher = kt.DotProduct(queries, 2 * candidates)
    p, q = (torch.softmax(queries @ x.T, 1) for x in (2 * candidates, candidates))
    expected = to_numpy(torch.minimum(p, q).sum(1))

    def overlap(queries):
        student = kt.DotProduct(queries, candidates)
        return kt.functional.distribution_overlap(teacher, student, from_logits=True)

    torch.set_float32_matmul_precision(setting)
    try:
        assert ops.product_bits(torch.ones(1, device="cpu")) == bits
        assert to_numpy(overlap(queries)) == pytest.approx(expected, rel=1e-4)
        assert torch.get_float32_matmul_precision() == setting
    finally:
        torch.set_float32_matmul_precision("highest")


@only_on("torch")
def test_a_split_product_compiles_as_one_graph():
    import torch

    def hits(vectors):
        product = kt.DotProduct(vectors, vectors)
        return kt.functional.top_k_categorical_accuracy(torch.arange(20), product, 1)

    torch.set_float32_matmul_precision("high")
    try:
        assert compiled(hits)(torch.eye(20)).tolist() == [1] * 20
    finally:
        torch.set_float32_matmul_precision("highest")


@only_on("torch")
def test_apples_gpu_is_not_asked_for_entr(monkeypatch):
    import torch

    class OnApplesGpu(torch.Tensor):
        is_mps = True

    monkeypatch.delattr(torch.special, "entr")
    metric = kt.MeanAgreement()
    metric.update_state(None, torch.tensor([[0.5, 0.5], [1, 0]]).as_subclass(OnApplesGpu))
    assert float(metric.result()) == near(0.5)
