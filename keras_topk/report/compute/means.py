"""Which means the report takes, overall and by which groups."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from keras_topk import _formulas
from keras_topk._metric import scorer_of
from keras_topk._scorer import Scorer
from keras_topk.report.compute.baselines import BRIER
from keras_topk.report.compute.estimates import ACCURACY, FRACTION, Kind, Sampling
from keras_topk.report.compute.row_scores import GROUPINGS
from keras_topk.report.compute.sums import Unit
from keras_topk.report.compute.tally import Scores, Tally, breakdown
from keras_topk.report.compute.votes import Votes

_KS = (*range(1, 11), 20, 50, 100)
_KINDS = {
    "soft_top_2_accuracy": ACCURACY,
    "top_1_label_share": FRACTION,
    "distribution_overlap": FRACTION,
    "jensen_shannon_distance": FRACTION,
    "mean_agreement": FRACTION,
    "mean_label_agreement": FRACTION,
    "agreement_error": FRACTION,
    "brier_score": BRIER,
    "cross_entropy": Kind(low=0),
}
_BY_LABEL = "top_1_accuracy", "soft_top_2_accuracy"
_BY_OWN_GROUPS = *_BY_LABEL, "top_1_label_share", "brier_score", "cross_entropy"

Groupings = Sequence[tuple[str, Sequence[str]]]  # each one's name, and its groups' labels


def ks_for(classes: int) -> tuple[int, ...]:
    return tuple(k for k in _KS if k < classes)


def own_metrics(metrics: Iterable[Any]) -> list[tuple[Any, Scorer]]:
    if not isinstance(metrics, Iterable) or isinstance(metrics, str):
        raise ValueError(f"`metrics` must be a list of metrics. Received: metrics={metrics!r}")
    result = [(metric, scorer_of(metric, "Each of `metrics`")) for metric in metrics]
    if any(scorer.layout.list_length for _, scorer in result):
        raise ValueError("A report reads scores, so `metrics` cannot use from_sorted_ids=True.")
    return result


class Figures:
    """Means over one set of rows. A metric of the user's may skip others, so it has its own."""

    def __init__(
        self,
        kinds: dict[str, Kind],
        grouped: Sequence[tuple[Sequence[str], Groupings]],
        unit: Unit,
        is_paired: bool,
    ) -> None:
        self._overall = Tally(kinds, 1, unit, is_paired)
        self._grouped = [
            (by, labels, Tally({name: kinds[name] for name in names}, len(labels), unit, is_paired))
            for names, groupings in grouped
            for by, labels in groupings
        ]
        self.keys = [*kinds, *(f"{name}_by_{by}" for by, _, t in self._grouped for name in t.kinds)]

    @classmethod
    def ours(cls, names: Sequence[str], own: Groupings, unit: Unit, is_paired: bool) -> "Figures":
        kinds = {f"top_{k}_accuracy": ACCURACY for k in ks_for(len(names))} | _KINDS
        by_label = [("class", names), *((by, x.labels()) for by, x in GROUPINGS.items())]
        return cls(kinds, [(_BY_LABEL, by_label), (_BY_OWN_GROUPS, own)], unit, is_paired)

    @classmethod
    def of_metric(
        cls, name: str, scorer: Scorer, own: Groupings, unit: Unit, is_paired: bool
    ) -> "Figures":
        is_accuracy = scorer.formula in (_formulas.top_k, _formulas.soft_top_k)
        lowest = -math.inf if scorer.function else 0
        kind = ACCURACY if is_accuracy else Kind(low=lowest, is_log=scorer.is_log)
        return cls({name: kind}, [([name], own)], unit, is_paired)

    def add(
        self,
        models: Sequence[Scores],
        weights: np.ndarray,
        units: np.ndarray,
        groups: Mapping[str, np.ndarray],
        votes: Votes | None = None,
    ) -> None:
        self._overall.add(self._overall.entries(models, weights, units))
        for by, _, tally in self._grouped:
            entries = tally.entries(models, weights, units)
            if votes and by == "class":
                tally.add(entries.select(votes.leader_row, votes.leader_part), votes.leader)
            else:
                tally.add(entries, groups[by])

    def finish(self, sampling: Sampling) -> dict[str, Any]:
        overall = {name: self._overall.figures(name, sampling)[0] for name in self._overall.kinds}
        return overall | {
            f"{name}_by_{by}": breakdown(labels, tally.figures(name, sampling))
            for by, labels, tally in self._grouped
            for name in tally.kinds
        }


def require_distinct(keys: Iterable[str]) -> None:
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise ValueError(
            f"A name in `groups` or `metrics` would overwrite the report's key {repeated[0]!r}. "
            "Rename the grouping, or give the metric another `name`."
        )
