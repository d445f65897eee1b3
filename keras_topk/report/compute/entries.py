"""Estimates as the entries of `to_dict()` and the lines of `to_frame()`, with None for a gap."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from keras_topk.report.compute import estimates
from keras_topk.report.compute.figures import ChosenMetric
from keras_topk.report.compute.sums import ALL, CountedRows, Models, Sampling, Sums

Entry: TypeAlias = dict[str, Any]
ByModel: TypeAlias = list[list[Entry]]  # for each model, a figure for each group
TEXT_COLUMNS = "model", "metric", "grouping", "group"


def numbers(x: np.ndarray) -> list[Any]:
    return np.where(np.isfinite(x), x, np.array(None)).tolist()


def listed(estimate: estimates.Estimate, **others: np.ndarray) -> list[Entry]:
    """An entry for each group."""
    bounds = zip(numbers(estimate.low), numbers(estimate.high), strict=True)
    intervals = [None if None in pair else list(pair) for pair in bounds]
    keys = "value", "interval", *others
    lines = zip(numbers(estimate.value), intervals, *map(numbers, others.values()), strict=True)
    return [dict(zip(keys, line, strict=True)) for line in lines]


def spread(by_run: np.ndarray) -> dict[str, np.ndarray]:
    return {"std": by_run.std(0, ddof=1)} if len(by_run) > 1 else {}


@np.errstate(all="ignore")
def of_model(sums: Sums, column: int, model: int, sampling: Sampling) -> list[Entry]:
    mean = estimates.mean(sums, column, model, sampling.is_plain)
    by_run = sums.by_run(column, model)
    std = spread(np.exp(by_run) if sums.figures[column].is_log else by_run)
    return listed(mean, rows=sums.rows, support=sums.w * sampling.weight_scale, **std)


def paired(by_model: ByModel, models: Models, tests: Sequence[estimates.Test]) -> ByModel:
    """Adds the reference's figure and the difference to those of each model that is compared."""
    adjusted: Any = estimates.holm(np.array([p_value for _, p_value in tests])) if tests else []
    for model, (change, p_value), holm in zip(models.compared(), tests, adjusted, strict=True):
        more = {"adjusted_p_value": holm} if len(tests) > 1 else {}
        differences = listed(change, p_value=p_value, **more)
        ours, theirs = by_model[model], by_model[models.reference]
        for entry, *added in zip(ours, theirs, differences, strict=True):
            entry["reference"], entry["difference"] = added
    return by_model


def unpaired(figure: Entry, reference: Entry | None = None) -> Entry:
    """Adds a difference that is no mean of the rows' differences, and so has no interval."""
    if reference is None:
        return figure
    values = figure["value"], reference["value"]
    value = None if None in values else values[0] - values[1]
    difference = {"value": value, "interval": None, "p_value": None}
    return figure | {"reference": reference, "difference": difference}


def _mean_of_groups(groups: Sequence[Entry]) -> Entry:
    values = [group["value"] for group in groups if group["rows"]]
    return {"value": sum(values) / len(values) if values and None not in values else None}


def breakdown(labels: Sequence[str], groups: Sequence[Entry]) -> Entry:
    result = _mean_of_groups(groups)
    if "reference" in groups[0]:
        result = unpaired(result, _mean_of_groups([group["reference"] for group in groups]))
    labelled = [{"label": label, **group} for label, group in zip(labels, groups, strict=True)]
    return result | {"groups": labelled}


def key_of(figure: str, grouping: str | None) -> str:
    return figure if grouping is None else f"{figure}_by_{grouping}"


def by_key(
    sums: Iterable[tuple[str | None, Sums]], labels: Mapping[str, Sequence[str]], sampling: Sampling
) -> dict[str, list[Entry]]:
    """For each model: a figure where the grouping is None, and otherwise a breakdown."""
    found = {}
    for by, x in sums:
        for column, figure in enumerate(x.figures):
            by_model = [of_model(x, column, i, sampling) for i in range(len(x.models.runs))]
            tests = [estimates.difference(x, column, model) for model in x.models.compared()]
            found[key_of(figure.key, by)] = [
                groups[0] if by is None else breakdown(labels[by], groups)
                for groups in paired(by_model, x.models, tests)
            ]
    return found


def line(names: Sequence[str | None], figure: Entry, runs: int) -> Entry:
    """`names` has a value for each of `TEXT_COLUMNS`."""
    difference = figure.get("difference") or dict.fromkeys(["value", "interval", "p_value"])
    low, high = figure["interval"] or (None, None)
    difference_low, difference_high = difference["interval"] or (None, None)
    return dict(
        zip(TEXT_COLUMNS, names, strict=True),
        value=figure["value"], low=low, high=high, rows=figure["rows"], runs=runs,
        difference=difference["value"], difference_low=difference_low,
        difference_high=difference_high, p_value=difference["p_value"],
        adjusted_p_value=difference.get("adjusted_p_value", difference["p_value"]),
        std=figure.get("std"),
    )  # fmt: skip


def figures_in(
    data: Entry, metrics: Iterable[str], groupings: Iterable[str | None]
) -> Iterator[tuple[tuple[str, str | None, str | None], Entry]]:
    """Each figure among one model's entries, with its metric, grouping and group."""
    for metric in dict.fromkeys(metrics):
        for by in dict.fromkeys(groupings):
            entry = data.get(key_of(metric, by))
            if entry and (by is None) != ("groups" in entry):
                for figure in entry.get("groups", [entry]):
                    yield (metric, by, figure.get("label")), figure


class MetricSums:
    """A metric may skip rows that the others count, so each has sums of its own."""

    def __init__(
        self,
        metrics: Sequence[ChosenMetric],
        groupings: Mapping[str, Sequence[str]],
        sampling: Sampling,
        models: Models,
    ) -> None:
        self._groupings, self._sampling = groupings, sampling
        counts = {None: 1} | {by: len(labels) for by, labels in groupings.items()}
        self._sums = [
            (by, Sums([metric.figure], sampling.unit, models, count))
            for metric in metrics
            if metric.is_mean
            for by, count in counts.items()
        ]

    def add(self, rows: CountedRows) -> None:
        for by, sums in self._sums:
            is_skipped = np.isnan(rows.scores[0][sums.figures[0].key])
            kept = np.flatnonzero(~is_skipped) if is_skipped.any() else ALL
            sums.add(rows, None if by is None else rows.groups[by][kept], kept)

    def finish(self) -> dict[str, list[Entry]]:
        return by_key(self._sums, self._groupings, self._sampling)
