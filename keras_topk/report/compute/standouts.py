"""Finds the groups whose top-1 accuracy is low, or has fallen, by more than chance explains."""

from typing import Any

import numpy as np

from keras_topk.report.compute import differences, intervals
from keras_topk.report.compute.intervals import LEVEL
from keras_topk.report.compute.sums import Sums


def standouts(by_group: Sums, overall: float, is_plain: bool) -> dict[str, Any]:
    """The index of the `lowest` group or None, and those of the `worsened` ones, worst first.

    Args:
        by_group: The sums of one grouping.
        overall: The top-1 accuracy of the whole test set.
        is_plain: Whether the rows are independent and of equal weight.
    """
    column = by_group.column_of("top_1_accuracy")
    return {
        "lowest": _lowest(by_group, column, overall, is_plain),
        "worsened": _worsened(by_group, column),
    }


def _lowest(sums: Sums, column: int, overall: float, is_plain: bool) -> int | None:
    from scipy.special import betainc

    accuracy = intervals.mean(sums, column, 0, is_plain).value
    rows = intervals.effective_rows(sums, column, 0, is_plain)
    # The binomial chance of this few hits or fewer, in a form that takes fractions of a row.
    chance = betainc(rows * (1 - accuracy), rows * accuracy + 1, 1 - overall)
    is_low = (accuracy < overall) & (chance < LEVEL / np.count_nonzero(sums.rows))
    low = np.flatnonzero(is_low).tolist()
    return min(low, key=lambda group: (accuracy[group], chance[group]), default=None)


def _worsened(sums: Sums, column: int) -> list[int]:
    if not sums.models.compared():
        return []
    change, p_values = differences.of_means(sums, column, 0)
    fallen = np.flatnonzero((change.value < 0) & (differences.holm(p_values) < LEVEL))
    return sorted(fallen.tolist(), key=lambda group: change.value[group])
