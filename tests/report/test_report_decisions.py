"""What the report advises under "What can be done?", checked by following the advice."""

import re

import numpy as np
import pytest
from scipy.special import expit, log_softmax, logit, softmax

import keras_topk as kt
from keras_topk.report.text import formats

pytestmark = pytest.mark.any_backend


def advice(*args, **options):
    text = str(kt.Report.from_predictions(*args, **options))
    return " ".join(text.partition("What can be done?\n")[2].partition("\n\n")[0].split())


def calibrated(rng, rows=3000, classes=4):
    """Labels, and the logits that they were drawn from."""
    logits = 2.5 * rng.normal(size=(rows, classes))
    return (logits + rng.gumbel(size=logits.shape)).argmax(1), logits


def promised_loss(text):
    return float(re.search(r"lowers the cross-entropy from [\d.]+ to about ([\d.]+),", text)[1])


def loss(labels, log_probabilities):
    return -log_probabilities[np.arange(len(labels)), labels].mean()


@pytest.mark.parametrize(("scale", "word"), [(2, "over-confident"), (0.5, "under-confident")])
def test_dividing_the_logits_gives_the_promised_loss(rng, scale, word):
    labels, logits = calibrated(rng)
    text = advice(labels, scale * logits, from_logits=True)
    assert text.startswith(f"- The model is {word}.")
    temperature = float(re.search(r"divide the logits by ([\d.]+) before the softmax", text)[1])
    assert temperature == pytest.approx(scale, rel=0.1)
    after = loss(labels, log_softmax(scale * logits / temperature, 1))
    assert promised_loss(text) == pytest.approx(after, abs=0.002)
    assert "on validation data" in text


def test_a_power_of_the_probabilities_gives_the_promised_loss(rng):
    labels, logits = calibrated(rng)
    probabilities = softmax(2 * logits, 1)
    text = advice(labels, probabilities)
    temperature = float(re.search(r"to the power 1/([\d.]+) and rescale each row", text)[1])
    powers = probabilities ** (1 / temperature)
    after = loss(labels, np.log(powers / powers.sum(1, keepdims=True)))
    assert promised_loss(text) == pytest.approx(after, abs=0.002)


@pytest.mark.parametrize("from_logits", [False, True])
def test_a_sigmoid_model_is_told_to_divide_its_logit(rng, from_logits):
    true_logits = 2 * rng.normal(size=3000)
    labels = (rng.random(3000) < expit(true_logits)).astype(int)
    outputs = 1.7 * true_logits if from_logits else expit(1.7 * true_logits)
    text = advice(labels, outputs, from_logits=from_logits)
    assert "softmax" not in text
    assert ("log(p/(1-p))" in text) != from_logits
    temperature = float(re.search(r"divide (?:the logit|that) by ([\d.]+\d)", text)[1])
    yes = expit((outputs if from_logits else logit(outputs)) / temperature)
    after = loss(labels, np.log(np.stack([1 - yes, yes], 1)))
    assert promised_loss(text) == pytest.approx(after, abs=0.002)


def test_a_calibrated_model_is_rarely_accused(rng):
    texts = [advice(*calibrated(rng, 300), from_logits=True) for _ in range(40)]
    accused = [text for text in texts if "-confident" in text or "A temperature of" in text]
    assert len(accused) <= 5
    assert all("No temperature is suggested" in text for text in texts if text not in accused)


def test_a_tiny_gain_is_called_slight(rng):
    _, logits = calibrated(rng)
    text = advice(softmax(logits, 1), 1.1 * logits, from_logits=True)
    assert "The model is slightly over-confident." in text


def test_a_timid_model_with_a_few_wild_mistakes_is_not_called_over_confident():
    logits = [[0.5, 0]] * 1800 + [[0, 3]] * 200
    text = advice([0] * 2000, logits, from_logits=True)
    assert "A temperature of" in text
    assert "a probability of 65.5%, and that class is right 90.0%" in text
    assert "-confident" not in text


