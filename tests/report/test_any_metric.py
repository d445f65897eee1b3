"""Metrics that are no mean of rows, in `compare` and in a report."""

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import close, measure, to_numpy
from own_functions import high_scores
from scipy.special import softmax
from sklearn import metrics as sklearn

import keras_topk as kt
from keras_topk.report.compute import block_queues

TOP_1 = kt.TopKCategoricalAccuracy(1)


def f1(**options):
    return keras.metrics.F1Score(**{"average": "macro", "name": "f1"} | options)


def two_models(rng, rows=300, classes=4, skills=(1.0, 2.0)):
    labels = rng.integers(0, classes, rows)
    noise = rng.normal(size=(len(skills), rows, classes))
    scores = [x + skill * np.eye(classes)[labels] for x, skill in zip(noise, skills, strict=True)]
    return labels, *softmax(scores, -1).astype("float32")


def lines(labels, a, b, *metrics, **options):
    table = kt.compare(labels, {"a": a, "b": b}, metrics=metrics, **options).to_frame()
    return table[table.model == "b"].set_index("metric")


@pytest.mark.parametrize(
    "weighted", [pytest.param(False, marks=[pytest.mark.any_backend, pytest.mark.floor]), True]
)
def test_values_equal_scikit_learns_and_kerass_own(rng, weighted):
    labels, a, b = two_models(rng, 320)
    weights = rng.integers(0, 4, 320).astype(float) if weighted else None
    chosen = [
        f1(),
        kt.ByClass(TOP_1, 4, name="balanced"),
        keras.metrics.MeanIoU(4, sparse_y_pred=False, name="iou"),
        keras.metrics.AUC(name="auc"),
        kt.CalibrationError(),
    ]

    def expected(scores):
        guessed = {"y_true": labels, "y_pred": scores.argmax(1), "sample_weight": weights}
        by_row = None if weights is None else weights[:, None].repeat(4, 1)
        return np.array([
            sklearn.f1_score(**guessed, average="macro"),
            sklearn.balanced_accuracy_score(**guessed),
            sklearn.jaccard_score(**guessed, average="macro"),
            measure(keras.metrics.AUC(), np.eye(4)[labels], scores, by_row),
            measure(kt.CalibrationError(), labels, scores, weights),
        ])  # fmt: skip

    table = lines(labels, a, b, *chosen, sample_weight=weights)
    assert table.value.tolist() == close(expected(b).tolist(), 2e-6)
    assert table.difference.tolist() == close((expected(b) - expected(a)).tolist(), 2e-6)
    assert table.low.isna().all()
    assert (table.p_value[:4] < 0.01).all()
    assert not any(to_numpy(x).any() for metric in chosen for x in metric.variables)
    assert not chosen[0].variables


@pytest.mark.any_backend
def test_with_a_block_for_each_unit_a_mean_gets_the_test_of_means(rng):
    labels, *scores = two_models(rng, 30, skills=[1, 1.2, 1.1, 2, 2.5, 1, 0.5])
    keys = [*(("a", i) for i in range(3)), ("b", 0), ("b", 1), "c", "d"]
    metrics = [kt.CrossEntropy(), keras.metrics.SparseCategoricalCrossentropy()]
    table = kt.compare(labels, dict(zip(keys, scores, strict=True)), metrics=metrics).to_frame()
    columns = ["value", "std", "difference_low", "difference_high", "p_value", "adjusted_p_value"]
    np.testing.assert_allclose(table[columns][4:], table[columns][:4], 1e-3, 1e-5)


@pytest.mark.any_backend
def test_batches_and_chunks_make_no_difference(rng, monkeypatch):
    labels, a, b = two_models(rng, 1500)
    whole = lines(labels, a, b, f1(), kt.CalibrationError(name="ece"))
    monkeypatch.setattr(block_queues, "_MOST_ROWS", 8)
    monkeypatch.setattr("keras_topk.report.read.chunks._MAX_ROWS", 256)
    batches = [(labels[i : i + 100], b[i : i + 100]) for i in range(0, 1500, 100)]
    report = kt.Report.from_batches(
        batches, reference=a, metrics=[f1(), kt.CalibrationError(name="ece")]
    )
    table = report.to_frame().query("model == 'model' and metric in ['f1', 'ece']")
    table = table[table.grouping.isna()].set_index("metric")
    columns = ["value", "rows", "difference", "difference_low", "p_value"]
    np.testing.assert_allclose(table[columns], whole[columns], 1e-3, 1e-6)
    assert "the model is better than the reference on f1" in repr(report)
    assert "f1" in report._repr_html_()


