"""How often a threshold misses its target, and a calibrated model is called miscalibrated.

A whole report for each run would take minutes, so the runs hand their row scores straight to the
section under test. The first test checks that this gives what a report does.
"""

from types import SimpleNamespace

import numpy as np
import pytest
from report_helpers import analyse
from scipy.special import expit, softmax

import keras_topk as kt
from keras_topk.report.compute.coverage import CONFIDENCE, Coverage, lowest_threshold
from keras_topk.report.compute.labels import LabelSummary
from keras_topk.report.compute.metric_table import REPORT_METRICS
from keras_topk.report.compute.sampling import Sampling
from keras_topk.report.compute.sums import ALL, Sums
from keras_topk.report.compute.temperature import Temperature

pytestmark = pytest.mark.slow
RUNS = 400


def as_scored(scores, weights, clusters):
    """One run's rows as a section gets them, and their `Sampling`."""
    count = len(next(iter(scores.values())))
    sampling = Sampling("row" if clusters is None else "cluster")
    chunk = SimpleNamespace(
        weights=np.ones(count) if weights is None else weights,
        units=np.arange(count) if clusters is None else clusters,
        groups={},
    )
    return SimpleNamespace(rows=sampling.add(chunk, ALL, [scores])), sampling


def coverage_curve(confidence, is_right, weights, clusters):
    scores = {CONFIDENCE: confidence, "top_1_accuracy": 1.0 * is_right}
    scored, sampling = as_scored(scores, weights, clusters)
    overall = Sums([REPORT_METRICS["top_1_accuracy"]], sampling.unit)
    overall.add(scored.rows)
    section = Coverage(overall, sampling, "float64")
    section.add(scored)
    return section.finish()["coverage"]["curve"]


def draw_rows(rng, model, rows, clusters):
    """Each row's confidence, chance of being right, weight and cluster."""
    cluster = np.arange(rows) % (clusters or rows)
    # A cluster shifts both how confident the model is, and how good it is at that confidence.
    shift, skill = rng.normal(0, 0.7 if clusters else 0, (2, clusters or rows))[:, cluster]
    log_odds = abs(rng.normal(2, 2.5, rows) + shift)
    weights = np.where(rng.random(rows) < 0.1, 9.0, 1.0) if model == "weighted" else None
    true_log_odds = {
        "calibrated": log_odds,
        "over-confident": log_odds / 2 + 0.5,
        "weighted": log_odds - (weights == 9),
        "just short": np.full(rows, np.log(0.895 / 0.105)),  # of 90%, at any confidence
    }[model]
    chance = expit(true_log_odds + skill)
    return expit(log_odds), chance, weights, cluster if clusters else None


def test_the_shortcut_gives_the_reports_own_results(rng):
    confidence, chance, weights, clusters = draw_rows(rng, "weighted", 3000, 30)
    is_right = rng.random(3000) < chance
    y_pred = np.stack([confidence, 1 - confidence], 1)
    options = {"sample_weight": weights, "clusters": clusters}
    report = kt.Report.from_predictions(1 - is_right, y_pred, **options)
    curve = coverage_curve(confidence, is_right, weights, clusters)
    assert report.threshold(0.9) == pytest.approx(lowest_threshold(curve, 0.9))
    shares = np.eye(2)[1 - is_right]
    ours = temperature_of(shares, np.log(y_pred), weights, clusters)
    theirs = report.to_dict()["temperature"]
    for key in ("value", "p_value"):
        assert ours[key] == pytest.approx(theirs[key], rel=0.002)


