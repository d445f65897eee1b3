"""What an update stores and launches, read from the compiled program or counted, never timed."""

import re
from functools import partial

import numpy as np
import pytest
from helpers import BACKEND, ROOT, compiled, only_on, tensor

import keras_topk as kt

METRICS = {
    "top_k": kt.TopKCategoricalAccuracy,
    "soft_top_k": kt.SoftTopKAccuracy,
    "agreement_error": partial(kt.AgreementError, from_logits=True),
    "cross_entropy": kt.CrossEntropy,
    "cross_entropy_of_logits": partial(kt.CrossEntropy, from_logits=True),
    "brier": partial(kt.BrierScore, from_logits=True),
    "calibration": partial(kt.CalibrationError, from_logits=True),
}


@only_on("jax", "tensorflow")
@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("is_dense", [False, True])
def test_xla_stores_no_matrix_and_sorts_no_row(name, is_dense):
    metric, scores = METRICS[name](), tensor(np.ones((256, 5003), "float32"))
    batch = scores if is_dense else tensor(np.zeros(256, "int32")), scores
    if BACKEND == "jax":
        step = compiled(metric.stateless_update_state)
        program = step.lower([metric.variables[0].value], *batch).compile()
        assert program.memory_analysis().temp_size_in_bytes < scores.nbytes / 10
        text = program.as_text()
    else:
        step = compiled(lambda labels, scores: metric.update_state(labels, scores))
        text = step.experimental_get_compiler_ir(*batch)("optimized_hlo")
    matrices = re.findall(r"= \w+\[256,5003\]\S* ([\w-]+)\(", text[text.index("\nENTRY") :])
    assert set(matrices) - {"bitcast", "get-tuple-element"} == {"parameter"}
    assert " sort(" not in text


@pytest.fixture
def count(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from counting import count

    return count


@only_on("torch")
@pytest.mark.parametrize(
    ("make_metric", "most"),
    [(kt.TopKCategoricalAccuracy, 7), (partial(kt.MeanAgreement, from_logits=True), 16.1)],
)
def test_eager_torch_moves_the_input_few_times(count, make_metric, most):
    _, moved = count(make_metric, False, (1024, 128_256))
    assert 1 <= round(moved, 1) <= most