@pytest.mark.any_backend
def test_other_forms_of_input(rng):
    labels, a, b = two_models(rng, 64)
    expected = lines(labels, a, b, f1()).value["f1"]
    names = np.array(list("wxyz"))
    frames = [pd.DataFrame(x, columns=names) for x in (a, b)]
    assert lines(names[labels], frames[0], frames[1][names[::-1]], f1()).value["f1"] == expected
    assert lines(np.eye(4)[labels], a, b, f1()).value["f1"] == expected
    products = [kt.DotProduct(x, np.eye(4)) for x in (a, b)]
    assert lines(labels, *products, f1()).value["f1"] == close(expected)

    pixels = np.append(labels, [255] * 16).reshape(5, 4, 4)
    maps = [np.vstack([x, x[:16]]).reshape(5, 4, 4, 4).transpose(0, 3, 1, 2) for x in (a, b)]
    assert lines(pixels, *maps, f1(), axis=1, ignore_class=255).value["f1"] == close(expected)

    by_group = kt.ByGroup(TOP_1, 3, fn=high_scores, log_groups=True, name="x")
    assert lines(labels, a, 9 * b, by_group).value["x"] == close(
        float(by_group(labels, 9 * b)["x"])
    )


@pytest.mark.any_backend
def test_sigmoid_and_multi_label_models(rng):
    yes, logits = rng.integers(0, 2, 96), rng.normal(size=(2, 96)).astype("float32")
    p = 1 / (1 + np.exp(-logits))
    table = lines(yes, *p, f1(threshold=0.5), keras.metrics.AUC(name="auc"), kt.CalibrationError())
    auc = measure(keras.metrics.AUC(), yes, p[1])
    calibration = measure(kt.Binary(kt.CalibrationError()), yes, p[1])
    assert table.value.tolist() == close([sklearn.f1_score(yes, p[1] > 0.5), auc, calibration])
    assert lines(yes, *logits, keras.metrics.AUC(from_logits=True)).value.item() == close(auc)

    tags, outputs = (rng.random((96, 3)) < 0.3).astype(int), rng.random((2, 96, 3))
    expected = sklearn.f1_score(tags, outputs[1] > 0.5, average="macro")
    assert not tags.any(1).all()
    assert lines(tags, *outputs, f1(threshold=0.5)).value.item() == close(expected)
    auc = keras.metrics.AUC(from_logits=True)
    expected = float(auc(tags, outputs[1] - 0.5))
    assert lines(tags, *(outputs - 0.5), auc).value.item() == close(expected)


@pytest.mark.any_backend
@pytest.mark.parametrize("form", ["ids", "one-hot", "log-softmax", "sigmoid", "sigmoid logits"])
def test_metrics_that_pick_a_class_read_every_form_alike(rng, form):
    labels, scores, _ = two_models(rng, 64, classes=2)
    y_true, y_pred, guesses = labels, scores, scores.argmax(1)
    if form == "one-hot":  # with a row of padding
        y_true, y_pred = np.vstack([np.eye(2)[labels], [0, 0]]), np.vstack([scores, [0.1, 0.9]])
    elif form == "log-softmax":  # of a model so sure that its best score is 0
        y_pred = np.log(scores / scores.max(1, keepdims=True))
    elif form != "ids":
        y_pred = scores[:, 1] if form == "sigmoid" else np.log(scores[:, 1] / scores[:, 0])
    accuracies = "Accuracy", "CategoricalAccuracy", "SparseCategoricalAccuracy"
    metrics = [getattr(keras.metrics, name)() for name in accuracies]
    metrics += [f1(), keras.metrics.MeanIoU(2), keras.metrics.OneHotMeanIoU(2)]
    result = kt.compare(y_true, {"a": y_pred}, metrics=metrics, from_logits="log" in form)
    assert result.to_frame().value.tolist() == close([
        *[sklearn.accuracy_score(labels, guesses)] * 3,
        sklearn.f1_score(labels, guesses, average="macro"),
        *[sklearn.jaccard_score(labels, guesses, average="macro")] * 2,
    ])  # fmt: skip


@pytest.mark.any_backend
def test_an_ignored_class_is_not_averaged_in(rng):
    labels, a, _ = two_models(rng, 64)
    pair = {"y_true": labels[labels > 0], "y_pred": a.argmax(1)[labels > 0]}
    iou = keras.metrics.IoU(4, [1, 2, 3], name="iou")
    data = kt.Report.from_predictions(labels, a, ignore_class=0, metrics=[f1(), iou]).to_dict()
    expected = sklearn.f1_score(**pair, labels=[1, 2, 3], average="macro")
    assert [data["macro_f1"]["value"], data["f1"]["value"]] == close([expected] * 2)
    expected = sklearn.jaccard_score(**pair, labels=[1, 2, 3], average="macro")
    assert data["iou"]["value"] == close(expected)
    with pytest.raises(ValueError, match="target_class_ids"):
        kt.compare(labels, {"a": a}, ignore_class=0, metrics=[keras.metrics.MeanIoU(4)])


