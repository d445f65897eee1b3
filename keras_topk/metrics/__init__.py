"""The metrics. Each keeps sums over all the rows since its last reset.

Pass them to `model.compile(metrics=[...])`, or call `update_state` and `result` in your own loop.
Start with `TopKCategoricalAccuracy`, `SoftTopKAccuracy` and `MeanAgreement`, which are in
`classification.py`. The formulas themselves are in `keras_topk/_scoring/formulas/`.
"""

from keras_topk._metric import Counts
from keras_topk.metrics.calibration import CalibratedCrossEntropy, CalibrationError
from keras_topk.metrics.classification import (
    MeanAgreement,
    SoftTopKAccuracy,
    SparseTopKCategoricalAccuracy,
    TopKCategoricalAccuracy,
    TopKLabelShare,
)
from keras_topk.metrics.distances import AgreementError, DistributionOverlap, JensenShannonDistance
from keras_topk.metrics.losses import BrierScore, CrossEntropy, KLDivergence, Perplexity
from keras_topk.metrics.retrieval import (
    NDCG,
    MeanAveragePrecision,
    MeanReciprocalRank,
    PrecisionAtK,
    RecallAtK,
)
from keras_topk.metrics.row_mean import RowMean

__all__ = [
    "NDCG",
    "AgreementError",
    "BrierScore",
    "CalibratedCrossEntropy",
    "CalibrationError",
    "Counts",
    "CrossEntropy",
    "DistributionOverlap",
    "JensenShannonDistance",
    "KLDivergence",
    "MeanAgreement",
    "MeanAveragePrecision",
    "MeanReciprocalRank",
    "Perplexity",
    "PrecisionAtK",
    "RecallAtK",
    "RowMean",
    "SoftTopKAccuracy",
    "SparseTopKCategoricalAccuracy",
    "TopKCategoricalAccuracy",
    "TopKLabelShare",
]