@pytest.mark.parametrize("model", ["calibrated", "over-confident", "weighted", "just short"])
@pytest.mark.parametrize(("rows", "clusters"), [(300, 0), (3000, 0), (300, 30), (3000, 10)])
def test_a_threshold_rarely_misses_its_target(rng, model, rows, clusters):
    confidence, chance, weights, _ = draw_rows(rng, model, 200_000, clusters and 200_000)
    order = np.argsort(confidence)
    weights = np.ones(200_000) if weights is None else weights
    hits, totals = (x[order][::-1].cumsum()[::-1] for x in (chance * weights, weights))

    def true_accuracy(threshold):
        first = np.searchsorted(confidence[order], threshold)
        return hits[first] / totals[first]

    found = {0.9: [], 0.95: [], 0.99: []}
    for _ in range(RUNS):
        seen, chance, *options = draw_rows(rng, model, rows, clusters)
        curve = coverage_curve(seen, rng.random(rows) < chance, *options)
        for target, accuracies in found.items():
            if threshold := lowest_threshold(curve, target):
                accuracies.append(true_accuracy(threshold.confidence))
    for target, accuracies in found.items():
        missed = np.sum(np.less(accuracies, target)) / RUNS
        print(f"{model}, {rows} rows, {clusters} clusters, {target}: ", end="")
        print(f"found in {len(accuracies) / RUNS:.1%}, missed in {missed:.1%}")
        assert missed <= 0.06
    if model == "calibrated":  # Finding none would be an easy way never to miss.
        assert len(found[0.9]) > 0.4 * RUNS


def temperature_of(shares, logits, weights, clusters):
    log_q = logits[:, None] / 2 ** (np.arange(-8, 9) / 2)[:, None]
    log_q -= log_q.max(2, keepdims=True)
    log_q -= np.log(np.exp(log_q).sum(2, keepdims=True))
    losses = -np.einsum("rc,rtc->rt", shares, log_q)
    q = np.exp(log_q[:, 8])
    scores = {
        "confidence": q.max(1),
        "loss_by_temperature": losses,
        "cross_entropy": losses[:, 8],
        "expected_loss": -(q * log_q[:, 8]).sum(1),
        "expected_squared_loss": (q * log_q[:, 8] ** 2).sum(1),
    }
    scored, sampling = as_scored(scores, weights, clusters)
    section = Temperature(LabelSummary(None), sampling, models=1)
    section.add(scored)
    return section.finish()["temperature"]


def draw_calibrated(rng, design, rows, spread):
    """Labels drawn from the softmax of the logits, those logits, the weights and the clusters."""
    clusters = np.arange(rows) % 10 if "clusters" in design else None
    weights = rng.lognormal(0, 1.5, rows) if design == "weights" else None
    logits = spread * rng.normal(size=(rows, 3))
    if design == "votes":
        return rng.multinomial(5, softmax(logits, 1)) / 5, logits, weights, clusters
    # The rows of a cluster share their luck, and the copies in one also share their logits.
    luck = rng.random(rows) if clusters is None else rng.random(10)[clusters]
    logits = logits[clusters] if design == "clusters of copies" else logits
    logits = -np.sort(-logits, 1)
    labels = (luck[:, None] > softmax(logits, 1).cumsum(1)).sum(1)
    return np.eye(3)[labels], logits, weights, clusters


@pytest.mark.parametrize("design", ["plain", "weights", "votes", "clusters", "clusters of copies"])
@pytest.mark.parametrize("rows", [20, 400])
@pytest.mark.parametrize("spread", [1, 10])
def test_a_calibrated_model_is_rarely_called_miscalibrated(rng, design, rows, spread):
    runs = [temperature_of(*draw_calibrated(rng, design, rows, spread)) for _ in range(RUNS)]
    wrong = np.mean([run["verdict"] is not None for run in runs])
    print(f"{design}, {rows} rows, logits of spread {spread}: {wrong:.1%} called miscalibrated")
    assert wrong <= 0.06


@pytest.mark.parametrize(("scale", "verdict"), [(1.5, "over_confident"), (0.67, "under_confident")])
def test_a_miscalibrated_model_is_found(rng, scale, verdict):
    verdicts = []
    for _ in range(100):
        shares, logits, *options = draw_calibrated(rng, "plain", 400, spread=2)
        verdicts.append(temperature_of(shares, scale * logits, *options)["verdict"])
    print(f"logits times {scale}: {verdicts.count(verdict)}% called {verdict}")
    assert verdicts.count(verdict) >= 90
    assert set(verdicts) <= {verdict, None}


def test_a_few_confident_rows_without_a_mistake_are_not_under_confident():
    y_pred = [[0.98, 0.02], [0.99, 0.01]]
    assert analyse([0] * 30, y_pred * 15)["temperature"]["verdict"] is None
    assert analyse([0] * 1000, y_pred * 500)["temperature"]["verdict"] == "under_confident"
