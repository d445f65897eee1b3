"""How the report reads the logs of `fit`."""

import io

import keras
import numpy as np
import pandas as pd
import polars as pl
import pytest
from entry_points import IDS, ONE_HOT
from helpers import CLASSES, close, numbers
from report_helpers import analyse, identity_model, tied_data

import keras_topk as kt
from keras_topk.report.compute import history
from keras_topk.report.read.logs import logged_epochs, read_history

pytestmark = pytest.mark.any_backend


@pytest.fixture
def data():
    return tied_data()


def curves_of(logs, direction="up", **own_metrics):
    return history.overall_curves({"history": logs, "own_metrics": own_metrics}, direction)


def test_history_curves_are_found(data):
    names = ["country", *"bcdef"]
    top_1 = kt.TopKCategoricalAccuracy(1)
    by_class = kt.ByClass(top_1, CLASSES, class_names=names, log_groups=True)
    model = identity_model(
        metrics=[top_1, by_class, kt.ByClassCount(top_1, log_groups=True), keras.metrics.F1Score()]
    )
    fitted = model.fit(
        *data, epochs=7, initial_epoch=1, validation_data=data, validation_freq=2, verbose=0
    )
    logs = analyse(*data, history=fitted)["history"]
    assert set(fitted.history) - set(logs["logs"]) == {"f1_score", "val_f1_score"}
    curves = curves_of(logs)
    assert {key: curve.epochs for key, curve in curves.items()} == {
        "top_1_accuracy": [2, 3, 4, 5, 6, 7],
        "val_top_1_accuracy": [2, 4, 6],
    }
    for known_names in (names, list("012345")):
        name, curves = history.class_curves(logs, known_names)
        last = {f"{by_class.name}_{label}": curve.values[-1] for label, curve in curves.items()}
        assert name == "val_top_1_accuracy_by_class"
        assert {**last, by_class.name: np.mean(list(last.values()))} == close(
            numbers(by_class.result())
        )


def test_a_short_curve_whose_epochs_are_in_doubt_is_not_drawn():
    logs = {"accuracy": [0.1, 0.2, 0.3, 0.4], "val_accuracy": [0.2, 0.4]}
    # Epochs 4 and 6 would fit, and so would 3 and 6.
    assert list(curves_of({"epochs": [3, 4, 5, 6], "logs": logs})) == ["accuracy"]


def test_a_curve_with_gaps_keeps_its_points():
    logs = read_history({"val_accuracy": [np.nan, 0.2, np.nan, 0.4]})
    assert curves_of(logs) == {"val_accuracy": ([2, 4], [0.2, 0.4])}


def test_logs_are_sorted_by_which_way_is_better():
    lower = ["val_loss", "weighted_brier_score", "perplexity", "val_cost"]
    higher = ["top_1_label_share", "distribution_overlap", "gain_over_loss", "val_ndcg_at_20"]
    neither = ["learning_rate", "mean_agreement", "top_1_accuracy_by_class_loss"]
    logs = read_history({key: [0.5] for key in [*lower[1:], *neither, *higher, lower[0]]})
    own = {"cost": "down", "gain_over_loss": "up"}
    assert list(curves_of(logs, "down", **own)) == lower
    assert list(curves_of(logs, "up", **own)) == higher


def test_class_counts_are_not_taken_for_numbered_classes():
    counts = [f"accuracy_by_class_count{end}" for end in ("", "_1", "_2", "_3_or_more")]
    logs = read_history({key: [0.5] for key in [*counts, "recall", "recall_0", "recall_1"]})
    assert history.class_curves(logs, ["1", "2"])[0] == "recall"


@pytest.mark.parametrize("first", [1, 2, 8])
def test_epochs_of_a_short_curve_equal_brute_force(first):
    for last in range(first + 1, 30):
        epochs = list(range(first, last + 1))
        spacings = {tuple(e for e in epochs if e % step == 0) for step in range(2, last + 1)}
        for count in range(1, len(epochs)):
            fitting = [list(spacing) for spacing in spacings if len(spacing) == count]
            assert logged_epochs(epochs, count) == (fitting[0] if len(fitting) == 1 else [])


