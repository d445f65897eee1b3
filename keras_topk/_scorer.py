"""A formula with its options: everything that decides the score of a row."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from keras_topk import _labels, _options
from keras_topk._backends import Tensor, ops
from keras_topk._inputs import Batch, Flatten

# Scores are never negative, so one column can also say "skipped", and with NaN "invalid".
SKIPPED = -1.0


def _warn_of_large_k(k: int) -> None:
    warnings.warn(
        f"k={k} is at or above the number of classes, so this metric says little. Use a smaller k.",
        stacklevel=2,
    )


@dataclass(frozen=True)
class Scorer:
    """Hashable, so that equal scorers share compiled code and their counts can be merged."""

    formula: Callable[..., Tensor]
    options: tuple[tuple[str, Any], ...]
    ignore_class: tuple[int, ...]
    flatten: Flatten

    @classmethod
    def of(
        cls,
        formula: Callable[..., Tensor],
        ignore_class: Any = None,
        axis: int = -1,
        *,
        needs_label: bool = True,
        ids_only: bool = False,
        list_length: int | None = None,
        **options: Any,
    ) -> "Scorer":
        return cls(
            formula,
            tuple((name, _options.checked(name, value)) for name, value in options.items()),
            _options.checked("ignore_class", ignore_class),
            Flatten(_options.checked("axis", axis), needs_label, ids_only, list_length),
        )

    def config(self) -> dict[str, Any]:
        ignored = list(self.ignore_class)
        return {
            **dict(self.options),
            "ignore_class": ignored[0] if len(ignored) == 1 else ignored or None,
            "axis": self.flatten.axis,
        }

    def warn_if_k_says_little(self, y_pred: Tensor) -> bool:
        k, classes = dict(self.options).get("k"), y_pred.shape[self.flatten.axis]
        if k is None or classes is None or k < classes or self.flatten.list_length:
            return False
        ops.call_in_python(_warn_of_large_k, k)
        return True

    def __call__(self, batch: Batch) -> Tensor:
        """A column of scores, with `SKIPPED` or NaN where the label or the row says so."""
        return ops.map_rows(self._score, batch)

    def _score(self, batch: Batch) -> Tensor:
        label = _labels.read(batch, self.ignore_class, bool(self.flatten.list_length))
        score = self.formula(label, batch.scores, **dict(self.options))
        if batch.scores.shape[1] is None and not self.flatten.list_length:
            # A width that is unknown while tracing cannot be refused.
            score = ops.where(ops.width(batch.scores) > 1, score, math.nan)
        if label is None:
            return score
        score = ops.where(label.valid, score, math.nan)
        return score if label.skipped is None else ops.where(label.skipped, SKIPPED, score)
