"""The tests of a difference in a metric that is no mean of rows: the swap and the jackknife."""

import keras
import numpy as np
import pytest
from helpers import close, measure
from scipy import stats
from scipy.special import softmax
from sklearn import metrics as sklearn

import keras_topk as kt

TOP_1 = kt.TopKCategoricalAccuracy(1)


def predictions(rng, labels, skills):
    """Each model's probabilities. Its logit of the true class is higher by its skill."""
    one_hot = np.eye(labels.max() + 1)[labels]
    return [softmax(rng.normal(size=one_hot.shape) + x * one_hot, 1) for x in skills]


def differences(labels, models, metrics, **options):
    """The lines of all the models but the reference."""
    lines = kt.compare(labels, models, metrics=metrics, **options).to_dict()["results"]
    return [line for line in lines if line["difference"] is not None]


def assert_is_t_test(line, difference, variance, freedom):
    t = stats.t(freedom, difference, np.sqrt(variance))
    assert [line["difference_low"], line["difference_high"]] == close(list(t.interval(0.95)), 1e-5)
    lowest_of_sign_test = 2.0**-freedom
    assert line["p_value"] == close(max(2 * min(t.cdf(0), t.sf(0)), lowest_of_sign_test), 1e-4)


class OwnF1(keras.metrics.F1Score):
    """It is outside the table, so only its behaviour shows that it reads the predicted class."""

    def update_state(self, y_true, y_pred, sample_weight=None):
        super().update_state(np.eye(4)[y_true], y_pred, sample_weight)


def macro_f1(labels, predicted):
    return sklearn.f1_score(labels, predicted, average="macro")


@pytest.mark.parametrize(
    ("make", "score"),
    [
        (lambda: keras.metrics.F1Score(average="macro"), macro_f1),
        (lambda: OwnF1(average="macro"), macro_f1),
        (lambda: keras.metrics.MeanIoU(4), lambda *x: sklearn.jaccard_score(*x, average="macro")),
        (lambda: kt.ByClass(TOP_1, 4), sklearn.balanced_accuracy_score),
        (lambda: kt.ByGroup(TOP_1, 4, fn=lambda y, _: y), sklearn.balanced_accuracy_score),
    ],
)
@pytest.mark.any_backend
def test_a_metric_of_the_predicted_class_gets_the_swap_test(rng, make, score):
    labels = rng.choice(4, 200, p=[0.6, 0.25, 0.1, 0.05])
    clusters = np.arange(200) % 10
    a, b = predictions(rng, labels, [1, 1.3])

    def gain(is_swapped):
        ours = np.where(is_swapped, a.argmax(1), b.argmax(1))
        theirs = np.where(is_swapped, b.argmax(1), a.argmax(1))
        return score(labels, ours) - score(labels, theirs)

    contributions = np.array([gain(False) - gain(clusters == i) for i in range(10)]) / 2
    (line,) = differences(labels, {"a": a, "b": b}, [make()], clusters=clusters)
    assert_is_t_test(line, gain(False), 10 * contributions.var(ddof=1), 9)


class OwnAUC(keras.metrics.AUC):
    def update_state(self, y_true, y_pred, sample_weight=None):
        super().update_state(np.eye(4)[y_true], y_pred, sample_weight)


@pytest.mark.parametrize(
    "make",
    [
        OwnAUC,
        kt.CalibrationError,
        kt.CalibratedCrossEntropy,
        lambda: kt.ByConfidence(TOP_1, 3),
        lambda: kt.ByGroup(TOP_1, 4, fn=lambda _, scores: scores.argmax(-1)),
    ],
)
@pytest.mark.any_backend
def test_a_metric_of_the_scores_gets_the_jackknife(rng, make):
    labels = rng.integers(0, 4, 128)
    clusters = np.arange(128) % 8
    a, b = (x.astype("float32") for x in predictions(rng, labels, [1, 1.6]))

    def gain(weights):
        return measure(make(), labels, b, weights) - measure(make(), labels, a, weights)

    left_out = np.array([gain((clusters != i).astype("float32")) for i in range(8)])
    (line,) = differences(labels, {"a": a, "b": b}, [make()], clusters=clusters)
    assert_is_t_test(line, gain(np.ones(128, "float32")), 7 * left_out.var(), 7)


@pytest.mark.any_backend
def test_with_several_runs_the_swap_test_of_a_mean_is_the_test_of_means(rng):
    labels = rng.integers(0, 3, 30)
    keys = [("a", 0), ("a", 1), ("a", 2), ("b", 0), ("b", 1), "c"]
    models = dict(zip(keys, predictions(rng, labels, [1, 1.2, 1.1, 2, 2.5, 1]), strict=True))
    # Every hard label has one class, so this breakdown has one group.
    metrics = [kt.BrierScore(), kt.ByClassCount(kt.BrierScore())]
    table = kt.compare(labels, models, metrics=metrics).to_frame()
    columns = ["value", "std", "difference_low", "difference_high", "p_value", "adjusted_p_value"]
    np.testing.assert_allclose(table[columns][3:], table[columns][:3], 1e-3, 1e-5)


