"""The labels and the predicted classes of a chunk, as flat lists of entries.

An entry is one (row, class) pair. Most classes of a row have no votes, so a list of the pairs that
matter stays small where a matrix of rows by classes would not.
"""

import numpy as np


class VoteEntries:
    """An entry for each class that has votes in a row, in the order of the rows.

    A class id counts as one vote, and a soft label's weights count as votes too. A true class is
    one with the most votes in its row, so a tied row has several. Every row must have a vote.

    Attributes:
        row: For each entry, its row.
        column: For each entry, its class.
        count: For each entry, its votes.
        share: For each entry, its share of the row's votes.
        is_true_class: For each entry, whether no class of its row has more votes.
        total: For each row, its votes.
        most: For each row, the votes of a true class.
        runner_up: For each row, the most votes of any other class, or 0.
        voted_class_count: For each row, how many classes have votes.
        true_class_count: For each row, how many classes are tied for the most votes.
        true_row: For each entry of a true class, its row.
        true_class: For each entry of a true class, its class.
        true_part: For each entry of a true class, its part of the row. Tied classes split a row.
    """

    def __init__(self, labels: np.ndarray) -> None:
        """`labels` has one column of class ids, or a column of votes for each class."""
        self._labels = labels
        self._are_ids = labels.shape[1] == 1
        if self._are_ids:
            self.row = np.arange(len(labels))
            self.column = labels[:, 0].astype(int)
            self.count = np.ones(len(labels))
        else:
            entries = np.flatnonzero(labels > 0)
            self.row = entries // labels.shape[1]
            self.column = entries - self.row * labels.shape[1]
            self.count = labels.take(entries).astype(float)

        self.voted_class_count = np.bincount(self.row)
        self._row_starts = self.voted_class_count.cumsum() - self.voted_class_count
        self.total = self.sum(self.count)
        self.most = self._highest(self.count)
        self.share = self.count / self.total[self.row]
        self.is_true_class = self.count == self.most[self.row]
        self.runner_up = self._highest(np.where(self.is_true_class, 0.0, self.count))

        true_entries = np.flatnonzero(self.is_true_class)
        self.true_row = self.row[true_entries]
        self.true_class = self.column[true_entries]
        self.true_class_count = np.bincount(self.true_row)
        self.true_part = 1 / self.true_class_count[self.true_row]

    def sum(self, terms: np.ndarray) -> np.ndarray:
        """Adds up a value of each entry within each row."""
        return np.bincount(self.row, terms)

    def _highest(self, terms: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(terms, self._row_starts)

    def at(self, row: np.ndarray, column: np.ndarray) -> np.ndarray:
        """The votes of any (row, class) pairs, which are 0 where a pair is no entry."""
        votes = self.column[row] == column if self._are_ids else self._labels[row, column]
        return votes.astype(float)


class PredictedClasses:
    """An entry for each class that has the highest score of its row.

    Attributes:
        row: For each entry, its row.
        column: For each entry, its class.
        part: For each entry, its part of the row. Classes with tied scores split a row.
        votes: For each entry, the votes that the label gives to its class.
        is_right: For each entry, whether its class is a true class.
    """

    def __init__(self, scores: np.ndarray, votes: VoteEntries) -> None:
        entries = np.flatnonzero(scores == scores.max(1, keepdims=True))
        self.row, self.column = np.divmod(entries, scores.shape[1])
        self.part = 1 / np.bincount(self.row)[self.row]
        self.votes = votes.at(self.row, self.column)
        self.is_right = self.votes == votes.most[self.row]

    def mean(self, terms: np.ndarray) -> np.ndarray:
        """Averages a value of each entry within each row."""
        return np.bincount(self.row, terms * self.part)
