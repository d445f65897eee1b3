"""The input table of docs/reference.md: the forms that are read, and the rows that count."""

import warnings

import keras
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from answers import answer
from helpers import (
    BACKEND,
    METRICS,
    ON_GPU,
    close,
    each_mode,
    measure,
    near,
    only_on,
    tensor,
    tied_counts,
    to_numpy,
)

import keras_topk as kt

NAN, INF = np.nan, np.inf
IDS = np.array([0, 1, 2, 0])
SCORES = np.array([[6, 3, 1], [6, 3, 1], [1, 3, 6], [3, 3, 1]], "float32")
ROW = [0.6, 0.3, 0.1]


def top_1(**options):
    return kt.TopKCategoricalAccuracy(1, **options)


def read_only(x):
    return np.broadcast_to(x, x.shape)


FORMS = {
    "list": np.ndarray.tolist,
    "tensor": tensor,
    "variable": lambda x: keras.Variable(x.astype("float32")),
    "frame": pd.DataFrame,
    "nullable frame": lambda x: pd.DataFrame(x).astype("Int64"),
    "read-only": read_only,
    "reversed view": lambda x: x[::-1].copy()[::-1],
    "big-endian": lambda x: x.astype(">f4"),
    "bfloat16 tensor": lambda x: tensor(x.astype("float32"), "bfloat16"),
    "bfloat16 array": lambda x: to_numpy(tensor(x.astype("float32"), "bfloat16")),
    **{
        dtype: lambda x, dtype=dtype: x.astype(dtype)
        for dtype in ["int8", "uint8", "uint16", "uint32", "uint64", "float16", "float64"]
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_counts(form):
    convert = FORMS[form]
    for labels in (IDS, np.eye(3)[IDS]):
        metric = top_1(ignore_class=-100)
        metric.update_state(convert(labels), convert(SCORES), convert(np.array([1, 2, 3, 4])))
        assert metric.counts() == (6, 10, 0)


@pytest.mark.parametrize("cls", [kt.TopKCategoricalAccuracy, kt.SoftTopKAccuracy, kt.NDCG])
def test_boolean_labels_in_wide_rows(cls):
    scores = np.eye(3, 9000, dtype="float32")
    assert measure(cls(1), scores[[0, 1, 0]] > 0, scores) == close(2 / 3)


def test_boolean_labels():
    assert measure(top_1(), np.eye(3, dtype=bool)[IDS], SCORES) == 0.625


@pytest.mark.any_backend
def test_frames_are_matched_by_column_name_and_numbered_as_y_pred():
    y_pred = pd.DataFrame(SCORES[[0, 2, 2]], columns=["low", "mid", "high"])
    votes = pd.crosstab(np.array([0, 0, 1, 2]), np.array(["low", "low", "high", "mid"]))
    assert list(votes) == ["high", "low", "mid"]
    by_class = kt.ByClass(top_1(), 3)
    by_class.update_state(votes, y_pred)
    assert by_class.breakdown().values.tolist() == [1, 0, 1]
    assert measure(top_1(axis=0), votes.T, y_pred.T) == close(2 / 3)
    assert measure(top_1(ignore_class=1), votes, y_pred) == 1
    assert to_numpy(kt.functional.top_k_label_share(votes, y_pred)).tolist() == [1, 1, 0]


@pytest.mark.any_backend
@pytest.mark.filterwarnings("ignore:.*by position")
def test_columns_whose_names_repeat_cannot_be_matched():
    with pytest.raises(ValueError, match="names repeat"):
        top_1().update_state(*(pd.DataFrame([ROW], columns=list(c)) for c in ("aab", "aba")))


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_vector_beside_one_id_is_plainly_one_row():
    assert measure(top_1(), 0, ROW) == 1


@each_mode
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("cls", [kt.TopKCategoricalAccuracy, kt.MeanReciprocalRank])
def test_the_lone_candidate_of_a_last_batch_is_a_hit(run, cls):
    assert run(cls(1), [0], [[1.0]]) == 1


@pytest.mark.parametrize("cls", [kt.TopKCategoricalAccuracy, kt.NDCG])
def test_a_lone_candidate_may_be_given_as_relevant(cls):
    assert measure(cls(1), kt.Relevant([[0]]), [[1.0]]) == 1


@pytest.mark.parametrize("cls", [kt.MeanAgreement, kt.CrossEntropy, kt.CalibrationError])
def test_a_lone_score_is_no_distribution(cls):
    with pytest.raises(ValueError, match=r"\[1 - p, p\]"):
        cls().update_state([0], [[1.0]])


@pytest.mark.parametrize(("dtype", "limit"), [("float16", 2048), ("bfloat16", 256)])
def test_a_label_that_its_type_may_have_rounded_is_invalid(dtype, limit):
    metric, scores = top_1(), np.eye(3000, dtype="float32")[[limit - 1, limit]]
    metric.update_state(tensor([limit - 1.0, limit + 1.0], dtype), scores)
    assert metric.counts() == (1, 1, 1)


@pytest.mark.floor
def test_no_input_is_narrowed():
    assert measure(top_1(), [1], np.array([[1.0, 1.0 + 1e-12]])) == 1
    assert measure(top_1(), [1], np.array([[2**24, 2**24 + 1]], "int32")) == 1
    assert measure(top_1(), np.array([[2**24, 2**24 + 1, 0]]), [ROW]) == 0
    assert measure(top_1(), [[0.5, 0.5001, 0]], tensor([ROW], "bfloat16")) == 0
    assert np.isnan(measure(top_1(), np.array([2**32]), [ROW]))
    wide_row = np.arange(3000) == 2049
    assert measure(top_1(), [2049], tensor(wide_row[None], "float16")) == 1


@pytest.mark.parametrize("scale", [*np.float32([1e-37, 1e37, 5e37]), *np.float64([1e-300, 2e307])])
def test_labels_of_any_scale(scale):
    votes = np.array([[6, 3, 1] * 20], "float32") * scale
    assert measure(kt.DistributionOverlap(), votes, [[0.1, 0.6, 0.3] * 20]) == close(0.5)
    assert measure(kt.AgreementError(), votes, [ROW * 20]) == close(0)


def test_probabilities_at_the_limits_of_float32():
    def overlap(*scores):
        return measure(kt.DistributionOverlap(), [0], np.array([scores], "float32"))

    assert overlap(4e37, 2e37, 0, 0) == close(2 / 3)
    assert overlap(4e-30, 2e-30, 0, 0) == close(2 / 3)
    assert np.isnan(overlap(2e38, 1e38, 0, 0))  # a sum from 2**126 on is invalid
    # TensorFlow, and JAX on a CPU, read what is below 1.2e-38 as 0.
    keeps_them = BACKEND == "torch" or (BACKEND == "jax" and ON_GPU)
    assert overlap(2e-38, 1e-38, 0, 0) == close(2 / 3 if keeps_them else 1)


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        (2.0, (6, 8)),
        ([1, 3], (5, 8)),
        ([[1], [3]], (5, 8)),
        ([[1, 3]], (5, 8)),
        ([[1, 2], [3, 4]], (6, 10)),
        ([[[1], [2]], [[3], [4]]], (6, 10)),
        ([True, False], (2, 2)),
    ],
)
def test_weights_align_from_the_batch_axis(weights, expected):
    metric = top_1()
    metric.update_state([[0, 0], [0, 1]], [[ROW, ROW], [ROW, ROW]], weights)
    assert metric.counts() == (*expected, 0)


