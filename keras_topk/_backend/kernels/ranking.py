"""The primitives that read only the order of a row's values.

None of them sorts a row if counting will do: the true class is in the top k if fewer than k scores
lie above its own.
"""

import math

from keras_topk._backend import ops
from keras_topk._backend.kernels.passes import Pass, Passes
from keras_topk._backend.kernels.results import (
    LAST_PLACE,
    Cut,
    PredictedClasses,
    Rank,
    Shares,
    Span,
    Top,
)
from keras_topk._backend.ops import Tensor

# `top` looks at blocks first if a row has at least this many columns for each place.
_COLUMNS_FOR_BLOCKS = 128


class Ranking(Passes):
    """The half of a kernel that ranks."""

    # Up to this k, one pass for each place is faster than the backend's own top-k.
    max_passes = 4

    def first_highest(self, x: Tensor) -> Tensor:
        """Finds the first column that has the row's highest value."""
        return ops.row_argmax(self.keys(x))

    def rank(self, scores: Tensor, label: Tensor | Span, k: int, by_index: bool = False) -> Rank:
        """Finds where the true class stands among the scores.

        Args:
            scores: A matrix.
            label: A column of class ids, or the `extremes` of a matrix of votes.
            k: The number of places that matter.
            by_index: Whether a tie goes to the lower class id, so that `tied` is always 1. The
                label must then be class ids.
        """
        if isinstance(label, Span):
            return self._rank_of_most_voted(scores, label.matrix, self.keys(label.high))
        return self._rank_of_score(scores, ops.take(scores, label), label if by_index else None)

    def _rank_of_score(self, scores: Tensor, score: Tensor, index: Tensor | None) -> Rank:
        """Ranks one score of each row. Given its `index`, equal scores before it are above it."""

        def counts(scores: Tensor, target: Tensor, index: Tensor | None) -> Pass:
            keys = self.keys(scores)
            is_above = self.greater(keys, target)
            is_tied = self.equal(keys, target)
            if index is not None:
                is_tied = self.both(is_tied, self.greater(index, ops.positions(scores)))
            return Pass(counts=[is_above, is_tied], highest=[keys])

        target = self.keys(score)
        above, tied, highest = self.reduce(counts, scores, target, index)
        if index is not None:
            above = above + tied
            tied = ops.ones_like(tied)
        return Rank(above, tied, None, self._is_miss(highest, target, scores))

    def _rank_of_most_voted(self, scores: Tensor, votes: Tensor, most: Tensor) -> Rank:
        """Ranks the best score among the true classes, whose votes have the key `most`."""

        def best_scores(scores: Tensor, votes: Tensor, most: Tensor) -> Pass:
            keys = self.keys(scores)
            is_true = self.equal(self.keys(votes), most)
            return Pass(highest=[self.only(is_true, keys), keys])

        def counts(scores: Tensor, votes: Tensor, most: Tensor, target: Tensor) -> Pass:
            keys = self.keys(scores)
            is_true = self.equal(self.keys(votes), most)
            is_tied = self.equal(keys, target)
            return Pass(counts=[self.greater(keys, target), is_tied, self.both(is_tied, is_true)])

        target, highest = self.reduce(best_scores, scores, votes, most)
        above, tied, tied_true = self.reduce(counts, scores, votes, most, target)
        return Rank(above, tied, tied_true, self._is_miss(highest, target, scores))

    def rank_each(self, scores: Tensor, values: Tensor, k: int) -> Rank:
        """Finds where each of several scores of a row stands, as `places` does."""
        return self.places(self.top(scores, k), values)

    def places(self, top: Top, values: Tensor) -> Rank:
        """Finds where each of `values` stands, given the top k of the rows that they come from.

        `above` and `tied` have the shape of `values`. A value below the top k has k above it.
        `is_miss` says only whether the row holds a NaN.
        """
        rising = ops.row_flip(self.keys(top.values))
        keys = self.keys(ops.comparable(values))
        below = ops.cast(ops.row_searchsorted(rising, keys, "left"), ops.float32)
        up_to = ops.cast(ops.row_searchsorted(rising, keys, "right"), ops.float32)
        # The tie in last place may go on beyond the top k.
        tied = ops.where(keys == rising[:, :1], top.on_last, ops.maximum(up_to - below, 1.0))
        length = ops.row_sum(ops.cast(ops.ones_like(rising), ops.float32))
        return Rank(length - up_to, tied, None, top.has_nan)

    def cut(self, x: Span, k: int, shares: Shares | None = None) -> Cut:
        """Finds the value in k-th place, and counts the classes above it and on it.

        Given the `shares` of another matrix of the same shape, it also sums them over those.
        """

        def counts(x: Tensor, key: Tensor, shares: Shares | None) -> Pass:
            keys = self.keys(x)
            flags = [self.greater(keys, key), self.equal(keys, key)]
            if shares is None:
                return Pass(counts=flags)
            each = shares.of(shares.matrix)
            flagged_shares = [each * ops.cast(flag, ops.float32) for flag in flags]
            return Pass(counts=flags, fractions=flagged_shares)

        key = self._key_in_place(x, k)
        return Cut(self.values(key, x.matrix), *self.reduce(counts, x.matrix, key, shares))

    def _key_in_place(self, x: Span, k: int) -> Tensor:
        """Finds the key in k-th place. For a small k, it steps down from the highest."""

        def next_lower(x: Tensor, key: Tensor) -> Pass:
            keys = self.keys(x)
            is_lower = self.greater(key, keys)
            return Pass(counts=[is_lower], highest=[self.only(is_lower, keys)])

        if k == LAST_PLACE:
            return self.keys(x.low)
        if k > max(self.max_passes, 1):
            return self.top_keys(x.matrix, k)[:, -1:]
        key = self.keys(x.high)
        for _ in range(k - 1):
            lower, next_key = self.reduce(next_lower, x.matrix, key)
            has_reached_k = ops.as_integer(lower) <= ops.width(x.matrix) - k
            key = ops.where(has_reached_k | (lower == 0), key, next_key)
        return key

    def top(self, x: Tensor, k: int, count_ties: bool = True) -> Top:
        """Finds the k highest values of each row. Without `count_ties`, `on_last` is None."""
        width = x.shape[1]
        if isinstance(width, int) and width >= _COLUMNS_FOR_BLOCKS * (k + 1):
            return self._top_by_blocks(x, k, count_ties)
        values, columns = ops.top(ops.comparable(x), k)
        on_last = self._count_equal(x, values[:, -1:]) if count_ties else None
        return Top(values, columns, on_last, self._has_nan(x))

    def _top_by_blocks(self, x: Tensor, k: int, count_ties: bool) -> Top:
        """Searches only the k blocks with the highest maxima, and the columns that are left over.

        The k highest values must lie there. Blocks of about sqrt(width / k) columns make the search
        among the blocks as long as the search within them.
        """
        width = x.shape[1]
        size = 2 ** math.ceil(math.log2(width / k) / 2)
        end = width // size * size
        maxima = self.block_maxima(x, size)
        best_maxima, blocks = ops.top(maxima, k + 1)
        searched = ops.comparable(self.take_blocks(x, blocks[:, :k], size))
        if end < width:
            searched = ops.concat([searched, ops.comparable(x[:, end:])], 1)
        values, places = ops.top(searched, k)

        on_last = None
        if count_ties:
            last = values[:, -1:]
            # If the next best block lies below the last value, the whole tie has been searched.
            is_whole_tie = self.keys(best_maxima[:, -1:]) < self.keys(last)
            on_last = self._count_equal(searched, last)
            on_last = self.unless(is_whole_tie, on_last, lambda: self._count_equal(x, last))
        has_nan = self._has_nan(maxima) | self._has_nan(searched)
        starts = ops.concat([blocks[:, :k] * size, 0 * blocks[:, :1] + end], 1)
        columns = ops.take(starts, places // size) + places % size
        return Top(values, columns, on_last, has_nan)

    def _count_equal(self, x: Tensor, value: Tensor) -> Tensor:
        def count(x: Tensor, key: Tensor) -> Pass:
            return Pass(counts=[self.equal(self.keys(x), key)])

        return self.reduce(count, x, self.keys(value))[0]

    def votes_at_score(self, scores: Tensor, score: Tensor, votes: Shares) -> tuple[Tensor, Tensor]:
        """Returns how many of the classes with this score have votes, and their share of them."""

        def terms(scores: Tensor, key: Tensor, p: Shares, zero_key: Tensor) -> Pass:
            has_score = self.equal(self.keys(scores), key)
            has_votes = self.greater(self.keys(p.matrix), zero_key)
            share = p.of(p.matrix) * ops.cast(has_score, ops.float32)
            return Pass(counts=[self.both(has_score, has_votes)], fractions=[share])

        zero_key = self.keys(0 * ops.ones_like(ops.comparable(votes.matrix[:, :1])))
        count, share = self.reduce(terms, scores, self.keys(score), votes, zero_key)
        return count, share

    def predicted_classes(self, scores: Tensor, votes: Tensor, value: Tensor) -> PredictedClasses:
        """Counts the classes with the best score, and those with votes above or on `value`."""

        def counts(scores: Tensor, highest: Tensor, votes: Tensor, key: Tensor) -> Pass:
            is_predicted = self.equal(self.keys(scores), highest)
            vote_keys = self.keys(votes)
            is_above = self.both(is_predicted, self.greater(vote_keys, key))
            is_on = self.both(is_predicted, self.equal(vote_keys, key))
            return Pass(counts=[is_predicted, is_above, is_on])

        highest = self.highest_key(scores)
        tied, above, on = self.reduce(counts, scores, highest, votes, self.keys(value))
        return PredictedClasses(tied, above, on, self._is_miss(highest, highest, scores))

    def sums_by_true_class(self, votes: Span, terms: Tensor) -> Tensor:
        """Sums the rows of `terms` for each class, over the rows where it has the most votes.

        The result has the shape (classes, columns of `terms`).
        """
        is_true = self.equal(self.keys(votes.matrix), self.keys(votes.high))
        is_true = ops.cast(is_true, terms.dtype)
        sums = [ops.total(is_true * terms[:, i : i + 1], 0) for i in range(terms.shape[1])]
        return ops.moveaxis(ops.stack(sums), 0, 1)

    def _has_nan(self, x: Tensor) -> Tensor:
        return self._is_nan(self.highest_key(x), x)

    def _is_nan(self, key: Tensor, x: Tensor) -> Tensor:
        return ops.isnan(ops.as_float(self.values(key, x)))

    def _is_miss(self, highest: Tensor, key: Tensor, x: Tensor) -> Tensor:
        """Whether the row's `highest` key shows a NaN, or `key` stands for a score of -inf."""
        return self._is_nan(highest, x) | ops.is_ruled_out(self.values(key, x))
