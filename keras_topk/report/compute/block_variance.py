"""How much a difference between two models depends on the luck of the test set, from its blocks.

There are two methods. The jackknife leaves out one block at a time. It fails on rare classes: if
a class's three rows all change the same way, leaving one out changes nothing, and it sees no
variance. Swapping one block at a time between the models has no such fault. But a swap mixes two
models' scores, which may be on different scales, and then it hides real gains. So the swap is for
metrics that read only the predicted class or that group the rows by their label, and the
jackknife is for the others.

Each model comes as an array of states with the axes (training run, block, entry of the state).
"""

from collections.abc import Callable

import numpy as np

from keras_topk.report.compute.intervals import Variance, added

ValueOf = Callable[[np.ndarray], float]  # the metric's value for a state


def values_without_each_block(states: np.ndarray, value_of: ValueOf) -> np.ndarray:
    """For each block, the model's value on the other blocks, as a mean over its runs."""
    return _values_with_replacements(states, np.zeros(states.shape[1]), value_of)


def jackknife(
    ours: np.ndarray, theirs: np.ndarray, block_weights: np.ndarray, label_weights: np.ndarray
) -> Variance:
    """The variance from two models' `values_without_each_block`.

    With `d_b` the difference without block `b` of `B`, it is::

        (B - 1) / B * sum((d_b - mean(d_b))^2)

    `label_weights` has a line for each block, with what `States.label_weights` gives for it.
    """
    blocks = len(block_weights)
    variance = _variance((blocks - 1) / blocks * _sum_of_squares(ours - theirs), block_weights)
    return variance._replace(freedom=np.minimum(variance.freedom, _freedom_of(label_weights)))


def _freedom_of(label_weights: np.ndarray) -> np.ndarray | float:
    """Welch and Satterthwaite's degrees of freedom, for a metric that sets labels against others.

    An AUC over five positives is as uncertain as a mean of five rows, however many negatives there
    are. Each label adds to the variance in inverse proportion to its weight.
    """
    parts = [
        Variance(1 / by_block.sum(), max(_kish_count(by_block) - 1, 1))
        for by_block in label_weights.T
        if by_block.any()
    ]
    return added(*parts).freedom if parts else np.inf


def swap(
    ours: np.ndarray, theirs: np.ndarray, value_of: ValueOf, block_weights: np.ndarray
) -> Variance:
    """The variance from swapping each block between two models.

    With `d` the difference, and `d_b` the difference after swapping block `b` of `B`, that block
    contributes `w_b = (d - d_b) / 2`. The variance is::

        B / (B - 1) * sum((w_b - mean(w_b))^2)

    The runs of two models are not paired, and may differ in number. So each run swaps its block
    for the mean of that block over the other model's runs. For a metric that is a mean of rows,
    this gives the variance of the row scores after averaging them over the runs.
    """
    blocks = len(block_weights)
    if blocks == 1:
        return _variance(np.nan, block_weights)
    ours_swapped = _values_with_replacements(ours, theirs.mean(0), value_of)
    theirs_swapped = _values_with_replacements(theirs, ours.mean(0), value_of)
    contributions = -(ours_swapped - theirs_swapped) / 2  # `d` drops out with their mean.
    return _variance(blocks / (blocks - 1) * _sum_of_squares(contributions), block_weights)


def _values_with_replacements(
    states: np.ndarray, replacements: np.ndarray, value_of: ValueOf
) -> np.ndarray:
    """For each block, the value with that block's state replaced, as a mean over the runs."""
    values = np.empty(states.shape[:2])
    for run, by_block in enumerate(states):
        total = by_block.sum(0)
        for block, state in enumerate(by_block):
            values[run, block] = value_of(total - state + replacements[block])
    return values.mean(0)


def _sum_of_squares(values: np.ndarray) -> float:
    return float(((values - values.mean()) ** 2).sum())


def _variance(value: float, block_weights: np.ndarray) -> Variance:
    """The degrees of freedom use Kish's count of the blocks, which is lower if they are unequal."""
    freedom = _kish_count(block_weights) - 1 if len(block_weights) > 1 else np.nan
    return Variance(np.array([value]), np.array([freedom]))


def _kish_count(weights: np.ndarray) -> float:
    shares = weights / weights.sum()
    return float(1 / (shares @ shares))
