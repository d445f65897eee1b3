"""Formulas that read only the order of the scores. A row with a NaN score is a miss."""

from keras_topk._backends import Tensor, ops
from keras_topk._distributions import label_shares
from keras_topk._kernels import kernel
from keras_topk._labels import Label

# Up to this k, one pass for each place is faster than a backend's own top-k.
_MAX_PASSES = 4


def _miss_on_nan(top: Tensor, score: Tensor) -> Tensor:
    return ops.where(kernel.is_nan(top), 0.0, ops.cast(score, ops.float32))


def _share_of_places(k: int, above: Tensor, tied: Tensor) -> Tensor:
    """What each of `tied` classes gets of the top-k places that the `above` ones leave."""
    return ops.clip((k - above) / tied, 0.0, 1.0)


def _kth_largest(x: Tensor, keys: Tensor, top: Tensor, k: int) -> Tensor:
    """The key in k-th place, or one no higher than the last where the row is too short."""
    if k > _MAX_PASSES:
        return kernel.top_keys(x, k)[:, -1:]
    key = top
    for _ in range(k - 1):
        lower = kernel.less(keys, key)
        count, next_key = kernel.reduce([lower], [kernel.only(lower, keys)])
        is_placed = ops.cast(count, ops.int64) <= ops.width(keys) - k
        key = ops.where(is_placed | (count == 0), key, next_key)
    return key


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
        leader = ops.row_argmax(label.keys) if label.ids is None else label.ids
        hit, top = _in_top_k_by_index(scores, leader, k)
        return _miss_on_nan(top, hit)

    keys = kernel.keys(scores)
    if label.ids is not None:
        target = kernel.keys(ops.take(scores, label.ids))
        above, tied, top = kernel.reduce(
            [kernel.greater(keys, target), kernel.equal(keys, target)], [keys]
        )
        tied_leaders = 1.0
    else:
        leaders = label.leaders()
        target, top = kernel.reduce(largest=[kernel.only(leaders, keys), keys])
        at_target = kernel.equal(keys, target)
        above, tied, tied_leaders = kernel.reduce(
            [kernel.greater(keys, target), at_target, at_target * leaders]
        )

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
    keys = kernel.keys(scores)
    (top,) = kernel.reduce(largest=[keys])
    if ties == "first":
        guess = ops.row_argmax(keys)
        hit, _ = _in_top_k_by_index(label.votes, guess, k)
        return _miss_on_nan(top, hit & (kernel.keys(ops.take(label.votes, guess)) > 0))

    cut = _kth_largest(label.votes, label.keys, label.top, k)
    inside, on_cut = kernel.greater(label.keys, cut), kernel.equal(label.keys, cut)
    guessed = kernel.equal(keys, top)
    above, tied, guesses, guesses_inside, guesses_on_cut = kernel.reduce(
        [inside, on_cut, guessed, guessed * inside, guessed * on_cut]
    )
    # Leaders are all right, however many they are. A class with no weight never is.
    credit = ops.where(cut == label.top, 1.0, _share_of_places(k, above, tied))
    credit = ops.where(cut > 0, credit, 0.0)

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
    keys = kernel.keys(scores)
    (top,) = kernel.reduce(largest=[keys])
    cut = _kth_largest(scores, keys, top, k)
    inside, on_cut = kernel.greater(keys, cut), kernel.equal(keys, cut)
    credit = _share_of_places(k, *kernel.reduce([inside, on_cut]))
    chosen = ops.cast(inside, ops.float32) + ops.cast(on_cut, ops.float32) * credit
    share = ops.row_sum(label_shares(label) * chosen)
    return _miss_on_nan(top, ops.minimum(share, ops.full_like(share, 1.0, dtype=ops.float32)))
