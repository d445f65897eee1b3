"""The tuned kernels against the portable one, at sizes that reach every path."""

import numpy as np
import pytest
from helpers import BACKEND, close, compiled, only_on, tensor, to_numpy

import keras_topk as kt
from keras_topk import _formulas, _groups, _rows
from keras_topk import functional as F
from keras_topk._kernels.portable import Portable
from keras_topk._scorer import Scorer

FUNCTIONS = [
    *[
        (function, formula, {"k": k, "ties": ties})
        for function, formula, k in [
            (F.top_k_categorical_accuracy, _formulas.top_k, 5),
            (F.soft_top_k_accuracy, _formulas.soft_top_k, 2),
        ]
        for ties in ["average", "first"]
    ],
    (F.soft_top_k_accuracy, _formulas.soft_top_k, {"k": 6, "ties": "average"}),
    (F.top_k_label_share, _formulas.label_share, {"k": 3}),
    (F.top_k_label_share, _formulas.label_share, {"k": 6}),
]

# (shape, plateau). Only torch picks a path by the values, and by whether whole blocks fill a row.
PATHS = [((32, 50_257), True)]
if BACKEND == "torch":
    PATHS += [((64, 50_257), False), ((16, 16_384), False)]


def make_batch(rng, rows, classes, plateau):
    """Ties among the best scores, spread over the row, its last column included."""
    scores = rng.normal(size=(rows, classes)).astype("float32")
    votes = np.zeros_like(scores)
    for row in range(rows):
        contenders = np.append(rng.choice(classes - 1, 8, replace=False), classes - 1)
        scores[row, contenders] = rng.choice([-np.inf, -2, 7, 7, 8, 8, np.inf], 9)
        voted = rng.permutation(contenders)[: rng.integers(1, 9)]
        votes[row, voted] = rng.integers(1, 3, len(voted))
    scores[0], votes[0] = np.arange(classes), np.arange(classes) == classes - 1
    scores[1, -1] = scores[2, 0] = scores[3, classes // 2] = np.nan
    if plateau:
        scores[4], scores[5], scores[6] = 0, -np.inf, scores[6].round()
        votes[7:9] += 1
    return votes, scores


def portable_scores(monkeypatch, formula, labels, scores, options):
    with monkeypatch.context() as patch:
        for module in (_formulas, _groups, _rows):
            patch.setattr(module, "kernel_for", lambda x: Portable())
        scorer = Scorer.of(formula, **options)

        def score(labels, scores):
            return scorer(scorer.layout(scorer.layout.gather(labels, scores)), None)

        score = compiled(score) if BACKEND == "jax" else score
        return to_numpy(score(tensor(labels), tensor(scores)))[:, 0]


@pytest.mark.parametrize(("function", "formula", "options"), FUNCTIONS)
def test_tuned_equals_portable(monkeypatch, rng, function, formula, options):
    for shape, plateau in PATHS:
        votes, scores = make_batch(rng, *shape, plateau)
        for labels in (votes, votes.argmax(1).astype("int32")):
            expected = portable_scores(monkeypatch, formula, labels, scores, options)
            assert 0 < expected.mean() < 1
            assert to_numpy(function(labels, scores, **options)) == close(expected)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_compiled_and_uneven_pieces_equal_portable(monkeypatch, rng, dtype):
    votes, scores = make_batch(rng, 11, 9_001, plateau=True)
    scores = tensor(scores, dtype)
    options = {"k": 5, "ties": "average"}
    expected = portable_scores(monkeypatch, _formulas.top_k, votes, scores, options)
    for function in (F.top_k_categorical_accuracy, compiled(F.top_k_categorical_accuracy)):
        assert to_numpy(function(tensor(votes), scores)) == close(expected)


@pytest.mark.parametrize("k", [2, 6])
def test_subnormal_scores_keep_their_order_in_wide_rows(k):
    scores = np.zeros((2, 20_000), "float32")
    scores[:, 100:110] = np.arange(10, 0, -1) * 1e-43
    votes = np.zeros_like(scores)
    votes[0, 99 + k] = votes[1, 100 + k] = 1
    assert to_numpy(F.top_k_categorical_accuracy(votes, scores, k)).tolist() == [1, 0]
    assert to_numpy(F.top_k_label_share(votes, scores, k)).tolist() == [1, 0]


@only_on("jax")
@pytest.mark.parametrize("cls", [kt.TopKCategoricalAccuracy, kt.SoftTopKAccuracy])
@pytest.mark.parametrize("label_shape", [(256,), (256, 5003)])
def test_jax_stores_no_matrix_sorts_no_row_and_calls_no_host(cls, label_shape):
    metric = cls()
    arguments = [metric.variables[0].value], np.zeros(label_shape, "f4"), np.ones((256, 5003), "f4")
    program = compiled(metric.stateless_update_state).lower(*arguments).compile()
    assert program.memory_analysis().temp_size_in_bytes < arguments[2].nbytes / 10
    assert " sort(" not in program.as_text()
    assert "custom-call(" not in program.as_text()


@only_on("torch")
def test_torch_reads_no_value_from_a_device():
    import keras
    import torch

    # A meta tensor has no values, so any copy to the host or branch on one raises.
    with keras.device("meta"):
        scores = torch.empty((512, 50_257), device="meta")
        for labels in (scores, scores[:, 0].long()):
            top_k = kt.TopKCategoricalAccuracy(ignore_class=0)
            for metric in (top_k, kt.SoftTopKAccuracy(), kt.MeanAgreement(), kt.ByMargin(top_k)):
                metric.update_state(labels, scores, scores[:, 0])
                assert metric.result().is_meta
