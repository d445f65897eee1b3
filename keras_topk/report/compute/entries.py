"""Estimates as the entries of `to_dict()`: figures and breakdowns, with None for a gap."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from keras_topk.report.compute import estimates
from keras_topk.report.compute.sampling import Sampling
from keras_topk.report.compute.sums import Sums

Entry: TypeAlias = dict[str, Any]


def numbers(x: np.ndarray) -> list[Any]:
    return np.where(np.isfinite(x), x, np.array(None)).tolist()


def listed(estimate: estimates.Estimate, **others: np.ndarray) -> list[Entry]:
    """An entry for each group."""
    bounds = zip(numbers(estimate.low), numbers(estimate.high), strict=True)
    intervals = [None if None in pair else list(pair) for pair in bounds]
    keys = "value", "interval", *others
    lines = zip(numbers(estimate.value), intervals, *map(numbers, others.values()), strict=True)
    return [dict(zip(keys, line, strict=True)) for line in lines]


def of_model(sums: Sums, column: int, model: int, sampling: Sampling) -> list[Entry]:
    mean = estimates.mean(sums, column, model, sampling.is_plain)
    return listed(mean, rows=sums.rows, support=sums.w * sampling.weight_scale)


def figures(sums: Sums, sampling: Sampling) -> dict[str, list[Entry]]:
    """By key, the first model's figure for each group, with any reference's and the difference."""
    result = {}
    for column, figure in enumerate(sums.figures):
        result[figure.key] = ours = of_model(sums, column, 0, sampling)
        if sums.models.compared():
            theirs = of_model(sums, column, sums.models.reference, sampling)
            difference, p_value = estimates.difference(sums, column, 0)
            for entry, *added in zip(
                ours, theirs, listed(difference, p_value=p_value), strict=True
            ):
                entry["reference"], entry["difference"] = added
    return result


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
    sums: Mapping[str | None, Sums], labels: Mapping[str, Sequence[str]], sampling: Sampling
) -> dict[str, Entry]:
    """The figures of the whole set, whose grouping is None, and a breakdown for each other."""
    return {
        key_of(key, by): groups[0] if by is None else breakdown(labels[by], groups)
        for by in sums
        for key, groups in figures(sums[by], sampling).items()
    }
