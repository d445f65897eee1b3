"""Breakdowns, which show a metric for each group of rows, such as each class.

A breakdown wraps a metric and is a metric itself, so it can be passed to `model.compile`.
"""

from keras_topk.breakdowns.base import Breakdown
from keras_topk.breakdowns.by_confidence import ByConfidence
from keras_topk.breakdowns.by_group import ByGroup
from keras_topk.breakdowns.by_label import ByAgreement, ByClass, ByClassCount, ByMargin

__all__ = [
    "Breakdown",
    "ByAgreement",
    "ByClass",
    "ByClassCount",
    "ByConfidence",
    "ByGroup",
    "ByMargin",
]
