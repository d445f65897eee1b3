"""Notices a loop that passes the same keyed label to every update."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from keras_topk._adapters.retrieval import Relevant
from keras_topk._batch.arrays import to_host
from keras_topk._batch.ragged import entries


class SeenLabels:
    """The keyed labels that a metric has been updated with since it was reset.

    An update counts every query of its label, and gives 0 to those with no results. So a loop that
    passes the whole label beside each batch of results would count each query once for each batch.
    """

    def __init__(self) -> None:
        self._lacked_results: dict[int, bool] = {}  # by a hash of the label
        self._is_paused = False

    def add(self, query_ids: Sequence[Any], label: Relevant, lacks_results: bool) -> None:
        """Raises if the label was seen before, and either update lacked some of its queries."""
        if self._is_paused:
            return
        items = to_host(entries(label._ids)).ravel().tolist()
        key = hash((frozenset(query_ids), frozenset(items)))
        if key in self._lacked_results and (lacks_results or self._lacked_results[key]):
            raise ValueError(
                "This metric was already updated with the same judgements, and the predictions "
                "cover only some of their queries. Each update counts every query of its label, "
                "and gives 0 to those with no results, so the result would be too low. Pass all "
                "the results in one update, or pass only each batch's own queries in `Relevant`. "
                "To score another model, call `reset_state()` first."
            )
        self._lacked_results[key] = lacks_results

    def clear(self) -> None:
        self._lacked_results.clear()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Neither checks nor records labels, for a caller that will reset the metric."""
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False
