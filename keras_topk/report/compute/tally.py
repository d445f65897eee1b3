"""Some figures that share their rows and groups, for the model and for any reference."""

from collections.abc import Mapping, Sequence

import numpy as np

from keras_topk.report.compute import estimates as _estimates
from keras_topk.report.compute.estimates import Figure, Kind, Sampling, beside
from keras_topk.report.compute.sums import Entries, Sums, Unit

Scores = Mapping[str, np.ndarray]


class Tally:
    def __init__(self, kinds: dict[str, Kind], groups: int, unit: Unit, is_paired: bool) -> None:
        self.kinds, self._is_paired = kinds, is_paired
        self._sums = Sums(len(kinds) * (3 if is_paired else 1), groups, unit)

    def entries(self, models: Sequence[Scores], weights: np.ndarray, units: np.ndarray) -> Entries:
        """The model's series, then the reference's, then their differences."""
        values = [np.array([scores[name] for name in self.kinds], float) for scores in models]
        paired = np.vstack([*values, values[0] - values[1]]) if self._is_paired else values[0]
        return Entries(paired, weights, units)

    def add(self, entries: Entries, groups: np.ndarray | None = None) -> None:
        self._sums.add(entries, groups)

    def figures(self, name: str, sampling: Sampling) -> list[Figure]:
        """One for each group."""
        self._sums.close()
        series, kind, count = list(self.kinds).index(name), self.kinds[name], len(self.kinds)
        ours = _estimates.figures(self._sums, series, kind, sampling)
        if not self._is_paired:
            return ours
        theirs = _estimates.figures(self._sums, count + series, kind, sampling)
        if kind.is_log:
            return list(map(beside, ours, theirs))
        differences = _estimates.differences(self._sums, 2 * count + series)
        return [
            figure | {"reference": reference, "difference": difference}
            for figure, reference, difference in zip(ours, theirs, differences, strict=True)
        ]

    def difference(self, name: str) -> Figure:
        """The test of a figure that is itself a mean of differences."""
        self._sums.close()
        return _estimates.differences(self._sums, list(self.kinds).index(name))[0]


def _mean_of_groups(groups: Sequence[Figure]) -> Figure:
    values = [group["value"] for group in groups if group["rows"]]
    return {"value": sum(values) / len(values) if values and None not in values else None}


def breakdown(labels: Sequence[str], groups: list[Figure]) -> Figure:
    result = _mean_of_groups(groups)
    if "reference" in groups[0]:
        result = beside(result, _mean_of_groups([group["reference"] for group in groups]))
    labelled = [{"label": label, **group} for label, group in zip(labels, groups, strict=True)]
    return result | {"groups": labelled}
