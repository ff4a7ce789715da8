"""The exact likelihood of which rows of a stratum are its cases, given how many are (Cox 1970; Chamberlain 1980).

Adding a constant to a stratum's linear predictors changes nothing. So take its rows as independent, under the
constant that makes the expected number of cases about right, and let D be the number of cases less the observed
number. Then

    likelihood = P(every row is as observed) / P(D = 0),    P(D = 0) = mean over t of prod_i (hit_i + miss_i w^(t s_i)),

where w = exp(2 pi i / N), s_i is 1 for a control and -1 for a case, and N is more than |D| can be. This is the discrete
Fourier transform of the Poisson binomial distribution (Hong 2013). The constant keeps P(D = 0) far from 0, so the sum
loses no digits, and in a large stratum all but a few frequencies vanish. The time is linear in the rows.

Each frequency acts as independent rows with complex probabilities, so the covariance of the outcomes, which is the
second derivative by the linear predictors, is a diagonal plus one outer product for each frequency.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from logitkit.arrays import LEAST_CURVATURE, UNMOVED, Array
from logitkit.engine.matrix.dense import DenseMatrix
from logitkit.engine.source.base import Source
from logitkit.engine.source.block import Block
from logitkit.errors import DataError

from .base import FAR, Derivatives, Family, refusing
from .binomial import probability

#: The differences between cases and controls may take this many numbers (2 GB).
_MOST_CONTEST_CELLS = 250_000_000
_NOT_IDENTIFIED = "Each stratum has a baseline risk that it does not estimate, so use the odds ratios"
_WITH_A_FACTOR = "Leave that out, or fit the strata as a factor, with C()"


class Strata:
    """Rows in which each stratum's lie together, the cases first. A row without weight is not in its stratum."""

    def __init__(self, keys: Array, labels: Array, weights: Array | None) -> None:
        self.starts = np.flatnonzero(np.append(keys.size > 0, keys[1:] != keys[:-1]))
        self.sizes = np.diff(self.starts, append=keys.size)
        self.counts = np.ones(keys.size, bool) if weights is None else weights > 0
        self.is_case = (labels > 0) & self.counts
        self.n_cases, self.n_rows = (self.sums(own.astype(np.intp)) for own in (self.is_case, self.counts))
        self.has_one_case_each = weights is None and bool((self.n_cases == 1).all())
        #: For each row, its stratum, and the first row of that which counts.
        self.codes = self.spread(np.arange(self.starts.size))
        self.firsts = self.spread(self.least(np.where(self.counts, np.arange(keys.size), keys.size - 1)))

    def sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.starts)

    def least(self, values: Array) -> Array:
        return np.minimum.reduceat(values, self.starts)

    def most(self, values: Array) -> Array:
        return np.maximum.reduceat(values, self.starts)

    def spread(self, values: Array) -> Array:
        return np.repeat(values, self.sizes, axis=0)

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """Each case, with each control of its stratum."""
        cases, controls = np.flatnonzero(self.is_case), np.flatnonzero(self.counts & ~self.is_case)
        n_controls = self.n_rows - self.n_cases
        repeats, first_controls = (own[self.codes[cases]] for own in (n_controls, n_controls.cumsum() - n_controls))
        places = np.arange(repeats.sum()) + np.repeat(first_controls - (repeats.cumsum() - repeats), repeats)
        return np.repeat(cases, repeats), controls[places]

    def distance_to_rivals(self, values: Array) -> Array:
        """For each row, to the nearest value of the other class in its stratum."""
        distances, least = np.abs(np.subtract(*(values[rows] for rows in self.pairs))), np.full(values.size, np.inf)
        for rows in self.pairs:
            np.minimum.at(least, rows, distances)
        return np.where(np.isinf(least), 0, least)


@dataclass
class _Covariance:
    """In each stratum, `diag(diagonal)` plus the real part of `vectors @ diag(shares) @ vectors.T`."""

    diagonal: Array
    vectors: Array
    shares: Array
    codes: Array

    def times(self, moves: Array) -> Array:
        (n_rows, rank), n_strata = self.vectors.shape, len(self.shares)
        places = (self.codes[:, None] * rank + np.arange(rank)).ravel()
        summing = csc_array((self.vectors.ravel(), places, np.arange(n_rows + 1) * rank), (n_strata * rank, n_rows))
        product = (summing.T @ (self.shares.reshape(-1, 1) * (summing @ moves))).real
        product += self.diagonal[:, None] * moves
        return product


