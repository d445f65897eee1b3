"""The section on how well the probabilities hold: the reliability curve and calibration error."""

from collections.abc import Callable
from typing import NamedTuple

from keras_topk._scoring import formulas
from keras_topk._scoring.formulas import Score
from keras_topk._scoring.groups import Bins
from keras_topk.report.compute import entries
from keras_topk.report.compute.driver import ScoredChunk, Section
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.labels import LabelSummary
from keras_topk.report.compute.metric_table import summed_share
from keras_topk.report.compute.sampling import Sampling
from keras_topk.report.compute.sums import Sums
from keras_topk.report.read.batches import Reader

CURVE_BINS = Bins(10)
ERROR_BINS = Bins(15)


class Forecast(NamedTuple):
    """A probability that the model states for each row, and what came of it.

    Attributes:
        outcome: The key of the row scores that say what came of it.
        probability: The key of the row scores that hold the probability.
        formulas: The formulas for those two, where the metric table does not have them.
        gives_error: Whether the report's calibration error is that of this forecast.
    """

    outcome: str
    probability: str
    formulas: dict[str, Callable[..., Score]]
    gives_error: bool

    def bin_key(self, bins: Bins) -> str:
        """The key of the row scores that say in which of these bins the probability lies."""
        return f"{self.probability}_in_{bins.count}_bins"


def forecasts(reader: Reader) -> list[Forecast]:
    """Every model states its confidence. A sigmoid model is judged by its probability of yes."""
    confidence = {"confidence": formulas.confidence}
    of_top_class = Forecast("top_1_label_share", "confidence", confidence, gives_error=True)
    if not reader.is_binary:
        return [of_top_class]
    yes = {"yes_share": formulas.yes_share, "probability": formulas.yes_probability}
    of_yes = Forecast("yes_share", "probability", yes, gives_error=True)
    return [of_top_class._replace(gives_error=False), of_yes]


class Reliability(Section):
    """Sums one forecast in bins. Each model bins the rows its own way, so none of it is paired."""

    def __init__(
        self, forecast: Forecast, labels: LabelSummary, sampling: Sampling, models: int
    ) -> None:
        self._forecast = forecast
        self._labels = labels
        self._sampling = sampling
        columns = [summed_share(forecast.outcome), summed_share(forecast.probability)]
        self._curves = [
            Sums(columns.copy(), sampling.unit, groups=CURVE_BINS.count) for _ in range(models)
        ]
        self._errors = [Sums(columns, None, groups=ERROR_BINS.count) for _ in range(models)]

    def add(self, scored: ScoredChunk) -> None:
        for model, scores in enumerate(scored.rows.scores):
            rows = scored.rows.with_scores(scores)
            self._curves[model].add(rows, scores[self._forecast.bin_key(CURVE_BINS)])
            self._errors[model].add(rows, scores[self._forecast.bin_key(ERROR_BINS)])

    def _curve(self, sums: Sums) -> list[Entry]:
        # On hard labels the outcome is a rate of hits, which is only known after the last row.
        sums.metrics[0] = sums.metrics[0]._replace(is_accuracy=self._labels.is_hard)
        outcomes = entries.of_model(sums, 0, 0, self._sampling)
        probabilities = entries.of_model(sums, 1, 0, self._sampling)
        return [
            outcome | {"confidence": probability["value"]}
            for outcome, probability in zip(outcomes, probabilities, strict=True)
        ]

    def _error(self, sums: Sums) -> Entry:
        outcomes, probabilities = sums.s[0]
        error = abs(probabilities - outcomes).sum() / sums.w.sum()
        return entries.total_without_interval(error, sums, self._sampling)

    def finish(self) -> Entry:
        key = entries.key_of(self._forecast.outcome, self._forecast.probability)
        curves = [self._curve(sums) for sums in self._curves]
        data = {key: entries.unpaired_breakdown(CURVE_BINS.labels(), curves)}
        if self._forecast.gives_error:
            data["calibration_error"] = entries.unpaired(*map(self._error, self._errors))
        return data
