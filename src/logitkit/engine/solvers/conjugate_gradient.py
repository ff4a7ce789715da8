"""Newton steps from Hessian products alone, for a ridge penalty on more columns than can be factorised quickly."""

import numpy as np
from scipy.linalg import blas

from logitkit.arrays import Array
from logitkit.engine.objective.objective import Certificate, Objective, Point

from . import cholesky, many_classes
from .centering import Centering
from .frequent_columns import FrequentColumns, affordable_columns
from .newton import Quadratic, Step, hides_gain

_MAX_PRODUCTS = 2000
#: Beyond this ratio of curvature to penalty, single-precision products would drown the penalty.
_FLOAT32_CONDITION = 1e6
#: The preconditioner is the penalty plus this share of the data's curvature. The whole diagonal suits independent
#: columns, and none of it suits overlapping n-grams; this is within a fifth of the best on both.
_DIAGONAL_SHARE = 0.1


class ConjugateGradient:
    singular = False
    well_conditioned = True

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._least_stiffness, self._trust = objective.ridge + 1e-300, np.where(objective.ridge, 1e-11, 1e-4)
        self._by_class = many_classes.ManyClasses(objective) if many_classes.suits(objective) else None
        #: Their block, and the loss at which it was taken.
        self._frequent: FrequentColumns | None = None
        self._frequent_loss = np.inf
        self._first_gap: float | None = None
        self._products, self._last_loss, self._float32 = 0, np.inf, False
        #: Whether a step in single precision has led nowhere.
        self._has_failed = False
        self._factorised: Quadratic | None = None
        self.exact = True

    def step(self, point: Point, goal: float, refresh: bool) -> Step:
        objective, n_outputs = self._objective, self._objective.n_outputs
        # Badly conditioned columns can need any number of products. Once they have cost as much as factorising
        # would, factorise.
        spent = self._products * objective.pass_cost
        if not self._factorised and cholesky.fits_in_memory(objective) and spent > 3 * factorising_cost(objective):
            self._factorised = cholesky.Cholesky(objective)
        if self._factorised:
            step = self._factorised.step(point, goal, refresh)
            self.exact = self._factorised.exact
            return step
        self._has_failed |= refresh
        centering = self._centering(point)
        self._float32 &= not self._has_failed
        self.exact = not self._float32
        residual = centering.gradient(-point.gradient) * objective.free
        # The duality gap, with the intercept's step as the only change in the residuals.
        # A column of huge values never has a gradient that its penalty could absorb, but its own curvature can.
        stiffness = np.maximum(self._least_stiffness, centering.spread * self._trust)
        stiffness[:n_outputs] = centering.spread[:n_outputs] / (2 * n_outputs**2) + 1e-300
        gap = float(residual @ (residual / stiffness) / 2)
        settled = np.abs(residual[:n_outputs]).max() <= centering.spread[0] / 2
        if settled and gap <= goal and (is_huge := stiffness > self._least_stiffness)[n_outputs:].any():
            if cholesky.fits_in_memory(objective):  # Only the Hessian itself can prove that it does.
                self._factorised = cholesky.Cholesky(objective)
                return self.step(point, goal, refresh)
            moves = np.divide(residual, centering.spread, out=np.zeros(objective.size), where=is_huge & (residual != 0))
            settled = not hides_gain(objective, point, centering.step(moves))
        self._certificate = Certificate(gap if settled else np.inf, 0)
        self._first_gap = self._first_gap or gap

        def is_enough(gradient: Array) -> bool:
            left = centering.gradient(gradient) * objective.free
            return float(left @ (left / stiffness) / 2) < min(goal, gap) / 2

        if settled and gap <= goal:
            return Step(np.zeros(objective.size), 0.0, gap)
        if self._by_class:
            direction = self._by_class.step(point, self._diagonal[:n_outputs], self._dtype, is_enough)
            self._products = self._by_class.n_passes
            if not -point.gradient @ direction > 1e-15 * point.loss:
                self._by_class = None  # A huge value can make every step of its own overflow.
        if not self._by_class:
            # Solve loosely while the quadratic model is poor, and never far beyond what the goal needs.
            reduction = max(min(0.05, (gap / self._first_gap) ** 0.35), 0.1 * min(goal / gap, 1))
            direction = self._solve(point, centering, reduction)
        return Step(direction, -float(point.gradient @ direction) / 2, gap)

    @property
    def _dtype(self) -> type:
        return np.float32 if self._float32 else np.float64

    def _centering(self, point: Point) -> Centering:
        objective = self._objective
        if self._last_loss - point.loss > 0.01 * point.loss or not self._float32:
            first_row, self._diagonal = objective.hessian_edges(point.at)
            ridge, diagonal = objective.ridge[objective.n_outputs :], self._diagonal[objective.n_outputs :]
            self._float32 = bool(
                (diagonal < _FLOAT32_CONDITION * ridge).all() and 1e-12 < ridge.min() <= ridge.max() < 1e12
            )
        else:  # The diagonal has settled, and the means need few digits.
            first_row = objective.first_row(point.at)
        self._last_loss = point.loss
        return Centering.of(objective, first_row, self._diagonal)

    def certify(self, point: Point) -> Certificate:
        return self._factorised.certify(point) if self._factorised else self._certificate

    def _solve(self, point: Point, centering: Centering, reduction: float) -> Array:
        """Preconditioned conjugate gradients, until the squared residual has fallen by `reduction`."""
        objective, dtype = self._objective, self._dtype
        length, diagonal = float(np.abs(point.gradient).max()), objective.ridge + _DIAGONAL_SHARE * centering.spread
        scaling = np.divide(objective.free, diagonal, out=np.zeros(objective.size, dtype), where=diagonal > 0)
        ridge: Array = objective.ridge.astype(dtype)
        centering = centering._replace(means=centering.means.astype(dtype))
        residual: Array = (point.gradient / -length).astype(dtype)
        search = np.zeros_like(residual)
        solution = np.zeros_like(residual)
        scratch = np.empty_like(residual)
        size = first_size = np.inf
        add_multiple = blas.saxpy if self._float32 else blas.daxpy
        # The first steps are too short to repay the block, and change the curvature too much.
        is_due = self._products >= 6 and point.loss < 0.7 * self._frequent_loss
        if is_due and (n_frequent := affordable_columns(objective, centering.spread)):
            self._frequent = FrequentColumns.of(objective, point.at, centering.spread, n_frequent)
            self._frequent_loss = point.loss
        for count in range(_MAX_PRODUCTS):
            centered = centering.gradient(residual, scratch)
            exact_part = self._frequent and self._frequent.solve(centered)
            scratch *= scaling
            if self._frequent:
                scratch[self._frequent.positions] = exact_part
            centering.step(scratch)
            size, earlier_size = float(residual @ scratch), size
            first_size = first_size if count else size
            if size <= reduction * first_size:
                break
            search *= size / earlier_size
            search += scratch
            product = objective.hessian_times(point.at, search)
            product += np.multiply(ridge, search, out=scratch)
            self._products += 1
            if (curvature := float(search @ product)) <= 0:
                break
            solution = add_multiple(search, solution, a=size / curvature)
            residual = add_multiple(product, residual, a=-size / curvature)
        return solution * np.float64(length)


def factorising_cost(objective: Objective) -> float:
    share = min(30 * objective.size / objective.source.n_rows, 1) if cholesky.may_sample(objective) else 1
    return share * objective.gram_cost + cholesky.factor_cost(objective)


def suits(objective: Objective) -> bool:
    """Whether nearly all is penalised, and about a hundred products are quicker than a few factorisations."""
    if objective.size <= 100 or (penalized := np.mean(objective.ridge[objective.n_outputs :] > 0)) < 0.5:
        return False
    if not cholesky.fits_in_memory(objective):
        return True
    return penalized == 1 and factorising_cost(objective) > 60 * objective.pass_cost
