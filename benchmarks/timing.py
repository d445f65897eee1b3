"""Runs one `update_state` to its end in each mode of a backend, and measures it."""

import ctypes
import gc
import re
import statistics
import time
from pathlib import Path

import keras

BACKEND = keras.backend.backend()
MODES = {
    "tensorflow": ["eager", "graph", "xla"],
    "jax": ["eager", "jit"],
    "torch": ["eager"],
}[BACKEND]

if BACKEND == "tensorflow":
    import tensorflow as tf

    def wait(_):
        if tf.config.get_visible_devices("GPU"):
            tf.test.experimental.sync_devices()

elif BACKEND == "jax":
    import jax

    wait = jax.block_until_ready
else:
    import torch

    def wait(_):
        if torch.cuda.is_available():
            torch.cuda.synchronize()


def call(function, mode, *tensors):
    """A callable that runs `function(*tensors)` in `mode` and waits for it."""
    if mode == "jit":
        function = jax.jit(function)
    elif mode == "graph, any batch size":
        specs = [tf.TensorSpec((None, *x.shape[1:]), x.dtype) for x in tensors]
        function = tf.function(function, input_signature=specs)
    elif mode != "eager":
        function = tf.function(function, jit_compile=mode == "xla")
    return lambda: wait(function(*tensors))


def update(metric, mode, labels, scores):
    if mode == "jit":
        state = [variable.value for variable in metric.variables]
        return call(metric.stateless_update_state, mode, state, labels, scores)

    def step(labels, scores):
        metric.update_state(labels, scores)
        return [variable.value for variable in metric.variables] if BACKEND == "jax" else None

    return call(step, mode, labels, scores)


def medians(calls, seconds, min_rounds=7):
    """Median milliseconds of each call. They take turns, so that they share the machine's mood."""
    times = {name: [] for name in calls}
    for run in [*calls.values()] * 2:
        run()
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < min_rounds or time.perf_counter() < deadline:
        rounds += 1
        for name, run in calls.items():
            # The first call refills the caches that the previous contender took over.
            run()
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: 1000 * statistics.median(values) for name, values in times.items()}


def _status_megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_megabytes(run):
    """How far one call raises the process's resident memory. Needs Linux and glibc."""
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_megabytes("VmRSS")
    run()
    return _status_megabytes("VmHWM") - before
