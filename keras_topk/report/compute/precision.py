"""The section with each class's precision and F1, and macro F1.

It keeps only the diagonal and the margins of the confusion matrix, so it suits any number of
classes. A right prediction counts for the predicted class. A wrong one is a miss for the row's true
class, or in equal parts for its tied true classes.
"""

from collections.abc import Sequence

import numpy as np

from keras_topk.report.compute import entries, intervals
from keras_topk.report.compute.driver import ScoredChunk, Section
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.labels import LabelSummary
from keras_topk.report.compute.metric_table import summed_share
from keras_topk.report.compute.sampling import Sampling
from keras_topk.report.compute.sums import CountedRows, Sums


class Precision(Section):
    """For the model and any reference, sums the predictions and the misses of each class."""

    def __init__(
        self,
        class_names: Sequence[str],
        ignored: Sequence[float],
        labels: LabelSummary,
        sampling: Sampling,
        models: int,
    ) -> None:
        self._names = class_names
        self._ignored = ignored
        self._labels = labels
        self._sampling = sampling
        classes = len(class_names)
        is_right = [summed_share("is_right")]
        self._predictions = [Sums(is_right, None, groups=classes) for _ in range(models)]
        self._misses = [Sums([], None, groups=classes) for _ in range(models)]

    def add(self, scored: ScoredChunk) -> None:
        rows = scored.rows
        votes = scored.votes
        for model, predicted in enumerate(scored.predicted):
            by_prediction = CountedRows(
                scores=[{"is_right": predicted.is_right}],
                weights=rows.weights[predicted.row],
                units=predicted.row,
                groups={},
            )
            self._predictions[model].add(by_prediction, predicted.column, parts=predicted.part)
            missed = predicted.mean(~predicted.is_right)[votes.true_row] * votes.true_part
            self._misses[model].add(rows, votes.true_class, votes.true_row, missed)

    @np.errstate(invalid="ignore")  # A class that is never true and never predicted has no F1.
    def _f1(self, predictions: Sums, misses: Sums) -> tuple[list[Entry], Entry]:
        """Each class's F1, and their mean. An ignored class has none."""
        right = predictions.s[0, 0]
        true_or_predicted = predictions.w + misses.w
        f1 = 2 * right / (right + true_or_predicted)
        f1[np.isin(range(len(f1)), self._ignored)] = np.nan
        by_class = entries.listed(
            intervals.without_interval(f1),
            rows=(predictions.rows + misses.rows).round(6),
            support=true_or_predicted * self._sampling.weight_scale,
        )
        return by_class, entries.total_without_interval(np.nanmean(f1), predictions, self._sampling)

    def finish(self) -> Entry:
        if self._labels.kind() == "multi_hot":  # There, precision and F1 mean something else.
            return {}
        precision = [entries.of_model(sums, 0, 0, self._sampling) for sums in self._predictions]
        f1, macro_f1 = zip(*map(self._f1, self._predictions, self._misses), strict=True)
        return {
            "macro_f1": entries.unpaired(*macro_f1),
            "precision_by_class": entries.unpaired_breakdown(self._names, precision),
            "f1_by_class": entries.unpaired_breakdown(self._names, f1),
        }
