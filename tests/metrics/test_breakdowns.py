"""Which group a row falls in, and what a breakdown says of each."""

import numpy as np
import pytest
import reference
from helpers import close, each_mode, measure, near, numbers, tied_counts

import keras_topk as kt

ROW = [0.6, 0.3, 0.1]


def top_1():
    return kt.TopKCategoricalAccuracy(1)


@pytest.mark.any_backend
def test_every_breakdown_equals_grouping_by_hand(rng):
    votes, scores, weights = tied_counts(rng, 300, 5), tied_counts(rng, 300, 5), rng.random(300)
    rows = reference.each_row(reference.overlap, votes, scores)
    leaders = votes == votes.max(1, keepdims=True)
    agreement = reference.each_row(reference.agreement, votes)
    sure = reference.each_row(reference.confidence, scores)
    overlap = kt.DistributionOverlap()
    for metric, membership in [
        (kt.ByClass(overlap, 5), leaders / leaders.sum(1, keepdims=True)),
        (kt.ByAgreement(overlap, 7), np.eye(7)[np.minimum(agreement * 7, 6).astype(int)]),
        (kt.ByMargin(overlap), np.eye(10)[reference.exact_margin_bins(votes)]),
        (kt.ByClassCount(overlap, 3), np.eye(3)[np.minimum((votes > 0).sum(1), 3) - 1]),
        (kt.ByConfidence(overlap), reference.in_bins(sure, 10)),
    ]:
        values, support = reference.group_means(rows, membership, weights)
        assert measure(metric, votes, scores, weights) == close(np.nanmean(values))
        assert metric.breakdown().values == close(values)
        assert metric.breakdown().support == close(support)


@pytest.mark.any_backend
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
        expected = np.bincount(reference.exact_margin_bins(counts), minlength=10)
        assert metric.breakdown().support.tolist() == expected.tolist()
    metric = kt.ByAgreement(top_1(), 2)
    metric.update_state([[3, 3, 0, 0], [1, 1, 1, 1]], np.ones((2, 4)))
    assert metric.breakdown().support.tolist() == [1, 1]


def test_a_confidence_on_an_edge_belongs_to_the_bin_above():
    metric = kt.ByConfidence(top_1())
    metric.update_state([0] * 3, np.array([[0.3, 0.3, 0.2, 0.2], [7, 1, 1, 1], [1, 0, 0, 0]], "f4"))
    assert np.flatnonzero(metric.breakdown().support).tolist() == [3, 7, 9]


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("inner", "from_logits", "group"),
    [
        (top_1, None, 7),  # 3 / (3 + 1)
        (top_1, True, 8),  # 1 / (1 + exp(-2))
        (lambda: kt.BrierScore(from_logits=True), None, 8),
        (lambda: kt.BrierScore(from_logits=True), False, 7),
    ],
)
def test_by_confidence_follows_the_metrics_from_logits_unless_told(inner, from_logits, group):
    metric = kt.ByConfidence(inner(), from_logits=from_logits)
    metric.update_state([0], [[3.0, 1.0]])
    assert np.flatnonzero(metric.breakdown().support).tolist() == [group]


@pytest.mark.any_backend
def test_by_confidence_finds_scores_invalid_that_a_ranking_accepts():
    assert np.isnan(measure(kt.ByConfidence(top_1()), [0], [[3.0, -1.0]]))


@pytest.mark.any_backend
def test_each_group_of_a_perplexity_is_a_perplexity():
    metric = kt.ByClass(kt.Perplexity(), 3, name="p", log_groups=True)
    logs = numbers(metric([0, 0, 1], [[0.5, 0.5, 0], [0.125, 0.875, 0], [0.5, 0.5, 0]]))
    assert logs == near({"p": 3, "p_0": 4, "p_1": 2, "p_2": np.nan})
    assert metric.breakdown().values == near([4, 2, np.nan])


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


@each_mode
def test_a_reciprocal_rank_with_no_cut_off_by_the_class_that_leads(run):
    metric, votes = kt.ByClass(kt.MeanReciprocalRank(None), 3), [[3, 1, 0], [0, 1, 3]]
    assert run(metric, votes, [[0.6, 0.3, 0.1]] * 2) == close((1 + 1 / 3) / 2)


@pytest.mark.any_backend
def test_the_wrapped_metric_is_left_alone():
    inner = top_1()
    inner.update_state([0], [ROW])
    metric = kt.ByClass(inner, 3)
    assert measure(metric, [1], [ROW]) == 0
    metric.reset_state()
    assert inner.counts() == (1, 1, 0)


@pytest.mark.any_backend
@pytest.mark.parametrize("method", ["update_state", "result"])
def test_a_subclass_whose_own_method_would_be_ignored_is_refused(method):
    subclass = type("Mine", (kt.TopKCategoricalAccuracy,), {method: lambda self, *batch: None})
    with pytest.raises(ValueError, match=f"Mine has its own `{method}`.*RowMean"):
        kt.ByClass(subclass(1), 3)


def test_state_grows_only_with_the_groups():
    classes = 100_000
    metric = kt.ByClass(top_1(), classes)
    scores = np.zeros((2, classes), "float32")
    scores[:, -1] = 1
    assert measure(metric, [classes - 1, 5], scores) == 0.5
    assert measure(metric, scores, scores) == 0.5
    assert sum(np.prod(variable.shape) for variable in metric.variables) < 5 * classes


@pytest.mark.any_backend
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
        (lambda: kt.ByMargin(kt.ByMargin(top_1())), "not a mean of row scores"),
        (lambda: kt.ByClass(kt.CalibrationError(), 3), "not a mean of row scores"),
        (lambda: kt.ByConfidence(kt.MeanReciprocalRank(from_sorted_ids=True)), "needs scores"),
        (lambda: kt.ByGroup(top_1(), 3, group_names=["a", "b"]), "must hold 3 names"),
        (lambda: kt.ByMargin(kt.MeanAgreement), "instance"),
        (lambda: kt.ByMargin(kt.MeanAgreement()).update_state(None, [ROW]), "needs labels"),
    ],
)
def test_what_does_not_fit_raises(action, message):
    with pytest.raises(ValueError, match=message):
        action()
