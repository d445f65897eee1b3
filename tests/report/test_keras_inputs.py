"""What Keras's metrics, and the user's own, are given in a comparison."""

import tracemalloc

import keras
import numpy as np
import pytest
from helpers import close, measure, to_numpy
from scipy import special
from sklearn import metrics as sklearn

import keras_topk as kt

pytestmark = pytest.mark.any_backend

TOP_1 = kt.TopKCategoricalAccuracy(1)


def values(y_true, y_pred, *metrics, **options):
    result = kt.compare(y_true, {"model": y_pred}, metrics=metrics, **options)
    return [line["value"] for line in result.to_dict()["results"]]


def macro_f1(**options):
    return keras.metrics.F1Score(average="macro", name="f1", **options)


def classifier(rng, rows=24, classes=3):
    labels = rng.integers(0, classes, rows)
    return labels, (rng.normal(size=(rows, classes)) + np.eye(classes)[labels]).astype("float32")


def tagger(rng, rows=24):
    """Multi-hot labels, of which one is rare, and their sigmoid outputs."""
    tags = (rng.random((rows, 3)) < [0.7, 0.5, 0.15]).astype(int)
    return tags, special.expit(rng.normal(size=tags.shape) + 2 * tags - 1).astype("float32")


@pytest.mark.parametrize("weight", [0.5, 1e-12])
def test_iou_keeps_fractional_weights(rng, weight):
    labels, logits = classifier(rng)
    expected = sklearn.jaccard_score(labels, logits.argmax(1), average="macro")
    iou = keras.metrics.MeanIoU(3)
    assert values(labels, logits, iou, sample_weight=np.full(24, weight)) == close([expected])


def test_iou_refuses_more_classes_than_it_has(rng):
    labels, logits = classifier(rng, classes=4)
    with pytest.raises(ValueError, match="num_classes=3, but the predictions have 4"):
        values(labels, logits, keras.metrics.MeanIoU(3))
    expected = sklearn.jaccard_score(labels, logits.argmax(1), average="macro")
    assert values(labels, logits, keras.metrics.MeanIoU(5)) == close([expected])


def test_iou_follows_its_own_ignore_class_as_keras_does(rng):
    labels, logits = classifier(rng)
    expected = measure(keras.metrics.MeanIoU(3, ignore_class=0), labels, logits.argmax(1))
    assert values(labels, logits, keras.metrics.MeanIoU(3, ignore_class=0)) == close([expected])


def test_iou_keeps_no_confusion_matrix_for_each_block(rng):
    labels, logits = classifier(rng, 64, 1000)
    metric = keras.metrics.MeanIoU(1000)
    values(labels, logits, metric)  # Compiling takes memory too.
    tracemalloc.start()
    kt.compare(labels, {"a": logits, "b": -logits}, metrics=[metric])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6  # One model's 32 matrices would take 256 MB.


def test_logits_become_probabilities_whichever_argument_says_so(rng):
    labels, logits = classifier(rng)
    probabilities = special.softmax(logits, 1)
    expected = [
        sklearn.log_loss(labels, probabilities),
        sklearn.mean_squared_error(np.eye(3)[labels], probabilities),
    ]
    metrics = [keras.metrics.KLDivergence(), keras.metrics.MeanSquaredError()]
    assert values(labels, logits, *metrics, from_logits=True) == close(expected, 1e-5)
    own = keras.metrics.CategoricalCrossentropy(from_logits=True)
    assert values(labels, logits, *metrics, own) == close([*expected, expected[0]], 1e-5)
    with pytest.raises(ValueError, match="For logits, pass from_logits=True"):
        values(labels, logits, *metrics)


def test_a_threshold_of_0_is_held_against_the_logit(rng):
    tags, outputs = tagger(rng)
    metrics = [keras.metrics.BinaryAccuracy(threshold=0.0), keras.metrics.Recall(0)]
    pair = tags.ravel(), outputs.ravel() > 0.5
    expected = [sklearn.accuracy_score(*pair), sklearn.recall_score(*pair)]
    assert values(tags, special.logit(outputs), *metrics, from_logits=True) == close(expected)


