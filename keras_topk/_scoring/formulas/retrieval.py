"""The formulas of retrieval: reciprocal rank, recall, precision, average precision and NDCG.

Where scores tie, each gives its expected value over all the orders of the tied items.
"""

import math

from keras_topk._backend import ops
from keras_topk._backend.kernels import Rank
from keras_topk._backend.ops import Tensor
from keras_topk._scoring.formulas.ranks import (
    count_up_to,
    ones_like,
    place_of_true_class,
    share_of_places,
    zero_where_missed,
)
from keras_topk._scoring.formulas.traits import FRACTION, Score, Traits
from keras_topk._scoring.labels import Label
from keras_topk._scoring.scores import Scores

NO_CUT_OFF = 2**31 - 1  # stands for k=None

# A long tie would need a column for each of its places. So these many places are summed exactly,
# and a closed form that is as exact as float32 gives the rest.
_EXACT_PLACES_OF_RECIPROCAL_RANK = 128
_EXACT_PLACES_OF_PRECISION = 16


@Traits(FRACTION, "up", takes_relevant=True, k_is_optional=True, rewards_order=True)
def reciprocal_rank(label: Label, scores: Scores, k: int | None, ties: str) -> Score:
    """1 / the place of the first true class, or 0 if that place is past k."""
    cut_off = k or NO_CUT_OFF
    rank = label.rank(scores, cut_off, by_index=ties == "first")
    if ties != "average":
        place = place_of_true_class(rank, ties)
        return zero_where_missed(rank.is_miss, ops.where(place <= cut_off, 1 / place, 0.0))

    # Each place in the tie gets a column, with the chance that the first true class lands there.
    exact_places = k or _EXACT_PLACES_OF_RECIPROCAL_RANK
    draws = count_up_to(exact_places, scores.matrix)
    true = ones_like(rank.tied) if rank.tied_true is None else rank.tied_true
    chance_of_draw = ops.clip(true / ops.maximum(rank.tied - draws, 1.0), 0.0, 1.0)
    chance_of_none_yet = ops.concat([ones_like(true), ops.row_cumprod(1 - chance_of_draw)], 1)
    chance = chance_of_none_yet[:, :-1] * chance_of_draw
    place = rank.above + 1 + draws
    value = ops.row_sum(ops.where(place <= cut_off, chance / place, 0.0))
    if k is None:
        rest_of_tie = ops.maximum(rank.tied - exact_places, true)
        in_rest = _reciprocal_rank_far_down(rank.above + exact_places, rest_of_tie, true)
        value += chance_of_none_yet[:, -1:] * in_rest
    return zero_where_missed(rank.is_miss, value)


def _reciprocal_rank_far_down(above: Tensor, tied: Tensor, true: Tensor) -> Tensor:
    """The expected reciprocal rank in a tie that starts far down, as an integral.

    The first true class's place in the tie is modelled as `start + span * u`, which has the right
    mean and variance. Here u is the least of `true` uniform draws, which is 1 - exp(-x / true) for
    an exponential x. The trapezoid rule integrates over log(x).
    """
    span = ops.sqrt((tied - true) * (tied + 1))
    start = (tied + 1 - span) / (true + 1)
    step = 0.4
    nodes = ops.positions(ops.broadcast_to(tied, (ops.shape(tied)[0], 64)))
    x = ops.exp(3 - step * ops.cast(nodes, ops.float32))
    place = above + start - span * ops.expm1(-x / true)
    return ops.row_sum(step * x * ops.exp(-x) / place)


@Traits(FRACTION, "up", takes_relevant=True, takes_teacher=False, ranks_items=True)
def recall(label: Label, scores: Scores, k: int) -> Score:
    """The relevant items in the top k, divided by all the relevant items."""
    return _hits_divided_by(ops.maximum(label.class_count(), 1.0), label, scores, k)


@Traits(FRACTION, "up", takes_relevant=True, takes_teacher=False, ranks_items=True)
def precision(label: Label, scores: Scores, k: int) -> Score:
    """The relevant items in the top k, divided by k."""
    return _hits_divided_by(float(k), label, scores, k)


def _hits_divided_by(divisor: Tensor | float, label: Label, scores: Scores, k: int) -> Score:
    rank, relevance, _ = label.found(scores, k)
    hits = ops.row_sum(relevance * share_of_places(k - rank.above, rank.tied))
    return zero_where_missed(rank.is_miss, hits / divisor)


