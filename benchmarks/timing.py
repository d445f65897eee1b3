"""Runs one `update_state` to its end in each mode of a backend, and measures it."""

import gc
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import keras

BACKEND = keras.backend.backend()
NAME = {"jax": "JAX", "tensorflow": "TensorFlow", "torch": "torch"}[BACKEND]

if BACKEND == "tensorflow":
    import tensorflow as tf

    ON_GPU = bool(tf.config.get_visible_devices("GPU"))
    MODES = ["eager", "graph", "XLA"]

    def wait(_):
        if ON_GPU:
            tf.test.experimental.sync_devices()

elif BACKEND == "jax":
    import jax

    ON_GPU = jax.default_backend() == "gpu"
    MODES = ["jit"] if ON_GPU else ["eager", "jit"]
    wait = jax.block_until_ready
else:
    import torch

    ON_GPU = torch.cuda.is_available()
    MODES = ["eager", "CUDA graph"] if ON_GPU else ["eager"]

    def wait(_):
        if ON_GPU:
            torch.cuda.synchronize()


FASTEST_MODE = "eager" if BACKEND == "torch" else MODES[-1]
# A training loop does not wait for the GPU after each step, so a timed run is several calls.
CALLS = 10 if ON_GPU else 1


def _captured(function, tensors):
    """Replaying the launches shows the GPU's own time, without Python's."""
    function(*tensors)
    # A function that waits for the device cannot be captured, and trying would break later graphs.
    torch.cuda.set_sync_debug_mode("error")
    try:
        function(*tensors)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        function(*tensors)
    return lambda *_: graph.replay()


def call(function, mode, *tensors, calls=CALLS):
    """A callable that runs `function(*tensors)` in `mode` and waits for it."""
    if mode == "jit":
        function = jax.jit(function)
    elif mode == "CUDA graph":
        function = _captured(function, tensors)
    elif mode == "graph":  # as in `fit`, which leaves the batch size open
        specs = [tf.TensorSpec((None, *x.shape[1:]), x.dtype) for x in tensors]
        function = tf.function(function, input_signature=specs)
    elif mode == "XLA":
        function = tf.function(function, jit_compile=True)
    return lambda: wait([function(*tensors) for _ in range(calls)])


def update(metric, mode, labels, scores, as_label=lambda labels: labels):
    """A callable that runs one update in `mode` and waits for it."""

    def stateless(state, labels, scores):
        return metric.stateless_update_state(state, as_label(labels), scores)

    def step(labels, scores):
        metric.update_state(as_label(labels), scores)
        return [variable.value for variable in metric.variables] if BACKEND == "jax" else None

    if mode == "jit":
        return call(stateless, mode, [x.value for x in metric.variables], labels, scores)
    return call(step, mode, labels, scores)


def rounded(x):
    """Returns a time as text, to about three digits."""
    return f"{x:.0f}" if x >= 100 else f"{x:.1f}" if x >= 10 else f"{x:.2f}"


def against(ms, baseline):
    return f"{rounded(ms)} ({ms / baseline:.1f} times as long)"


def once(run):
    """Milliseconds of one call."""
    gc.disable()  # a full collection outlasts most calls, and can keep landing on one contender
    start = time.perf_counter()
    run()
    elapsed = time.perf_counter() - start
    gc.enable()
    return 1000 * elapsed


def medians(calls, seconds, min_rounds=5):
    """Median milliseconds of each call. They take turns, so that other load slows all alike."""
    times = {name: [] for name in calls}
    for run in [*calls.values()] * 2:
        run()
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < min_rounds or time.perf_counter() < deadline:
        rounds += 1
        for name, run in calls.items():
            # The first call refills the caches that the previous contender took over.
            run()
            times[name].append(once(run))
    return {name: statistics.median(values) / CALLS for name, values in times.items()}


def extra_bytes(metric, labels, scores):
    """The memory that an update needs beside its input, on a GPU."""
    if BACKEND == "jax":
        state = [variable.value for variable in metric.variables]
        program = jax.jit(metric.stateless_update_state).lower(state, labels, scores).compile()
        return program.memory_analysis().temp_size_in_bytes
    if BACKEND == "tensorflow":
        run = update(metric, "XLA", labels, scores)
        run()
        tf.config.experimental.reset_memory_stats("GPU:0")
        run()
        memory = tf.config.experimental.get_memory_info("GPU:0")
        return memory["peak"] - memory["current"]
    torch.cuda.reset_peak_memory_stats()
    metric.update_state(labels, scores)
    return torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()


def _peak_kilobytes():
    with open("/proc/self/status") as file:
        return next(int(line.split()[1]) for line in file if line.startswith("VmHWM"))


def _rise_in_peak(make_run, tiny, full):
    make_run(*tiny)()
    run = make_run(*full)
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")  # resets the peak
    before = _peak_kilobytes()
    run()
    return (_peak_kilobytes() - before) / 1000


def extra_megabytes(make_run, tiny, full):
    """How far a fresh process's peak memory rises over its inputs and a tiny run. For Linux."""
    return in_new_process(_rise_in_peak, make_run, tiny, full)


def in_new_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()
