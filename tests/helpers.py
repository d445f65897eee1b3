import os
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import pytest
from own_functions import high_scores, label_score

import keras_topk as kt

BACKEND = keras.backend.backend()
KERAS_VERSION = tuple(map(int, keras.version().split(".")[:2]))
ON_GPU = bool(shutil.which("nvidia-smi"))
ROOT = Path(__file__).parents[1]
CLASSES = 6

# The harness runs on each of these. A new metric adds a line here, and its answer there.
METRICS = {
    "top_k": lambda **o: kt.TopKCategoricalAccuracy(2, **o),
    "sparse_top_k": lambda **o: kt.SparseTopKCategoricalAccuracy(2, **o),
    "soft_top_k": kt.SoftTopKAccuracy,
    "agreement": kt.MeanAgreement,
    "label_agreement": lambda **o: kt.MeanAgreement(source="y_true", **o),
    "label_share": lambda **o: kt.TopKLabelShare(2, **o),
    "overlap": kt.DistributionOverlap,
    "jensen_shannon": kt.JensenShannonDistance,
    "agreement_error": kt.AgreementError,
    "by_class": lambda **o: kt.ByClass(kt.TopKCategoricalAccuracy(1, **o), CLASSES),
    "by_agreement": lambda **o: kt.ByAgreement(kt.SoftTopKAccuracy(**o)),
    "by_margin": lambda **o: kt.ByMargin(kt.JensenShannonDistance(**o), 5),
    "by_class_count": lambda **o: kt.ByClassCount(kt.DistributionOverlap(**o)),
    "reciprocal_rank": lambda **o: kt.MeanReciprocalRank(3, **o),
    "cross_entropy": kt.CrossEntropy,
    "perplexity": lambda **o: kt.Perplexity(from_logits=True, **o),
    "brier": kt.BrierScore,
    "calibration": kt.CalibrationError,
    "row_mean": lambda **o: kt.RowMean(label_score, **o),
    "by_confidence": lambda **o: kt.ByConfidence(kt.BrierScore(**o), 4),
    "by_group": lambda **o: kt.ByGroup(kt.Perplexity(from_logits=True, **o), 3, fn=high_scores),
    "recall": lambda **o: kt.RecallAtK(2, **o),
    "precision": lambda **o: kt.PrecisionAtK(3, **o),
    "ndcg": lambda **o: kt.NDCG(3, **o),
    "average_precision": lambda **o: kt.MeanAveragePrecision(4, **o),
    "kl_divergence": kt.KLDivergence,
    "calibrated": lambda **o: kt.CalibratedCrossEntropy(from_logits=True, **o),
}
ITEM_METRICS = "recall", "precision", "ndcg", "average_precision"
# These need a dense label, so `test_columns.py` stands in for the harness.
COLUMNS_METRICS = {
    "columns": lambda **o: kt.Columns(kt.BrierScore(**o), [0, 1, 2], "first"),
    "columns_by_class": lambda **o: kt.Columns(
        kt.ByClass(kt.TopKCategoricalAccuracy(1, **o), 3), range(3, 6), "second"
    ),
}
# These read one output a row, so `test_binary.py` stands in for the harness.
BINARY_METRICS = {
    "binary": lambda **o: kt.Binary(kt.BrierScore(name="binary", **o), from_logits=True),
    "binary_by_class": lambda **o: kt.Binary(kt.ByClass(kt.TopKLabelShare(**o), 2)),
}


def numbers(result):
    """A metric's logs as floats."""
    return {key: float(value) for key, value in result.items()}


def only_on(*backends):
    return pytest.mark.skipif(BACKEND not in backends, reason=f"for {' and '.join(backends)}")


def skip_torch_before_keras(minor, feature):
    if BACKEND == "torch" and (3, minor) > KERAS_VERSION:
        pytest.skip(f"Keras's own code lacks {feature} on torch before 3.{minor}")


def to_numpy(x):
    return keras.ops.convert_to_numpy(x)


def tensor(x, dtype=None):
    return keras.ops.convert_to_tensor(x, dtype)


def close(expected, tolerance=1e-6):
    return pytest.approx(expected, abs=tolerance, nan_ok=True)


def near(expected):
    """For values that may be far above 1, as a perplexity is."""
    return pytest.approx(expected, rel=2e-6, abs=1e-6, nan_ok=True)


def measure(metric, *batch):
    metric.update_state(*batch)
    return float(metric.result())


def tied_counts(rng, *shape):
    """Small counts, so that ties and zeros are everywhere, with no empty row."""
    counts = rng.integers(0, 4, shape) * (rng.random(shape) < 0.6)
    counts[..., 0] += counts.sum(-1) == 0
    return counts.astype("float32")


def compiled(function, xla=True):
    """`function` as the backend compiles it. A graph break on torch is an error."""
    if BACKEND == "tensorflow":
        import tensorflow as tf

        return tf.function(function, jit_compile=xla)
    if BACKEND == "jax":
        import jax

        return jax.jit(function)
    import torch

    skip_torch_before_keras(15, "whole-graph compilation")
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


def measure_compiled(metric, *batch, xla=True):
    batch = [tensor(x) for x in batch]
    if BACKEND == "jax":
        state = compiled(metric.stateless_update_state)([v.value for v in metric.variables], *batch)
        metric.variables[0].assign(state[0])
        return float(compiled(metric.stateless_result)(state))
    return float(compiled(lambda *batch: metric(*batch), xla)(*batch))


# On JAX an eager call is compiled too, so it would show nothing new.
each_mode = pytest.mark.parametrize(
    "run", [measure_compiled] if BACKEND == "jax" else [measure, measure_compiled]
)


def run_python(*args, cwd=None, **env):
    done = subprocess.run(
        [sys.executable, *map(str, args)],
        cwd=cwd,
        env={**os.environ, "KERAS_BACKEND": BACKEND, **env},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout
