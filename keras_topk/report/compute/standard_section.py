"""The section that computes a report's usual metrics, overall and for each group of rows."""

from collections.abc import Mapping, Sequence

from keras_topk._scoring import formulas
from keras_topk._scoring.groups import ClassCounts
from keras_topk.report.compute import entries
from keras_topk.report.compute.driver import ScoredChunk, Section
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.metric_table import MetricInfo
from keras_topk.report.compute.models import Models
from keras_topk.report.compute.sampling import Sampling
from keras_topk.report.compute.standard_scores import LABEL_BINS
from keras_topk.report.compute.standouts import standouts
from keras_topk.report.compute.sums import Sums

_CLASS_COUNTS = ClassCounts(4)


class StandardMetrics(Section):
    """The means of the metric table, their breakdowns, and the groups that stand out.

    Attributes:
        overall: The sums over the whole test set.
    """

    def __init__(
        self,
        means: list[MetricInfo],
        class_names: Sequence[str],
        users_groupings: Mapping[str, Sequence[str]],
        sampling: Sampling,
        models: Models,
    ) -> None:
        self._sampling = sampling
        self._users_groupings = users_groupings
        self.overall = Sums(means, sampling.unit, models)

        by_label = {
            "class": class_names,
            "agreement": LABEL_BINS.labels(),
            "margin": LABEL_BINS.labels(),
            "class_count": _CLASS_COUNTS.labels(),
        }
        for_users_groups = [info for info in means if info.by_groups]
        for_label_groups = [info for info in for_users_groups if info.is_accuracy]
        self._group_labels = {**by_label, **users_groupings}
        self._by_label = {
            grouping: Sums(for_label_groups, sampling.unit, models, len(groups))
            for grouping, groups in by_label.items()
        }
        self._by_users_groups = {
            grouping: Sums(for_users_groups, sampling.unit, models, len(groups))
            for grouping, groups in users_groupings.items()
        }

    def _all_sums(self) -> list[tuple[str | None, Sums]]:
        return [(None, self.overall), *self._by_label.items(), *self._by_users_groups.items()]

    def result_keys(self) -> list[str]:
        """The keys of the entries to come. They repeat if a user's grouping has a name of ours."""
        return [
            entries.key_of(info.key, grouping)
            for grouping, sums in self._all_sums()
            for info in sums.metrics
        ]

    def add(self, scored: ScoredChunk) -> None:
        rows = scored.rows
        votes = scored.votes
        self.overall.add(rows)
        self._by_label["class"].add(rows, votes.true_class, votes.true_row, votes.true_part)
        self._by_label["agreement"].add(rows, rows.scores[0]["agreement_bin"])
        self._by_label["margin"].add(rows, rows.scores[0]["margin_bin"])
        class_counts = votes.voted_class_count.clip(max=_CLASS_COUNTS.count)
        self._by_label["class_count"].add(rows, class_counts - 1)
        for grouping, sums in self._by_users_groups.items():
            sums.add(rows, rows.groups[grouping])

    def finish(self) -> Entry:
        by_key = entries.by_key(self._all_sums(), self._group_labels, self._sampling)
        data: Entry = {key: by_model[0] for key, by_model in by_key.items()}
        data["k"] = [info.k for info in self.overall.metrics if info.formula is formulas.top_k]
        top_1 = data["top_1_accuracy"]["value"]
        searched = {"class": self._by_label["class"]} | self._by_users_groups
        data["standouts"] = {
            grouping: standouts(sums, top_1, self._sampling.is_plain)
            for grouping, sums in searched.items()
        }
        return data