def test_votes_become_shares_and_a_row_without_votes_is_skipped():
    metrics = [keras.metrics.CategoricalCrossentropy(), keras.metrics.MeanAbsoluteError()]
    votes = [[5, 5], [1, 1], [0, 0]]
    result = kt.compare(votes, {"model": [[0.5, 0.5]] * 3}, metrics=metrics).to_frame()
    assert result.value.tolist() == close([np.log(2), 0])
    assert result.rows.tolist() == [2, 2]


def test_soft_multi_label_targets_are_not_rescaled():
    targets = np.array([[0.9, 0.9, 0.1], [0.1, 0.9, 0.1]])
    assert values(targets, targets, keras.metrics.MeanAbsoluteError()) == close([0])


@pytest.mark.parametrize("rows", [1, 1000])
def test_binary_accuracy_refuses_shares(rows):
    metric = keras.metrics.BinaryAccuracy()
    with pytest.raises(ValueError, match="needs labels of 0 and 1"):
        values([0.8] * rows, [0.9] * rows, metric)
    assert values([1.0] * rows, [0.9] * rows, metric) == [1]


@pytest.mark.parametrize("way", ["plain", "beside Binary", "one output each"])
def test_multi_label_metrics_keep_their_labels_apart(rng, way):
    tags, outputs = tagger(rng)
    weights = rng.integers(0, 3, 24) / 2
    expected = [
        sklearn.f1_score(tags, outputs > 0.5, average=average, sample_weight=weights)
        for average in ("macro", "micro")
    ]
    assert abs(expected[0] - expected[1]) > 0.005
    expected.append(measure(keras.metrics.AUC(multi_label=True), tags, outputs, weights))
    metrics = [
        macro_f1(threshold=0.5),
        keras.metrics.F1Score(average="micro", threshold=0.5),
        keras.metrics.AUC(multi_label=True),
    ]
    if way == "beside Binary":
        metrics.append(kt.Binary(TOP_1))
    y_pred = outputs[..., None] if way == "one output each" else outputs
    assert values(tags, y_pred, *metrics, sample_weight=weights)[:3] == close(expected)


@pytest.mark.parametrize("make", [lambda: TOP_1, keras.metrics.CategoricalAccuracy])
def test_binary_never_turns_another_metrics_classes_into_outputs(rng, make):
    labels, logits = classifier(rng)
    with pytest.raises(ValueError, match="separate calls"):
        values(np.eye(3)[labels], special.softmax(logits, 1), make(), kt.Binary(kt.BrierScore()))


def test_outputs_that_may_be_tokens_or_pixels_get_no_macro_average(rng):
    tags, outputs = tagger(rng)
    padded = np.where(np.arange(24)[:, None] < [24, 24, 12], tags, -1)
    with pytest.raises(ValueError, match='average="micro"'):
        values(padded, outputs[..., None], macro_f1(threshold=0.5), ignore_class=-1)
    with pytest.raises(ValueError, match='average="micro"'):
        values(tags.reshape(6, 4, 3), outputs.reshape(6, 4, 3, 1), macro_f1(threshold=0.5))
    micro = keras.metrics.F1Score(average="micro", threshold=0.5)
    expected = sklearn.f1_score(tags[padded >= 0], outputs[padded >= 0] > 0.5)
    assert values(padded, outputs[..., None], micro, ignore_class=-1) == close([expected])


@pytest.mark.parametrize("name", ["TruePositives", "BinaryIoU", "FalseNegatives", "Recall"])
def test_two_softmax_columns_are_not_pooled(rng, name):
    labels, logits = classifier(rng, classes=2)
    probabilities = special.softmax(logits, 1)
    make = getattr(keras.metrics, name)
    with pytest.raises(ValueError, match=r"y_pred\[:, 1\]"):
        values(labels, probabilities, make())
    expected = measure(make(), labels, probabilities[:, 1])
    assert values(labels, probabilities[:, 1], make()) == close([expected])