@pytest.mark.parametrize("row", [[0.6, 0.4], [1.0, 0.0], [0.4, 0.6]])
def test_no_temperature_is_invented_where_none_is_best(row):
    text = advice([0] * 200, [row] * 200)
    assert "suggested" in text
    assert "To apply it" not in text


def test_an_infinite_loss_is_not_blamed_on_the_temperature():
    text = advice([1, 0], [[0, -np.inf], [1, 0]], from_logits=True)
    assert "cross-entropy is infinite" in text
    assert "-confident" not in text


def test_a_vocabulary_is_told_how_to_get_a_temperature(rng):
    labels, logits = calibrated(rng, 200, 1001)
    assert "CalibratedCrossEntropy in `metrics`" in advice(labels, 2 * logits, from_logits=True)
    asked = [kt.CalibratedCrossEntropy(from_logits=True)]
    text = advice(labels, 2 * logits, from_logits=True, metrics=asked)
    assert "A temperature of" in text
    assert "`metrics`" not in text


def test_each_printed_threshold_keeps_the_rows_that_it_says(rng):
    labels, logits = calibrated(rng, 6000)
    probabilities = softmax(logits, 1)
    pattern = r"For (\d+)% accuracy, .*? at least ([\d.]+)\. That keeps ([\d.]+)% .*? ([\d.]+)% of"
    found = re.findall(pattern, advice(labels, probabilities))
    assert len(found) >= 2
    for target, threshold, coverage, accuracy in np.array(found, float):
        is_kept = probabilities.max(1) >= threshold
        observed = 100 * (probabilities.argmax(1) == labels)[is_kept].mean()
        assert observed > target
        assert 100 * is_kept.mean() == pytest.approx(coverage, abs=0.2)
        assert observed == pytest.approx(accuracy, abs=0.2)


def test_a_useless_confidence_gets_no_threshold(rng):
    text = advice(rng.integers(0, 4, 500), rng.dirichlet(np.ones(4), 500))
    assert "no confidence threshold that safely reaches 90%, 95%, 98% or 99% accuracy" in text
    assert "accept" not in text


def test_targets_that_the_model_reaches_are_not_listed():
    text = advice([0] * 1000, [[0.9, 0.1]] * 970 + [[0.4, 0.6]] * 30)
    assert re.findall(r"For (\d+)% accuracy", text) == ["98", "99"]


@pytest.mark.parametrize(
    ("confidence", "expected"),
    [(0.5, "0.500"), (0.73106, "0.732"), (0.99999971, "0.999999710"), (0.00033535, "0.000336")],
)
def test_a_threshold_is_rounded_up_and_never_to_1(confidence, expected):
    assert formats.threshold(confidence) == expected


def test_a_model_that_rules_out_true_classes_is_over_confident():
    report = kt.Report.from_predictions([0] * 700 + [1] * 300, [[1.0, 0.0]] * 1000)
    text = " ".join(str(report).split())
    assert "The model is over-confident. No temperature is suggested" in text
    assert "In 300 rows, the model gives a class of the label a probability of exactly 0" in text
    assert "In 300 rows, the model gives a class of the label a probability below 1e-7" in text
    assert "exactly 0" not in advice([0] * 1000, [[1.0, 0.0]] * 1000)


def test_only_probabilities_below_the_floor_are_counted():
    scores = np.array([[1, 1e-9], [1, 1e-6], [1, 0], [1e-9, 1], [0, 1]])
    for scale in (1, 100):
        mistakes = kt.Report.from_predictions([1] * 5, scale * scores).to_dict()["mistakes"]
        assert (mistakes["floored_rows"], mistakes["ruled_out_rows"]) == (2, 1)


def test_classes_in_another_order_are_suspected(rng):
    labels, logits = calibrated(rng)
    for scores, is_suspected in [(logits[:, ::-1], True), (logits, False), (0 * logits, False)]:
        text = " ".join(str(kt.Report.from_predictions(labels, scores, from_logits=True)).split())
        assert ("below the 25.0% of a random pick" in text) == is_suspected
