"""The score of a row, for each metric: the definitions of docs/metrics.md.

A label has class `ids`, or else `votes`: a weight for each class. `p` is the label and `q` the
prediction, both scaled to sum to 1. A primitive reads such matrices and returns columns, with one
value for each row; `_backend/kernels/protocol.py` says which. `0.0 - x` is -x without a negative zero.
"""

import math
from typing import NamedTuple

from keras_topk._backend import ops
from keras_topk._backend.kernels import kernel_for
from keras_topk._backend.kernels.protocol import LAST_PLACE, Measure, Rank, Shares, Term
from keras_topk._backend.ops import Tensor
from keras_topk._rows import Label


class Score(NamedTuple):
    value: Tensor
    is_defined: Tensor | None = None  # a row where this is False is invalid
    confidence: Tensor | None = None  # max(q), from a score whose rows are binned by it


# Scores that read only the order of the classes.


def top_k(label: Label, scores: Tensor, k: int, ties: str) -> Score:
    """The model's top k holds a class that leads the label."""
    return top_k_of_rank(rank_of(label, scores, k, ties), scores, k, ties)


def rank_of(label: Label, scores: Tensor, k: int, ties: str) -> Rank:
    """Where the best-scored leader stands. It serves any k up to this one."""
    kernel = kernel_for(scores)
    if ties == "first":
        leader = label.ids if label.votes is None else kernel.first_highest(label.votes.matrix)
        return kernel.rank(scores, leader, k, by_index=True)
    return kernel.rank(scores, label.ids if label.votes is None else label.votes, k)


def top_k_of_rank(rank: Rank, scores: Tensor, k: int, ties: str) -> Score:
    if ties != "average":
        hit = _place(rank, ties) <= k
    elif rank.leaders is None:
        hit = _share_of_places(k - rank.above, rank.tied)
    else:
        hit = _chance_of_a_leader(k - rank.above, rank.tied, rank.leaders, _first_places(scores, k))
    return _miss_on_nan(rank.has_nan, hit)


def _place(rank: Rank, ties: str) -> Tensor:
    """The best-placed leader's place, from 1, when it wins its ties or loses them."""
    others_tied = rank.tied - (1.0 if rank.leaders is None else rank.leaders)
    return rank.above + 1 + (others_tied if ties == "pessimistic" else 0.0)


def _share_of_places(places: Tensor, tied: Tensor) -> Tensor:
    """What each of the tied classes gets of the places that are left."""
    return ops.clip(places / tied, 0.0, 1.0)


def _chance_of_a_leader(places: Tensor, tied: Tensor, leaders: Tensor, draws: Tensor) -> Tensor:
    """1 - comb(tied - leaders, places) / comb(tied, places): not every draw misses the leaders."""
    is_certain = places > tied - leaders
    odds = ops.where((draws < places) & ~is_certain, leaders / ops.maximum(tied - draws, 1.0), 0.0)
    return ops.where(is_certain, 1.0, 0.0 - ops.expm1(ops.row_sum(ops.log1p(-odds))))


def _first_places(scores: Tensor, k: int) -> Tensor:
    """One row of 0, 1, 2, ..., below k and the number of columns."""
    return ops.cast(ops.positions(scores[:, :k]), ops.float32)


def _miss_on_nan(has_nan: Tensor, value: Tensor) -> Score:
    return Score(ops.where(has_nan, 0.0, ops.cast(value, ops.float32)))


def reciprocal_rank(label: Label, scores: Tensor, k: int, ties: str) -> Score:
    """1 / the place of the best-placed leader, or 0 past k."""
    rank = rank_of(label, scores, k, ties)
    if ties != "average":
        place, chance = _place(rank, ties), 1.0
    else:
        # A column for each place among the tied, with the chance that a leader first lands there,
        # which is hit(place) - hit(place - 1) for the top-k accuracy hit(k).
        draws, leaders = _first_places(scores, k), 1.0 if rank.leaders is None else rank.leaders
        odds = ops.clip(leaders / ops.maximum(rank.tied - draws, 1.0), 0.0, 1.0)
        none_earlier = ops.concat([_ones(rank.tied), ops.row_cumprod(1 - odds)[:, :-1]], 1)
        place, chance = rank.above + 1 + draws, none_earlier * odds
    return _miss_on_nan(rank.has_nan, ops.row_sum(ops.where(place <= k, chance / place, 0.0)))


def soft_top_k(label: Label, scores: Tensor, k: int, ties: str) -> Score:
    """The model's top guess is in the label's top k."""
    if label.votes is None:
        return top_k(label, scores, 1, ties)
    if ties == "first":
        return _soft_top_k_by_index(label.votes.matrix, scores, k)
    cut, credit = soft_cut(label, k)
    guesses, above, on, has_nan = kernel_for(scores).guesses(scores, label.votes.matrix, cut)
    if ties == "optimistic":
        hit = ops.where(above > 0, 1.0, ops.where(on > 0, credit, 0.0))
    elif ties == "pessimistic":
        hit = ops.where(above == guesses, 1.0, ops.where(above + on == guesses, credit, 0.0))
    else:
        hit = (above + on * credit) / guesses
    return _miss_on_nan(has_nan, hit)


