"""Sums up batches of labels and predictions into the report's data."""

from collections.abc import Iterable
from typing import Any

from keras_topk import _options, breakdowns, metrics
from keras_topk.report._baselines import Baselines
from keras_topk.report._chunks import Chunk, Chunker
from keras_topk.report._means import METHOD, Means
from keras_topk.report._mistakes import Mistakes, leader_entries
from keras_topk.report._rows import RowReader

_KS = (*range(1, 11), 20, 50, 100)
_BROKEN_DOWN = ("top_1_accuracy", "soft_top_2_accuracy")


class _Sums:
    """Everything that needs the number of classes."""

    def __init__(self, names: tuple[str, ...], from_logits: bool, ignore: tuple[int, ...]) -> None:
        self._ks = [k for k in _KS if k < len(names)]
        accuracies = [
            *(metrics.TopKCategoricalAccuracy(k, ignore_class=ignore) for k in self._ks),
            metrics.SoftTopKAccuracy(ignore_class=ignore),
        ]
        others = [
            metrics.TopKLabelShare(ignore_class=ignore),
            metrics.DistributionOverlap(from_logits=from_logits, ignore_class=ignore),
            metrics.JensenShannonDistance(from_logits=from_logits, ignore_class=ignore),
            metrics.MeanAgreement(from_logits=from_logits, ignore_class=ignore),
            metrics.MeanAgreement(source="y_true", ignore_class=ignore),
            metrics.AgreementError(from_logits=from_logits, ignore_class=ignore),
        ]
        groupings: dict[str, Any] = {
            cls._suffix: cls(accuracies[0])._update.grouping
            for cls in (breakdowns.ByAgreement, breakdowns.ByMargin, breakdowns.ByClassCount)
        }
        scorers = tuple((m.name, m._update.scorer) for m in (*accuracies, *others))
        self._reader = RowReader(scorers, tuple(groupings.items()), from_logits)
        self._labels = {"by_class": names, **{by: u.labels() for by, u in groupings.items()}}
        self._means = {m.name: Means(is_accuracy=m in accuracies) for m in (*accuracies, *others)}
        self._grouped = {
            (name, by): Means(len(labels))
            for name in _BROKEN_DOWN
            for by, labels in self._labels.items()
        }
        self._baselines, self._mistakes = Baselines(len(names)), Mistakes(names)
        self.counted = 0

    def add(self, chunk: Chunk) -> None:
        chunk, rows = self._reader.read(chunk)
        if not len(rows.weights):
            return
        self.counted += len(rows.weights)
        for name, means in self._means.items():
            means.add(rows.scores[name], rows.weights)
        row, leader, part = leader_entries(chunk, rows)
        for (name, by), means in self._grouped.items():
            if by == "by_class":
                means.add(rows.scores[name][row], rows.weights[row], leader, part)
            else:
                means.add(rows.scores[name], rows.weights, rows.groups[by])
        self._baselines.add(chunk, rows)
        self._mistakes.add(chunk, rows)

    def finish(self) -> dict[str, Any]:
        names = self._labels["by_class"]
        single_class_rows = self._grouped["top_1_accuracy", "by_class_count"].group(0)["rows"]
        return {
            "class_names": list(names),
            "hard_labels": single_class_rows == self.counted,
            "interval_method": METHOD,
            "k": self._ks,
            **{name: means.group() for name, means in self._means.items()},
            **{
                f"{name}_{by}": means.breakdown(self._labels[by])
                for (name, by), means in self._grouped.items()
            },
            "baselines": self._baselines.finish(names),
            "mistakes": self._mistakes.finish(),
        }


class Summary:
    def __init__(
        self, class_names: Iterable[Any] | None, from_logits: bool, ignore_class: Any, axis: int
    ) -> None:
        self._class_names = class_names
        self._from_logits = _options.checked("from_logits", from_logits)
        self._ignore = _options.checked("ignore_class", ignore_class)
        self._chunker = Chunker(_options.checked("axis", axis))
        self._sums: _Sums | None = None

    def add(self, y_true: Any, y_pred: Any, sample_weight: Any) -> None:
        self._chunker.add(y_true, y_pred, sample_weight)
        if self._sums is None:
            names = _options.names("class", self._class_names, self._chunker.classes)
            self._sums = _Sums(names, self._from_logits, self._ignore)
        for chunk in self._chunker.take_full():
            self._sums.add(chunk)

    def finish(self) -> dict[str, Any]:
        if self._sums is not None:
            for chunk in self._chunker.finish():
                self._sums.add(chunk)
        given = self._chunker.rows
        if self._sums is None or not self._sums.counted:
            raise ValueError(
                f"There are no usable rows among the {given} given. A row is skipped if it is "
                "masked, has weight 0, has an all-zero label or is in `ignore_class`."
            )
        counted = self._sums.counted
        return {"rows": counted, "skipped_rows": given - counted, **self._sums.finish()}