def test_two_columns_are_valid_for_two_labels_or_a_chosen_class(rng):
    tags, outputs = tagger(rng)
    tags[0] = [1, 0, 0]  # A first batch of this row alone looks like a softmax's.
    batches = [(tags[i : i + 1, :2], outputs[i : i + 1, :2]) for i in range(24)]
    hits = keras.metrics.TruePositives(name="hits")
    expected = (tags * (outputs > 0.5))[:, :2].sum()
    assert values(tags[:, :2], outputs[:, :2], hits) == [expected]
    halves = [(y_true, y_pred / y_pred.sum()) for y_true, y_pred in batches]
    expected = sum((y_true * (y_pred > 0.5)).sum() for y_true, y_pred in halves)
    assert kt.Report.from_batches(halves, metrics=[hits]).to_dict()["hits"]["value"] == expected

    labels, logits = classifier(rng, classes=2)
    precision = keras.metrics.Precision(class_id=1)
    expected = sklearn.precision_score(labels, logits.argmax(1))
    assert values(labels, logits, precision, from_logits=True) == close([expected])
    with pytest.raises(ValueError, match="class_id=1"):
        values(labels, logits[:, 1], precision, from_logits=True)


def test_lists_of_ids_are_never_read_as_scores():
    ours = kt.SparseTopKCategoricalAccuracy(1, from_sorted_ids=True)
    theirs = keras.metrics.SparseTopKCategoricalAccuracy(1, from_sorted_ids=True)
    for metrics in ([ours, keras.metrics.Accuracy()], [theirs]):
        with pytest.raises(ValueError, match="predictions are lists of ids"):
            values([0, 1], [[0, 1, 2], [2, 1, 0]], *metrics)


def test_an_axis_option_must_be_the_class_axis(rng):
    labels, logits = classifier(rng)
    maps = logits.reshape(2, 3, 4, 3).transpose(0, 3, 1, 2)
    metric = keras.metrics.SparseCategoricalCrossentropy(from_logits=True, axis=-3)
    expected = sklearn.log_loss(labels, special.softmax(logits, 1))
    assert values(labels.reshape(2, 3, 4), maps, metric, axis=1) == close([expected])
    with pytest.raises(ValueError, match="axis=-3"):
        values(labels.reshape(2, 3, 4), logits.reshape(2, 3, 4, 3), metric)


@pytest.mark.parametrize(
    ("late_label", "first_label", "message"),
    [([1, 1, 0], [1, 0, 0], "went through a softmax"), ([3, 1, 0], [1, 1, 0], "counts of votes")],
)
def test_labels_that_change_their_kind_late_are_refused(
    monkeypatch, late_label, first_label, message
):
    monkeypatch.setattr("keras_topk.report.read.chunks._MAX_ROWS", 256)
    labels = [first_label] * 256 + [late_label]
    with pytest.raises(ValueError, match=message):
        values(labels, [[2.0, 0.0, -1.0]] * 257, keras.metrics.MeanSquaredError(), from_logits=True)


class Nested(keras.metrics.Metric):
    """Its inner metric makes variables in the first update, and it counts its own calls."""

    def __init__(self):
        super().__init__(name="nested")
        self.inner = [keras.metrics.R2Score()]
        self.calls = 0

    def update_state(self, y_true, y_pred, sample_weight=None):
        self.calls += 1
        self.inner[0].update_state(y_true, y_pred, sample_weight)

    def result(self):
        return self.inner[0].result()


def test_the_users_instances_never_change(rng):
    labels, logits = classifier(rng)
    one_hot = np.eye(3, dtype="float32")[labels]
    probabilities = special.softmax(logits, 1)
    used = keras.metrics.R2Score(name="used")
    used.update_state(one_hot, one_hot / 2)
    metrics = [keras.metrics.R2Score(), used, Nested(), kt.ByClass(TOP_1, 3)]

    def snapshot():
        plain = (int, float, str)
        return [
            (
                [to_numpy(variable).tolist() for variable in metric.variables],
                {name: value for name, value in vars(metric).items() if isinstance(value, plain)},
            )
            for metric in metrics
        ]

    before = snapshot()
    expected = sklearn.r2_score(one_hot, probabilities)
    assert values(one_hot, probabilities, *metrics)[:3] == close([expected] * 3, 1e-5)
    assert snapshot() == before


def recorder(calls):
    """A metric outside the table, which notes its arguments."""

    class Recorder(keras.metrics.Mean):
        def update_state(self, y_true, y_pred, sample_weight=None):
            calls.append((y_true, y_pred, sample_weight))
            super().update_state(np.ones(len(y_pred)))

    return Recorder(name="recorder")


