"""Real devices and processes, with uneven shards, against one device."""

import contextlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed.common import (
    as_logs,
    make_data,
    make_metrics,
    make_model,
    make_more_metrics,
    report_logs,
    retrieval_logs,
)
from helpers import KERAS_VERSION, ROOT, near, only_on, run_python


def on_one_device(metrics):
    scores, votes, weights = make_data()
    for metric in metrics:
        metric.update_state(votes, scores, weights)
    return as_logs(metrics)


@pytest.fixture(scope="module")
def few():
    return on_one_device(make_metrics())


@pytest.fixture(scope="module")
def many():
    return on_one_device(make_more_metrics())


def run(script, *args):
    path = ROOT / "tests" / "distributed" / script
    lines = run_python(path, *args, JAX_PLATFORMS="cpu").splitlines()
    return dict(json.loads(line[7:]) for line in lines if line.startswith("RESULT "))


def run_two_processes(script, *args):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        ports = [server.getsockname()[1] for server in servers]
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda rank: run(script, rank, *ports, *args), range(2)))


def assert_all_match(results, expected):
    assert results.keys() == expected.keys()
    for setup, logs in results.items():
        logs.pop("loss", None)
        assert logs == near(expected[setup]), setup


@only_on("tensorflow")
def test_mirrored_strategy(few, many):
    whole_sets = {"report": report_logs(make_model()), "retrieval": retrieval_logs()}
    assert_all_match(run("mirrored.py"), {"fit": many, "loop": few, "merged": few} | whole_sets)


@only_on("tensorflow")
def test_multi_worker_mirrored_strategy(few):
    for results in run_two_processes("multi_worker.py"):
        assert_all_match(results, {"loop": few})


@only_on("jax")
def test_data_parallel_and_a_sharded_class_axis(few, many):
    setups = "Auto class axis", "Explicit class axis", "Explicit class axis, in the caller's jit"
    setups += "Auto evaluate", "Explicit evaluate", "evaluate within the mesh"
    expected = dict.fromkeys(setups, few) | {"fit": many, "report": report_logs(make_model())}
    retrievals = "Auto retrieval", "Explicit retrieval", "retrieval within the mesh"
    assert_all_match(run("jax_devices.py"), expected | dict.fromkeys(retrievals, retrieval_logs()))


@only_on("torch")
def test_distributed_data_parallel(many):
    # Before 3.16, Keras's `fit` logs each process's own figure.
    fit = ["--fit"] if KERAS_VERSION >= (3, 16) else []
    for results in run_two_processes("ddp.py", *fit):
        assert_all_match(results, dict.fromkeys(["loop", *["fit"] * len(fit)], many))
