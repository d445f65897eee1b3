"""Updates that sum the row scores by group. Each reads a row's group from its label."""

import math
from dataclasses import dataclass
from typing import ClassVar

from keras_topk import _distributions, _labels
from keras_topk._backends import Tensor, ops
from keras_topk._inputs import Batch
from keras_topk._scorer import SKIPPED, Scorer
from keras_topk._state import Update, tally

# A value this close below a bin's edge is on it: in floats, 6/10 - 3/10 is less than 0.3.
_EDGE_TOLERANCE = 1e-6


def _state_columns(by_group: Tensor, rows: Tensor) -> Tensor:
    return ops.concat([ops.reshape(by_group, (-1,)), ops.total(rows[:, 2:], 0)], 0)


@dataclass(frozen=True)
class GroupedUpdate(Update):
    labels: tuple[str, ...]

    def __hash__(self) -> int:
        # An eager step hashes its update, and 100,000 names would take a millisecond.
        return hash((self.scorer, len(self.labels)))

    def _sums_at(self, index: Tensor, rows: Tensor) -> Tensor:
        by_group = ops.segment_sum(rows[:, :2], ops.reshape(index, (-1,)), len(self.labels))
        return _state_columns(by_group, rows)


class ClassUpdate(GroupedUpdate):
    def sums(self, batch: Batch, score: Tensor) -> Tensor:
        if batch.ids is not None:
            label = _labels.read_ids(batch.ids, len(self.labels))
            if self.scorer.flatten.list_length:
                # Nothing else has compared a retrieved id with the number of classes.
                score = ops.where(label.valid | (score == SKIPPED), score, math.nan)
            return self._sums_at(label.ids, tally(score, batch.weights))
        rows = tally(score, batch.weights)
        leaders = ops.cast(_labels.at(batch.votes, _labels.read_votes(batch.votes).top), ops.wide)
        split = rows[:, :2] / ops.maximum(ops.row_sum(leaders), 1.0)
        return _state_columns(ops.moveaxis(ops.moveaxis(split, 0, 1) @ leaders, 0, 1), rows)


class LabelMeasureUpdate(GroupedUpdate):
    """Groups by one number that describes the label: by default, in even bins of [0, 1]."""

    measure: ClassVar[Scorer]

    def groups(self, batch: Batch) -> Tensor:
        if batch.votes is None:
            # A class id has an agreement, a margin and a class count of 1.
            value = ops.full_like(batch.ids, 1.0, dtype=ops.wide)
        else:
            value = ops.cast(self.measure(batch), ops.wide)
        return ops.clip(ops.cast(self._position(value), ops.int64), 0, len(self.labels) - 1)

    def sums(self, batch: Batch, score: Tensor) -> Tensor:
        return self._sums_at(self.groups(batch), tally(score, batch.weights))

    def _position(self, value: Tensor) -> Tensor:
        return (value + _EDGE_TOLERANCE) * len(self.labels)


class AgreementUpdate(LabelMeasureUpdate):
    measure = Scorer.of(_distributions.label_agreement)


class MarginUpdate(LabelMeasureUpdate):
    measure = Scorer.of(_distributions.label_margin)


class ClassCountUpdate(LabelMeasureUpdate):
    measure = Scorer.of(_distributions.label_class_count)

    def _position(self, value: Tensor) -> Tensor:
        return value - 1
