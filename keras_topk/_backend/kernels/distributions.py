"""The primitives that read each row as a probability distribution.

`p` is the label and `q` the prediction, both scaled to sum to 1. Finite input gives no NaN or
infinity along the way, so that a user's checks of numerics stay quiet.
"""

from collections.abc import Sequence
from typing import Any

from keras_topk._backend import ops
from keras_topk._backend.kernels.passes import Pass, Passes
from keras_topk._backend.kernels.results import (
    TEMPERATURES,
    Measure,
    Shares,
    Span,
    Tempered,
    Term,
)
from keras_topk._backend.ops import Tensor

# By a float's size in bytes. The reciprocal of a larger number is subnormal, which XLA reads as 0.
_LARGEST_DIVISOR = {4: 2.0**126, 8: 2.0**1022}


class Distributions(Passes):
    """The half of a kernel that sums over the classes."""

    def prediction_shares(self, x: Tensor, from_logits: bool, *measures: Measure) -> Shares:
        """Reads logits, or probabilities of any scale, and takes the given measures of each row."""
        if from_logits:
            return self._shares_of_logits(x, measures)
        (total,) = self.reduce(lambda x: Pass(sums=[x]), x)
        valid = (total > 0) & (total < _LARGEST_DIVISOR[ops.item_size(total)])
        q = Shares(x, from_logits=False, unit=None, total=ops.where(valid, total, 1.0), valid=valid)
        if measures == ("entropy",):
            # A negative value makes the entropy infinite or NaN, which saves a pass to look for it.
            q = self._with_measures(q, measures, None)
            return q._replace(valid=valid & ops.isfinite(q.entropy))
        span = self.extremes(x)
        q = self._with_measures(q, measures, span.high)
        return q._replace(valid=valid & (span.low >= 0))

    def label_shares(self, votes: Span, *measures: Measure) -> Shares:
        """Reads votes of any scale, and takes the given measures. It does not check the votes."""
        most = ops.as_float(votes.high)
        limit = _LARGEST_DIVISOR[ops.item_size(most)]
        unit = 1.0 / ops.clip(most, 1 / limit, limit)
        p = Shares(votes.matrix, from_logits=False, unit=unit, total=None, valid=None)
        (total,) = self.reduce(lambda p: Pass(sums=[p.mass(p.matrix)]), p)
        p = p._replace(total=ops.where(total > 0, total, 1.0))
        return self._with_measures(p, measures, most)

    def _with_measures(self, q: Shares, measures: Sequence[Measure], high: Tensor) -> Shares:
        """Adds the measures to shares that are not from logits. `high` is the row's highest."""
        summed = [measure for measure in measures if measure != "confidence"]

        def terms(q: Shares) -> Pass:
            each = q.of(q.matrix)
            if q.valid is None:  # a label's share may be a rounding error below 0
                each = abs(each)
            sums = [self.entropy_term(each) if x == "entropy" else each * each for x in summed]
            return Pass(sums=sums)

        if summed:
            q = q._replace(**dict(zip(summed, self.reduce(terms, q), strict=True)))
        if "confidence" in measures:
            q = q._replace(confidence=q.of(high), highest=high)
        return q

    def _shares_of_logits(self, x: Tensor, measures: Sequence[Measure]) -> Shares:
        """Sums the masses and what the measures need in one pass, and divides afterwards."""

        def terms(q: Shares) -> Pass:
            sums = self.masses(q, with_entropy="entropy" in measures)
            if "squares" in measures:
                sums.append(sums[0] * sums[0])
            return Pass(sums=sums)

        high = ops.as_float(self.values(self.highest_key(x), x))
        q = Shares(x, from_logits=True, unit=high, total=None, valid=ops.isfinite(high))
        total, *others = self.reduce(terms, q)
        return q._replace(
            total=total,
            entropy=ops.log(total) + others[0] / total if "entropy" in measures else None,
            squares=others[-1] / (total * total) if "squares" in measures else None,
            confidence=1.0 / total if "confidence" in measures else None,
        )

    def class_sum(self, term: Term, p: Tensor | Shares, q: Shares, log_q: bool = False) -> Tensor:
        """Sums `term(p, q)` over the classes, or `term(p, log q)` if `log_q` is set.

        `p` may be a column of class ids.
        """

        def terms(q: Shares, p: Tensor | Shares) -> Pass:
            label = p.of(p.matrix) if isinstance(p, Shares) else ops.positions(q.matrix) == p
            prediction = q.log_of(q.matrix) if log_q else q.of(q.matrix)
            each = term(ops.cast(label, ops.float32), prediction)
            return Pass(sums=[each], selects=log_q and q.from_logits)

        return self.reduce(terms, q, p)[0]

    def tempered(self, q: Shares) -> Tempered:
        """Finds the log-normalisers of a prediction at each of the `TEMPERATURES`."""
        high = q.unit
        if not q.from_logits:
            high = ops.as_float(self.values(self.highest_key(q.matrix), q.matrix))
            high = ops.where(q.valid, high, 1.0)
        tempered = Tempered(q.matrix, q.from_logits, high, log_normalisers=None)
        return tempered._replace(log_normalisers=self.in_pieces(self._log_normalisers, tempered))

    def _log_normalisers(self, q: Tempered) -> Tensor:
        """Returns log(sum(exp(gaps / T))) for each temperature.

        Halving T squares exp(gap / T), so only the two highest temperatures need an exponential.
        The best class always adds 1 to the sum. That 1 is left to `log1p`, because adding it here
        would round away the other classes of a confident row, and with them the row's whole loss.
        """

        def halve(masses: list[Tensor], _: Any) -> tuple[list[Tensor], Tensor]:
            masses = [self.square(x) for x in masses]
            return masses, row_sums(masses)

        def row_sums(masses: list[Tensor]) -> Tensor:
            return ops.side_by_side([self.sum(x) for x in masses])

        gaps = self.gaps(q)
        is_best = self.equal(gaps, 0 * ops.ones_like(gaps[:, :1]))
        also_best = self.count(is_best) - 1  # classes that tie with the best one
        others = self.without_mass(is_best, gaps)
        masses = [self.tempered_masses(others, TEMPERATURES[i]) for i in (-1, -2)]
        first_sums = row_sums(masses)
        later_sums = self.loop(halve, masses, len(TEMPERATURES) // 2)
        hottest_first = ops.concat([first_sums, later_sums], 1)[:, : len(TEMPERATURES)]
        return ops.log1p(also_best + ops.row_flip(hottest_first))

    def tempered_log_sum(self, p: Shares, q: Tempered, floor: float | None) -> Tensor:
        """Sums p * max(log q, floor) over the classes at each temperature, as a (rows, 17) matrix.

        With no floor, a class where p is 0 adds nothing, even if its logit is -inf.
        """

        def weighted_gaps(q: Tempered, p: Shares) -> Pass:
            share = p.of(p.matrix)
            return Pass(sums=[share * ops.where(share > 0, self.gaps(q), 0.0)], selects=True)

        if floor is None:
            (mean_gap,) = self.reduce(weighted_gaps, q, p)
            return q.log_share(mean_gap)
        # Flooring gap / T - log_normaliser is the same as flooring the gap itself, at this value.
        lowest_gaps = (floor + q.log_normalisers) * q.temperatures()
        return q.log_share(self.in_pieces(self._mean_floored_gaps, q, p, lowest_gaps))

    def _mean_floored_gaps(self, q: Tempered, p: Shares, lowest_gaps: Tensor) -> Tensor:
        """Sums p * max(gap, lowest) over the classes, for each column of `lowest_gaps`."""
        gaps = self.gaps(q)
        shares = p.of(p.matrix)

        def one_temperature(carry: tuple[()], index: Any) -> tuple[tuple[()], Tensor]:
            lowest = ops.as_column(lowest_gaps[:, index])
            return carry, self.sum(shares * ops.maximum(gaps, lowest))

        return self.loop(one_temperature, (), len(TEMPERATURES))
