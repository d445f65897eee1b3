"""Formulas that read only the order of the scores. A row with a NaN score is a miss."""

from keras_topk._backends import Tensor, ops
from keras_topk._distributions import label_shares
from keras_topk._kernels import kernel
from keras_topk._labels import Label, at

# Up to this k, one pass for each place is faster than a backend's own top-k.
_MAX_PASSES = 4


def _miss_on_nan(top: Tensor, score: Tensor) -> Tensor:
    return ops.where(kernel.is_nan(top), 0.0, ops.cast(score, ops.float32))


def _share_of_places(k: int, above: Tensor, tied: Tensor) -> Tensor:
    """What each of `tied` classes gets of the top-k places that the `above` ones leave."""
    return ops.clip((k - above) / tied, 0.0, 1.0)


def largest(x: Tensor) -> Tensor:
    return kernel.reduce(largest=[kernel.keys(x)])[0]


def _above_and_at(x: Tensor, key: Tensor) -> list[Tensor]:
    keys = kernel.keys(x)
    return [kernel.greater(keys, key), kernel.equal(keys, key)]


def _cut(x: Tensor, top: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The key in k-th place (the last, in a shorter row), and each such entry's share of it."""
    key = top
    if k > _MAX_PASSES:
        key = kernel.top_keys(x, k)[:, -1:]
    else:
        for _ in range(k - 1):
            keys = kernel.keys(x)
            lower = kernel.less(keys, key)
            count, next_key = kernel.reduce([lower], [kernel.only(lower, keys)])
            is_placed = ops.cast(count, ops.int64) <= ops.width(x) - k
            key = ops.where(is_placed | (count == 0), key, next_key)
    return key, _share_of_places(k, *kernel.reduce(_above_and_at(x, key)))


def _label_cut(label: Label, k: int) -> tuple[Tensor, Tensor]:
    (votes,) = kernel.narrow(k, label.votes, positive=True)
    cut, credit = _cut(votes, label.top, k)
    # Leaders are all right, however many they are. A class with no weight never is.
    return cut, ops.where(cut > 0, ops.where(cut == label.top, 1.0, credit), 0.0)


def _credit_of_each_class(x: Tensor, cut: Tensor, credit: Tensor) -> Tensor:
    inside, on_cut = _above_and_at(x, cut)
    return ops.cast(inside, ops.float32) + ops.cast(on_cut, ops.float32) * credit


def soft_credit_of_each_class(label: Label, k: int) -> Tensor:
    """What guessing each class would earn in `soft_top_k`."""
    return _credit_of_each_class(label.votes, *_label_cut(label, k))


def _in_top_k_by_index(x: Tensor, index: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Whether class `index` is in the top k when the lower index wins ties, and the top key."""
    keys, target = kernel.keys(x), kernel.keys(ops.take(x, index))
    ties = kernel.equal(keys, target)
    earlier_ties = ties * ops.cast(ops.positions(x) < index, ties.dtype)
    above, earlier, top = kernel.reduce([kernel.greater(keys, target), earlier_ties], [keys])
    return above + earlier < k, top


def _chance_of_a_leader(places: Tensor, tied: Tensor, leaders: Tensor, draws: Tensor) -> Tensor:
    """1 - C(tied - leaders, places) / C(tied, places), as a product over the draws."""
    draws = ops.cast(draws, ops.wide)
    left = ops.cast(tied, ops.wide) - draws
    misses = ops.maximum(left - ops.cast(leaders, ops.wide), 0.0) / ops.maximum(left, 1.0)
    return 1.0 - ops.row_prod(ops.where(draws < ops.cast(places, ops.wide), misses, 1.0))


def top_k(label: Label, scores: Tensor, k: int, ties: str) -> Tensor:
    """The model's top k holds a class that leads the label."""
    if ties == "first":
        leader = ops.row_argmax(kernel.keys(label.votes)) if label.ids is None else label.ids
        hit, top = _in_top_k_by_index(scores, leader, k)
        return _miss_on_nan(top, hit)

    if label.ids is not None:
        target = kernel.keys(ops.take(scores, label.ids))
        keys = kernel.keys(*kernel.narrow(k, scores))
        above, tied, top = kernel.reduce(
            [kernel.greater(keys, target), kernel.equal(keys, target)], [keys]
        )
        tied, tied_leaders = ops.maximum(tied, 1.0), 1.0  # narrowing may drop a far-off target
    else:
        scores, votes = kernel.narrow(k, scores, label.votes)
        keys = kernel.keys(scores)
        target, top = kernel.reduce(largest=[kernel.only(at(votes, label.top), keys), keys])
        higher, level = _above_and_at(scores, target)
        above, tied, tied_leaders = kernel.reduce([higher, level, level * at(votes, label.top)])

    if ties == "optimistic":
        score = above < k
    elif ties == "pessimistic":
        score = above + tied - tied_leaders < k
    elif label.ids is not None:
        score = _share_of_places(k, above, tied)
    else:
        score = _chance_of_a_leader(k - above, tied, tied_leaders, ops.positions(scores[:, :k]))
    return _miss_on_nan(top, score)


def listed(label: Label, ids: Tensor, k: int, ties: str) -> Tensor:
    """The label is among `ids`, which were already cut to the first k and cannot tie."""
    ids = ops.cast(ids, ops.wide if ops.is_float(ids) else ops.int64)
    found = ops.row_max(ops.cast(ids == ops.cast(label.ids, ids.dtype), ops.float32))
    return found * ops.row_min(ops.cast(ids == ids, ops.float32))


def soft_top_k(label: Label, scores: Tensor, k: int, ties: str) -> Tensor:
    """The model's top guess is in the label's top k."""
    if label.ids is not None:
        return top_k(label, scores, 1, ties)
    if ties == "first":
        guess = ops.row_argmax(kernel.keys(scores))
        hit, _ = _in_top_k_by_index(label.votes, guess, k)
        has_votes = kernel.keys(ops.take(label.votes, guess)) > 0
        return _miss_on_nan(largest(scores), hit & has_votes)

    cut, credit = _label_cut(label, k)
    scores, votes = kernel.narrow(1, scores, label.votes)
    top = largest(scores)
    guessed, (inside, on_cut) = at(scores, top), _above_and_at(votes, cut)
    guesses, guesses_inside, guesses_on_cut = kernel.reduce(
        [guessed, guessed * inside, guessed * on_cut]
    )

    if ties == "optimistic":
        score = ops.where(guesses_inside > 0, 1.0, ops.where(guesses_on_cut > 0, credit, 0.0))
    elif ties == "pessimistic":
        worst = ops.where(guesses_inside + guesses_on_cut == guesses, credit, 0.0)
        score = ops.where(guesses_inside == guesses, 1.0, worst)
    else:
        score = (guesses_inside + guesses_on_cut * credit) / guesses
    return _miss_on_nan(top, score)


def label_share(label: Label, scores: Tensor, k: int) -> Tensor:
    """The share of the label that lies on the model's top k."""
    if label.ids is not None:
        return top_k(label, scores, k, "average")
    (best,) = kernel.narrow(k, scores)
    top = largest(best)
    cut, credit = _cut(best, top, k)
    share = ops.row_sum(label_shares(label) * _credit_of_each_class(scores, cut, credit))
    return _miss_on_nan(top, ops.clip(share, 0.0, 1.0))
