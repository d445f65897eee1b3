"""Which groups are worse than chance would make any of so many."""

from typing import Any

import numpy as np

from keras_topk.report.compute import estimates
from keras_topk.report.compute.estimates import LEVEL
from keras_topk.report.compute.sums import Sums


def standouts(sums: Sums, overall: float, is_plain: bool) -> dict[str, Any]:
    """Indices of groups, by top-1 accuracy. `overall` is the whole set's."""
    from scipy.special import betainc

    column = [figure.key for figure in sums.figures].index("top_1_accuracy")
    accuracy = estimates.mean(sums, column, 0, is_plain).value
    rows = estimates.effective_rows(sums, column, 0, is_plain)
    # The binomial chance of so few hits or fewer, in a form that takes fractions of a row.
    tail = betainc(rows * (1 - accuracy), rows * accuracy + 1, 1 - overall)
    low = np.flatnonzero((accuracy < overall) & (tail < LEVEL / np.count_nonzero(sums.rows)))
    lowest = min(low.tolist(), key=lambda group: (accuracy[group], tail[group]), default=None)
    worsened = []
    if sums.models.compared():
        change, p_values = estimates.difference(sums, column, 0)
        fell = np.flatnonzero((change.value < 0) & (estimates.holm(p_values) < LEVEL))
        worsened = sorted(fell.tolist(), key=change.value.__getitem__)
    return {"lowest": lowest, "worsened": worsened}
