import numpy as np
import pytest
import reference
from helpers import close, measure, numbers, tied_counts
from sklearn.metrics import balanced_accuracy_score

import keras_topk as kt

ROW = [0.6, 0.3, 0.1]


def top_1():
    return kt.TopKCategoricalAccuracy(1)


def exact_margin_bins(counts):
    second, first = np.sort(counts.astype(int))[:, -2:].T
    return np.minimum(10 * (first - second) // counts.sum(1).astype(int), 9)


def test_every_breakdown_equals_grouping_by_hand(rng):
    votes, scores, weights = tied_counts(rng, 300, 5), tied_counts(rng, 300, 5), rng.random(300)
    rows = reference.each_row(reference.overlap, votes, scores)
    leaders = votes == votes.max(1, keepdims=True)
    agreement = reference.each_row(reference.agreement, votes)
    overlap = kt.DistributionOverlap()
    for metric, membership in [
        (kt.ByClass(overlap, 5), leaders / leaders.sum(1, keepdims=True)),
        (kt.ByAgreement(overlap, 7), np.eye(7)[np.minimum(agreement * 7, 6).astype(int)]),
        (kt.ByMargin(overlap), np.eye(10)[exact_margin_bins(votes)]),
        (kt.ByClassCount(overlap, 3), np.eye(3)[np.minimum((votes > 0).sum(1), 3) - 1]),
    ]:
        support = weights @ membership
        values = (rows * weights) @ membership / np.where(support > 0, support, np.nan)
        assert measure(metric, votes, scores, weights) == close(np.nanmean(values))
        assert metric.breakdown().values == close(values)
        assert metric.breakdown().support == close(support)


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
def test_by_class_of_top_1_is_balanced_accuracy_over_the_classes_present(rng):
    ids, scores = rng.choice([0, 1, 3], 200, p=[0.7, 0.2, 0.1]), rng.random((200, 5))
    metric = kt.ByClass(top_1(), 5)
    assert measure(metric, ids, scores) == close(balanced_accuracy_score(ids, scores.argmax(1)))
    assert np.isnan(metric.breakdown().values).tolist() == [False, False, True, False, True]


def test_class_ids_fall_in_the_groups_of_one_hot_labels():
    for cls in (kt.ByAgreement, kt.ByMargin, kt.ByClassCount):
        from_ids, from_one_hot = cls(top_1()), cls(top_1())
        from_ids.update_state([0, 1], [ROW, ROW])
        from_one_hot.update_state(np.eye(3)[:2], [ROW, ROW])
        np.testing.assert_equal(from_ids.breakdown(), from_one_hot.breakdown())


def test_values_on_an_edge_belong_to_the_bin_above(rng):
    counts = rng.multinomial(20, [0.5, 0.3, 0.2], 2000)
    for labels in (counts, counts / 20, (counts / 20).astype("float32")):
        metric = kt.ByMargin(top_1())
        metric.update_state(labels, counts)
        expected = np.bincount(exact_margin_bins(counts), minlength=10)
        assert metric.breakdown().support.tolist() == expected.tolist()
    metric = kt.ByAgreement(top_1(), 2)
    metric.update_state([[3, 3, 0, 0], [1, 1, 1, 1]], np.ones((2, 4)))
    assert metric.breakdown().support.tolist() == [1, 1]


def test_group_labels_and_log_keys():
    assert kt.ByMargin(top_1(), 3).breakdown().labels == ["0.0-0.333", "0.333-0.667", "0.667-1.0"]
    assert kt.ByClassCount(top_1()).breakdown().labels == ["1", "2", "3", "4_or_more"]
    metric = kt.ByClass(top_1(), 3, name="recall", log_groups=True)
    logs = numbers(metric([0, 1], [ROW, ROW]))
    assert logs == close({"recall": 0.5, "recall_0": 1, "recall_1": 0, "recall_2": np.nan})


@pytest.mark.parametrize("bad", [[np.nan] * 3, [1, -1, 0]])
def test_an_invalid_row_makes_every_value_nan_and_keeps_the_support(bad):
    top = top_1()
    for metric in [kt.ByClass(top, 3, log_groups=True), kt.ByMargin(top, log_groups=True)]:
        logs = metric([[1, 0, 0], bad], [ROW, ROW])
        assert np.isnan([float(value) for value in logs.values()]).all()
        assert np.isnan(metric.breakdown().values).all()
        assert metric.breakdown().support.sum() == 1


def test_the_wrapped_metric_is_left_alone():
    inner = top_1()
    inner.update_state([0], [ROW])
    metric = kt.ByClass(inner, 3)
    assert measure(metric, [1], [ROW]) == 0
    metric.reset_state()
    assert inner.counts() == (1, 1, 0)


def test_state_grows_only_with_the_groups():
    classes = 100_000
    metric = kt.ByClass(top_1(), classes)
    scores = np.zeros((2, classes), "float32")
    scores[:, -1] = 1
    assert measure(metric, [classes - 1, 5], scores) == 0.5
    assert measure(metric, scores, scores) == 0.5
    assert sum(np.prod(variable.shape) for variable in metric.variables) < 5 * classes


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: kt.ByClass(top_1(), 4).update_state([0], [ROW]), "num_classes=4 does not fit"),
        (lambda: kt.ByClass(top_1(), 2).update_state([0], [ROW]), "num_classes=2 does not fit"),
        (lambda: kt.ByClass(top_1(), 1), "num_classes"),
        (lambda: kt.ByClass(top_1(), 3, class_names=["a", "b"]), "class_names"),
        (lambda: kt.ByClass(top_1(), 2, class_names=["a", "a"]), "distinct"),
        (lambda: kt.ByClass(top_1(), 2, class_names="ab"), "class_names"),
        (lambda: kt.ByMargin(top_1(), 0), "bins"),
        (lambda: kt.ByClassCount(top_1(), 0), "max_count"),
        (lambda: kt.ByMargin(kt.ByMargin(top_1())), "not a breakdown"),
        (lambda: kt.ByMargin(kt.MeanAgreement), "instance"),
        (lambda: kt.ByMargin(kt.MeanAgreement()).update_state(None, [ROW]), "needs labels"),
    ],
)
def test_what_does_not_fit_raises(action, message):
    with pytest.raises(ValueError, match=message):
        action()
