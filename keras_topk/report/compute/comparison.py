"""Which sections make up a comparison. It computes only what its metrics need."""

from collections.abc import Iterable, Sequence

import numpy as np

from keras_topk._adapters.search import Join
from keras_topk.report.compute import driver, entries, invalid_rows, keras_metrics, table
from keras_topk.report.compute.chosen import ChosenMetric, takes_logits
from keras_topk.report.compute.chosen_section import ChosenMetrics, scorers_of
from keras_topk.report.compute.driver import ChunkScores, Section
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.input_checks import ComparisonLabels
from keras_topk.report.compute.kept_rows import KEPT_ROWS, ComparisonRows
from keras_topk.report.compute.labels import LabelSummary
from keras_topk.report.compute.models import Models
from keras_topk.report.compute.probabilities import LogitsCheck, ProbabilityCheck
from keras_topk.report.compute.row_scores import RowScores, which_rows_count
from keras_topk.report.compute.sampling import Sampling
from keras_topk.report.read.batches import Reader
from keras_topk.report.read.chunks import Chunk


def analyse(
    reader: Reader,
    chunks: Iterable[Chunk],
    names: Sequence[str],
    models: Models,
    metrics: Sequence[ChosenMetric],
    are_defaults: bool,
    keep_rows: bool,
) -> Entry:
    """Reads all the chunks and returns a comparison's data.

    Args:
        reader: The reader of the chunks.
        chunks: The rows, with the predictions of every run.
        names: Each model's name.
        models: Which runs are whose.
        metrics: The metrics to compute.
        are_defaults: Whether the user chose no metrics. Only those that suit the labels are kept.
        keep_rows: Whether to return a `RowTable` under the key `KEPT_ROWS`.
    """
    groupings = reader.samples.groupings
    entries.require_distinct(
        entries.key_of(chosen.key, grouping)
        for chosen in metrics
        for grouping in (None, *groupings)
    )
    sampling = Sampling(reader.unit)
    labels = LabelSummary(reader.samples.voters)

    sections: list[Section] = []
    # With `Columns`, a row's votes span several questions, so they have no one kind.
    if not any(chosen.columns for chosen in metrics):
        sections.append(ComparisonLabels(labels, chooses_metrics=are_defaults))
    if any(map(_reads_probabilities, metrics)):
        sections.append(ProbabilityCheck(reader.models))
    if reader.from_logits and any(keras_metrics.is_adapted(chosen.metric) for chosen in metrics):
        sections.append(LogitsCheck(reader.models))
    sections.append(ChosenMetrics(metrics, reader, sampling, models))
    if keep_rows:
        sections.append(ComparisonRows(names, models, _with_row_scores(metrics)))

    # All the scorers share one step, so that a `DotProduct` is multiplied out only once.
    advice = invalid_rows.FOR_DEFAULT_METRICS if are_defaults else invalid_rows.FOR_OWN_METRIC
    scorer = RowScores(reader, which_rows_count(reader, metrics), scorers_of(metrics), advice)

    def score(chunk: Chunk) -> ChunkScores:
        scores = scorer.score(chunk)
        # Recall, for one, counts a row whose true class is ignored if it has other relevant items.
        is_nan = np.isnan(list(scores[0].values()))
        counts_for_any_metric = ~np.asarray(is_nan.all(0))
        return ChunkScores(scores, scores, counts_for_any_metric)

    data = driver.run(reader, chunks, score, sampling, sections)
    shown = _suiting_the_labels(metrics, labels) if are_defaults else metrics
    if keep_rows:
        columns = data[KEPT_ROWS].columns
        keys = {chosen.key for chosen in shown}
        columns = {(model, key): x for (model, key), x in columns.items() if key in keys}
        data[KEPT_ROWS] = data[KEPT_ROWS]._replace(columns=columns)
    by_key = data.pop("chosen")
    by_model = {
        name: {key: of_models[model] for key, of_models in by_key.items()}
        for model, name in enumerate(names)
    }
    return data | {
        "reference": names[models.reference],
        "models": {name: len(runs) for name, runs in zip(names, models.runs, strict=True)},
        "metrics": {x.key: {"direction": x.info.direction, **x.info.flags()} for x in shown},
        "groupings": list(groupings),
        "votes": labels.votes_a_row(),
        "unmatched": {
            name: _worst_join([reader.joins[run] for run in runs])
            for name, runs in zip(names, models.runs, strict=True)
        },
        "by_model": by_model,  # Each model's entries have the shape of a report's.
    }


def _worst_join(of_runs: Sequence[Join | None]) -> dict[str, int] | None:
    """The largest of each count over a model's runs, or None if they were matched by position."""
    joins = [join for join in of_runs if join is not None]
    if not joins:
        return None
    return {field: max(getattr(join, field) for join in joins) for field in Join._fields}


def _reads_probabilities(chosen: ChosenMetric) -> bool:
    """Whether it is a metric of ours that takes each whole row for one distribution."""
    if chosen.scorer is None or chosen.columns:
        return False
    return takes_logits(chosen.metric) is False


def _with_row_scores(metrics: Sequence[ChosenMetric]) -> list[str]:
    keys = [chosen.key for chosen in metrics if chosen.is_mean]
    if not keys:
        raise ValueError(
            "keep_rows=True keeps each row's score, but none of the metrics "
            f"{[chosen.key for chosen in metrics]} gives one row a score of its own. Add one that "
            "does, such as keras_topk.TopKCategoricalAccuracy(1)."
        )
    return keys


def _suiting_the_labels(
    defaults: Sequence[ChosenMetric], labels: LabelSummary
) -> Sequence[ChosenMetric]:
    """Those of the default metrics that say something about this kind of label."""
    if labels.kind() == "multi_hot":  # It is no distribution for the probabilities to be near.
        return [chosen for chosen in defaults if chosen.key == "top_1_accuracy"] or defaults
    unwanted = "top_1_label_share" if labels.is_hard else "top_1_accuracy"
    return [chosen for chosen in defaults if chosen.key != unwanted]


def table_lines(data: Entry) -> list[Entry]:
    """The lines of `Comparison.to_frame()`."""
    groupings = [None, *data["groupings"]]
    return table.lines(data["by_model"], data["models"], data["metrics"], groupings)