@dataclass(frozen=True)
class Conditional(Family):
    title = "Conditional logistic regression"
    needs_intercept = False
    refuses = (
        refusing(_WITH_A_FACTOR, "firth", "weights", "trials", "multinomial", "ordinal", "alpha='cv'")
        | refusing(
            _NOT_IDENTIFIED, "margins", "risks", "predict_interval", "influence", "this plot", "plots of probabilities"
        )
        | refusing("Leave solver at 'auto'", "a descent method")
        | refusing("Use 'HC0' or 'HC1'", "cov='HC3'")
        | refusing("It would split the strata, so put whole strata in a file for --test", "--holdout")
        | refusing("A stratum's rows must be together, so pass a table, or allow more memory", "data in parts")
    )

    def prepared(self, block: Block) -> Block:
        """Only the strata that have both classes, with like ones together."""
        rows = in_strata(block.extras["strata"].astype(np.intp), block.labels)
        block = block if np.array_equal(rows, np.arange(block.labels.size)) else block.take(rows)
        return replace(block, extras={"cluster": block.extras["strata"]} | block.extras)

    def _strata(self, block: Block) -> Strata:
        return block.cached("strata", None, lambda: Strata(block.extras["strata"], block.labels, block.weights))

    def derivatives(self, block: Block, eta: Array) -> Derivatives:
        return _derivatives(self._strata(block), eta)

    def curvature_times(self, block: Block, curvature: Any, moves: Array) -> Array:
        moves -= moves[self._strata(block).firsts]  # A variable that is constant in a stratum becomes exactly 0.
        return curvature.times(moves)

    def largest_log_odds(self, block: Block, moves: Array) -> float:
        """Two outcomes differ by swapping at most so many cases with controls."""
        strata = self._strata(block)
        moves = np.where(strata.counts, moves, moves[strata.firsts])
        n_swaps = np.minimum(strata.n_cases, strata.n_rows - strata.n_cases)
        return float((n_swaps * (strata.most(moves) - strata.least(moves))).max(initial=0))

    def contests(self, source: Source) -> Source:
        """Each case must beat each control of its stratum."""
        n_pairs = sum(source.collect(lambda block: (own := self._strata(block)).n_cases @ (own.n_rows - own.n_cases)))
        if n_pairs * (source.n_columns + 4) > _MOST_CONTEST_CELLS:
            raise DataError(
                f"Some coefficients keep growing, and with {n_pairs:,} pairs of a case and a control, the strata are "
                "too large to tell why. Merge or remove rare levels, or add a penalty with alpha."
            )
        return source.map(self._differences)

    def _differences(self, block: Block) -> Block:
        cases, controls = self._strata(block).pairs
        values, offset = block.matrix.as_array(), block.offset
        offset = None if offset is None else offset[cases] - offset[controls]
        return Block(DenseMatrix(values[cases] - values[controls]), np.ones(cases.size, np.uint8), None, offset)

    def moved(self, block: Block, direction: Array) -> Array:
        """A row stays in its stratum while it ties with any of the other class."""
        return self._strata(block).distance_to_rivals(block.times(direction))[:, None]

    def probabilities(self, eta: Array, strata: Array | None = None) -> Array:
        """Each row's chance of being the case, were there one in its stratum. A negative stratum is none."""
        assert strata is not None
        tops = np.full(strata.max(initial=0) + 2, -np.inf)
        with np.errstate(invalid="ignore"):
            np.maximum.at(tops, strata, eta)
            odds = np.exp(eta - tops[strata])
        return np.where(strata < 0, np.nan, odds / np.bincount(strata + 1, odds)[strata + 1])

    def log_likelihood(self, eta: Array, labels: Array, weights: Array, strata: Array | None = None) -> float:
        """Rows at their limit are not in their stratum."""
        assert strata is not None
        rows = np.flatnonzero(np.abs(eta) < FAR / 2)
        rows = rows[in_strata(strata[rows], labels[rows])]
        ends = np.flatnonzero(np.diff(strata[rows]))[_RUN::_RUN] + 1
        runs = (own for own in np.split(rows, ends) if own.size)
        return -sum(_derivatives(Strata(strata[own], labels[own], None), eta[own]).loss for own in runs)

    def limits(self, moves: Array, labels: Array, strata: Array | None = None) -> Array:
        assert strata is not None
        rows, limits = in_strata(strata, labels), np.zeros(labels.size)
        is_moved = Strata(strata[rows], labels[rows], None).distance_to_rivals(moves[rows]) > UNMOVED
        limits[rows] = FAR * is_moved * (2.0 * labels[rows] - 1)
        return limits


#: So many strata are evaluated at a time, which bounds the memory that their frequencies take.
_RUN = 500


