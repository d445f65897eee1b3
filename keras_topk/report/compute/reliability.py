"""How well a model's probabilities hold: the reliability curve and the calibration error."""

from collections.abc import Sequence
from typing import NamedTuple

from keras_topk._scoring.groups import Bins
from keras_topk.report.compute import entries
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.figures import column
from keras_topk.report.compute.sums import CountedRows, Sampling, Sums

CURVE_BINS = Bins(10)
ERROR_BINS = Bins(15)


class Forecast(NamedTuple):
    """The names of two columns of row scores."""

    outcome: str
    probability: str


def forecasts(is_binary: bool) -> list[Forecast]:
    """The last of them gives the calibration error."""
    of_yes = [Forecast("yes_share", "probability")] if is_binary else []
    return [Forecast("top_1_label_share", "confidence"), *of_yes]


class Reliability:
    """A probability against what came of it. Each model bins the rows by its own, so none pair."""

    def __init__(self, forecast: Forecast, sampling: Sampling, models: int) -> None:
        self._forecast, self._sampling = forecast, sampling
        columns, unit = [*map(column, forecast)], sampling.unit
        self._curves = [Sums(columns, unit, groups=CURVE_BINS.count) for _ in range(models)]
        self._errors = [Sums(columns, None, groups=ERROR_BINS.count) for _ in range(models)]

    def add(self, rows: CountedRows) -> None:
        for scores, *all_sums in zip(rows.scores, self._curves, self._errors, strict=True):
            for sums, bins in zip(all_sums, (CURVE_BINS, ERROR_BINS), strict=True):
                sums.add(rows.with_scores(scores), scores[bin_key(self._forecast, bins)])

    def _error(self, sums: Sums) -> Entry:
        (outcomes, probabilities), weight = sums.s[0], float(sums.w.sum())
        return {
            "value": float(abs(probabilities - outcomes).sum() / weight),
            "interval": None,
            "rows": float(sums.rows.sum()),
            "support": weight * self._sampling.weight_scale,
        }

    def _curve(self, sums: Sums) -> Sequence[Entry]:
        bins = zip(*(entries.of_model(sums, i, 0, self._sampling) for i in (0, 1)), strict=True)
        return [outcome | {"confidence": probability["value"]} for outcome, probability in bins]

    def finish(self, has_hard_labels: bool) -> dict[str, Entry]:
        for sums in self._curves:  # on hard labels the outcome is a rate of hits
            sums.figures[0] = sums.figures[0]._replace(is_accuracy=has_hard_labels)
        curve = list(map(entries.unpaired, *map(self._curve, self._curves)))
        return {
            "calibration_error": entries.unpaired(*map(self._error, self._errors)),
            entries.key_of(*self._forecast): entries.breakdown(CURVE_BINS.labels(), curve),
        }


def bin_key(forecast: Forecast, bins: Bins) -> str:
    return f"{forecast.probability}_in_{bins.count}_bins"