def test_channels_first_ids_and_weights_may_keep_their_class_axis():
    scores = np.moveaxis(SCORES.reshape(1, 2, 2, 3), -1, 1)
    metric = top_1(axis=1)
    metric.update_state(IDS.reshape(1, 1, 2, 2), scores, np.reshape([1, 2, 3, 4], (1, 1, 2, 2)))
    assert metric.counts() == (6, 10, 0)


def counts_after(metric, label, scores, weight):
    """The counts after one good row and the given one, widened to reach the vectorised code."""
    good = [1, 0, 0] if np.ndim(label) else 0
    labels, scores = np.array([good, label], "float32"), np.array([ROW, scores], "float32")
    scores = np.pad(scores, [(0, 0), (0, 200)])
    labels = np.pad(labels, [(0, 0), (0, 200)]) if np.ndim(label) else labels
    result = measure(metric, labels, scores, np.array([1, weight], "float32"))
    return result, metric.counts()


@pytest.mark.parametrize(
    ("label", "weight"),
    [
        (NAN, 0),
        (1, -0.0),
        (-100, -1),
        (2, NAN),
        ([0, 0, 0], INF),
        ([0, -0.0, 0], 1),
        ([1, -1, 5], 1),
        ([NAN, -1, INF], 0),
    ],
)
@pytest.mark.parametrize("cls", [kt.TopKLabelShare, kt.CrossEntropy])
def test_a_skipped_row_is_skipped_whatever_it_holds(cls, label, weight):
    metric = cls(ignore_class=[2, -100])
    result, counts = counts_after(metric, label, [NAN, -1, INF], weight)
    assert np.isfinite(result)
    assert counts[1:] == (1, 0)


