"""The Triton programs: on a GPU where there is one, else in Triton's interpreter."""

import contextlib
import itertools
import json
import os
import sys
from unittest import mock

import numpy as np
import pytest
from helpers import BACKEND, ROOT, close, compiled, run_python, to_numpy

if BACKEND != "torch":
    pytest.skip("for torch", allow_module_level=True)
if not os.environ.get("CI"):
    pytest.importorskip("triton")

import keras
import reference
import torch
from kernel_cases import (
    SCORERS,
    assert_equals_portable,
    label_forms,
    make_batch,
    scores_from,
    using,
)
from torch.distributed import HashStore, init_device_mesh
from torch.distributed.tensor import DTensor, Shard

import keras_topk as kt
from keras_topk._backend.kernels import cuda, triton
from keras_topk._backend.kernels import torch as kernels
from keras_topk._backend.kernels.portable import Portable

PROGRAMS = ["rank", "cut", "guesses", "softmax_sums", "class_sum"]
HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
pytestmark = pytest.mark.filterwarnings(
    "error:keras_topk cannot use Triton", "ignore::RuntimeWarning"
)


@pytest.fixture(autouse=True)
def no_earlier_failure(monkeypatch):
    """After one, the fallback would be silent, and be compared with itself."""
    monkeypatch.setattr(cuda, "_failed_devices", set())


@pytest.fixture
def launches(monkeypatch):
    """Starts as a new process on a GPU would, and records each launch."""
    monkeypatch.setattr(cuda, "_checked_variants", set())
    monkeypatch.setattr(kernels, "_cpu", cuda.Cuda())
    monkeypatch.setattr(triton, "launch", mock.Mock(wraps=triton.launch))
    return triton.launch


def on_device(x, dtype=None):
    return torch.tensor(x, device=DEVICE, dtype=dtype)


# The interpreter is slow on wide rows. These reach all that a program carries from tile to tile.
ACROSS_TILES = ["top_5", "top_5_first", "soft_top_2", "share_3", "brier", "brier_of_logits"]
ACROSS_TILES += ["agreement_error", "agreement_error_of_logits"]
CASES = [
    *itertools.product(SCORERS, [(35, 2), (13, 21)]),
    *itertools.product(SCORERS if HAS_GPU else ACROSS_TILES, [(12, 8195)]),
    *itertools.product(SCORERS if HAS_GPU else [], [(131, 100), (131, 1000), (300, 50_257)]),
]


@pytest.mark.parametrize(("name", "shape"), CASES, ids=str)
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
    scores = on_device([[0.1, 0.6, 0.3] * 3000])
    for scale in (1e-37, 5e37):
        votes = on_device([[6.0, 3, 1] * 3000]) * scale
        assert scores_from(cuda.Cuda(), "overlap", votes, scores) == close([0.5])


def make_metrics():
    top_k = kt.TopKCategoricalAccuracy(2)
    by_margin = kt.ByMargin(kt.CrossEntropy(from_logits=True))
    return [top_k, kt.SoftTopKAccuracy(), by_margin, kt.CalibrationError(from_logits=True)]


@contextlib.contextmanager
def as_compiled_for_a_gpu(step):
    if HAS_GPU:
        torch.compiler.reset()
        yield torch.compile(step, fullgraph=True)
    else:
        with using(cuda.CudaCompiled()):
            yield compiled(step)


def test_inside_torch_compile(rng, launches):
    votes, scores = on_device(rng.integers(0, 4, (9, 40)) * 1.0).float(), torch.randn(9, 40)
    with using(Portable()):
        expected = [float(metric(votes.cpu(), scores)) for metric in make_metrics()]
    metrics = make_metrics()

    def step(votes, scores):
        return [metric(votes, scores) for metric in metrics]

    with as_compiled_for_a_gpu(step) as compiled_step:
        results = compiled_step(votes, scores.to(DEVICE))
    assert list(map(float, results)) == close(expected)
    assert {call.args[0].name for call in launches.call_args_list} == set(PROGRAMS)


def every_program(votes, logits):
    return [
        kt.functional.top_k_categorical_accuracy(votes, logits, k=2),
        kt.functional.soft_top_k_accuracy(votes, logits),
        kt.functional.cross_entropy(votes, logits, from_logits=True),
    ]


