"""Precision and F1, from the confusion matrix's diagonal and margins, so for any number of classes.

A right guess counts for the class guessed. A wrong one is missed by the label's leaders, in parts.
"""

from collections.abc import Sequence

import numpy as np

from keras_topk.report.compute import entries
from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.estimates import Estimate
from keras_topk.report.compute.figures import column
from keras_topk.report.compute.sampling import Sampling
from keras_topk.report.compute.sums import Rows, Sums
from keras_topk.report.compute.votes import TopGuesses, Votes


class Precision:
    """For one model."""

    def __init__(self, classes: int, sampling: Sampling) -> None:
        self._sampling = sampling
        self._guessed = Sums([column("is_right")], None, groups=classes)
        self._missed = Sums([], None, groups=classes)

    def add(self, rows: Rows, votes: Votes, guesses: TopGuesses) -> None:
        by_guess = Rows(
            [{"is_right": guesses.is_right}], rows.weights[guesses.row], guesses.row, {}
        )
        self._guessed.add(by_guess, guesses.column, parts=guesses.part)
        missed = guesses.mean(~guesses.is_right)[votes.leader_row] * votes.leader_part
        self._missed.add(rows, votes.leader, votes.leader_row, missed)

    @np.errstate(invalid="ignore")  # a class that is neither a label nor a guess is a gap
    def finish(self) -> tuple[list[Entry], list[Entry], Entry]:
        """Precision and F1 for each class, and macro F1."""
        guessed, missed, scale = self._guessed, self._missed, self._sampling.weight_scale
        right, involved = guessed.s[0, 0], guessed.w + missed.w
        f1, gaps = 2 * right / (right + involved), np.full(len(right), np.nan)
        macro = {"value": float(np.nanmean(f1)), "interval": None}
        macro |= {"rows": float(guessed.rows.sum()), "support": float(guessed.w.sum() * scale)}
        by_class = entries.listed(
            Estimate(f1, gaps, gaps), rows=guessed.rows + missed.rows, support=involved * scale
        )
        return entries.of_model(guessed, 0, 0, self._sampling), by_class, macro


def finish(models: Sequence[Precision], names: Sequence[str]) -> dict[str, Entry]:
    precision, f1, macro = zip(*(model.finish() for model in models), strict=True)
    return {
        "macro_f1": entries.unpaired(*macro),
        "precision_by_class": entries.breakdown(names, list(map(entries.unpaired, *precision))),
        "f1_by_class": entries.breakdown(names, list(map(entries.unpaired, *f1))),
    }
