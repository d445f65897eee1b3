"""Long runs, empty results, result types and merging."""

import pickle

import keras
import numpy as np
import pytest
from helpers import BACKEND, METRICS, close, compiled, measure, tensor, to_numpy
from own_functions import high_scores, label_score

import keras_topk as kt

ROWS = np.array([[0.6, 0.4]] * 3, "float32")
IDS = np.array([0, 0, 1], "int32")
LOWER_IS_BETTER = {
    *("jensen_shannon", "agreement_error", "cross_entropy", "perplexity", "brier", "calibration"),
    *("by_margin", "by_confidence", "by_group"),  # as for the metrics that they wrap
    *("kl_divergence", "calibrated"),
}
# On JAX an eager call is compiled too.
eager_and_compiled = pytest.mark.parametrize(
    "compile_it", [True] if BACKEND == "jax" else [False, True]
)


def stepper(metric, compile_it):
    if not compile_it:
        return metric.update_state
    if BACKEND != "jax":
        return compiled(lambda *batch: metric.update_state(*batch))
    step, (state,) = compiled(metric.stateless_update_state), metric.variables
    return lambda *batch: state.assign(step([state.value], *batch)[0])


@pytest.mark.floor
@eager_and_compiled
def test_counts_stay_exact_past_2_to_the_40(compile_it):
    metric = kt.TopKCategoricalAccuracy(1)
    step = stepper(metric, compile_it)
    step(tensor(IDS), tensor(ROWS), tensor([2.0**42, 1, 2.0**41]))
    for _ in range(100):
        step(tensor(IDS), tensor(ROWS), tensor([1.0, 1.0, 1.0]))
    expected = (2**42 + 201, 2**42 + 2**41 + 301, 0)
    assert metric.counts() == expected
    merged = pickle.loads(pickle.dumps(metric))
    merged.merge_state([metric, metric])
    assert merged.counts() == tuple(3 * count for count in expected)


@eager_and_compiled
def test_fractional_weights_do_not_drift(compile_it):
    metric = kt.ByClass(kt.TopKCategoricalAccuracy(1), 2)
    step, batch = stepper(metric, compile_it), (tensor(IDS), tensor(ROWS), tensor(0.1, "float32"))
    for _ in range(1000):
        step(*batch)
    assert metric.breakdown().support == close(float(np.float32(0.1)) * np.array([2e3, 1e3]), 1e-9)


@pytest.mark.any_backend
def test_calibration_gaps_of_opposite_sign_cancel_only_within_a_bin():
    over, under = kt.CalibrationError(2), kt.CalibrationError(2)
    over.update_state([1, 1], [[0.75, 0.25, 0], [0.375, 0.3125, 0.3125]])
    under.update_state([0], [[0.75, 0.25, 0]])
    over.merge_state([under])
    assert over.counts() == close((abs(0.75 - 0.25) + 0.375, 3, 0))


@pytest.mark.parametrize(
    ("make", "before"),
    [(lambda: kt.TopKCategoricalAccuracy(1), 0), (lambda: kt.ByClass(kt.BrierScore(), 2), 0.52)],
)
def test_a_sum_that_overflows_gives_nan(make, before):
    # Only the total overflows: were it read as infinite, the accuracy would be a plausible 0.
    metric, weights = make(), np.array([1, 1, 1e38], "float32")
    assert measure(metric, IDS, ROWS, weights) == close(before)
    for _ in range(4):
        metric.update_state(IDS, ROWS, weights)
    assert np.isnan(float(metric.result()))
    assert np.isnan(measure(make(), IDS, ROWS, np.full(3, 3e38, "float32")))


def test_a_merge_that_overflows_gives_nan():
    metric, other = kt.TopKCategoricalAccuracy(1), kt.TopKCategoricalAccuracy(1)
    other.update_state(IDS, ROWS, np.array([1, 1, 1e38], "float32"))
    metric.merge_state([other] * 5)
    assert np.isnan(float(metric.result()))


def test_one_batch_of_more_than_2_to_the_24_rows_is_exact():
    rows = 2**24 + 3
    metric = kt.SparseTopKCategoricalAccuracy(1, from_sorted_ids=True)
    metric.update_state(np.zeros(rows, "int8"), np.zeros((rows, 1), "int8"))
    assert metric.counts() == (rows, rows, 0)


@pytest.mark.parametrize("name", METRICS)
def test_direction_and_empty_result(name):
    metric = METRICS[name]()
    if name in LOWER_IS_BETTER:
        assert metric._direction == "down"
        assert np.isnan(float(metric.result()))
    else:
        expected = "absent" if name in ("agreement", "label_agreement") else "up"
        assert getattr(metric, "_direction", "absent") == expected
        assert float(metric.result()) == 0


@pytest.mark.any_backend
def test_default_names():
    assert [make().name for make in METRICS.values()] == [
        "top_2_accuracy",
        "top_2_accuracy",
        "soft_top_2_accuracy",
        "mean_agreement",
        "mean_label_agreement",
        "top_2_label_share",
        "distribution_overlap",
        "jensen_shannon_distance",
        "agreement_error",
        "top_1_accuracy_by_class",
        "soft_top_2_accuracy_by_agreement",
        "jensen_shannon_distance_by_margin",
        "distribution_overlap_by_class_count",
        "mrr_at_3",
        "cross_entropy",
        "perplexity",
        "brier_score",
        "calibration_error",
        "label_score",
        "brier_score_by_confidence",
        "perplexity_by_group",
        "recall_at_2",
        "precision_at_3",
        "ndcg_at_3",
        "map_at_4",
        "kl_divergence",
        "calibrated_cross_entropy",
    ]


