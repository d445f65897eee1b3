"""Real devices and processes, with uneven shards, against one device."""

import contextlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed.common import as_logs, make_data, make_more_metrics
from helpers import KERAS_VERSION, ROOT, near, only_on, run_python


@pytest.fixture(scope="module")
def one_device():
    (scores, votes, weights), metrics = make_data(), make_more_metrics()
    for metric in metrics:
        metric.update_state(votes, scores, weights)
    return as_logs(metrics)


def run(script, *args):
    # These runs check how the parts connect, so XLA need not spend time on optimising them.
    env = {"XLA_FLAGS": "--xla_backend_optimization_level=0", "JAX_PLATFORMS": "cpu"}
    lines = run_python(ROOT / "tests" / "distributed" / script, *args, **env).splitlines()
    return dict(json.loads(line[7:]) for line in lines if line.startswith("RESULT "))


def run_two_processes(script, *args):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        ports = [server.getsockname()[1] for server in servers]
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda rank: run(script, rank, *ports, *args), range(2)))


def assert_all_match(results, count, expected):
    """`fit` has every metric. The other setups may have only the first few."""
    assert len(results) == count
    for setup, logs in results.items():
        logs.pop("loss", None)
        keys = expected if setup == "fit" else list(expected)[: max(len(logs), 1)]
        assert logs == near({key: expected[key] for key in keys}), setup


@only_on("tensorflow")
def test_mirrored_strategy(one_device):
    assert_all_match(run("mirrored.py"), 3, one_device)


@only_on("tensorflow")
def test_multi_worker_mirrored_strategy(one_device):
    for results in run_two_processes("multi_worker.py"):
        assert_all_match(results, 1, one_device)


@only_on("jax")
def test_data_parallel_and_a_sharded_class_axis(one_device):
    assert_all_match(run("jax_devices.py"), 4, one_device)


@only_on("torch")
def test_distributed_data_parallel(one_device):
    # Before 3.16, Keras's `fit` logs each process's own figure.
    fit = ["--fit"] if KERAS_VERSION >= (3, 16) else []
    for results in run_two_processes("ddp.py", *fit):
        assert_all_match(results, 1 + len(fit), one_device)