@Traits(
    FRACTION,
    "up",
    takes_relevant=True,
    takes_teacher=False,
    ranks_items=True,
    k_is_optional=True,
    rewards_order=True,
)
def average_precision(label: Label, scores: Scores, k: int | None) -> Score:
    """The sum of the precision at each relevant item in the top k, over all the relevant items.

    An item lands on place j of its tie with the chance 1 / tied. Each of the j - 1 items before it
    is then relevant at the `rate` of the tie's other items. With `before` relevant items above the
    tie, the precision there is (before + 1 + (j - 1) * rate) / (above + j).
    """
    cut_off = k or NO_CUT_OFF
    rank, relevance, _ = label.found(scores, cut_off)
    before, through_tie = _relevant_above(rank.above, relevance)
    rate = (through_tie - before - 1) / ops.maximum(rank.tied - 1, 1.0)
    places = ops.minimum(ops.maximum(cut_off - rank.above, 0.0), rank.tied)  # within the top k
    reciprocals = _sum_of_reciprocals(rank.above, places)
    sum_over_places = (before + 1 - (rank.above + 1) * rate) * reciprocals + places * rate
    total = ops.row_sum(relevance * sum_over_places / ops.maximum(rank.tied, 1.0))
    relevant = ops.maximum(label.class_count(), 1.0)
    return zero_where_missed(rank.is_miss, ops.clip(total / relevant, 0.0, 1.0))


def _relevant_above(above: Tensor, relevance: Tensor) -> tuple[Tensor, Tensor]:
    """For each item, how many relevant items score higher, and how many score at least as high."""
    order = ops.row_argsort(above)
    rising = ops.take(above, order)
    totals = ops.concat([0 * relevance[:, :1], ops.row_cumsum(ops.take(relevance, order))], 1)
    start_of_tie = ops.row_searchsorted(rising, above, "left")
    end_of_tie = ops.row_searchsorted(rising, above, "right")
    return ops.take(totals, start_of_tie), ops.take(totals, end_of_tie)


def _sum_of_reciprocals(above: Tensor, count: Tensor) -> Tensor:
    """1 / (above + 1) + ... + 1 / (above + count). The tail is a difference of two digammas."""
    exact = _EXACT_PLACES_OF_PRECISION
    head = sum(ops.where(count >= j, 1 / (above + j), 0.0) for j in range(1, exact + 1))
    start = above + exact + 0.5
    length = ops.maximum(count - exact, 0.0)
    return head + ops.log1p(length / start) + ((start + length) ** -2 - start**-2) / 24


@Traits(FRACTION, "up", takes_relevant=True, ranks_items=True, rewards_order=True)
def ndcg(label: Label, scores: Scores, k: int) -> Score:
    """The sum of grade / log2(1 + place) over the top k, divided by the best possible sum."""
    rank, _, grade = label.found(scores, k)
    gain = ops.row_sum(grade * _mean_discount(rank, count_up_to(k, scores.matrix)))
    best_grades = label.best_grades(k)
    best_gain = ops.row_sum(best_grades * _discount(count_up_to(k, best_grades)))
    value = ops.clip(gain / ops.maximum(best_gain, 1e-30), 0.0, 1.0)
    return zero_where_missed(rank.is_miss, value)


def _discount(above: Tensor) -> Tensor:
    """1 / log2(1 + place), for the place that has `above` items above it."""
    return math.log(2) / ops.log(above + 2)


def _mean_discount(rank: Rank, top_places: Tensor) -> Tensor:
    """The mean discount over the places of each item's tie. A place past the top k counts as 0."""
    zeros = 0 * ones_like(rank.is_miss)
    running_total = ops.concat([zeros, zeros + ops.row_cumsum(_discount(top_places))], 1)
    last_place = top_places[:, -1:] + 1
    start = ops.minimum(rank.above, last_place)
    end = ops.minimum(rank.above + rank.tied, last_place)
    before = ops.take(running_total, ops.as_integer(start))
    after = ops.take(running_total, ops.as_integer(end))
    # Subtracting two totals loses digits, so a single place takes its discount directly.
    return ops.where(end == start + 1, _discount(start), after - before) / rank.tied