@pytest.fixture
def batch(rng):
    return [on_device(x) for x in make_batch(rng, "top_5", 12, 30)]


def assert_is_right(results, batch):
    with using(Portable()):
        torch.testing.assert_close(results, every_program(*batch), equal_nan=True)


def write_sevens(call, out, flag):
    out.fill_(7.0)


def fail_to_build(call, out, flag):
    raise RuntimeError("Failed to find C compiler")


def with_fault(program, fault, launch=triton.launch):
    """A launch that does `fault` after `program`."""

    def faulty(call, out, flag):
        launch(call, out, flag)
        if call.name == program:
            fault(call, out, flag)

    return faulty


def assert_warns_once_and_is_right(step, batch, reason):
    with pytest.warns(UserWarning, match=reason) as caught:
        results = [step(*batch), step(*batch)]
    assert sum("Triton" in str(warning.message) for warning in caught) == 1
    for result in results:
        assert_is_right(result, batch)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_wrong_program_warns_once_and_changes_no_result(launches, batch, program):
    launches.side_effect = with_fault(program, write_sevens)
    assert_warns_once_and_is_right(every_program, batch, f"`{program}` gave a wrong result")


def test_a_program_that_raises_warns_once_and_changes_no_result(launches, batch):
    launches.side_effect = fail_to_build
    assert_warns_once_and_is_right(every_program, batch, "C compiler")
    assert launches.call_count == 1


@pytest.mark.parametrize(
    ("fault", "reason"), [(write_sevens, "wrong result"), (fail_to_build, "C compiler")]
)
def test_the_fallback_holds_inside_torch_compile(launches, batch, fault, reason):
    launches.side_effect = with_fault("rank", fault)
    with as_compiled_for_a_gpu(every_program) as step:
        assert_warns_once_and_is_right(step, batch, reason)


def read_one_tile(call, out, flag, launch=triton.launch):
    matrices = [x if x is None else x[:, : call.tile[1]] for x in call.matrices]
    launch(call._replace(matrices=matrices), out, flag)


def changing_scores(change, launch=triton.launch):
    def fault(call, out, flag):
        scores, *others = call.matrices
        launch(call._replace(matrices=[change(scores), *others]), out, flag)

    return fault


SUBTLE_FAULTS = {
    "one tile of columns": read_one_tile,
    "one tile of rows": lambda call, out, flag: out[:, call.tile[0] :].zero_(),
    "no ties": lambda call, out, flag: out[0].fill_(1),
    "no NaN": changing_scores(lambda x: x.nan_to_num(0, np.inf, -np.inf)),
    "no infinity": changing_scores(lambda x: x.nan_to_num(np.nan, 0, 0)),
}


@pytest.mark.parametrize("fault", SUBTLE_FAULTS)
def test_the_check_finds_what_only_awkward_input_shows(launches, fault):
    launches.side_effect = with_fault("guesses", SUBTLE_FAULTS[fault])
    x = torch.ones((1, 50_257), device=DEVICE)
    with pytest.warns(UserWarning, match="wrong result"):
        cuda.Cuda().guesses(x, x, x[:, :1])


def test_each_variant_is_checked_once(launches):
    def is_checked_first(x):
        launches.reset_mock()
        cuda.Cuda().extremes(x)
        return launches.call_count == 2

    x = torch.ones((32, 64), device=DEVICE)
    variants = [x, x.half(), x[:, :16], x[:, :63], x[:, 1:49], x.T.contiguous().T]
    assert all(map(is_checked_first, variants))
    assert not any(map(is_checked_first, [*variants, x[:31], x[:, :48], x[:, :61]]))


def test_the_check_draws_none_of_the_users_random_numbers(launches, batch):
    def draws(step):
        np.random.seed(0)
        torch.manual_seed(0)
        step(*batch)
        return np.random.rand(), torch.rand(()).item(), torch.rand((), device=DEVICE).item()

    assert draws(every_program) == draws(lambda *_: None)
    assert launches.called


