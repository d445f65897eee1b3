import gc
import os
from pathlib import Path

import numpy as np
import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")  # or a model that passes its input on rounds it
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
# Compiling takes longer than running here. CI repeats the kernels' tests with XLA_FLAGS="".
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # each core has a process of tests already
gc.set_threshold(100_000)  # tracing makes many objects, and collecting them so often is slow

DATA = Path(os.environ.get("KERAS_TOPK_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_xdist_auto_num_workers(config):
    """No workers under `pytest -s`, because a worker's prints are never shown."""
    return 0 if config.getoption("capture") == "no" else None


@pytest.fixture(scope="session", autouse=True)
def whole_tracebacks():
    """TensorFlow's filter wraps every operation, which takes a tenth of the tests' time."""
    import keras

    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        tf.debugging.disable_traceback_filtering()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data_folder():
    if not (DATA / "expected.jsonl").exists():
        pytest.skip("The public data sets are not part of the project; see docs/development.md")
    return DATA
