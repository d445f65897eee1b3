"""Arithmetic on places and ties, which the formulas that rank have in common.

A *place* counts from 1 for the highest score. Classes with equal scores form a *tie*, which covers
as many places as it has classes.
"""

from keras_topk._backend import ops
from keras_topk._backend.kernels import Rank
from keras_topk._backend.ops import Tensor
from keras_topk._scoring.formulas.traits import Score


def place_of_true_class(rank: Rank, ties: str) -> Tensor:
    """The true class's place. It comes last in its tie if `ties` is "pessimistic", else first."""
    first_place = rank.above + 1
    if ties != "pessimistic":
        return first_place
    true_classes = 1.0 if rank.tied_true is None else rank.tied_true
    return first_place + (rank.tied - true_classes)


def share_of_places(places: Tensor, tied: Tensor) -> Tensor:
    """The chance that one of the `tied` classes gets one of the `places` that are left."""
    return ops.clip(places / tied, 0.0, 1.0)


def count_up_to(k: int, matrix: Tensor) -> Tensor:
    """One row with 0, 1, 2, ..., which stops before `k` or with the last column of `matrix`."""
    return ops.cast(ops.positions(matrix[:, :k]), ops.float32)


def zero_where_missed(is_miss: Tensor, value: Tensor) -> Score:
    """A row is a miss if its scores hold a NaN, or if its true class has the score -inf."""
    return Score(ops.where(is_miss, 0.0, ops.cast(value, ops.float32)))


def ones_like(column: Tensor) -> Tensor:
    """A float32 column of ones, whatever the type of `column`."""
    return ops.cast(ops.ones_like(column), ops.float32)