@pytest.mark.parametrize("name", SCORERS)
def test_the_switch_leaves_the_operator_to_plain_operations(rng, launches, monkeypatch, name):
    monkeypatch.setenv("KERAS_TOPK_TRITON", "0")
    votes, scores = make_batch(rng, name, 13, 21)
    for labels in label_forms(votes):
        batch = on_device(labels), on_device(scores)
        assert_equals_portable(scores_from(cuda.Cuda(), name, *batch), name, *batch)
    assert not launches.called


@pytest.mark.parametrize("missing", ["triton", "triton.knobs"])
def test_an_absent_or_old_triton_is_passed_over_quietly(launches, batch, monkeypatch, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    monkeypatch.setattr(cuda, "_is_installed", cuda._is_installed.__wrapped__)
    assert_is_right(every_program(*batch), batch)
    assert not launches.called


def test_vmap_leaves_triton_on(launches, batch):
    results = torch.vmap(every_program)(*[x.unflatten(0, (2, 6)) for x in batch])
    assert_is_right([x.flatten() for x in results], batch)
    every_program(*batch)
    assert launches.called


@pytest.fixture
def mesh():
    backend = "nccl" if HAS_GPU else "gloo"
    torch.distributed.init_process_group(backend, store=HashStore(), rank=0, world_size=1)
    yield init_device_mesh(DEVICE, (1,))
    torch.distributed.destroy_process_group()


def test_a_dtensor_leaves_triton_on(launches, batch, mesh):
    shards = [DTensor.from_local(x, mesh, [Shard(0)]) for x in batch]
    result = kt.functional.soft_top_k_accuracy(*shards).full_tensor()
    expected = kt.functional.soft_top_k_accuracy(*batch)
    torch.testing.assert_close(result, expected, equal_nan=True)
    assert launches.called


def test_jensen_shannon_is_accurate_at_any_distance(rng):
    p = rng.dirichlet(np.ones(3), 300).astype("float32")
    noise = np.geomspace(1e-7, 3, len(p))[:, None] * rng.normal(size=p.shape)
    q = (p * np.exp(noise)).astype("float32")
    result = scores_from(cuda.Cuda(), "jensen_shannon", on_device(p), on_device(q))
    assert result == close(reference.each_row(reference.jensen_shannon, p, q))


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    script, cache = ROOT / "tests" / "build_triton.py", tmp_path_factory.mktemp("triton")
    return json.loads(run_python(script, TRITON_INTERPRET="0", TRITON_CACHE_DIR=str(cache)))


def test_builds_for_an_h100_spill_no_register(builds):
    for classes in (10, 100, 1000, 50_257, 128_256):
        built = builds[f"H100, {classes} classes"]
        assert {build["program"] for build in built} == set(PROGRAMS)
        assert not [build for build in built if build["stack_bytes"]]


@pytest.mark.parametrize("gpu", ["T4", "MI300"])
def test_builds_succeed_for_other_gpus(builds, gpu):
    assert {build["program"] for build in builds[gpu]} == set(PROGRAMS)


def test_builds_serve_shorter_batches(builds):
    assert builds["31 rows"] == builds["30 rows"] == []


def test_builds_that_are_checked_are_those_that_run(builds):
    assert builds["only checked"] == builds["never checked"] == []


@needs_gpu
def test_a_cuda_graph_captures_no_check(launches, batch):
    def replayed():
        launches.reset_mock()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            results = every_program(*batch)
        graph.replay()
        return results

    assert_is_right(replayed(), batch)
    assert not launches.called
    every_program(*batch)
    assert_is_right(replayed(), batch)
    assert launches.called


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
def test_only_the_first_update_waits_for_the_device():
    scores = torch.rand((64, 5000), device="cuda")
    metrics = [*make_metrics(), kt.ByClass(kt.MeanReciprocalRank(ignore_class=0), 5000)]

    def update():
        for metric in metrics:
            for labels in (scores, scores.argmax(1)):
                metric.update_state(labels, scores, scores[:, 0])

    update()
    torch.cuda.set_sync_debug_mode("error")
    try:
        update()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert np.isfinite(to_numpy(keras.ops.stack([metric.result() for metric in metrics]))).all()