@pytest.mark.any_backend
def test_a_log_whose_epochs_start_again_keeps_both_stages():
    text = "epoch,val_loss\n0,.8\n1,.5\n2,.3\n0,.6\n1,.7\n2,.9\n"
    log = pd.read_csv(io.StringIO(text))
    for given in (log, log.to_dict("list"), [log[:3], log[3:]]):
        report = kt.Report.from_predictions(IDS, ONE_HOT, history=given)
        assert "to 0.900 at epoch 6; its best was 0.300, at epoch 3" in str(report)


def run_from(first_epoch, losses):
    result = keras.callbacks.History()
    result.epoch = list(range(first_epoch, first_epoch + len(losses)))
    result.history = {"loss": losses}
    return result


@pytest.mark.parametrize(
    ("runs", "epochs", "losses"),
    [
        ([(0, [9, 8, 7, 6]), (2, [5, 4, 3])], [1, 2, 3, 4, 5], [9, 8, 5, 4, 3]),
        ([(0, [9, 8, 7]), (2, [5])], [1, 2, 3], [9, 8, 5]),
        ([(0, [9, 8, 7, 6]), (1, [5])], [1, 2], [9, 5]),  # epochs 3 and 4 were abandoned
        ([(0, [9, 8]), (2, [7]), (5, [6])], [1, 2, 3, 6], [9, 8, 7, 6]),
        ([(0, [9]), (0, [8])], [1, 2], [9, 8]),
        ([(3, [9, 8]), (0, [7, 6]), (1, [5, 4])], [4, 5, 6, 7, 8], [9, 8, 7, 5, 4]),
    ],
)
def test_resumed_training_keeps_the_real_epochs(runs, epochs, losses):
    stages = [run_from(*run) for run in runs]
    one_file = pd.concat([pd.DataFrame({"epoch": x.epoch, **x.history}) for x in stages])
    for given in (stages, one_file, pl.from_pandas(one_file), one_file.to_dict("records")):
        result = read_history(given)
        assert (result["epochs"], result["logs"]["loss"]) == (epochs, losses)


def test_a_resumed_run_replaces_validation_that_skipped_epochs():
    first, resumed = run_from(0, [9, 8, 7, 6]), run_from(2, [5, 4, 3, 2, 1, 0])
    first.history["val_loss"] = [80, 60]
    resumed.history["val_loss"] = [40, 20, 10]
    curve = curves_of(read_history([first, resumed]), "down")["val_loss"]
    assert curve == ([2, 4, 6, 8], [80, 40, 20, 10])


def test_a_dict_of_logs_for_each_epoch():
    epochs = [
        {"loss": keras.ops.convert_to_tensor(0.5), "f1": [0.1, 0.2]},
        {"loss": np.float32(0.25), "f1": [0.3, 0.4], "val_loss": 1},
    ]
    expected = {"epochs": [1, 2], "logs": {"loss": [0.5, 0.25], "val_loss": [None, 1]}}
    assert analyse(IDS, ONE_HOT, history=epochs)["history"] == expected
    assert read_history([epochs, {"loss": [0.1]}])["logs"]["loss"] == [0.5, 0.25, 0.1]


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_a_csv_log_with_skipped_validation(read_csv):
    log = read_csv(io.StringIO("epoch,val_loss\n0,NA\n1,0.5\n"))
    assert read_history(log)["logs"]["val_loss"] == [None, 0.5]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"loss": 0.5}, "'loss' is the single value 0.5"),
        ({"loss": [0.5, "high"]}, "'loss' has the value 'high'"),
        ("log.csv", "cannot be read from a str"),
        ([0.5, 0.4], "cannot be read from a float"),
    ],
)
def test_each_mistake_in_a_history_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        read_history(given)


def test_agreement_has_curves_of_its_own():
    ours = [kt.MeanAgreement().name, f"val_{kt.MeanAgreement(source='y_true').name}"]
    others = ["agreement_error", "top_1_accuracy_by_agreement", "loss"]
    logs = read_history({key: [0.5] for key in [*ours, *others]})
    assert list(history.agreement_curves({"history": logs})) == ours
    assert history.agreement_curves({"history": None}) == {}
