"""The types of label. Each answers the same few questions about its rows in its own way."""

import math

from keras_topk._backend import ops
from keras_topk._backend.kernels import kernel_for
from keras_topk._backend.kernels.protocol import LAST_PLACE, Rank, Shares, Span, Term
from keras_topk._backend.ops import Tensor
from keras_topk._scores import Scores


class Label:
    """On its own, no label at all. `p` is the label, scaled to sum to 1."""

    def __init__(self, is_valid: Tensor = None, is_skipped: Tensor = None) -> None:
        self.is_valid, self.is_skipped = is_valid, is_skipped
        self._ranks: dict[bool, tuple[int, Rank]] = {}

    def rank(self, scores: Scores, k: int, by_index: bool = False) -> Rank:
        """Where the best-scored leader stands. A rank found for one k serves every smaller k."""
        if by_index not in self._ranks or self._ranks[by_index][0] < k:
            self._ranks[by_index] = k, self._find_rank(scores, k, by_index)
        return self._ranks[by_index][1]

    def _find_rank(self, scores: Scores, k: int, by_index: bool) -> Rank:
        raise NotImplementedError

    def sum_over_label(self, term: Term, q: Shares, log_q: bool = False) -> Tensor:
        """The sum over the classes of `term(p, q)`, or `term(p, log q)`, which is 0 where p is."""
        raise NotImplementedError

    def sum_of_divergences(self, term: Term, q: Shares) -> Tensor:
        """The same for a term that is q log 2 where p is 0."""
        return self.sum_over_label(term, q)

    def entropy(self) -> Tensor:
        raise NotImplementedError

    def margin(self) -> Tensor:
        """The largest share minus the second largest."""
        raise NotImplementedError

    def class_count(self) -> Tensor:
        """How many classes have any weight."""
        raise NotImplementedError

    def as_argument(self) -> Tensor:
        """What a user's function is given as `y_true`."""
        raise NotImplementedError


class ClassId(Label):
    """One right class a row. The ids are safe to index with, even in an invalid row."""

    def __init__(self, ids: Tensor, is_valid: Tensor, is_skipped: Tensor) -> None:
        super().__init__(is_valid, is_skipped)
        self.ids = ids

    def _find_rank(self, scores: Scores, k: int, by_index: bool) -> Rank:
        return kernel_for(scores.matrix).rank(scores.matrix, self.ids, k, by_index)

    def sum_over_label(self, term: Term, q: Shares, log_q: bool = False) -> Tensor:
        score = ops.take(q.matrix, self.ids)
        return term(self.class_count(), q.log_of(score) if log_q else q.of(score))

    def sum_of_divergences(self, term: Term, q: Shares) -> Tensor:
        # The other classes' q is summed, because 1 - q[id] could round to 0.
        elsewhere = kernel_for(q.matrix).class_sum(_outside_label, self.ids, q)
        return self.sum_over_label(term, q) + elsewhere * math.log(2)

    def entropy(self) -> Tensor:
        return 0 * self.class_count()

    def margin(self) -> Tensor:
        return self.class_count()

    def class_count(self) -> Tensor:
        return ops.cast(ops.ones_like(self.ids), ops.float32)

    def as_argument(self) -> Tensor:
        return ops.cast(ops.reshape(self.ids, (-1,)), ops.usual_integer)


def _outside_label(p: Tensor, q: Tensor) -> Tensor:
    return (1 - p) * q


class Votes(Label):
    """A weight for each class: vote counts, shares, one-hot or multi-hot."""

    def __init__(self, votes: Span, is_valid: Tensor, is_skipped: Tensor) -> None:
        super().__init__(is_valid, is_skipped)
        self.votes, self.kernel = votes, kernel_for(votes.matrix)
        self._shares: Shares | None = None

    def shares(self) -> Shares:
        if self._shares is None:
            self._shares = self.kernel.vote_sums(self.votes)
        return self._shares

    def _find_rank(self, scores: Scores, k: int, by_index: bool) -> Rank:
        leaders = self.kernel.first_highest(self.votes.matrix) if by_index else self.votes
        return self.kernel.rank(scores.matrix, leaders, k, by_index)

    def sum_over_label(self, term: Term, q: Shares, log_q: bool = False) -> Tensor:
        return self.kernel.class_sum(term, self.shares(), q, log_q)

    def entropy(self) -> Tensor:
        if self._shares is None or self._shares.entropy is None:
            self._shares = self.kernel.vote_sums(self.votes, "entropy")
        return self._shares.entropy

    def margin(self) -> Tensor:
        p = self.shares()
        return p.of(self.votes.high) - p.of(self.kernel.cut(self.votes, 2).value)

    def class_count(self) -> Tensor:
        fewest = self.kernel.cut(self.votes, LAST_PLACE)
        return fewest.above + ops.where(fewest.value > 0, fewest.on, 0.0)

    def as_argument(self) -> Tensor:
        return self.shares().of(self.votes.matrix)
