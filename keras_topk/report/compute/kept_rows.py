"""The sections behind `keep_rows=True`. They are the only ones whose memory grows with the rows."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from keras_topk.report.compute.coverage import CONFIDENCE
from keras_topk.report.compute.driver import ScoredChunk, Section
from keras_topk.report.compute.entries import Entry, require_distinct
from keras_topk.report.compute.labels import LabelSummary
from keras_topk.report.compute.models import Models

KEPT_ROWS = "kept_rows"  # The key under which `finish` returns a `RowTable`. It is not JSON.


class RowTable(NamedTuple):
    """What a DataFrame of rows is made from.

    Attributes:
        columns: A value for each row, by the name of the column.
        levels: The levels of the index: each row's sample, and then any positions within it.
    """

    columns: dict[Any, np.ndarray]
    levels: list[np.ndarray]

    def as_frame(self, pandas: ModuleType) -> Any:
        """The DataFrame. The caller imports pandas, which is an optional dependency."""
        levels = [pandas.Index(level).infer_objects() for level in self.levels]
        index = levels[0] if len(levels) == 1 else pandas.MultiIndex.from_arrays(levels)
        return pandas.DataFrame(self.columns, index)


class _RowKeeper(Section):
    """Collects the parts of a `RowTable` that each chunk gives."""

    def __init__(self) -> None:
        self._parts: list[RowTable] = []

    def _keep(self, columns: Mapping[Any, np.ndarray], index: Sequence[np.ndarray]) -> None:
        # A view would keep the user's whole batch alive, or change with it.
        copies = {name: column.copy() for name, column in columns.items()}
        self._parts.append(RowTable(copies, [level.copy() for level in index]))

    def _table(self) -> RowTable:
        first = self._parts[0]
        columns = {
            name: np.concatenate([part.columns[name] for part in self._parts])
            for name in first.columns
        }
        index = [
            np.concatenate([part.levels[level] for part in self._parts])
            for level in range(len(first.levels))
        ]
        return RowTable(columns, index)


def _sample_ids(scored: ScoredChunk) -> np.ndarray:
    """Each counted row's query id or sample id, or else its sample's place in the input."""
    whole = scored.whole
    return (whole.positions[:, 0] if whole.ids is None else whole.ids)[scored.counted]


def _first_of_each_row(rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    _, first = np.unique(rows, return_index=True)
    return classes[first]


class ReportRows(_RowKeeper):
    """Keeps `Report.rows`: each row's classes, groups and scores, indexed by its position."""

    def __init__(
        self,
        class_names: Sequence[str],
        groupings: Mapping[str, Sequence[str]],
        labels: LabelSummary,
        standard_keys: Sequence[str],
        chosen_keys: Sequence[str],
    ) -> None:
        """The keys say which of the report's row scores, and which of the user's, to keep."""
        super().__init__()
        self._names = np.array(class_names, object)
        self._group_labels = {name: np.array(groups, object) for name, groups in groupings.items()}
        self._labels = labels
        self._standard_keys = standard_keys
        self._chosen_keys = chosen_keys

    def add(self, scored: ScoredChunk) -> None:
        chunk = scored.chunk
        votes = scored.votes
        predicted = [_first_of_each_row(model.row, model.column) for model in scored.predicted]
        # Of tied true classes, the label is the predicted one, so `label != guess` finds mistakes.
        is_right = votes.at(np.arange(len(votes.most)), predicted[0]) == votes.most
        first_true_class = _first_of_each_row(votes.true_row, votes.true_class)
        columns = [
            ("id", _sample_ids(scored)),
            ("label", self._names[np.where(is_right, predicted[0], first_true_class)]),
            ("guess", self._names[predicted[0]]),
            ("votes", votes.total),
            ("weight", chunk.weights),
            *((name, self._group_labels[name][groups]) for name, groups in chunk.groups.items()),
            *(("reference_guess", self._names[classes]) for classes in predicted[1:]),
        ]
        for model, standard in enumerate(scored.rows.scores):
            prefix = "reference_" if model else ""
            chosen = scored.chosen_scores[model]
            columns.append((f"{prefix}confidence", standard[CONFIDENCE]))
            columns += [(prefix + key, standard[key]) for key in self._standard_keys]
            columns += [(prefix + key, chosen[key]) for key in self._chosen_keys]
        require_distinct(name for name, _ in columns)
        self._keep(dict(columns), list(chunk.positions.T))

    def finish(self) -> Entry:
        table = self._table()
        if not self._labels.are_counts:
            table.columns["votes"] = np.full_like(table.columns["votes"], np.nan)
        return {KEPT_ROWS: table}


class ComparisonRows(_RowKeeper):
    """Keeps `Comparison.rows`: each model's score by each metric, indexed by the sample's id."""

    def __init__(self, model_names: Sequence[str], models: Models, keys: Sequence[str]) -> None:
        super().__init__()
        self._runs = dict(zip(model_names, models.runs, strict=True))
        self._keys = keys

    def add(self, scored: ScoredChunk) -> None:
        columns = {
            (model, key): np.mean([scored.chosen_scores[run][key] for run in runs], 0, float)
            for model, runs in self._runs.items()
            for key in self._keys
        }
        within_sample = scored.whole.positions[scored.counted, 1:].T
        self._keep(columns, [_sample_ids(scored), *within_sample])

    def finish(self) -> Entry:
        return {KEPT_ROWS: self._table()}
