"""The Triton programs: on a GPU where there is one, else in Triton's interpreter."""

import os
import warnings

import numpy as np
import pytest
from helpers import BACKEND, ROOT, close, compiled, run_python, to_numpy

if BACKEND != "torch":
    pytest.skip("for torch", allow_module_level=True)
if not os.environ.get("CI"):
    pytest.importorskip("triton")

import keras
import torch
from kernel_cases import (
    SCORERS,
    assert_equals_portable,
    label_forms,
    make_batch,
    scores_from,
    using,
)

import keras_topk as kt
from keras_topk._backend.kernels import cuda

HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
pytestmark = pytest.mark.filterwarnings(
    "error:keras_topk cannot use Triton", "ignore::RuntimeWarning"
)


@pytest.fixture(autouse=True)
def no_earlier_failure(monkeypatch):
    """After one, the fallback would be silent, and be compared with itself."""
    monkeypatch.setattr(cuda, "_works", {})


def on_device(x, dtype=None):
    return torch.tensor(x, device=DEVICE, dtype=dtype)


@pytest.mark.parametrize("name", SCORERS)
@pytest.mark.parametrize("shape", [(131, 2), (13, 21), (12, 4099)], ids=str)
def test_equals_portable(rng, name, shape):
    votes, scores = make_batch(rng, name, *shape)
    for labels in label_forms(votes):
        batch = on_device(labels), on_device(scores)
        assert_equals_portable(scores_from(cuda.Cuda(), name, *batch), name, *batch)


@pytest.mark.parametrize("name", ["top_5", "soft_top_2", "share_3", "brier_of_logits"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_other_types_and_strides(rng, name, dtype):
    votes, scores = make_batch(rng, name, 12, 200)
    transposed = on_device(votes, dtype).T.contiguous().T
    every_other = on_device(np.repeat(scores, 2, 1), dtype)[:, ::2]
    for labels in (transposed, on_device(np.nan_to_num(votes)).long()):
        result = scores_from(cuda.Cuda(), name, labels, every_other)
        assert_equals_portable(result, name, labels, every_other)


def test_labels_of_any_scale():
    scores = on_device([[0.1, 0.6, 0.3] * 2000])
    for scale in (1e-37, 5e37):
        votes = on_device([[6.0, 3, 1] * 2000]) * scale
        assert scores_from(cuda.Cuda(), "overlap", votes, scores) == close([0.5])


def make_metrics():
    top_k = kt.TopKCategoricalAccuracy(2)
    by_margin = kt.ByMargin(kt.CrossEntropy(from_logits=True))
    return [top_k, kt.SoftTopKAccuracy(), by_margin, kt.CalibrationError(from_logits=True)]


def test_inside_torch_compile(rng):
    votes, scores = on_device(rng.integers(0, 4, (9, 40)) * 1.0).float(), torch.randn(9, 40)
    expected = [float(metric(votes.cpu(), scores)) for metric in make_metrics()]
    metrics = make_metrics()

    def step(votes, scores):
        return [metric(votes, scores) for metric in metrics]

    with using(cuda.CudaCompiled()) if not HAS_GPU else warnings.catch_warnings():
        step = torch.compile(step, fullgraph=True) if HAS_GPU else compiled(step)
        with torch.profiler.profile() as profile:
            results = step(votes, scores.to(DEVICE))
    assert list(map(float, results)) == close(expected)
    assert "keras_topk::rows" in {event.name for event in profile.events()}


def test_a_failure_to_build_warns_once_and_changes_no_result(rng, monkeypatch):
    from keras_topk._backend.kernels import triton

    def fail(*_):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(triton, "launch", fail)
    batch = [on_device(x) for x in make_batch(rng, "top_5", 12, 30)]
    with pytest.warns(UserWarning, match="C compiler") as caught:
        assert not cuda.has_triton(batch[0].device)
        assert_equals_portable(scores_from(cuda.Cuda(), "top_5", *batch), "top_5", *batch)
    assert sum("Triton" in str(warning.message) for warning in caught) == 1


def test_every_program_builds_for_a_t4_and_an_h100(tmp_path):
    script = ROOT / "tests" / "build_triton.py"
    printed = run_python(script, TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(tmp_path))
    built = {tuple(line.split()) for line in printed.splitlines()}
    names = "rank", "cut", "guesses", "softmax_sums", "class_sum"
    assert built == {(name, f"sm_{arch}") for name in names for arch in (75, 90)}


@needs_gpu
def test_past_2_to_the_31_entries():
    rows, classes = 2**14 + 3, 2**17 + 1
    scores = torch.zeros((rows, classes), dtype=torch.bfloat16, device="cuda")
    ids = torch.arange(rows, device="cuda") + classes - rows
    scores[torch.arange(rows), ids] = 100
    for x, axis in [(scores, -1), (scores.T.contiguous(), 0)]:
        for labels in (ids, x):
            assert float(kt.TopKCategoricalAccuracy(1, axis=axis)(labels, x)) == 1
            assert float(kt.SoftTopKAccuracy(axis=axis)(labels, x)) == 1
            assert float(kt.BrierScore(from_logits=True, axis=axis)(labels, x)) == close(0)


@needs_gpu
def test_an_update_never_waits_for_the_device():
    scores = torch.rand((64, 5000), device="cuda")
    metrics = [*make_metrics(), kt.ByClass(kt.MeanReciprocalRank(ignore_class=0), 5000)]
    torch.cuda.set_sync_debug_mode("error")
    try:
        for metric in metrics:
            for labels in (scores, scores.argmax(1)):
                metric.update_state(labels, scores, scores[:, 0])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert np.isfinite(to_numpy(keras.ops.stack([metric.result() for metric in metrics]))).all()