@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")  # JAX has no float64 by default
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_dtype_is_the_type_of_the_result_alone(dtype):
    metric = kt.TopKCategoricalAccuracy(1, "mine", dtype)
    assert measure(metric, IDS, ROWS, 100_001) == close(2 / 3, 3e-3)
    assert metric.counts() == (200_002, 300_003, 0)
    expected = keras.ops.cast(tensor(1.0), dtype).dtype
    assert metric.result().dtype == expected


def test_a_result_is_a_snapshot():
    metric = kt.TopKCategoricalAccuracy(1)
    before = metric(IDS, ROWS)
    metric.reset_state()
    assert float(before) == close(2 / 3)


def test_a_mixed_precision_layer_does_not_round_the_counts():
    class Monitor(keras.layers.Layer):
        def __init__(self):
            super().__init__(dtype="mixed_float16")
            self.accuracy, self.built = kt.TopKCategoricalAccuracy(1), True

        def call(self, scores):
            self.accuracy.update_state(IDS, scores, 100_001)
            return scores

    layer = Monitor()
    layer(layer(ROWS))
    assert layer.accuracy.counts() == (400_004, 600_006, 0)


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("make", "unlike"),
    [
        (kt.TopKCategoricalAccuracy, lambda: kt.TopKCategoricalAccuracy(4)),
        (kt.TopKCategoricalAccuracy, lambda: kt.TopKCategoricalAccuracy(ties="first")),
        (kt.TopKCategoricalAccuracy, lambda: kt.TopKCategoricalAccuracy(ignore_class=0)),
        (kt.TopKCategoricalAccuracy, lambda: kt.SoftTopKAccuracy(5)),
        (kt.TopKCategoricalAccuracy, keras.metrics.TopKCategoricalAccuracy),
        (kt.MeanAgreement, lambda: kt.MeanAgreement(source="y_true")),
        (kt.MeanAgreement, lambda: kt.MeanAgreement(from_logits=True)),
        (kt.MeanAgreement, lambda: None),
        (kt.CrossEntropy, kt.Perplexity),
        (kt.CalibrationError, lambda: kt.CalibrationError(10)),
        (lambda: kt.RowMean(label_score), lambda: kt.RowMean(kt.functional.brier_score)),
        (lambda: kt.ByMargin(kt.CrossEntropy()), lambda: kt.ByMargin(kt.Perplexity())),
        (
            lambda: kt.ByConfidence(kt.TopKLabelShare()),
            lambda: kt.ByConfidence(kt.TopKLabelShare(), from_logits=True),
        ),
        (
            lambda: kt.ByGroup(kt.TopKLabelShare(), 3, fn=high_scores),
            lambda: kt.ByGroup(kt.TopKLabelShare(), 3, fn=high_scores, group_names=list("abc")),
        ),
        (lambda: kt.ByMargin(kt.MeanAgreement()), lambda: kt.ByAgreement(kt.MeanAgreement())),
        (lambda: kt.ByMargin(kt.MeanAgreement()), lambda: kt.ByMargin(kt.MeanAgreement(), 5)),
        (lambda: kt.ByMargin(kt.MeanAgreement()), lambda: kt.ByMargin(kt.AgreementError())),
        (
            lambda: kt.ByClass(kt.MeanAgreement(), 2, class_names=["a", "b"]),
            lambda: kt.ByClass(kt.MeanAgreement(), 2, class_names=["b", "a"]),
        ),
    ],
)
def test_merging_unlike_metrics_raises_and_changes_nothing(make, unlike):
    metric, like = make(), make()
    like.update_state(IDS, ROWS)
    with pytest.raises(ValueError, match="same options"):
        metric.merge_state([like, unlike()])
    assert not to_numpy(metric.variables[0]).any()
    assert to_numpy(like.variables[0]).any()


@pytest.mark.any_backend
def test_merging_a_metric_into_itself_raises_and_changes_nothing():
    metrics = [kt.TopKCategoricalAccuracy(1) for _ in range(2)]
    for metric in metrics:
        metric.update_state(IDS, ROWS)
    with pytest.raises(ValueError, match="twice"):
        metrics[1].merge_state(metrics)
    assert metrics[1].counts() == (2, 3, 0)


class Unregistered(kt.TopKCategoricalAccuracy):
    pass


@pytest.mark.any_backend
def test_a_breakdown_of_a_subclass_can_be_pickled():
    metric = kt.ByClass(Unregistered(1), 2)
    metric.update_state(IDS, ROWS)
    assert pickle.loads(pickle.dumps(metric)).breakdown().support.tolist() == [2, 1]


@pytest.mark.any_backend
def test_merging_keeps_invalid_rows():
    metric, other = kt.TopKLabelShare(), kt.TopKLabelShare()
    other.update_state([0, 0, 5], ROWS)
    metric.merge_state([other])
    assert metric.counts() == (2, 2, 1)


@pytest.mark.any_backend
def test_a_pickle_from_a_newer_release_says_so():
    with pytest.raises(ValueError, match="Upgrade"):
        kt.MeanAgreement().__setstate__({"format": 2})
