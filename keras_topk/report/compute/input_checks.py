"""The sections that find out what kind of labels a whole test set has."""

from keras_topk.report.compute.driver import ScoredChunk, Section
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.labels import LabelSummary
from keras_topk.report.compute.metric_table import summed_share
from keras_topk.report.compute.sums import Sums


class ReportLabels(Section):
    """Fills the `LabelSummary` that a report's later sections read, and describes the labels."""

    def __init__(self, labels: LabelSummary, is_binary: bool) -> None:
        self._labels = labels
        self._is_binary = is_binary
        self._ties_split = Sums([summed_share("top_1")], None)

    def add(self, scored: ScoredChunk) -> None:
        self._labels.add(scored.votes, scored.chunk.models)
        # The top-1 accuracy that is left if only one of a row's tied true classes counts as right.
        predicted = scored.predicted[0]
        hits = predicted.mean(predicted.is_right) / scored.votes.true_class_count
        self._ties_split.add(scored.rows.with_scores({"top_1": hits}))

    def finish(self) -> Entry:
        self._labels.require_clear_reading()
        more = {
            "top_1_with_ties_split": self._ties_split.s.item() / self._ties_split.w.item(),
            "is_binary": self._is_binary,
        }
        return {"labels": self._labels.describe() | more, "hard_labels": self._labels.is_hard}


class ComparisonLabels(Section):
    """Fills a comparison's `LabelSummary`, unless the label is a `Relevant` or a teacher."""

    def __init__(self, labels: LabelSummary, chooses_metrics: bool) -> None:
        """`chooses_metrics` says that the kind of label decides which metrics are shown."""
        self._labels = labels
        self._chooses_metrics = chooses_metrics

    def add(self, scored: ScoredChunk) -> None:
        if scored.whole.labels is not None:
            self._labels.add(scored.votes, scored.chunk.models)

    def finish(self) -> Entry:
        if self._chooses_metrics and self._labels.kind() == "multi_hot":
            self._labels.require_clear_reading()
        return {}
