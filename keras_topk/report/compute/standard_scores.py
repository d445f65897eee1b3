"""The row scores that every report computes, whatever `metrics` the user adds."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from keras_topk._batch.layout import Layout
from keras_topk._scoring import formulas
from keras_topk._scoring.formulas import Score
from keras_topk._scoring.groups import Bins
from keras_topk._scoring.labels import Label
from keras_topk._scoring.scorer import Scorer
from keras_topk._scoring.scores import Scores
from keras_topk.report.compute import coverage, invalid_rows, reliability, temperature
from keras_topk.report.compute.metric_table import MetricInfo
from keras_topk.report.compute.row_scores import RowScores
from keras_topk.report.read.batches import Reader

LABEL_BINS = Bins(10)


@dataclass(frozen=True)
class _BinOf:
    """A formula that gives the bin in which another formula's score lies."""

    formula: Callable[..., Score]
    bins: Bins

    def __call__(self, label: Label, scores: Scores, **options: Any) -> Score:
        return Score(self.bins.bin_of(self.formula(label, scores, **options).value))


def scorer_for(formula: Callable[..., Score], reader: Reader, k: int | None = None) -> Scorer:
    """Gives a formula those of the options `k`, `ties` and `from_logits` that it names."""
    offered = {"from_logits": reader.from_logits, "k": k, "ties": "average"}
    named = inspect.signature(formula.formula if isinstance(formula, _BinOf) else formula)
    options = tuple((name, value) for name, value in offered.items() if name in named.parameters)
    return Scorer(formula, options, (), Layout())


def standard_scores(
    means: Sequence[MetricInfo], reader: Reader, finds_temperature: bool
) -> RowScores:
    """Scores the rows by the `means`, and by all else that the sections read of a row."""
    scorers = {info.key: scorer_for(info.formula, reader, info.k) for info in means if info.formula}

    others: dict[str, Callable[..., Score]] = {
        "confidence": formulas.confidence,
        coverage.CONFIDENCE: coverage.stated_confidence,
        "agreement_bin": _BinOf(formulas.label_agreement, LABEL_BINS),
        "margin_bin": _BinOf(formulas.label_margin, LABEL_BINS),
    }
    if reader.has_dense_labels:  # for the soft top-2 accuracy of a constant prediction
        others["soft_cut"] = formulas.soft_cut
        others["soft_credit"] = formulas.soft_credit
    if finds_temperature:
        others |= temperature.FORMULAS
    for forecast in reliability.forecasts(reader):
        others |= forecast.formulas
        for bins in (reliability.CURVE_BINS, reliability.ERROR_BINS):
            others[forecast.bin_key(bins)] = _BinOf(forecast.formulas[forecast.probability], bins)
    scorers |= {key: scorer_for(formula, reader, k=2) for key, formula in others.items()}

    # A row that has a valid confidence is valid for all the formulas, so only that is checked.
    return RowScores(
        reader,
        [scorers["confidence"]],
        scorers,
        invalid_rows.FOR_REPORT,
        unchecked=set(scorers),
        measures=("entropy", "squares", "confidence"),
    )
