"""The example that calibrates a model and picks a threshold."""

import runpy

import pytest
from helpers import ROOT


@pytest.mark.any_backend
def test_the_temperature_and_the_threshold_hold_on_the_test_data():
    names = runpy.run_path(str(ROOT / "examples" / "calibrate.py"))
    before, after = names["before"].to_dict(), names["after"].to_dict()
    assert before["temperature"]["verdict"] == "over_confident"
    assert 0.8 < after["temperature"]["value"] < 1.25
    assert after["cross_entropy"]["value"] < 0.9 * before["cross_entropy"]["value"]
    assert after["top_1_accuracy"]["value"] == before["top_1_accuracy"]["value"] < 0.9
    assert names["accepted"].top_1_accuracy.mean() >= 0.95
    assert len(names["accepted"]) > 0.3 * after["rows"]
