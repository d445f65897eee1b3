"""The accuracies: top-k, soft top-k and label share. They read only the order of the scores."""

from keras_topk._backend import ops
from keras_topk._backend.kernels import Rank, kernel_for
from keras_topk._backend.ops import Tensor
from keras_topk._scoring.formulas.ranks import (
    count_up_to,
    place_of_true_class,
    share_of_places,
    zero_where_missed,
)
from keras_topk._scoring.formulas.traits import FRACTION, POSITIVE, Score, Traits
from keras_topk._scoring.labels import Label, Votes
from keras_topk._scoring.scores import Scores


@Traits(FRACTION, "up", takes_relevant=True)
def top_k(label: Label, scores: Scores, k: int, ties: str) -> Score:
    """1 if a true class is among the k highest scores, or the chance of that if scores tie."""
    rank = label.rank(scores, k, by_index=ties == "first")
    if ties != "average":
        hit = place_of_true_class(rank, ties) <= k
    elif rank.tied_true is None:
        hit = share_of_places(k - rank.above, rank.tied)
    elif k == 1:  # the same chance as below, which for one draw takes far fewer operations
        hit = ops.where(rank.above > 0, 0.0, rank.tied_true / rank.tied)
    else:
        hit = kernel_for(scores.matrix).unless(
            rank.tied_true <= 1,
            share_of_places(k - rank.above, rank.tied),
            lambda: _chance_of_a_true_class(rank, k, count_up_to(k, scores.matrix)),
        )
    return zero_where_missed(rank.is_miss, hit)


def _chance_of_a_true_class(rank: Rank, k: int, draws: Tensor) -> Tensor:
    """The chance that the places left in the top k, drawn at random from a tie, hold a true class.

    It is 1 - comb(tied - true, places) / comb(tied, places), taken as a product over the draws.
    """
    places = k - rank.above
    tied = rank.tied
    true = rank.tied_true
    is_certain = places > tied - true
    is_drawn = (draws < places) & ~is_certain
    chance_of_draw = ops.where(is_drawn, true / ops.maximum(tied - draws, 1.0), 0.0)
    log_of_all_missing = ops.row_sum(ops.log1p(-chance_of_draw))
    return ops.where(is_certain, 1.0, 0.0 - ops.expm1(log_of_all_missing))


@Traits(FRACTION, "up")
def soft_top_k(label: Label, scores: Scores, k: int, ties: str) -> Score:
    """1 if the predicted class is among the k classes that the label weighs most."""
    if not isinstance(label, Votes):  # a class id gives weight to one class only
        return top_k(label, scores, 1, ties)
    if ties == "first":
        return _soft_top_k_by_index(label.votes.matrix, scores.matrix, k)
    cut, credit = _cut_and_credit(label, k)
    # Several classes may share the highest score. These count those above the cut and on it.
    count, above, on, is_miss = label.kernel.predicted_classes(
        scores.matrix, label.votes.matrix, cut
    )
    if ties == "optimistic":
        hit = ops.where(above > 0, 1.0, ops.where(on > 0, credit, 0.0))
    elif ties == "pessimistic":
        hit = ops.where(above == count, 1.0, ops.where(above + on == count, credit, 0.0))
    else:
        hit = (above + on * credit) / count
    return zero_where_missed(is_miss, hit)


def _cut_and_credit(label: Votes, k: int) -> tuple[Tensor, Tensor]:
    """The label's k-th largest weight, and the score of predicting a class with that weight.

    A class with more weight scores 1, and one with less scores 0.
    """
    cut = label.cut(k)
    # Classes that tie for first place are all right, and those that tie further down share the
    # places that are left. A class with no weight is never right.
    credit = ops.where(cut.above == 0, 1.0, share_of_places(k - cut.above, cut.on))
    return cut.value, ops.where(cut.value <= 0, 0.0, credit)


def _soft_top_k_by_index(votes: Tensor, scores: Tensor, k: int) -> Score:
    """For ties="first", where the lowest index wins every tie, in the scores and in the label."""
    kernel = kernel_for(scores)
    predicted = kernel.first_highest(scores)
    is_in_top_k = kernel.rank(votes, predicted, k, by_index=True).above < k
    has_votes = ops.comparable(ops.take(votes, predicted)) > 0
    is_miss = _predicts_nothing(kernel.extremes(scores).high)
    return zero_where_missed(is_miss, is_in_top_k & has_votes)


def _predicts_nothing(highest_score: Tensor) -> Tensor:
    return ops.isnan(ops.as_float(highest_score)) | ops.is_ruled_out(highest_score)


@Traits(POSITIVE, needs_prediction=False)
def soft_cut(label: Votes, scores: Scores, k: int) -> Score:
    """The cut of soft top-k accuracy. A report uses it to score a constant prediction."""
    return Score(_cut_and_credit(label, k)[0])


@Traits(FRACTION, needs_prediction=False)
def soft_credit(label: Votes, scores: Scores, k: int) -> Score:
    """The score of a class on that cut."""
    return Score(_cut_and_credit(label, k)[1])


@Traits(FRACTION, "up")
def label_share(label: Label, scores: Scores, k: int) -> Score:
    """The sum of p over the classes with the k highest scores."""
    if not isinstance(label, Votes):
        return top_k(label, scores, k, "average")
    span = label.kernel.extremes(scores.matrix)
    cut = label.kernel.cut(span, k, label.shares())
    share_on_cut = ops.where(ops.is_ruled_out(cut.value), 0.0, cut.share_on)
    share = cut.share_above + share_on_cut * share_of_places(k - cut.above, cut.on)
    return zero_where_missed(_predicts_nothing(span.high), ops.clip(share, 0.0, 1.0))