def soft_cut(label: Label, k: int) -> tuple[Tensor, Tensor]:
    """The votes in k-th place, and what a guess with that many earns. One with more earns 1."""
    assert label.votes is not None
    cut = kernel_for(label.votes.matrix).cut(label.votes, k)
    # Leaders are all right, however many they are. A class with no votes never is.
    credit = ops.where(cut.above == 0, 1.0, _share_of_places(k - cut.above, cut.on))
    return cut.value, ops.where(cut.value > 0, credit, 0.0)


def _soft_top_k_by_index(votes: Tensor, scores: Tensor, k: int) -> Score:
    kernel = kernel_for(scores)
    guess = kernel.first_highest(scores)
    is_inside = kernel.rank(votes, guess, k, by_index=True).above < k
    has_votes = ops.comparable(ops.take(votes, guess)) > 0
    has_nan = ops.isnan(ops.as_float(kernel.extremes(scores).high))
    return _miss_on_nan(has_nan, is_inside & has_votes)


def label_share(label: Label, scores: Tensor, k: int) -> Score:
    """The sum of p over the model's top k."""
    if label.votes is None:
        return top_k(label, scores, k, "average")
    kernel = kernel_for(scores)
    span = kernel.extremes(scores)
    cut = kernel.cut(span, k, kernel.vote_sums(label.votes))
    share = cut.share_above + cut.share_on * _share_of_places(k - cut.above, cut.on)
    return _miss_on_nan(ops.isnan(ops.as_float(span.high)), ops.clip(share, 0.0, 1.0))


def listed(label: Label, ids: Tensor, k: int, ties: str) -> Score:
    """The label is among `ids`, which were already cut to the first k and cannot tie."""
    return _best_of_list(label, ids, 1.0)


def listed_reciprocal_rank(label: Label, ids: Tensor, k: int, ties: str) -> Score:
    return _best_of_list(label, ids, 1 / (1 + _first_places(ids, k)))


def _best_of_list(label: Label, ids: Tensor, worth: Tensor | float) -> Score:
    """The worth of the best place in the list that has the label. Ids must be whole."""
    value = ops.row_max(ops.cast(ops.as_integer(ids) == label.ids, ops.float32) * worth)
    if not ops.is_float(ids):
        return Score(value)
    ids = ops.as_float(ids)
    is_whole = ops.row_sum(ops.cast(ops.floor(ids) < ids, ops.float32)) == 0
    has_nan = ops.row_sum(ops.cast(ops.isnan(ids), ops.float32)) > 0
    return Score(_miss_on_nan(has_nan, value).value, is_whole)


# Scores that read the prediction as a distribution.


def _shares(scores: Tensor | Shares, from_logits: bool, *measures: Measure) -> Shares:
    """The report passes `Shares`, so that one pass serves all of its scores."""
    if isinstance(scores, Shares):
        return scores
    return kernel_for(scores).softmax_sums(scores, from_logits, *measures)


def agreement(label: Label, scores: Tensor, from_logits: bool) -> Score:
    q = _shares(scores, from_logits, "entropy")
    return Score(_agreement(q.entropy, q.matrix), q.valid)


def label_agreement(label: Label, scores: Tensor) -> Score:
    if label.votes is None:
        return Score(_ones(label.ids))
    p = kernel_for(label.votes.matrix).vote_sums(label.votes, "entropy")
    return Score(_agreement(p.entropy, p.matrix))


def _agreement(entropy: Tensor, scores: Tensor) -> Tensor:
    """1 - entropy / log(classes)."""
    classes = ops.width(scores)
    most = (
        math.log(classes) if isinstance(classes, int) else ops.log(ops.cast(classes, ops.float32))
    )
    return ops.clip(1.0 - entropy / most, 0.0, 1.0)


def agreement_error(label: Label, scores: Tensor, from_logits: bool) -> Score:
    predicted = agreement(label, scores, from_logits)
    return Score(abs(label_agreement(label, scores).value - predicted.value), predicted.is_defined)


def cross_entropy(label: Label, scores: Tensor, from_logits: bool) -> Score:
    """-sum(p log q). Perplexity is exp of its mean."""
    q = _shares(scores, from_logits)
    if not from_logits:
        return Score(0.0 - _sum_over_label(_times_floored_log, label, q), q.valid)
    value = 0.0 - _sum_over_label(_times_log, label, q, log_q=True)
    return Score(value, q.valid & ops.isfinite(value))


def _times_floored_log(p: Tensor, q: Tensor) -> Tensor:
    return p * ops.log(ops.maximum(q, 1e-7))


