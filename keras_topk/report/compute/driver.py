"""The one pass over the data, which a report and a comparison share.

Each chunk of rows is scored once, and then handed to every section. A section keeps the sums for
one part of the result, and turns them into plain data at the end.
"""

import abc
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from keras_topk.report.compute.entries import Entry
from keras_topk.report.compute.row_scores import COUNTED
from keras_topk.report.compute.sampling import Sampling, selected
from keras_topk.report.compute.sums import ALL, Columns, CountedRows
from keras_topk.report.compute.vote_entries import PredictedClasses, VoteEntries
from keras_topk.report.read.batches import Reader
from keras_topk.report.read.chunks import Chunk


class ChunkScores(NamedTuple):
    """The row scores of a whole chunk. Both lists have the columns of each run.

    Attributes:
        standard: What the analysis computes by itself, which includes the column `COUNTED`.
        chosen: The scores of the user's `metrics`, with NaN where a metric skips the row.
        is_counted: Whether each row counts.
    """

    standard: Sequence[Columns]
    chosen: Sequence[Columns]
    is_counted: np.ndarray


@dataclass
class ScoredChunk:
    """What a section is given. What several sections need is worked out once, on first use.

    Attributes:
        whole: The chunk with all its rows, including skipped ones and padding.
        whole_scores: The row scores of `whole`.
        counted: Which rows of `whole` count, as an index.
        rows: The counted rows, with the standard scores.
    """

    whole: Chunk
    whole_scores: ChunkScores
    counted: Any
    rows: CountedRows

    @property
    def nan_if_skipped(self) -> np.ndarray:
        """A value for each row of `whole`, which is NaN where the usual rules skip the row."""
        return self.whole_scores.standard[0][COUNTED]

    @functools.cached_property
    def chunk(self) -> Chunk:
        """The chunk with only its counted rows."""
        return self.whole if self.counted is ALL else self.whole.select(self.counted)

    @functools.cached_property
    def chosen_scores(self) -> list[Columns]:
        """Each run's scores of the counted rows, by the user's `metrics`."""
        return [selected(columns, self.counted) for columns in self.whole_scores.chosen]

    @functools.cached_property
    def votes(self) -> VoteEntries:
        """The labels of the counted rows."""
        return VoteEntries(self.chunk.labels)

    @functools.cached_property
    def predicted(self) -> list[PredictedClasses]:
        """Each run's predicted classes in the counted rows."""
        return [PredictedClasses(inputs.y_pred, self.votes) for inputs in self.chunk.models]


class Section(abc.ABC):
    """One part of an analysis. Sections are called in order, so one may read an earlier one."""

    # Whether `add` is also called for a chunk in which no row counts.
    reads_skipped_rows = False

    @abc.abstractmethod
    def add(self, scored: ScoredChunk) -> None:
        """Adds one chunk to the section's sums."""

    @abc.abstractmethod
    def finish(self) -> Entry:
        """The section's keys of the data. Sections that return the same key fill one dict."""


def run(
    reader: Reader,
    chunks: Iterable[Chunk],
    score: Callable[[Chunk], ChunkScores],
    sampling: Sampling,
    sections: Sequence[Section],
) -> Entry:
    """Hands every chunk to every section, and returns all their data in one dict."""
    for chunk in chunks:
        scores = score(chunk)
        counted = ALL if scores.is_counted.all() else np.flatnonzero(scores.is_counted)
        scored = ScoredChunk(chunk, scores, counted, sampling.add(chunk, counted, scores.standard))
        for section in sections:
            if len(scored.rows.weights) or section.reads_skipped_rows:
                section.add(scored)

    data = sampling.describe(reader.rows)
    for section in sections:
        for key, value in section.finish().items():
            data[key] = data[key] | value if key in data else value
    return data
