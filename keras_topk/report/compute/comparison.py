"""The way from chunks to a comparison's data. It computes only what its metrics need."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from keras_topk.report.compute import entries, figures, row_scores
from keras_topk.report.compute.blocks import BlockStates
from keras_topk.report.compute.entries import Entry, MetricSums
from keras_topk.report.compute.figures import ChosenMetric
from keras_topk.report.compute.labels import LabelSummary, VoteEntries
from keras_topk.report.compute.row_scores import COUNTED, RowScores
from keras_topk.report.compute.sums import Models, Sampling
from keras_topk.report.read.batches import Reader
from keras_topk.report.read.chunks import Chunk


class Runs(NamedTuple):
    """Whose predictions a chunk holds."""

    names: list[str]  # for each model
    models: Models

    @classmethod
    def of(cls, predictions: Any, reference: Any) -> "Runs":
        if not isinstance(predictions, Mapping) or not predictions:
            raise ValueError(
                "`predictions` must be a dict with at least one model, as in {'baseline': scores}. "
                f"Received: {predictions!r:.100}"
            )
        runs: dict[Any, list[int]] = {}
        for run, key in enumerate(predictions):
            if isinstance(key, tuple) and len(key) != 2:
                raise ValueError(f"The model {key!r} must have a name, or (name, run), as its key.")
            runs.setdefault(key[0] if isinstance(key, tuple) else key, []).append(run)
        names = list(map(str, runs))
        if len(set(names)) < len(names):
            raise ValueError(f"Two of the models {list(runs)} read the same as text. Rename one.")
        if reference is not None and str(reference) not in names:
            raise ValueError(f"`reference` must be one of {names}. Received: {reference!r:.100}")
        first = 0 if reference is None else names.index(str(reference))
        return cls(names, Models(list(runs.values()), first))


def analyse(
    reader: Reader, chunks: Iterable[Chunk], runs: Runs, metrics: list[ChosenMetric], defaults: bool
) -> Entry:
    """If the metrics are the `defaults`, the kind of label decides which of them are kept."""
    if reader.is_binary:
        figures.require_reading(metrics, reader.from_logits)
    advice = row_scores.FOR_DEFAULT_METRICS if defaults else row_scores.FOR_OWN_METRIC
    scorers = {COUNTED: row_scores.which_rows_count(reader)} | figures.scorers_of(metrics)
    rows, sampling = RowScores(reader, scorers, advice), Sampling(reader.unit)
    sums = MetricSums(metrics, reader.samples.groupings, sampling, runs.models)
    labels, blocks = LabelSummary(reader.samples.voters), BlockStates(metrics, reader, runs.models)
    for chunk in chunks:
        scores = rows.score(chunk)
        blocks.add(chunk, scores[0][COUNTED])
        if (is_counted := ~np.isnan([*scores[0].values()]).all(0)).any():
            sums.add(sampling.add(chunk, is_counted, scores))
            if chunk.labels is not None:
                counted = chunk if is_counted.all() else chunk.select(is_counted)
                labels.add(VoteEntries(counted.labels), counted.models)
    data, kept = sampling.describe(reader.rows), [metric.figure for metric in metrics]
    if defaults and labels.kind() == "multi_hot":  # which is no distribution to be near to
        labels.refuse_sigmoid_head()
        kept = kept[:1]
    elif defaults:
        unwanted = "top_1_label_share" if labels.is_hard else "top_1_accuracy"
        kept = [figure for figure in kept if figure.key != unwanted]
    by_key = sums.finish() | blocks.finish()
    return data | {
        "reference": runs.names[runs.models.reference],
        "models": {name: len(x) for name, x in zip(runs.names, runs.models.runs, strict=True)},
        "metrics": {x.key: {"direction": x.direction, **figures.traits(x)} for x in kept},
        "groupings": list(reader.samples.groupings),
        "votes": labels.votes_a_row(),
        # Each model's entries, in the shape of a report's.
        "figures": {x: {key: by_key[key][i] for key in by_key} for i, x in enumerate(runs.names)},
    }


def table_lines(data: Entry) -> list[Entry]:
    """For `to_frame()`: by metric, grouping, model and group."""
    return [
        entries.line((model, *at), figure, runs)
        for metric in data["metrics"]
        for by in (None, *data["groupings"])
        for model, runs in data["models"].items()
        for at, figure in entries.figures_in(data["figures"][model], [metric], [by])
    ]