class Guessed(keras.metrics.Metric):
    """The mean probability of class 0, which has no direction. It takes no heed of weights."""

    def __init__(self, combine=keras.ops.add):
        super().__init__(name="guessed")
        self.sums, self.combine = self.add_variable((2,), "zeros"), combine

    def update_state(self, y_true, y_pred, sample_weight=None):
        terms = np.array([y_pred[:, 0].sum(), len(y_pred)], "float32")
        self.sums.assign(self.combine(self.sums, terms) if self.combine else terms * 0 + 1)

    def result(self):
        return self.sums[0] / self.sums[1]


def test_a_metric_with_no_direction_is_higher_or_lower(rng):
    labels, a, _ = two_models(rng, 64)
    metric, b = Guessed(), a * np.float32([0.5, 1, 1, 1])
    metric.update_state(labels, a)
    result = kt.compare(labels, {"a": a, "b": b}, metrics=[metric])
    assert repr(result).startswith('"b" is lower than "a" on guessed.')
    assert result.to_frame().value.tolist() == close([a[:, 0].mean(), b[:, 0].mean()])
    assert float(metric.result()) == close(a[:, 0].mean())


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: f1(average=None), "'f1'.*not one number"),
        (lambda: keras.metrics.Precision([0.3, 0.6], name="p"), "'p'.*not one number"),
        (lambda: Guessed(None), "'guessed'.*do not add up"),
        (lambda: kt.ByGroup(TOP_1, 2), "`groups=`"),
        (lambda: kt.ByClass(TOP_1, 3, name="x"), "num_classes=3"),
        (lambda: keras.metrics.MeanIoU(3), "num_classes=3"),
    ],
)
def test_a_metric_that_cannot_be_compared_raises_before_the_pass(rng, make, message):
    labels, a, _ = two_models(rng, 8)

    def batches():
        yield labels, a
        pytest.fail("It read on.")

    with pytest.raises(ValueError, match=message):
        kt.Report.from_batches(batches(), metrics=[make()])


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("labels", "scores", "make", "message"),
    [
        ([[3, 1], [0, 2]], [[0.6, 0.4]] * 2, f1, "one true class a row"),
        (
            [[3, 1], [0, 2]],
            [[0.6, 0.4]] * 2,
            lambda: keras.metrics.MeanIoU(2),
            "one true class a row",
        ),
        ([0, 1], [[-2.0, 3.0, 0.0]] * 2, keras.metrics.AUC, "For logits, pass from_logits=True"),
        ([0], [[-2.0, 3.0, 0.0]], lambda: keras.metrics.AUC(from_logits=True), "the softmax"),
        ([0], [[-2.0, 3.0]], lambda: keras.metrics.AUC(from_logits=True), "the logit of yes"),
        ([0, 1], [[0.6, 0.4]] * 2, keras.metrics.AUC, r"y_pred\[:, 1\]"),
        ([0, 1], [[0.6, 0.4]] * 2, keras.metrics.Precision, r"y_pred\[:, 1\]"),
        ([0, 1], [[np.nan, 3.0]] * 2, f1, "NaN"),
        (kt.Relevant([[0], [1]]), [[0.6, 0.4]] * 2, f1, "class ids or a dense label"),
    ],
)
def test_input_that_keras_would_misread_raises(labels, scores, make, message):
    with pytest.raises(ValueError, match=message):
        kt.compare(labels, {"a": scores}, metrics=[make()])


@pytest.mark.any_backend
def test_models_that_differ_in_few_blocks_are_not_called_different(rng):
    labels, a, _ = two_models(rng, 64)
    b = a.copy()
    b[np.flatnonzero(a.argmax(1) != labels)[:3]] = np.eye(4)[labels[a.argmax(1) != labels][:3]]
    assert lines(labels, a, b, f1()).p_value.item() >= 0.25
    assert lines(labels, a, a, f1()).p_value.item() == 1


@pytest.mark.any_backend
@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_question_in_columns_is_tested_as_if_it_stood_alone(rng, has_gaps):
    """Only the first 64 rows were asked the second question."""
    first, *first_scores = two_models(rng, 96, classes=3)
    second, *second_scores = two_models(rng, 96, classes=2)
    votes = np.hstack([np.eye(3)[first], np.eye(2)[second]])
    votes[64:, 3:] = 0
    if has_gaps:  # in the question that no metric reads
        votes[::5, :3] = np.nan
    scores = [np.hstack(pair) for pair in zip(first_scores, second_scores, strict=True)]
    metrics = [kt.ByClass(TOP_1, 2), kt.CalibrationError(), kt.CalibratedCrossEntropy()]

    alone = lines(second[:64], *(x[:64] for x in second_scores), *metrics)
    wrapped = lines(votes, *scores, *(kt.Columns(x, [3, 4], x.name) for x in metrics))
    columns = ["value", "rows", "difference", "difference_low", "p_value"]
    np.testing.assert_allclose(wrapped[columns], alone[columns], 1e-3, 1e-5)
