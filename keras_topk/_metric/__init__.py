"""The Keras base classes of every metric and breakdown. Start at `base.py`."""

from keras_topk._metric.base import Counts, SummedMetric, require_stock_methods
from keras_topk._metric.mean import MeanOfRows, RankingMetric
from keras_topk._metric.saving import serializable

__all__ = [
    "Counts",
    "MeanOfRows",
    "RankingMetric",
    "SummedMetric",
    "require_stock_methods",
    "serializable",
]
