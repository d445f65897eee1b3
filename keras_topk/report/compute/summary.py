"""Sums up chunks of rows into the report's data."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_topk._scorer import Scorer
from keras_topk.report.compute import calibration as _calibration
from keras_topk.report.compute import estimates as _estimates
from keras_topk.report.compute import means as _figures
from keras_topk.report.compute.baselines import ConstantGuess, Voters
from keras_topk.report.compute.census import Census
from keras_topk.report.compute.means import Figures, Groupings
from keras_topk.report.compute.mistakes import Mistakes
from keras_topk.report.compute.row_scores import RowReader, Rows, own_scores
from keras_topk.report.compute.sums import Unit
from keras_topk.report.compute.votes import Guesses, Votes
from keras_topk.report.compute.worst_rows import WorstRows
from keras_topk.report.read.chunks import Chunk
from keras_topk.report.read.classes import told_apart
from keras_topk.report.read.samples import CLUSTERS, grouping_key

_OTHER_KEYS = (
    *("rows", "skipped_rows", "class_names", "hard_labels", "interval_method", "k"),
    *("groupings", "own_metrics", "baselines", "mistakes", "history", *_calibration.KEYS),
)


class Summary:
    def __init__(
        self,
        first: Chunk,
        class_names: list[str],
        reader: RowReader,
        groupings: Groupings,
        metrics: Sequence[tuple[Any, Scorer]],
    ) -> None:
        unit: Unit = "sample" if first.positions.shape[1] > 1 else "row"
        unit = "cluster" if CLUSTERS in first.known else unit
        is_paired = first.reference is not None
        self._class_names, self._names = class_names, told_apart(class_names)
        self._reader, self._groupings = reader, [name for name, _ in groupings]
        self._ours = Figures.ours(self._names, groupings, unit, is_paired)
        self._own = [
            (metric, scorer, Figures.of_metric(metric.name, scorer, groupings, unit, is_paired))
            for metric, scorer in metrics
        ]
        own_keys = [key for *_, figures in self._own for key in figures.keys]
        _figures.require_distinct([*_OTHER_KEYS, *self._ours.keys, *own_keys])
        self._calibrations = [_calibration.Calibration(unit) for _ in range(1 + is_paired)]
        self._constant, self._voters = ConstantGuess(len(class_names)), Voters(unit, is_paired)
        self._mistakes, self._worst = Mistakes(len(class_names)), WorstRows()
        self._changes = dict.fromkeys(["fixed", "broken"], 0.0) if is_paired else {}
        self._is_hard = True
        self.census = Census(unit)

    def add(self, whole: Chunk) -> None:
        models = [self._reader.read(whole, whole.scores)]
        if whole.reference is not None:
            models.append(self._reader.read(whole, whole.reference, " of `reference`"))
        is_counted = models[0].status.is_counted
        if not is_counted.any():
            return
        counted = slice(None) if is_counted.all() else np.flatnonzero(is_counted)
        chunk, models = (
            whole.select(counted),
            keras.tree.map_structure(lambda x: x[counted], models),
        )
        weights, units = self.census.add(chunk)
        groups = {name: chunk.known[grouping_key(name)] for name in self._groupings}
        # A logit of -inf on a class with votes makes the cross-entropy infinite, and so None.
        with np.errstate(invalid="ignore"):
            self._add_ours(chunk, models, weights, units, groups)

        whole = whole._replace(weights=whole.weights * is_counted)
        for metric, scorer, figures in self._own:
            scored = [own_scores(metric.name, scorer, whole, x) for x in whole.predictions()]
            kept = scored[0][1]  # some of the counted rows
            scores, rows = [{metric.name: x[kept]} for x, _ in scored], kept[counted]
            figures.add(scores, weights[rows], units[rows], {k: x[rows] for k, x in groups.items()})

    def _add_ours(
        self,
        chunk: Chunk,
        models: list[Rows],
        weights: np.ndarray,
        units: np.ndarray,
        groups: dict[str, np.ndarray],
    ) -> None:
        rows, votes = models[0], Votes(chunk.labels)
        guesses = [Guesses(scores, votes) for scores in chunk.predictions()]
        self._is_hard = self._is_hard and votes.classes.max() == 1
        self._ours.add([x.scores for x in models], weights, units, rows.groups | groups, votes)
        for calibration, model in zip(self._calibrations, models, strict=True):
            calibration.add(model, weights, units)
        self._constant.add(votes, rows, weights)
        self._voters.add(votes, list(zip(models, guesses, strict=True)), weights, units)
        self._mistakes.add(votes, guesses[0], weights)
        self._worst.add(chunk, rows, votes)
        if self._changes:
            gains = np.subtract(*(x.mean(x.is_right) for x in guesses))
            self._changes["fixed"] += float(gains.clip(min=0).sum())
            self._changes["broken"] += float((-gains).clip(min=0).sum())

    def finish(self, given_rows: int) -> dict[str, Any]:
        sampling, names = self.census.sampling(), self._names
        own = {key: x for *_, figures in self._own for key, x in figures.finish(sampling).items()}
        return {
            "rows": self.census.rows,
            "skipped_rows": given_rows - self.census.rows,
            "class_names": self._class_names,
            "hard_labels": bool(self._is_hard),
            "interval_method": _estimates.method(sampling.unit),
            "k": list(self._reader.ks),
            "groupings": self._groupings,
            "own_metrics": {m.name: getattr(m, "_direction", None) for m, *_ in self._own},
            **self._ours.finish(sampling),
            **_calibration.finish(self._calibrations, sampling),
            **own,
            "baselines": {
                "best_constant_guess": self._constant.finish(names),
                **self._voters.finish(sampling),
            },
            "mistakes": {
                **self._mistakes.finish(names, sampling.weight_scale),
                **self._changes,
                "worst_rows": self._worst.finish(names, self._reader.from_logits),
            },
        }
