"""A result that is NaN says why."""

import pickle

import numpy as np
import pytest
from entry_points import ONE_HOT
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
    with pytest.warns(UserWarning, match=r"In 1 of its rows, `y_pred` cannot be probabilities"):
        pickle.loads(pickle.dumps(metric)).result()


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("make", "batch", "advice", "wrong_advice"),
    [
        (kt.BrierScore, ([5], [[0.5, 0.5]]), "ignore_class=-100", "fillna"),
        (kt.BrierScore, ([[2.0, -1.5]], [[0.5, 0.5]]), "apply a softmax", "class id"),
        (kt.BrierScore, ([0], [[1.1, -0.1]]), "regression head", "label"),
        (kt.BrierScore, ([0], [[0.5, 0.5]], [-1]), "sample_weight", "group id"),
        (lambda: kt.Binary(kt.TopKLabelShare()), ([1], [2.5]), "from_logits=True", "label is"),
        (lambda: kt.Binary(kt.BrierScore()), ([2], [0.5]), 'share of "yes"', "softmax"),
        (kt.RecallAtK, (kt.Relevant([[20]]), np.ones((1, 12))), "relevant id", "Binary"),
    ],
)
def test_the_advice_fits_the_input(make, batch, advice, wrong_advice):
    with pytest.warns(UserWarning) as caught:
        make()(*batch)
    (warning,) = nan_warnings(caught)
    assert advice in warning
    assert wrong_advice not in warning.split("reset.")[1]


@pytest.fixture
def off_the_cpu(monkeypatch):
    monkeypatch.setattr("keras_topk._backend.ops.is_on_cpu", lambda x: False)


@pytest.mark.parametrize("call", ["fit", "validation", "evaluate", "direct"])
def test_it_also_says_why_on_a_gpu(off_the_cpu, call):
    bad = np.concatenate([ONE_HOT[:-1], -ONE_HOT[-1:]])  # only in the last batch
    model = identity_model(metrics=[metric := kt.TopKCategoricalAccuracy(1)])
    with pytest.warns(UserWarning, match="is NaN"):
        if call == "fit":
            model.fit(ONE_HOT, bad, batch_size=16, shuffle=False, verbose=0)
        elif call == "validation":
            model.fit(ONE_HOT, ONE_HOT, batch_size=16, validation_data=(ONE_HOT, bad), verbose=0)
        elif call == "evaluate":
            model.evaluate(ONE_HOT, bad, batch_size=16, verbose=0)
        else:
            metric(bad, ONE_HOT)


@pytest.mark.any_backend
@pytest.mark.filterwarnings("error:.* is NaN")
def test_a_training_step_does_not_wait_to_look_for_nan(off_the_cpu):
    metric = kt.BrierScore()
    metric([0], [[0.5, 0.5]])
    for _ in range(5):
        metric([0], [[-1.0, 2.0]])
    with pytest.warns(UserWarning, match="is NaN"):
        metric.result()  # as at the end of an epoch
