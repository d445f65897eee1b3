"""The tuned kernels against the portable one, at sizes that reach every path."""

import numpy as np
import pytest
from answers import answer
from helpers import (
    BACKEND,
    CLASSES,
    METRICS,
    compiled,
    measure_compiled,
    near,
    only_on,
    tensor,
    tied_counts,
    to_numpy,
)
from kernel_cases import SCORERS, assert_equals_portable, label_forms, make_batch, scores_from

import keras_topk as kt
from keras_topk import functional as F
from keras_topk._adapters.gather import gather
from keras_topk._backend.kernels import kernel_for

# (shape, plateau). Only torch picks a path by the values, and by whether whole blocks fill a row.
PATHS = [((16, 5003), True)]
if BACKEND == "torch":
    PATHS = [((16, 50_257), True), ((24, 16_384), False), ((131, 21), True)]
    PATHS += [((400, 21), True)]


def tuned_scores(name, labels, scores):
    """From the kernel that serves a large batch: on TensorFlow, XLA's."""
    scorer = SCORERS[name]

    def step(labels, scores):
        return scorer.each_row(gather(scorer.layout, labels, scores))

    return to_numpy((compiled(step) if BACKEND == "tensorflow" else step)(labels, scores))


@pytest.mark.parametrize("name", SCORERS)
def test_tuned_equals_portable(rng, name):
    for shape, plateau in PATHS:
        votes, scores = make_batch(rng, name, *shape, plateau)
        # With ids, the other scores use no primitive that these leave out.
        both = BACKEND == "torch" or name in ("top_5", "top_5_first", "jensen_shannon")
        for labels in label_forms(votes) if both else [votes]:
            batch = tensor(labels), tensor(scores)
            assert_equals_portable(tuned_scores(name, *batch), name, *batch)


@only_on("jax", "tensorflow")
@pytest.mark.parametrize("name", ["top_5", "soft_top_2", "share_3", "brier_of_logits"])
def test_xlas_kernel_for_a_gpu_equals_portable(rng, name):
    from keras_topk._backend.kernels.xla import XlaGpu

    votes, scores = make_batch(rng, name, 16, 503)
    for labels in (votes, np.nan_to_num(votes).astype("int32")):
        batch = tensor(labels), tensor(scores)
        assert_equals_portable(scores_from(XlaGpu(), name, *batch, xla=True), name, *batch)


@only_on("torch")
@pytest.mark.parametrize("name", SCORERS)
def test_eager_torchs_kernel_for_a_gpu_equals_portable(rng, name):
    from keras_topk._backend.kernels.torch import Pieces

    kernel = Pieces()
    kernel.piece_size = 5 * 1003  # several pieces, of which the last is short
    votes, scores = make_batch(rng, name, 16, 1003)
    for labels in label_forms(votes):
        batch = tensor(labels), tensor(scores)
        assert_equals_portable(scores_from(kernel, name, *batch), name, *batch)


