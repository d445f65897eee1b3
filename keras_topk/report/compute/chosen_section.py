"""The section that computes the user's `metrics`, for every model."""

from collections.abc import Sequence

import numpy as np

from keras_topk._scoring.scorer import Scorer
from keras_topk.report.compute import entries
from keras_topk.report.compute.blocks import BlockStates
from keras_topk.report.compute.chosen import ChosenMetric
from keras_topk.report.compute.driver import ScoredChunk, Section
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.models import Models
from keras_topk.report.compute.sampling import Sampling
from keras_topk.report.compute.sums import ALL, Sums
from keras_topk.report.read.batches import Reader


def scorers_of(metrics: Sequence[ChosenMetric]) -> dict[str, Scorer]:
    """The scorers whose row scores this section needs, or whose invalid rows must raise."""
    return {chosen.key: chosen.scorer for chosen in metrics if chosen.scorer}


class ChosenMetrics(Section):
    """Sums the metrics that are means of rows, and hands all others to `BlockStates`.

    `finish` returns the key `chosen`, which holds each model's entry under each metric's key.
    """

    reads_skipped_rows = True  # To a multi-label metric of Keras's, an all-zero label counts.

    def __init__(
        self, metrics: Sequence[ChosenMetric], reader: Reader, sampling: Sampling, models: Models
    ) -> None:
        self._sampling = sampling
        self._groupings = reader.samples.groupings
        group_counts = {None: 1} | {name: len(groups) for name, groups in self._groupings.items()}
        # One metric may skip rows that another counts, so each has sums of its own.
        self._sums = [
            (grouping, Sums([chosen.info], sampling.unit, models, count))
            for chosen in metrics
            if chosen.is_mean
            for grouping, count in group_counts.items()
        ]
        self._blocks = BlockStates(metrics, reader, models)

    def add(self, scored: ScoredChunk) -> None:
        self._blocks.add(scored)
        rows = scored.rows.with_scores(*scored.chosen_scores)
        for grouping, sums in self._sums:
            is_skipped = np.isnan(rows.scores[0][sums.metrics[0].key])
            kept = np.flatnonzero(~is_skipped) if is_skipped.any() else ALL
            groups = None if grouping is None else rows.groups[grouping][kept]
            sums.add(rows, groups, kept)

    def finish(self) -> Entry:
        means = entries.by_key(self._sums, self._groupings, self._sampling)
        return {"chosen": means | self._blocks.finish()}
