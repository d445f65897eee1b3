"""The section that finds the best temperature, and tests whether the model needs one.

The test rests on a row's *excess loss*, which is its cross-entropy minus the entropy of its
prediction. The entropy is the loss that the model expects of itself, so a calibrated model has a
mean excess loss of 0. It is above 0 exactly where a temperature above 1 would lower the loss.
"""

from collections.abc import Callable

import numpy as np

from keras_topk._backend import ops
from keras_topk._backend.kernels import kernel_for
from keras_topk._backend.ops import Tensor
from keras_topk._scoring import formulas
from keras_topk._scoring.formulas import ANY, Score
from keras_topk._scoring.labels import Label
from keras_topk._scoring.scores import Scores
from keras_topk._scoring.temperature import TEMPERATURES, best_temperature
from keras_topk.report.compute import differences, entries, intervals
from keras_topk.report.compute.driver import ScoredChunk, Section
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.intervals import LEVEL
from keras_topk.report.compute.labels import LabelSummary
from keras_topk.report.compute.metric_table import summed_share
from keras_topk.report.compute.sampling import Sampling
from keras_topk.report.compute.sums import ROUNDING, Sums

MOST_CLASSES = 1000  # With more, the losses at every temperature would slow a report down.
_UNCHANGED = TEMPERATURES.index(1.0)


def _expected_loss(label: Label, scores: Scores, from_logits: bool) -> Score:
    """The mean of -log q for a class drawn from the prediction q, which is q's entropy."""
    return Score(scores.shares(from_logits, "entropy").entropy)


def _expected_squared_loss(label: Label, scores: Scores, from_logits: bool) -> Score:
    """The mean of (log q)^2 for a class drawn from the prediction q."""
    q = scores.shares(from_logits)
    return Score(kernel_for(q.matrix).class_sum(_times_squared_log, q, q))


def _times_squared_log(p: Tensor, q: Tensor) -> Tensor:
    log_q = ops.log(ops.maximum(q, 1e-30))
    return p * log_q * log_q


# The row scores that this section reads, apart from the cross-entropy.
FORMULAS: dict[str, Callable[..., Score]] = {
    "loss_by_temperature": formulas.cross_entropy_by_temperature,
    "expected_loss": _expected_loss,
    "expected_squared_loss": _expected_squared_loss,
}


class Temperature(Section):
    """Gives the keys `calibrated_cross_entropy` and `temperature`."""

    def __init__(self, labels: LabelSummary, sampling: Sampling, models: int) -> None:
        self._labels = labels
        self._models = [_OfOneModel(sampling) for _ in range(models)]

    def add(self, scored: ScoredChunk) -> None:
        for model, sums in enumerate(self._models):
            sums.add(scored, model)

    def finish(self) -> Entry:
        if self._labels.kind() == "multi_hot":  # Such a label is no distribution to calibrate to.
            return {}
        losses, temperatures = zip(*(sums.finish() for sums in self._models), strict=True)
        return {
            "calibrated_cross_entropy": entries.unpaired(*losses),
            "temperature": entries.unpaired(*temperatures),
        }


class _OfOneModel:
    """One model's summed loss at each temperature, and the sums behind the test."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        self._losses = np.zeros(len(TEMPERATURES))
        columns = [summed_share(key)._replace(range=ANY) for key in ("excess_loss", "deviation")]
        self._sums = Sums(columns, sampling.unit)
        self._squared_deviations = 0.0  # the sum over the rows of (weight * deviation)^2

    @np.errstate(invalid="ignore")  # A true class with a logit of -inf has an infinite loss.
    def add(self, scored: ScoredChunk, model: int) -> None:
        rows = scored.rows
        scores = rows.scores[model]
        # `@` would wake NumPy's threads, which then spin on the cores that the backend needs next.
        self._losses += np.einsum("r,rt->t", rows.weights, scores["loss_by_temperature"])

        expected = scores["expected_loss"].astype(float)
        # How far the row's loss would stray from that, if its class were drawn from the prediction.
        deviation = np.sqrt(np.maximum(scores["expected_squared_loss"] - expected**2, 0))
        excess_loss = scores["cross_entropy"] - expected
        self._sums.add(rows.with_scores({"excess_loss": excess_loss, "deviation": deviation}))
        self._squared_deviations += float(np.sum((rows.weights * deviation) ** 2))

    def finish(self) -> tuple[Entry, Entry]:
        """The entries of the calibrated cross-entropy and of the temperature."""
        excess_loss, p_value = self._test()
        losses = self._losses / self._sums.w.item()
        loss = np.nan
        temperature = None
        verdict = None
        if np.isfinite(losses).all():
            temperature, loss = best_temperature(losses)
            best = temperature or TEMPERATURES[losses.argmin()]
            # Probabilities of exactly 0 and 1 are too confident, but no temperature changes them.
            helps = loss < losses[_UNCHANGED] * (1 - ROUNDING)
            if helps and p_value < LEVEL and (best > 1) == (excess_loss > 0):
                verdict = "over_confident" if best > 1 else "under_confident"

        def entry(value: float | None) -> Entry:
            known = np.nan if value is None else value
            return entries.total_without_interval(known, self._sums, self._sampling)

        test = {"p_value": p_value if np.isfinite(p_value) else None, "verdict": verdict}
        return entry(loss), entry(temperature) | test

    @np.errstate(all="ignore")
    def _test(self) -> tuple[float, float]:
        """The mean excess loss, and the p-value of a t-test that it is 0.

        A calibrated model owes most of its loss to rare, confident mistakes. A small test set may
        hold none, and then the excess loss is below 0 in every row and hardly varies. So the
        variance is at least the one that the model's own probabilities imply.
        """
        sums = self._sums
        excess_loss, observed = intervals.between_units(sums, 0, sums.column_of("excess_loss"))
        if excess_loss > 0:
            implied = self._squared_deviations / sums.w**2
        else:
            # The missing mistakes might come a whole cluster at a time, which the data cannot
            # show. So here the rows of a unit are taken to be right or wrong together.
            implied = sums.ss[0, sums.column_of("deviation")] / sums.w**2
        variance = observed._replace(value=np.maximum(observed.value, implied))
        test = differences.t_test(excess_loss, variance, sums.units)
        return excess_loss.item(), test.p_value.item()