@only_on("torch")
@pytest.mark.parametrize("name", ["top_5", "top_1_ignoring"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_rows_with_one_leader_each_equal_portable(rng, name, dtype):
    for shape, plateau in PATHS:
        votes, scores = make_batch(rng, name, *shape, plateau)
        votes[:-3][np.arange(len(votes) - 3), votes[:-3].argmax(1)] = 5
        votes[-2, 1], votes[-1, -1] = 5, np.nan if dtype != "int64" else 5
        batch = tensor(votes, dtype), tensor(scores)
        assert_equals_portable(tuned_scores(name, *batch), name, *batch)


@only_on("torch")
@pytest.mark.parametrize("name", ["top_5", "ndcg_5"])
@pytest.mark.parametrize("shape", [(16, 50_257), (700, 1000)], ids=str)
def test_large_matrices_stored_by_rows_or_by_columns_equal_portable(rng, name, shape):
    votes, scores = make_batch(rng, name, *shape)
    for labels in map(tensor, label_forms(votes)):
        for x in (tensor(scores), tensor(scores).T.contiguous().T):
            assert_equals_portable(tuned_scores(name, labels, x), name, labels, x)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", ["top_5", "brier_of_logits"])
def test_half_precision_equals_portable(rng, name, dtype):
    votes, scores = make_batch(rng, name, *PATHS[0][0])
    votes, scores = tensor(votes), tensor(scores, dtype)
    expected_from = votes, tensor(to_numpy(scores).astype("float32"))
    assert_equals_portable(tuned_scores(name, votes, scores), name, *expected_from)


@pytest.mark.floor
def test_a_large_batch_in_uneven_pieces(rng):
    ids, scores = rng.integers(0, 3, 67), rng.random((67, 9001), dtype="float32")
    scores[:, :3] += 1
    metric, weights = kt.ByClass(kt.TopKCategoricalAccuracy(2), 9001), rng.random(67)
    for _ in range(2):  # TensorFlow compiles for a width when it recurs
        metric.update_state(np.eye(3, 9001, dtype="float32")[ids], scores, weights)
    hits = ids != scores[:, :3].argmin(1)
    _, values, support = metric.breakdown()
    assert support[:3] == near(2 * np.bincount(ids, weights))
    assert values[:3] == near(np.bincount(ids, weights * hits) / np.bincount(ids, weights))


@pytest.mark.parametrize("k", [2, 6])
def test_subnormal_scores_keep_their_order_in_wide_rows(k):
    scores = np.zeros((2, 20_000), "float32")
    scores[:, 100:110] = np.arange(10, 0, -1) * 1e-43
    votes = np.zeros_like(scores)
    votes[0, 99 + k] = votes[1, 100 + k] = 1
    assert to_numpy(F.top_k_categorical_accuracy(votes, scores, k)).tolist() == [1, 0]
    assert to_numpy(F.top_k_label_share(votes, scores, k)).tolist() == [1, 0]


@only_on("tensorflow")
@pytest.mark.parametrize("name", ["by_class", "by_agreement", "calibration"])
def test_tensorflow_needs_no_private_api(monkeypatch, rng, name):
    from keras_topk._backend.kernels import tensorflow as hooks

    monkeypatch.setattr(hooks, "_xla_context", None)
    monkeypatch.delattr(hooks, "_variadic_reduce")
    monkeypatch.delattr(hooks, "optimization_barrier")
    votes, scores = tied_counts(rng, 2, 24, CLASSES)
    assert measure_compiled(METRICS[name](), votes, scores) == near(answer(name, votes, scores))


@pytest.mark.floor
@only_on("tensorflow")
def test_tensorflow_finds_the_private_apis():
    from keras_topk._backend.kernels import xla

    def is_tuned(x):
        return isinstance(xla.kernel_for(x), xla.Xla)

    assert compiled(is_tuned)(tensor([[1.0]]))
    assert not compiled(is_tuned, xla=False)(tensor([[1.0]]))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
def test_several_scores_of_a_row_are_ranked_with_no_cut_off(rng, dtype):
    scores = rng.integers(-40, 40, (140, 4001)).astype("float32")
    if dtype != "int32":
        scores[0, 7], scores[1, :2000] = np.nan, -np.inf
    values = scores[:, 1995:2005]

    def counts(scores, values):
        rank = kernel_for(scores).rank_each(scores, values, 2**31 - 1)
        return rank.above, rank.tied, rank.is_miss

    step = counts if BACKEND == "torch" else compiled(counts)
    above, tied, has_nan = map(to_numpy, step(tensor(scores, dtype), tensor(values, dtype)))
    assert (has_nan[:, 0] == np.isnan(scores).any(1)).all()
    assert (above == (scores[:, None] > values[..., None]).sum(2))[1:].all()
    assert (tied == (scores[:, None] == values[..., None]).sum(2))[1:].all()
