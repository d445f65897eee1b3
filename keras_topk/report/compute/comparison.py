"""The way from chunks to a comparison's data. It computes only what its metrics need."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_topk import metrics as our_metrics
from keras_topk.report.compute import chosen_metrics, entries, estimates, frames, invalid_rows
from keras_topk.report.compute.chosen_metrics import ChosenMetric, MetricSums
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.labels import LabelSummary, with_vote_counts
from keras_topk.report.compute.row_scores import counted_rows
from keras_topk.report.compute.sampling import Sampling, no_usable_rows
from keras_topk.report.compute.sums import Models, Sums
from keras_topk.report.compute.votes import Votes
from keras_topk.report.read.batches import Reader
from keras_topk.report.read.chunks import Chunk
from keras_topk.retrieval import Relevant


class Runs(NamedTuple):
    """Whose predictions a chunk holds."""

    words: list[str]  # for each run, as an error names it
    names: list[str]  # for each model
    models: Models

    @classmethod
    def of(cls, predictions: Any, reference: Any) -> "Runs":
        if not isinstance(predictions, Mapping) or not predictions:
            raise ValueError(
                "`predictions` must be a dict with at least one model, as in {'baseline': scores}. "
                f"Received: {predictions!r:.100}"
            )
        runs: dict[str, list[int]] = {}
        for run, key in enumerate(predictions):
            if isinstance(key, tuple) and len(key) != 2:
                raise ValueError(f"The model {key!r} must have a name, or (name, run), as its key.")
            runs.setdefault(str(key[0] if isinstance(key, tuple) else key), []).append(run)
        names = list(runs)
        if reference is not None and str(reference) not in runs:
            raise ValueError(f"`reference` must be one of {names}. Received: {reference!r:.100}")
        models = Models(
            list(runs.values()), 0 if reference is None else names.index(str(reference))
        )
        return cls([f"model {key!r}" for key in predictions], names, models)


def default_metrics(from_logits: bool) -> list[ChosenMetric]:
    """Of the first two, the labels decide which is shown."""
    return chosen_metrics.chosen([
        our_metrics.TopKCategoricalAccuracy(1),
        our_metrics.TopKLabelShare(1),
        our_metrics.BrierScore(from_logits=from_logits),
        our_metrics.CrossEntropy(from_logits=from_logits),
    ])  # fmt: skip


def _add_labels(summary: LabelSummary, chunk: Chunk, is_counted: np.ndarray) -> None:
    if not isinstance(chunk.labels, Relevant):
        summary.add(Votes(chunk.labels[is_counted]))


def _require_sigmoids(
    chunk: Chunk,
    is_counted: np.ndarray,
    metrics: Sequence[ChosenMetric],
    from_logits: bool,
    owners: Sequence[str],
) -> None:
    """A logit that is taken for a probability would move the threshold of a metric that ranks."""
    chosen_metrics.require_reading(metrics, from_logits)
    for scores, whose in () if from_logits else zip(chunk.predictions, owners, strict=True):
        if (is_invalid := (scores < 0).any(1) & is_counted).any():
            row = int(is_invalid.argmax())
            cause = invalid_rows.in_distribution(scores[row], False, invalid_rows.FOR_REPORT)
            raise ValueError(f"Row {chunk.position(row)}{whose} is invalid: {cause}")


def _lines(
    sums: Sums, by: str | None, labels: Sequence[str | None], runs: Runs, sampling: Sampling
) -> Iterator[Entry]:
    compared, differences = runs.models.compared(), {}
    if tests := [estimates.difference(sums, 0, model) for model in compared]:
        adjusted = estimates.holm(np.array([p_value for _, p_value in tests]))
        for model, (change, p_value), holm in zip(compared, tests, adjusted, strict=True):
            differences[model] = entries.listed(change, p_value=p_value, adjusted_p_value=holm)
    for model, name in enumerate(runs.names):
        for group, figure in enumerate(entries.of_model(sums, 0, model, sampling)):
            difference = differences[model][group] if model in differences else None
            names = name, sums.figures[0].key, by, labels[group]
            yield frames.line(names, figure, len(runs.models.runs[model]), difference)


def analyse(
    reader: Reader,
    chunks: Iterable[Chunk],
    runs: Runs,
    metrics: Sequence[ChosenMetric],
    are_defaults: bool,
    from_logits: bool,
    ignore_class: tuple[int, ...],
    voters: Any,
) -> Entry:
    advice = invalid_rows.FOR_DEFAULT_METRICS if are_defaults else invalid_rows.FOR_OWN_METRIC
    sampling, labels, owners = None, LabelSummary(voters), [f" of {x}" for x in runs.words]
    for chunk in map(with_vote_counts, chunks):
        if sampling is None:
            sampling, is_binary = Sampling(chunk), reader.is_binary
            layout = chosen_metrics.layout_in_chunks(metrics[0].scorer, is_binary)
            sums = MetricSums(
                metrics, reader.groupings, sampling.unit, runs.models, is_binary, advice
            )
        if (is_counted := counted_rows(chunk, layout, ignore_class)).any():
            if is_binary:
                _require_sigmoids(chunk, is_counted, metrics, from_logits, owners)
            sums.add(chunk, is_counted, sampling.add(chunk, is_counted), owners)
            _add_labels(labels, chunk, is_counted)
    if sampling is None:
        raise no_usable_rows(reader.rows)
    data, figures = sampling.describe(reader.rows), [figure for figure, _ in metrics]
    kind = labels.kind()
    if are_defaults:
        del figures[1 if labels.is_hard or kind == "multi_hot" else 0]
        if kind == "multi_hot":  # which is no distribution to be near to
            del figures[1:]
    results = [
        line
        for figure in figures
        for by, x in sums.sums[figure.key].items()
        for line in _lines(x, by, sums.groupings[by], runs, sampling)
    ]
    return data | {
        "reference": runs.names[runs.models.reference],
        "models": {name: len(x) for name, x in zip(runs.names, runs.models.runs, strict=True)},
        "metrics": {x.key: {"direction": x.direction, **chosen_metrics.traits(x)} for x in figures},
        "groupings": list(reader.groupings),
        "votes": labels.votes_a_row(),
        "results": results,
    }