def test_a_row_counts_if_any_leader_is_not_ignored():
    metric = top_1(ignore_class=[1, -1, 7])
    metric.update_state([[1, 1, 0], [0, 0, 1], [1, 2, 0]], [ROW] * 3)
    assert metric.counts() == (1, 2, 0)


BAD_LABELS = [-1, 500, 0.5, NAN, INF, [1, -1, 0], [0, -1, 0], [1, NAN, 0], [INF, 0, 0]]


@pytest.mark.parametrize(
    ("label", "weight"), [(label, 1) for label in BAD_LABELS] + [(0, -1), (0, NAN), (0, INF)]
)
@pytest.mark.parametrize("cls", [kt.SoftTopKAccuracy, kt.MeanAgreement])
def test_a_bad_label_or_weight_is_invalid_and_the_other_counts_are_kept(cls, label, weight):
    result, counts = counts_after(cls(), label, ROW, weight)
    assert np.isnan(result)
    assert counts.correct > 0.5
    assert counts[1:] == (1, 1)


# One metric for each measure that `prediction_shares` can be asked for, and one for none.
@each_mode
@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize(
    "cls", [kt.MeanAgreement, kt.BrierScore, kt.CalibrationError, kt.CrossEntropy]
)
def test_scores_that_are_no_distribution_are_invalid(run, cls, from_logits):
    bad = [[NAN, 1, 1], [1, 1, NAN], [1, INF, 1], [-INF, -INF, -INF]]
    if not from_logits:
        bad += [[0, 0, 0], [2, -1e-9, 1], [-1, -1, -1], [1, -1, 0], [1, -INF, 1]]
    filler = -INF if from_logits else 0
    scores = np.pad(np.array([ROW, *bad], "float32"), [(0, 0), (0, 3000)], constant_values=filler)
    metric = cls(from_logits=from_logits)
    assert np.isnan(run(metric, np.zeros(len(scores), "int32"), scores))
    assert metric.counts()[1:] == (1, len(bad))


@pytest.mark.any_backend
@pytest.mark.parametrize("labels", [[0, 0], [[2, 1, 0]] * 2])
@pytest.mark.parametrize(
    "cls", [kt.DistributionOverlap, kt.JensenShannonDistance, kt.AgreementError, kt.Perplexity]
)
def test_the_other_scores_of_a_distribution_refuse_logits_as_probabilities(cls, labels):
    metric = cls()
    assert np.isnan(measure(metric, labels, [ROW, [2, -1, 1]]))
    assert metric.counts()[1:] == (1, 1)


def test_label_agreement_does_not_read_the_scores():
    assert measure(kt.MeanAgreement(source="y_true"), [[1, 1, 0, 0]], [[NAN] * 4]) == close(0.5)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (([1], [[0.5]]), r"\[1 - p, p\]"),
        (([0, 0], [[0.5], [0.5]]), r"\[1 - p, p\]"),
        (([0], 0.5), "no axis"),
        (([0, 1], [ROW]), r"shape \(2,\).*shape \(1, 3\)"),
        (([0], [ROW, ROW]), "different numbers of samples"),
        (([[0, 1]], [ROW]), "a weight for each class"),
        (([0, 1], [ROW, ROW], [1, 1, 1]), "sample_weight"),
        (([0], [ROW], [ROW]), "sample_weight"),
        ((None, [ROW]), "needs labels"),
        (([0], None), "y_pred"),
        ((["cat"], [ROW]), "integer ids"),
        ((pd.Series(["cat"]), [ROW]), "integer ids"),
        (([0, 1], [ROW, [1, 0]]), r"y_pred\[1\] has length 2"),
        ((np.ma.masked_equal([0, 1], 1), [ROW, ROW]), "sample_weight"),
        ((scipy.sparse.csr_array([[1, 0, 0]]), [ROW]), "toarray.*Relevant"),
        (([[0, 1], [2]], [ROW, ROW]), "Relevant"),
    ],
)
def test_a_bad_batch_raises_and_leaves_the_counts(batch, message):
    metric = top_1()
    metric.update_state([0], [ROW])
    with pytest.raises(ValueError, match=message):
        metric.update_state(*batch)
    assert metric.counts() == (1, 1, 0)


