"""What the votes say about the voters: how often two match, and how well one of them scores.

Everything here uses only the rows with two votes or more.
"""

from collections.abc import Sequence

import numpy as np

from keras_topk.report.compute import entries
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.metric_table import REPORT_METRICS, summed_share
from keras_topk.report.compute.models import TWO_MODELS, Models
from keras_topk.report.compute.sampling import Sampling
from keras_topk.report.compute.sums import ALL, CountedRows, Sums
from keras_topk.report.compute.vote_entries import PredictedClasses, VoteEntries

_TOP_1 = "top_1_accuracy"
_LABEL_SHARE = "top_1_label_share"
_BRIER = "brier_score"

# Simulated rules that send disputed rows to more voters give correlations of about -0.8 or less.
# Where the number of votes does not depend on the votes, the correlation is near 0.
_DISPUTE_CORRELATION = -0.5
_FEWEST_ROWS_TO_CORRELATE = 30


def _share_of_matching_pairs(votes: VoteEntries) -> np.ndarray:
    """For each row, the chance that two different voters picked the same class."""
    pairs = np.maximum(votes.total * (votes.total - 1), 1)
    return votes.sum(votes.count * (votes.count - 1)) / pairs


def _top_1_of_held_out_vote(votes: VoteEntries) -> np.ndarray:
    """For each row, the chance that a held-out vote is for a majority class of the other votes.

    Its class has lost a vote, so it must have been the only majority class before.
    """
    return np.where(votes.true_class_count == 1, votes.most / votes.total, 0.0)


def _top_1_without_held_out_vote(votes: VoteEntries, predicted: PredictedClasses) -> np.ndarray:
    """For each row, the chance that the predicted class is a majority class of those other votes.

    The majority changes only if the held-out vote was for a majority class. A class that was tied
    then falls behind, and a class that was one vote behind a lone majority class catches up.
    """
    most = votes.most[predicted.row]
    is_tied = votes.true_class_count[predicted.row] > 1
    chance_of_majority_class = most / votes.total[predicted.row]
    can_fall_behind = predicted.is_right & is_tied
    can_catch_up = (predicted.votes == most - 1) & ~is_tied
    loss = np.where(can_fall_behind, chance_of_majority_class, 0.0)
    gain = np.where(can_catch_up, chance_of_majority_class, 0.0)
    return predicted.mean(predicted.is_right - loss + gain)


class _KrippendorffAlpha:
    """Krippendorff's alpha for nominal classes: 1 - observed / expected disagreement.

    The observed disagreement is the chance that a vote differs from another vote of its row. The
    expected disagreement is the chance that it differs from another vote of any row. A row's
    weight scales all its votes, and only the ratios of the weights matter.
    """

    def __init__(self, classes: int) -> None:
        self._votes = 0.0
        self._weighted_votes = np.zeros(classes)
        self._weighted_disagreement = 0.0

    def add(self, votes: VoteEntries, matching: np.ndarray, weights: np.ndarray) -> None:
        """`weights` is 0 for each row with fewer than two votes."""
        self._votes += float(votes.total[weights > 0].sum())
        by_entry = weights[votes.row] * votes.count
        self._weighted_votes += np.bincount(votes.column, by_entry, len(self._weighted_votes))
        self._weighted_disagreement += float((weights * votes.total * (1 - matching)).sum())

    def value(self) -> float | None:
        """None if every vote is for the same class, as no disagreement is then expected."""
        total = self._weighted_votes.sum()
        shares = self._weighted_votes / total
        observed = self._weighted_disagreement / total
        expected = (shares * (1 - shares)).sum() * self._votes / (self._votes - 1)
        return float(1 - observed / expected) if expected > 0 else None


class _DisputeCheck:
    """Detects votes that were collected until the voters settled on a class.

    A tie-breaker who sees only the disputed rows adds matching pairs to those rows, and cannot
    take any from the others. The voters then seem to match more often than they do. The sign of
    this is that the rows with more votes have a lower share of matching pairs.
    """

    def __init__(self) -> None:
        self._origin: np.ndarray | None = None
        self._rows = 0
        self._sums = np.zeros(2)
        self._products = np.zeros((2, 2))

    def add(self, totals: np.ndarray, matching: np.ndarray) -> None:
        values = np.stack([totals, matching])
        if self._origin is None:  # Measured from the first row, a constant has exactly no variance.
            self._origin = values[:, :1].copy()
        values -= self._origin
        self._rows += len(totals)
        self._sums += values.sum(1)
        self._products += np.einsum("ir,jr->ij", values, values)

    def has_extra_votes_on_disputes(self) -> bool:
        if self._rows < _FEWEST_ROWS_TO_CORRELATE:
            return False
        covariance = self._products - np.outer(self._sums, self._sums) / self._rows
        variances = covariance.diagonal()
        if variances.min() <= 0:
            return False
        return bool(covariance[0, 1] / np.sqrt(variances.prod()) < _DISPUTE_CORRELATION)


