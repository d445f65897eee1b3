"""Real votes, against values computed row by row in float64."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import close
from reference import exact_margin_bins

import keras_topk as kt


@pytest.fixture(scope="module")
def data(data_folder):
    table = pd.read_csv(data_folder / "cremad" / "tabulatedVotes.csv", index_col=0)

    def votes(first_digit):
        return table[table.index // 100_000 == first_digit].set_index("fileName")[list("ADFHNS")]

    return {
        "cremad": (votes(3).sort_index().to_numpy(), votes(1).sort_index().to_numpy(float)),
        "cifar10h": (
            np.load(data_folder / "cifar10h" / "cifar10h-counts.npy"),
            np.load(data_folder / "cifar10h" / "cifar10_test_set_pyx.npy").astype("float32"),
        ),
    }


def expected_lines(folder, name, key):
    lines = map(json.loads, (folder / "expected.jsonl").read_text().splitlines())
    chosen = [line for line in lines if line["data"] == name and key in line]
    assert chosen
    return chosen


def evaluated(metric, *arrays):
    # Batches of one size, so that each metric compiles once.
    batches = 8 if len(arrays[0]) % 8 == 0 else 61
    for batch in zip(*(np.split(array, batches) for array in arrays), strict=True):
        metric.update_state(*batch)
    return metric


@pytest.mark.any_backend
@pytest.mark.parametrize("name", ["cifar10h", "cremad"])
def test_metrics_and_breakdowns(data, data_folder, name):
    for line in expected_lines(data_folder, name, "metric"):
        metric = getattr(kt, line["metric"])(**line["args"])
        if "breakdown" in line:
            metric = getattr(kt, line["breakdown"])(metric, line["groups"])
            assert evaluated(metric, *data[name]).breakdown().values == close(
                line["values"], 1e-5
            ), line
            # The file gives the support to four decimals.
            assert metric.breakdown().support == close(line["support"], 1e-4), line
        else:
            result = evaluated(metric, *data[name]).result()
            assert float(result) == close(line["expect"], 1e-5), line


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cifar10h", (0.513528, 1.671176, 0.172347, 0.064803, 0.958047)),
        ("cremad", (3.186124, 24.19447, 0.695547, 0.150878, 0.740884)),
    ],
)
def test_proper_scores_calibration_and_reciprocal_rank(data, name, expected):
    classes = kt.CrossEntropy, kt.Perplexity, kt.BrierScore, kt.CalibrationError
    for cls, value in zip((*classes, kt.MeanReciprocalRank), expected, strict=True):
        tolerance = 1e-5 * (value if cls is kt.Perplexity else 1)
        assert float(evaluated(cls(), *data[name]).result()) == close(value, tolerance), cls


@pytest.mark.any_backend
def test_no_margin_lands_in_the_wrong_bin(data):
    counts, scores = data["cremad"]
    right_bins, shares = exact_margin_bins(counts), counts / counts.sum(1, keepdims=True)
    for labels in (counts, shares, shares.astype("float32")):
        for index in range(10):
            metric = kt.ByMargin(kt.TopKCategoricalAccuracy(1))
            evaluated(metric, labels, scores, right_bins == index)
            assert metric.breakdown().support[index] == np.sum(right_bins == index)


@pytest.mark.any_backend
@pytest.mark.parametrize("name", ["cifar10h", "cremad"])
def test_report(data, data_folder, name):
    report = kt.Report.from_predictions(*data[name]).to_dict()
    (line,) = expected_lines(data_folder, name, "baseline")
    voter = report["baselines"]["one_voter"]["top_1_accuracy"]
    assert voter["value"] == close(line["expect"], 1e-5)
    for line in expected_lines(data_folder, name, "metric"):
        if "ties" not in line["args"] and "breakdown" not in line:
            key = getattr(kt, line["metric"])(**line["args"]).name
            assert report[key]["value"] == close(line["expect"], 1e-5), line