def test_sparse_tensors_say_how_to_convert():
    dense = np.eye(3, dtype="float32")
    if BACKEND == "tensorflow":
        import tensorflow as tf

        sparse = tf.sparse.from_dense(dense)
    elif BACKEND == "jax":
        from jax.experimental.sparse import BCOO

        sparse = BCOO.fromdense(dense)
    else:
        sparse = tensor(dense).to_sparse()
    for batch in [(sparse, dense), (dense, sparse)]:
        with pytest.raises(ValueError, match="Make it dense"):
            top_1().update_state(*batch)


@only_on("tensorflow", "torch")
def test_ragged_tensors_say_how_to_convert():
    if BACKEND == "tensorflow":
        import tensorflow as tf

        ragged = tf.ragged.constant([[ROW], [ROW, ROW]], ragged_rank=1)
    else:
        import torch

        ragged = torch.nested.nested_tensor([[ROW], [ROW, ROW]], layout=torch.jagged)
    with pytest.raises(ValueError, match="flat_values"):
        top_1().update_state([0, 0, 0], ragged)


@each_mode
@pytest.mark.parametrize(("k", "expected"), [(2, 0), (3, 1), (2**31 - 1, 1)])
def test_k_at_the_number_of_classes_warns_once(run, k, expected):
    metric = kt.TopKCategoricalAccuracy(k)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run(metric, np.eye(3, dtype="float32")[IDS], SCORES)
        assert measure(metric, np.eye(3, dtype="float32")[IDS], SCORES) == 1
    assert sum("says little" in str(warning.message) for warning in caught) == expected


def test_a_mask_skips_rows_and_combines_with_weights():
    scores = keras.layers.Masking()(tensor([[ROW, [0, 0, 0]], [ROW, ROW]], "float32"))
    metric = top_1()
    metric.update_state([[0, 99], [1, 0]], scores, [1, 2])
    assert metric.counts() == (3, 5, 0)
    rows = kt.functional.top_k_categorical_accuracy([[0, 0], [1, 0]], scores, k=1)
    np.testing.assert_array_equal(to_numpy(rows), [[1, NAN], [0, 1]])


def test_a_mask_over_classes_hides_only_rows_that_it_covers():
    mask = tensor([[True, True, False], [False, False, False]])
    scores = keras.layers.Softmax()(tensor([ROW, ROW]), mask=mask)
    metric = top_1()
    metric.update_state([0, 0], scores)
    assert metric.counts() == (1, 1, 0)


def class_masked(scores, mask):
    class Masks(keras.layers.Layer):
        def call(self, x):
            return x * 1

        def compute_mask(self, *_):
            return tensor(mask)

    return Masks()(tensor(scores, "float32"))


@pytest.mark.parametrize("label", [1, [0, 1, 0], [0, 1, 5], [0, 1, -1], [0, 1, NAN]])
def test_a_masked_class_is_no_candidate_whatever_its_label_holds(label):
    for row in ([-2, -1, 0], [-2, -1, NAN]):
        scores = class_masked([row], [[True, True, False]])
        assert measure(kt.MeanReciprocalRank(), np.array([label], "float32"), scores) == 1


def test_a_label_on_a_masked_class_skips_its_row_and_one_at_minus_infinity_is_missed():
    metric = top_1()
    metric.update_state([2, 0], class_masked([[0, 1, 2], [-INF] * 3], [[True, False, False]] * 2))
    assert metric.counts() == (0, 1, 0)


@pytest.mark.any_backend
@pytest.mark.parametrize(
    "name", [n for n in METRICS if n not in ("by_class", "by_group", "row_mean", "sparse_top_k")]
)
def test_masking_a_class_equals_deleting_it(rng, name):
    votes, scores = tied_counts(rng, 2, 24, 5)
    wider = [np.insert(x, 2, 9, 1) for x in (votes, scores)]
    masked = class_masked(wider[1], np.tile(np.arange(6) != 2, (24, 1)))
    assert measure(METRICS[name](), wider[0], masked) == near(answer(name, votes, scores))


@pytest.mark.any_backend
def test_a_report_leaves_out_a_masked_class():
    logits = class_masked([[-2, -1, 0]] * 2, [[True, True, False]] * 2)
    report = kt.Report.from_predictions([1, 2], logits, from_logits=True).to_dict()
    assert (report["rows"], report["top_1_accuracy"]["value"]) == (1, 1)
    assert report["cross_entropy"]["value"] == close(np.log(1 + np.exp(-1)))
    assert report["mistakes"]["total"] == 0