def _times_log(p: Tensor, log_q: Tensor) -> Tensor:
    return p * ops.where(p > 0, log_q, 0.0)  # 0 log 0 is 0


def brier(label: Label, scores: Tensor, from_logits: bool) -> Score:
    """1 - 2 sum(p q) + sum(q^2)."""
    q = _shares(scores, from_logits, "squares")
    value = 1 - 2 * _sum_over_label(_product, label, q) + q.squares
    return Score(ops.maximum(value, 0.0), q.valid)


def _product(p: Tensor, q: Tensor) -> Tensor:
    return p * q


def overconfidence(label: Label, scores: Tensor, from_logits: bool) -> Score:
    """max(q) minus the top-1 label share.

    Calibration error sums it within bins of max(q), and adds up the absolute values of those sums.
    """
    sure = confidence(label, scores, from_logits)
    return Score(sure.value - label_share(label, scores, 1).value, sure.is_defined, sure.value)


def overlap(label: Label, scores: Tensor, from_logits: bool) -> Score:
    """The sum of min(p, q)."""
    q = _shares(scores, from_logits)
    return Score(ops.clip(_sum_over_label(_smaller, label, q), 0.0, 1.0), q.valid)


def _smaller(p: Tensor, q: Tensor) -> Tensor:
    return ops.minimum(p, q)


def _sum_over_label(term: Term, label: Label, q: Shares, log_q: bool = False) -> Tensor:
    """The sum over the classes of a term that is 0 wherever p is, so a class id needs only one."""
    if label.votes is None:
        score = ops.take(q.matrix, label.ids)
        return term(_ones(score), q.log_of(score) if log_q else q.of(score))
    kernel = kernel_for(q.matrix)
    return kernel.class_sum(term, kernel.vote_sums(label.votes), q, log_q)


def jensen_shannon(label: Label, scores: Tensor, from_logits: bool) -> Score:
    """sqrt((KL(p, m) + KL(q, m)) / 2), where m = (p + q) / 2."""
    q = _shares(scores, from_logits)
    kernel = kernel_for(q.matrix)
    if label.votes is None:
        # Where p is 0, the term is q log 2. That q is summed, as 1 - q[id] could round to 0.
        elsewhere = kernel.class_sum(_outside_label, label.ids, q) * math.log(2)
        divergences = _sum_over_label(_two_divergences, label, q) + elsewhere
    else:
        divergences = kernel.class_sum(_two_divergences, kernel.vote_sums(label.votes), q)
    return Score(ops.sqrt(ops.clip(divergences / 2, 0.0, 1.0)), q.valid)


def _two_divergences(p: Tensor, q: Tensor) -> Tensor:
    """p log(p / m) + q log(q / m), where p / m is 1 + skew and q / m is 1 - skew."""
    # With log1p the error shrinks with the skew, so the root of a sum near 0 stays accurate.
    skew = (p - q) / (p + q + 1e-37)
    floor = -0.99999994  # the float32 next to -1, which makes 0 log 0 equal 0
    return p * ops.log1p(ops.maximum(skew, floor)) + q * ops.log1p(ops.maximum(-skew, floor))


def _outside_label(p: Tensor, q: Tensor) -> Tensor:
    return (1 - p) * q


# What describes one distribution.


def confidence(label: Label, scores: Tensor, from_logits: bool) -> Score:
    """max(q)."""
    q = _shares(scores, from_logits, "confidence")
    return Score(q.confidence, q.valid)


def margin(label: Label, scores: Tensor, from_logits: bool) -> Score:
    """The largest share minus the second largest."""
    kernel = kernel_for(scores)
    q, span = kernel.softmax_sums(scores, from_logits), kernel.extremes(scores)
    return Score(q.of(span.high) - q.of(kernel.cut(span, 2).value), q.valid)


def label_margin(label: Label, scores: Tensor) -> Score:
    if label.votes is None:
        return Score(_ones(label.ids))
    kernel = kernel_for(scores)
    p = kernel.vote_sums(label.votes)
    return Score(p.of(label.votes.high) - p.of(kernel.cut(label.votes, 2).value))


def label_class_count(label: Label, scores: Tensor) -> Score:
    """How many classes have votes: all above the fewest, and those too unless the fewest is 0."""
    if label.votes is None:
        return Score(_ones(label.ids))
    fewest = kernel_for(scores).cut(label.votes, LAST_PLACE)
    return Score(fewest.above + ops.where(fewest.value > 0, fewest.on, 0.0))


def own(label: Label, scores: Tensor) -> Score:
    """Here `scores` is one column, from the user's own function."""
    value = ops.cast(scores, ops.float32)
    return Score(value, ops.isfinite(value))


def _ones(column: Tensor) -> Tensor:
    return ops.cast(ops.ones_like(column), ops.float32)