def in_strata(codes: Array, labels: Array) -> Array:
    """The rows of the strata that have both classes: those of one case, and then by size. In each, cases lead."""
    sizes, n_cases = np.bincount(codes), np.bincount(codes, labels)
    order = np.flatnonzero((n_cases > 0) & (n_cases < sizes))
    order = order[np.argsort((sizes * (n_cases > 1))[order], kind="stable")]
    ranks = np.full(sizes.size, sizes.size)
    ranks[order] = np.arange(order.size)
    return np.argsort(2 * ranks[codes] + (labels == 0), kind="stable")[: sizes[order].sum()]


def _derivatives(strata: Strata, eta: Array) -> Derivatives:
    eta = eta - eta[strata.firsts]
    return _with_one_case(strata, eta) if strata.has_one_case_each else _by_fourier_transform(strata, eta)


def _with_one_case(strata: Strata, eta: Array) -> Derivatives:
    """The softmax of the stratum, whose case has the linear predictor 0."""
    tops = strata.most(eta) if eta.max(initial=0) > 300 else np.zeros(strata.starts.size)
    shares = np.exp(eta - strata.spread(tops) if tops.any() else eta)
    own, shares[strata.starts] = shares[strata.starts], 0
    others = strata.sums(shares)
    shares /= strata.spread(own + others)
    residuals = shares.copy()
    residuals[strata.starts] = -others / (own + others)
    shares[strata.starts] = own / (own + others)
    diagonal = shares * (1 + LEAST_CURVATURE)
    covariance = _Covariance(diagonal, shares[:, None], np.full((own.size, 1), -1.0), strata.codes)
    return Derivatives(float((np.log1p(others + (own - 1)) + tops).sum()), residuals, covariance)


def _by_fourier_transform(strata: Strata, eta: Array) -> Derivatives:
    signs = np.where(strata.is_case, -1.0, 1.0)
    against = np.where(strata.counts, signs * (eta + strata.spread(_balancing_constants(strata, eta, signs))), -FAR)
    miss, hit = probability(against), probability(-against)
    angles, multiplicities = _frequencies(strata, np.nan_to_num(strata.sums(miss * hit)))
    turned = miss[:, None] * np.exp(1j * np.outer([1, -1], angles))[strata.is_case.astype(np.intp)]
    factors = turned + hit[:, None]
    shares = np.multiply.reduceat(factors, strata.starts) * multiplicities
    chances = shares.real.sum(axis=1)
    shares /= chances[:, None]
    flips, by_row = turned / factors, strata.spread(shares)
    flip = np.einsum("it,it->i", by_row, flips).real
    diagonal = np.einsum("it,it->i", by_row, flips / factors).real * hit + LEAST_CURVATURE * np.abs(flip)
    covariance = _Covariance(diagonal, signs[:, None] * (flips - flip[:, None]), shares, strata.codes)
    return Derivatives(float(np.logaddexp(0, against).sum() + np.log(chances).sum()), signs * flip, covariance)


def _balancing_constants(strata: Strata, eta: Array, signs: Array) -> Array:
    """Newton's method inside a bracket, until each stratum expects its own number of cases to within a quarter."""
    low, high = -strata.most(eta) - 40, -strata.least(eta) + 40
    n_cases, n_controls = strata.n_cases + 0.1, strata.n_rows - strata.n_cases + 0.1
    constants = np.log(n_cases / n_controls) - strata.sums(eta * strata.counts) / (n_cases + n_controls)
    for _ in range(2000):
        miss = probability(signs * (eta + strata.spread(constants))) * strata.counts
        excess = strata.sums(signs * miss)
        if not (is_off := np.abs(excess) > 0.25).any():
            break
        low, high = np.where(excess < 0, constants, low), np.where(excess > 0, constants, high)
        guess = constants - excess / np.maximum(strata.sums(miss * (1 - miss)), 1e-100)
        is_safe = (low < guess) & (guess < high) & (np.abs(guess - constants) < (high - low) / 2)
        constants = np.where(is_off, np.where(is_safe, guess, (low + high) / 2), constants)
    return constants


def _frequencies(strata: Strata, variances: Array) -> tuple[Array, Array]:
    """The angles that matter, and their shares of the mean. Each but 0 stands for its conjugate too.

    By Bernstein's inequality |D| stays under 30 + 9.4 sd, and a term is at most exp(-variance (1 - cos(angle))), both
    to within 1e-19. An odd N keeps every factor away from 0.
    """
    largest = np.maximum(strata.n_cases, strata.n_rows - strata.n_cases).max()
    count = int(min(largest + 1, 31 + 9.4 * np.sqrt(variances.max()))) | 1
    angles = 2 * np.pi / count * np.arange(count // 2 + 1)
    angles = angles[variances.min() * (1 - np.cos(angles)) < 44]
    return angles, np.where(angles > 0, 2, 1) / count