@pytest.mark.any_backend
def test_three_rows_of_a_rare_class_cannot_carry_a_verdict(rng):
    labels = np.append([2, 2, 2], rng.integers(0, 2, 509))
    a, b = predictions(rng, labels, [2, 2])
    a[:3] = [1, 0, 0]
    b[:3] = [0, 0, 1]
    (line,) = differences(labels, {"a": a, "b": b}, [kt.ByClass(TOP_1, 3)])
    assert line["difference"] > 0.3
    assert line["p_value"] > 0.05


@pytest.mark.any_backend
def test_a_gain_in_auc_is_found_though_the_scores_are_on_another_scale(rng):
    labels = rng.integers(0, 2, 400)
    a, b = (x[:, 1] for x in predictions(rng, labels, [0.8, 1.6]))
    (line,) = differences(labels, {"a": a / 2, "b": 0.5 + b / 2}, [keras.metrics.AUC()])
    assert line["p_value"] < 0.001


@pytest.mark.any_backend
def test_one_block_gives_a_difference_but_no_test(rng):
    labels = rng.integers(0, 3, 20)
    a, b = predictions(rng, labels, [0, 3])
    metrics = [keras.metrics.MeanIoU(3), kt.CalibrationError()]
    lines = differences(labels, {"a": a, "b": b}, metrics, clusters=np.zeros(20))
    assert [line["p_value"] for line in lines] == [None, None]


@pytest.mark.slow
@pytest.mark.parametrize(("runs", "trials"), [(1, 200), (2, 50)])
def test_equal_models_rarely_differ_with_rare_classes(rng, runs, trials):
    """Each trial has new predictions, and the rows in a new order."""
    class_sizes = [150, 150, 2, 2]
    classes = len(class_sizes)
    metrics = [
        keras.metrics.F1Score(average="macro"),
        keras.metrics.MeanIoU(classes),
        kt.ByClass(TOP_1, classes),
    ]
    keys = [(name, run) for name in "ab" for run in range(runs)]
    p_values = []
    for _ in range(trials):
        labels = rng.permutation(np.repeat(np.arange(classes), class_sizes))
        models = dict(zip(keys, predictions(rng, labels, [1.0] * len(keys)), strict=True))
        p_values.append([line["p_value"] for line in differences(labels, models, metrics)])
    rates = np.less(p_values, 0.05).mean(0)
    print(f"\n{class_sizes}, {runs} run(s): F1, IoU and balanced accuracy differ in {rates}")
    assert (rates <= 0.07).all()
    assert (np.less(p_values, 0.5).mean(0) >= 0.2).all()  # A test that never rejects would pass.


@pytest.mark.slow
@pytest.mark.parametrize("positives", [150, 5, 2])
def test_equal_models_rarely_differ_by_the_jackknife(rng, positives):
    metrics = [keras.metrics.AUC(), kt.CalibrationError()]
    p_values = []
    for _ in range(200):
        labels = rng.permutation(300) < positives
        a, b = (x[:, 1] for x in predictions(rng, labels.astype(int), [1.0, 1.0]))
        p_values.append([x["p_value"] for x in differences(labels, {"a": a, "b": b}, metrics)])
    rates = np.less(p_values, 0.05).mean(0)
    print(f"\n{positives} positives in 300 rows: AUC and calibration error differ in {rates}")
    assert (rates <= 0.07).all()
    assert (np.less(p_values, 0.5).mean(0) >= 0.2).all()


@pytest.mark.any_backend
@pytest.mark.parametrize("make", [keras.metrics.AUC, type("Subclass", (keras.metrics.AUC,), {})])
def test_an_auc_over_three_positives_has_about_two_degrees_of_freedom(rng, make):
    labels = (np.arange(800) < 3).astype(int)
    clusters = np.arange(800) % 8
    a, b = (x[:, 1].astype("float32") for x in predictions(rng, labels, [0.5, 2]))

    def gain(kept):
        return measure(make(), labels[kept], b[kept]) - measure(make(), labels[kept], a[kept])

    error = np.sqrt(7 * np.var([gain(clusters != i) for i in range(8)]))
    (line,) = differences(labels, {"a": a, "b": b}, [make()], clusters=clusters)
    reach = line["difference_high"] - line["difference"]
    assert reach == pytest.approx(stats.t(2).ppf(0.975) * error, rel=0.02)