class Voters:
    """Sums for the baselines that need vote counts."""

    def __init__(self, class_names: Sequence[str], sampling: Sampling, models: Models) -> None:
        self._class_names = class_names
        self._sampling = sampling
        unit = sampling.unit
        self._models = Sums(
            [REPORT_METRICS[key] for key in (_TOP_1, _LABEL_SHARE, _BRIER)], unit, models
        )
        self._model_and_voter = Sums([REPORT_METRICS[_TOP_1]], unit, TWO_MODELS)
        self._floor = Sums([summed_share("floor")], unit)
        self._match_by_class = Sums([summed_share("match")], unit, groups=len(class_names))
        self._alpha = _KrippendorffAlpha(len(class_names))
        self._disputes = _DisputeCheck()

    def add(
        self, rows: CountedRows, votes: VoteEntries, predicted: Sequence[PredictedClasses]
    ) -> None:
        """Adds the counted rows of one chunk. `predicted` has an item for each model."""
        has_two_votes = votes.total >= 2
        if not has_two_votes.any():
            return
        chosen = ALL if has_two_votes.all() else np.flatnonzero(has_two_votes)
        matching = _share_of_matching_pairs(votes)
        voter = {_TOP_1: _top_1_of_held_out_vote(votes), "match": matching, "floor": 1 - matching}
        models = [
            {**scores, _TOP_1: _top_1_without_held_out_vote(votes, classes)}
            for scores, classes in zip(rows.scores, predicted, strict=True)
        ]
        self._models.add(rows.with_scores(*models), chosen=chosen)
        self._model_and_voter.add(rows.with_scores(models[0], voter), chosen=chosen)
        self._floor.add(rows.with_scores(voter), chosen=chosen)
        kept = has_two_votes[votes.true_row]
        self._match_by_class.add(
            rows.with_scores(voter),
            groups=votes.true_class[kept],
            chosen=votes.true_row[kept],
            parts=votes.true_part[kept],
        )
        self._alpha.add(votes, matching, np.where(has_two_votes, rows.weights, 0.0))
        self._disputes.add(votes.total[chosen], matching[chosen])

    def finish(self, are_counts: bool) -> Entry:
        """These entries of `baselines`. Each estimate is None where the votes cannot support it."""
        has_pairs = are_counts and bool(self._floor.rows[0])
        is_biased = has_pairs and self._disputes.has_extra_votes_on_disputes()
        result: Entry = {
            "one_voter": None,
            "brier_floor": None,
            "krippendorff_alpha": None,
            "voters_match_by_class": None,
            "has_extra_votes_on_disputes": is_biased,
        }
        if has_pairs and not is_biased:
            result |= self._estimates()
        return result

    def _estimates(self) -> Entry:
        model = self._entries_of(self._models)
        model_and_voter = self._entries_of(self._model_and_voter)[_TOP_1]
        floor = self._entries_of(self._floor)["floor"]
        one_voter = {
            **model_and_voter["reference"],
            "model": model[_TOP_1],
            "model_minus_voter": model_and_voter["difference"],
        }
        by_class = entries.of_model(self._match_by_class, 0, 0, self._sampling)
        return {
            "one_voter": {_TOP_1: one_voter},
            "brier_floor": {**floor, "model": model[_BRIER], "label_share": model[_LABEL_SHARE]},
            "krippendorff_alpha": {
                "value": self._alpha.value(),
                "interval": None,
                "rows": floor["rows"],
                "support": floor["support"],
            },
            "voters_match_by_class": entries.breakdown(self._class_names, by_class),
        }

    def _entries_of(self, sums: Sums) -> dict[str, Entry]:
        """The first model's entry for each metric in `sums`."""
        by_key = entries.by_key([(None, sums)], {}, self._sampling)
        return {key: of_models[0] for key, of_models in by_key.items()}
