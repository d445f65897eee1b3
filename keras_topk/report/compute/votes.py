"""A chunk's labels and guesses as lists of entries, so that class ids are never expanded."""

import numpy as np


class Votes:
    """An entry for each class with votes, in the order of the rows. A class id is one vote."""

    def __init__(self, labels: np.ndarray) -> None:
        self._labels, self._is_ids = labels, labels.shape[1] == 1
        if self._is_ids:
            self.row, self.column = np.arange(len(labels)), labels[:, 0].astype(int)
            self.count = np.ones(len(labels))
        else:
            entries = np.flatnonzero(labels > 0)
            self.row = entries // labels.shape[1]
            self.column = entries - self.row * labels.shape[1]
            self.count = labels.take(entries).astype(float)
        self.classes = np.bincount(self.row)  # like the rest, one value for each row
        self._starts = self.classes.cumsum() - self.classes
        self.total, self.most = self.sum(self.count), self._highest(self.count)
        self.leads = self.count == self.most[self.row]
        self.runner_up = self._highest(self.count * ~self.leads)  # the most short of the lead
        self.share = self.count / self.total[self.row]

        leading = np.flatnonzero(self.leads)
        self.leader_row, self.leader = self.row[leading], self.column[leading]
        self.leaders = np.bincount(self.leader_row)
        self.leader_part = 1 / self.leaders[self.leader_row]  # tied leaders split their row

    def sum(self, terms: np.ndarray) -> np.ndarray:
        return np.bincount(self.row, terms)

    def _highest(self, terms: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(terms, self._starts)

    def at(self, row: np.ndarray, column: np.ndarray) -> np.ndarray:
        votes = self.column[row] == column if self._is_ids else self._labels[row, column]
        return votes.astype(float)


class TopGuesses:
    """An entry for each class with its row's best score. Tied guesses split the row."""

    def __init__(self, scores: np.ndarray, votes: Votes) -> None:
        entries = np.flatnonzero(scores == scores.max(1, keepdims=True))
        self.row, self.column = np.divmod(entries, scores.shape[1])
        self.part = 1 / np.bincount(self.row)[self.row]
        self.votes = votes.at(self.row, self.column)
        self.is_right = self.votes == votes.most[self.row]

    def mean(self, terms: np.ndarray) -> np.ndarray:
        return np.bincount(self.row, terms * self.part)