@pytest.mark.parametrize(
    ("label_shape", "prediction_shape", "weight_shape", "options"),
    [
        ((4,), (4, 3), None, {}),
        ((4, 1), (4, 3), (4, 1), {}),
        ((4, 3), (4, 3), (4,), {"from_logits": True}),
        ((4, 5), (4, 5, 3), (4, 5), {}),
        ((4, 5, 2), (4, 3, 5, 2), (4,), {"axis": 1}),
        ((4,), (4,), None, {}),
        ((4,), (4, 1), (4,), {"from_logits": True}),
        ((4, 2), (4, 1), None, {}),
        ((4, 3), (4, 3, 1), None, {}),
        ((4, 3), (4, 3), (4,), {"beside": kt.Binary(TOP_1)}),
    ],
)
def test_a_metric_outside_the_table_gets_what_was_passed(
    rng, label_shape, prediction_shape, weight_shape, options
):
    y_true = rng.integers(0, 2, label_shape) + (label_shape == (4, 2))
    y_pred = rng.random(prediction_shape).astype("float32")
    weights = None if weight_shape is None else 1 + rng.random(weight_shape).astype("float32")
    options = dict(options)
    others = [options.pop("beside")] if "beside" in options else []
    calls = []
    values(y_true, y_pred, recorder(calls), *others, sample_weight=weights, **options)
    # The first call is on all the samples, and each of the last on one.
    by_sample = calls[-4:]
    for passed, first, *parts in zip((y_true, y_pred, weights), calls[0], *by_sample, strict=True):
        np.testing.assert_array_equal(first, passed, strict=True)
        if passed is not None:
            np.testing.assert_array_equal(np.concatenate(parts), passed, strict=True)


def test_a_metric_outside_the_table_gets_shares_though_voters_are_given():
    calls = []
    values([[0.25, 0.75]], [[0.5, 0.5]], recorder(calls), voters=4)
    assert calls[-1][0].tolist() == [[0.25, 0.75]]


def test_a_subclass_of_a_built_in_metric_is_not_adapted(rng):
    class FromScores(keras.metrics.MeanIoU):
        def update_state(self, y_true, y_pred, sample_weight=None):
            super().update_state(y_true, keras.ops.argmax(y_pred, -1), sample_weight)

    labels, logits = classifier(rng)
    expected = sklearn.jaccard_score(labels, logits.argmax(1), average="macro")
    assert values(labels, logits, FromScores(3)) == close([expected])


def test_a_metric_of_whole_texts_sees_them_across_batches_and_chunks(rng, monkeypatch):
    def whole_text_is_right(y_true, y_pred):
        return ((y_pred.argmax(-1) == y_true) | (y_true == -1)).all(-1)

    class ExactMatch(keras.metrics.Mean):
        def update_state(self, y_true, y_pred, sample_weight=None):
            if sample_weight is not None and sample_weight.ndim == 2:
                assert ((sample_weight == 0) == (y_true == -1)).all()
            super().update_state(whole_text_is_right(y_true, y_pred).astype("float32"))

    batches = []
    for texts, length in [(9, 7), (1, 600), (20, 5), (11, 7)]:
        labels = rng.integers(0, 3, (texts, length))
        scores = special.softmax(rng.normal(size=(texts, length, 3)) + 3 * np.eye(3)[labels], -1)
        labels[::2, -1] = -1
        batches.append((labels, scores))
    monkeypatch.setattr("keras_topk.report.read.chunks._MAX_ROWS", 256)
    report = kt.Report.from_batches(batches, metrics=[ExactMatch(name="exact")], ignore_class=-1)
    expected = np.concatenate([whole_text_is_right(*batch) for batch in batches]).mean()
    assert 0 < expected < 1
    assert report.to_dict()["exact"]["value"] == close(expected)
    assert report.to_dict()["exact"]["rows"] == report.to_dict()["rows"]


def test_clusters_may_not_split_the_samples_of_a_metric_outside_the_table(rng):
    labels, logits = classifier(rng)
    arguments = labels.reshape(6, 4), logits.reshape(6, 4, 3), recorder([])
    with pytest.raises(ValueError, match="one sample lie in different `clusters`"):
        values(*arguments, clusters=np.arange(24).reshape(6, 4))
    assert values(*arguments, clusters=np.arange(6) // 2) == [1]
