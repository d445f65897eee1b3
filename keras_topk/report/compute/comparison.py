"""The way from chunks to a comparison's data. It computes only what its metrics need."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_topk.report.compute import entries, figures, invalid_rows
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.figures import ChosenMetric
from keras_topk.report.compute.labels import LabelSummary, VoteEntries
from keras_topk.report.compute.row_scores import COUNTED, LABEL_ONLY, MetricSums, RowScores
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


def _require_probabilities(reader: Reader, chunk: Chunk, is_counted: np.ndarray) -> None:
    """A logit that is taken for a probability would move the threshold of a metric that ranks."""
    for name, inputs in zip(reader.models, chunk.models, strict=True):
        if (is_invalid := (inputs.y_pred < 0).any(1) & is_counted).any():
            row = int(is_invalid.argmax())
            cause = invalid_rows.in_distribution(inputs.y_pred[row], False, "")
            raise ValueError(f"Row {chunk.position(row)} of {name} is invalid: {cause}")


def analyse(
    reader: Reader,
    chunks: Iterable[Chunk],
    runs: Runs,
    metrics: Sequence[ChosenMetric],
    are_defaults: bool,
    voters: Any,
) -> Entry:
    """Of the default metrics, the kind of label decides which are kept."""
    advice = invalid_rows.FOR_DEFAULT_METRICS if are_defaults else invalid_rows.FOR_OWN_METRIC
    scorers = {COUNTED: LABEL_ONLY} | {figure.key: scorer for figure, scorer in metrics}
    sampling, labels = None, LabelSummary(voters)
    for chunk in chunks:
        if sampling is None:
            sampling, row_scores = Sampling(chunk), RowScores(reader, scorers, advice)
            sums = MetricSums(metrics, reader.samples.groupings, sampling, runs.models)
            if reader.is_binary:
                figures.require_reading(metrics, reader.reading.from_logits)
        scores = row_scores.score(chunk)
        if (is_counted := ~np.isnan(scores[0][COUNTED])).any():
            if reader.is_binary and not reader.reading.from_logits:
                _require_probabilities(reader, chunk, is_counted)
            sums.add(sampling.add(chunk, is_counted, scores))
            if chunk.labels is not None:
                labels.add(VoteEntries(chunk.labels[is_counted]))
    if sampling is None:
        raise Sampling.no_usable_rows(0)
    data, kept = sampling.describe(reader.rows), [figure for figure, _ in metrics]
    if are_defaults and labels.kind() == "multi_hot":  # which is no distribution to be near to
        kept = kept[:1]
    elif are_defaults:
        unwanted = "top_1_label_share" if labels.is_hard else "top_1_accuracy"
        kept = [figure for figure in kept if figure.key != unwanted]
    by_key = sums.finish()
    return data | {
        "reference": runs.names[runs.models.reference],
        "models": {name: len(x) for name, x in zip(runs.names, runs.models.runs, strict=True)},
        "metrics": {x.key: {"direction": x.direction, **figures.traits(x)} for x in kept},
        "groupings": list(reader.samples.groupings),
        "votes": labels.votes_a_row(),
        # Each model's entries, in the shape of a report's.
        "figures": {
            name: {k: x[i] for k, x in by_key.items()} for i, name in enumerate(runs.names)
        },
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
