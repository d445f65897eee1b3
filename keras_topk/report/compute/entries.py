"""Turns estimates into the entries of `to_dict()`, which are plain JSON data.

An entry has a `value` and an `interval`, and either is None where there is no answer. A breakdown
has `groups`, which is a list of entries.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from keras_topk.report.compute import differences, intervals
from keras_topk.report.compute.models import Models
from keras_topk.report.compute.sampling import Sampling
from keras_topk.report.compute.sums import Sums

Entry: TypeAlias = dict[str, Any]
ByModel: TypeAlias = list[list[Entry]]  # for each model, an entry for each group


def key_of(metric: str, grouping: str | None) -> str:
    """The key in `to_dict()` of a metric, or of its breakdown by a grouping."""
    return metric if grouping is None else f"{metric}_by_{grouping}"


def require_distinct(keys: Iterable[str]) -> None:
    """Raises if the user's names would make two results share a key."""
    repeated = [key for key, count in Counter(keys).items() if count > 1]
    if repeated:
        raise ValueError(
            f"Two different results would both be called {repeated[0]!r}, so one would overwrite "
            "the other. Give the metric in `metrics` another `name`, or rename the grouping in "
            "`groups`."
        )


def numbers(values: np.ndarray) -> list[Any]:
    """Python floats, with None for NaN and infinity, which JSON does not have."""
    return np.where(np.isfinite(values), values, np.array(None)).tolist()


def listed(estimate: intervals.Estimate, **others: np.ndarray) -> list[Entry]:
    """An entry for each group. Each keyword adds a key, with a value for each group."""
    ends = zip(numbers(estimate.low), numbers(estimate.high), strict=True)
    columns = {
        "value": numbers(estimate.value),
        "interval": [None if None in pair else list(pair) for pair in ends],
        **{key: numbers(values) for key, values in others.items()},
    }
    return [dict(zip(columns, group, strict=True)) for group in zip(*columns.values(), strict=True)]


def spread(by_run: np.ndarray) -> dict[str, np.ndarray]:
    """The key `std`, for a model that has several runs."""
    return {"std": by_run.std(0, ddof=1)} if len(by_run) > 1 else {}


@np.errstate(all="ignore")
def of_model(sums: Sums, column: int, model: int, sampling: Sampling) -> list[Entry]:
    """One model's entries for one metric, with one for each group."""
    estimate = intervals.mean(sums, column, model, sampling.is_plain)
    by_run = sums.by_run(column, model)
    if sums.metrics[column].is_log:
        by_run = np.exp(by_run)
    rows = sums.rows.round(6)  # Three thirds of tied rows should make exactly one row.
    return listed(estimate, rows=rows, support=sums.w * sampling.weight_scale, **spread(by_run))


def total_without_interval(value: float, sums: Sums, sampling: Sampling) -> Entry:
    """The entry of a metric that is no mean of rows, and that covers all the groups of `sums`."""
    return {
        "value": float(value) if np.isfinite(value) else None,
        "interval": None,
        "rows": round(float(sums.rows.sum()), 6),
        "support": float(sums.w.sum() * sampling.weight_scale),
    }


def paired(by_model: ByModel, models: Models, tests: Sequence[differences.Test]) -> ByModel:
    """Adds `reference` and `difference` to the entries of each compared model.

    `tests` has one test for each compared model. Several get Holm's adjusted p-values too.
    """
    if not tests:
        return by_model
    adjusted = differences.holm(np.array([test.p_value for test in tests]))
    for model, test, adjusted_p_value in zip(models.compared(), tests, adjusted, strict=True):
        p_values = {"p_value": test.p_value}
        if len(tests) > 1:
            p_values["adjusted_p_value"] = adjusted_p_value
        changes = listed(test.difference, **p_values)
        for group, entry in enumerate(by_model[model]):
            entry["reference"] = by_model[models.reference][group]
            entry["difference"] = changes[group]
    return by_model


def unpaired(entry: Entry, reference: Entry | None = None) -> Entry:
    """Adds any reference, with a difference that has no test because the rows do not pair up."""
    if reference is None:
        return entry
    is_known = entry["value"] is not None and reference["value"] is not None
    value = entry["value"] - reference["value"] if is_known else None
    difference = {"value": value, "interval": None, "p_value": None}
    return entry | {"reference": reference, "difference": difference}


def _mean_of_groups(groups: Sequence[Entry]) -> Entry:
    values = [group["value"] for group in groups if group["rows"]]
    return {"value": sum(values) / len(values) if values and None not in values else None}


def breakdown(labels: Sequence[str], groups: Sequence[Entry]) -> Entry:
    """The groups' entries with their labels, and their plain mean as the `value`."""
    result = _mean_of_groups(groups)
    if "reference" in groups[0]:
        result = unpaired(result, _mean_of_groups([group["reference"] for group in groups]))
    labelled = [{"label": label, **group} for label, group in zip(labels, groups, strict=True)]
    return result | {"groups": labelled}


def unpaired_breakdown(labels: Sequence[str], by_model: Sequence[Sequence[Entry]]) -> Entry:
    """A breakdown for the model and any reference, where each puts the rows in its own groups."""
    return breakdown(labels, [unpaired(*group) for group in zip(*by_model, strict=True)])


def by_key(
    all_sums: Iterable[tuple[str | None, Sums]],
    labels: Mapping[str, Sequence[str]],
    sampling: Sampling,
) -> dict[str, list[Entry]]:
    """For each key of `to_dict()`, an entry or a breakdown for each model.

    Args:
        all_sums: Pairs of a grouping and its sums. The grouping None is the whole test set.
        labels: The labels of each grouping's groups.
        sampling: The test set's units and weights.
    """
    found = {}
    for grouping, sums in all_sums:
        models = sums.models
        for column, info in enumerate(sums.metrics):
            by_model = [of_model(sums, column, i, sampling) for i in range(len(models.runs))]
            tests = [differences.of_means(sums, column, model) for model in models.compared()]
            found[key_of(info.key, grouping)] = [
                groups[0] if grouping is None else breakdown(labels[grouping], groups)
                for groups in paired(by_model, models, tests)
            ]
    return found
