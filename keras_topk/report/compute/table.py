"""Flattens entries into the lines of `to_frame()`, for a report and a comparison alike."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from keras_topk.report.compute.entries import Entry, key_of

TEXT_COLUMNS = ("model", "metric", "grouping", "group")
_NO_DIFFERENCE = {"value": None, "interval": None, "p_value": None}


class Place(NamedTuple):
    """What an entry is about. For the whole test set, the grouping and the group are None."""

    metric: str
    grouping: str | None
    group: str | None


def entries_in(
    data: Entry, metrics: Iterable[str], groupings: Iterable[str | None]
) -> Iterator[tuple[Place, Entry]]:
    """Each entry that one model's data has for these metrics and groupings."""
    groupings = list(groupings)
    for metric in metrics:
        for grouping in groupings:
            found = data.get(key_of(metric, grouping))
            if not found:
                continue
            if grouping is None and "groups" not in found:
                yield Place(metric, None, None), found
            elif grouping is not None:
                for group in found.get("groups", []):
                    yield Place(metric, grouping, group["label"]), group


def lines(
    by_model: Mapping[str, Entry],
    runs: Mapping[str, int],
    metrics: Iterable[str],
    groupings: Sequence[str | None],
) -> list[Entry]:
    """A line for each metric, grouping, model and group, in that order.

    Args:
        by_model: Each model's data, by the model's name.
        runs: How many training runs each model has.
        metrics: The keys of the metrics. One that repeats is listed once.
        groupings: The names of the groupings, with None for the whole test set.
    """
    return [
        _line(model, runs[model], place, entry)
        for metric in dict.fromkeys(metrics)
        for grouping in dict.fromkeys(groupings)
        for model, data in by_model.items()
        for place, entry in entries_in(data, [metric], [grouping])
    ]


def _line(model: str, runs: int, place: Place, entry: Entry) -> Entry:
    difference = entry.get("difference", _NO_DIFFERENCE)
    low, high = entry["interval"] or (None, None)
    difference_low, difference_high = difference["interval"] or (None, None)
    return {
        "model": model,
        "metric": place.metric,
        "grouping": place.grouping,
        "group": place.group,
        "value": entry["value"],
        "low": low,
        "high": high,
        "rows": entry["rows"],
        "runs": runs,
        "difference": difference["value"],
        "difference_low": difference_low,
        "difference_high": difference_high,
        "p_value": difference["p_value"],
        "adjusted_p_value": difference.get("adjusted_p_value", difference["p_value"]),
        "std": entry.get("std"),
    }
