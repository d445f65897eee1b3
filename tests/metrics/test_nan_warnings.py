"""A result that is NaN says why."""

import pickle

import pytest
from entry_points import ONE_HOT
from helpers import (
    only_on,
)
from report_helpers import identity_model

import keras_topk as kt


def nan_warnings(caught):
    return [str(x.message) for x in caught if "is NaN" in str(x.message)]


@pytest.mark.parametrize("metric", [kt.MeanAgreement, kt.BrierScore])
def test_fit_says_once_why_a_metric_is_nan(metric):
    model = identity_model(metrics=[logged := metric()])
    with pytest.warns(UserWarning) as caught:
        model.fit(ONE_HOT - 0.5, ONE_HOT, batch_size=48, epochs=2, verbose=0)
    (warning,) = nan_warnings(caught)
    assert all(part in warning for part in (logged.name, "48 of its rows", "from_logits=True"))


def test_evaluate_and_a_pickled_metric_say_why():
    with pytest.warns(UserWarning, match=r"brier_score is NaN.*In 1 of its rows, the label"):
        kt.evaluate([kt.BrierScore()], [0, 7], [[0.5, 0.5]] * 2)
    metric = kt.CalibrationError()
    metric.update_state([0, 1], [[-1, 2], [0.5, 0.5]])
    with pytest.warns(UserWarning, match=r"In 1 of its rows, `y_pred` is no probabilities"):
        pickle.loads(pickle.dumps(metric)).result()


@only_on("torch")
def test_a_training_step_does_not_wait_to_look_for_nan(monkeypatch):
    metric, looks = kt.BrierScore(), []
    monkeypatch.setattr("keras_topk._backend.ops.is_on_cpu", lambda x: False)
    monkeypatch.setattr(type(metric), "_explain_nan", lambda *_: looks.append(1))
    for _ in range(5):
        metric([0], [[-1.0, 2.0]])
    assert not looks
    metric.result()  # as at the end of an epoch
    assert looks
