"""The metrics that are given as `metrics=`: their figures, row scores and sums."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from keras_topk._inputs import Layout
from keras_topk._metric import scorer_of
from keras_topk._scorer import Scorer, ScoreRows
from keras_topk.report.compute import invalid_rows
from keras_topk.report.compute.figures import ANY, FIGURES, FRACTION, Figure
from keras_topk.report.compute.row_scores import run_on_rows
from keras_topk.report.compute.sums import ALL, Columns, Models, Rows, Sums, Unit
from keras_topk.report.read.arrays import stored
from keras_topk.report.read.chunks import Chunk


class ChosenMetric(NamedTuple):
    figure: Figure
    scorer: Scorer


def _figure_of(metric: Any, scorer: Scorer) -> Figure:
    """A metric with a formula of our table is of that figure's kind."""
    like = next((x for x in FIGURES.values() if x.formula is scorer.formula), None)
    if like is None:  # the user's function, or one of ours that reads ranks
        like = Figure("", "", "", None, None, ANY if scorer.function else FRACTION)
    direction = getattr(metric, "_direction", None)
    return like._replace(key=metric.name, direction=direction, is_log=scorer.is_log)


def chosen(metrics: Iterable[Any]) -> list[ChosenMetric]:
    if not isinstance(metrics, Iterable) or isinstance(metrics, str):
        raise ValueError(f"`metrics` must be a list of metrics. Received: metrics={metrics!r}")
    scorers = [(metric, scorer_of(metric, "Each of `metrics`")) for metric in metrics]
    return [ChosenMetric(_figure_of(metric, scorer), scorer) for metric, scorer in scorers]


def require_reading(metrics: Iterable[ChosenMetric], from_logits: bool) -> None:
    for figure, scorer in metrics:
        if scorer.from_logits not in (None, from_logits):
            raise ValueError(
                f"The metric {figure.key!r} has from_logits={scorer.from_logits}, but the "
                f"predictions were given with from_logits={from_logits}. Make the two agree."
            )


def require_distinct(keys: Iterable[str]) -> None:
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise ValueError(
            f"A name in `groups` or `metrics` would overwrite the key {repeated[0]!r}. "
            "Rename the grouping, or give the metric another `name`."
        )


def traits(figure: Figure) -> dict[str, bool]:
    return {name: getattr(figure, name) for name in ("is_accuracy", "many_votes", "is_log")}


def layout_in_chunks(scorer: Scorer, is_binary: bool) -> Layout:
    """A chunk's rows are flat, and a sigmoid model's are two columns with a dense label."""
    ids_only = scorer.layout.ids_only and not is_binary
    return replace(
        scorer.layout, axis=-1, needs_label=True, ids_only=ids_only, ranks=False, sigmoid=None
    )


class MetricSums:
    """A metric may skip rows that the others count, so each has sums of its own."""

    def __init__(
        self,
        metrics: Sequence[ChosenMetric],
        groupings: Mapping[str, Sequence[str]],
        unit: Unit,
        models: Models,
        is_binary: bool,
        advice: str = invalid_rows.FOR_OWN_METRIC,
    ) -> None:
        self._advice = advice
        self.groupings: dict[Any, Sequence[Any]] = {None: [None], **groupings}  # None is all rows
        self.sums = {
            figure.key: {
                by: Sums([figure], unit, models, len(x)) for by, x in self.groupings.items()
            }
            for figure, _ in metrics
        }
        # Metrics that read rows alike share one step. A user's function needs one to itself.
        self._steps: dict[tuple[Layout, str | None], dict[str, Scorer]] = {}
        for figure, scorer in metrics:
            layout = layout_in_chunks(scorer, is_binary)
            step = self._steps.setdefault((layout, figure.key if scorer.function else None), {})
            step[figure.key] = replace(scorer, layout=layout)

    def _score(self, chunk: Chunk, run: int, whose: str) -> dict[str, np.ndarray]:
        columns = {}
        for (layout, _), scorers in self._steps.items():
            step = ScoreRows(tuple(scorers.values()))
            scored = run_on_rows(layout, step, step.scorers[0].with_own_scores(chunk.inputs(run)))
            for (key, scorer), (values, status) in zip(scorers.items(), scored, strict=True):
                if status.is_invalid.any():
                    row = int(status.is_invalid.argmax())
                    raise ValueError(
                        f"Row {chunk.position(row)}{whose} is invalid for the metric {key!r}: "
                        + self._cause(scorer, chunk.select(slice(row, row + 1)), run)
                    )
                columns[key] = np.where(status.is_counted, values, np.nan)
        return columns

    def _cause(self, scorer: Scorer, row: Chunk, run: int) -> str:
        if cause := invalid_rows.in_label(row, 0, bool(scorer.layout.list_length)):
            return cause
        if scorer.from_logits is not None:
            scores = stored(row.predictions[run])[0]
            return invalid_rows.in_distribution(scores, scorer.from_logits, self._advice)
        return "its score is not finite." if scorer.function else "its ids must be whole numbers."

    def add(
        self, chunk: Chunk, is_counted: np.ndarray, rows: Rows, owners: Sequence[str]
    ) -> list[Columns]:
        """Returns each run's scores for the counted `rows`, with NaN where a metric skips one.

        `owners` names each run in an error, as in " of `reference`".
        """
        chunk = chunk._replace(weights=np.where(is_counted, chunk.weights, 0.0))
        scores: list[Columns] = [
            {key: x[is_counted] for key, x in self._score(chunk, run, whose).items()}
            for run, whose in enumerate(owners)
        ]
        rows = rows.with_scores(*scores)
        for key, sums in self.sums.items():
            is_skipped = np.isnan(scores[0][key])
            kept = np.flatnonzero(~is_skipped) if is_skipped.any() else ALL
            for by in sums:
                sums[by].add(rows, None if by is None else rows.groups[by][kept], kept)
        return scores
