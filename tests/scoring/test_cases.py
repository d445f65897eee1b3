"""Small inputs whose right values follow from the definitions."""

import json
from pathlib import Path

import pytest

import keras_topk

CASES = [
    json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text().splitlines()
]


def evaluate(case):
    metric = getattr(keras_topk, case["metric"])(**case["args"])
    for batch in case["batches"]:
        metric.update_state(*batch)
    return float(metric.result())


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['metric']}: {case['what']}")
def test_case(case):
    if case["expect"] == "ValueError":
        with pytest.raises(ValueError):
            evaluate(case)
    else:
        tolerance = case.get("tolerance", 1e-6)
        assert evaluate(case) == pytest.approx(float(case["expect"]), abs=tolerance, nan_ok=True)
