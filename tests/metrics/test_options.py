"""Options that are refused, at once and by name."""

import pytest

import keras_topk as kt

pytestmark = pytest.mark.any_backend


def top_1():
    return kt.TopKCategoricalAccuracy(1)


@pytest.mark.parametrize(
    ("cls", "option", "value"),
    [
        *[(kt.SoftTopKAccuracy, "k", k) for k in (-1, 1.5, "2", True, None)],
        *[(kt.TopKLabelShare, "ignore_class", ids) for ids in (0.5, "pad", [1, None])],
        (kt.TopKCategoricalAccuracy, "axis", None),
        (kt.TopKCategoricalAccuracy, "dtype", "int32"),
        (kt.TopKCategoricalAccuracy, "name", 3),
        (kt.SparseTopKCategoricalAccuracy, "from_sorted_ids", "yes"),
        (kt.MeanAgreement, "source", "labels"),
        (kt.DistributionOverlap, "from_logits", "False"),
        (kt.MeanReciprocalRank, "ties", "random"),
        (kt.CalibrationError, "bins", 0),
        (kt.RowMean, "fn", "mse"),
        (lambda **o: kt.RowMean(max, **o), "direction", "min"),
        (lambda **o: kt.ByConfidence(top_1(), **o), "from_logits", "yes"),
        (lambda **o: kt.ByGroup(top_1(), **o), "num_groups", 0),
        (lambda **o: kt.ByGroup(top_1(), 2, **o), "fn", [0, 1]),
    ],
)
def test_a_bad_option_is_named(cls, option, value):
    with pytest.raises(ValueError, match=f"Received: {option}="):
        cls(**{option: value})


def test_label_agreement_refuses_logits():
    with pytest.raises(ValueError, match="from_logits"):
        kt.MeanAgreement(source="y_true", from_logits=True)


@pytest.mark.parametrize(
    ("make", "option", "limit"),
    [
        (kt.TopKCategoricalAccuracy, "k", 2**31 - 1),
        (kt.MeanReciprocalRank, "k", 2**31 - 1),
        (kt.CalibrationError, "bins", 10**6),
        (lambda **o: kt.ByClass(top_1(), **o), "num_classes", 10**7),
        (lambda **o: kt.ByGroup(top_1(), **o), "num_groups", 10**7),
        (lambda **o: kt.ByMargin(top_1(), **o), "bins", 10**6),
        (lambda **o: kt.ByConfidence(top_1(), **o), "bins", 10**6),
        (lambda **o: kt.ByClassCount(top_1(), **o), "max_count", 10**6),
    ],
)
def test_a_size_past_its_limit_is_refused(make, option, limit):
    with pytest.raises(ValueError, match=f"`{option}` must be at most {limit:,}"):
        make(**{option: limit + 1})
