"""Which predictions belong to which model, and which model is the reference."""

from collections.abc import Sequence
from typing import NamedTuple


class Models(NamedTuple):
    """The models of an analysis. A chunk holds the predictions of every run of every model.

    Attributes:
        runs: For each model, the places of its training runs among a chunk's predictions.
        reference: The place in `runs` of the model that the others are compared with.
    """

    runs: Sequence[list[int]]
    reference: int

    def compared(self) -> list[int]:
        """All the models but the reference."""
        return [model for model in range(len(self.runs)) if model != self.reference]


ONE_MODEL = Models([[0]], reference=0)
TWO_MODELS = Models([[0], [1]], reference=1)
