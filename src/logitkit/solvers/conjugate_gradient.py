"""Newton steps from Hessian products alone, for a ridge penalty on more columns than can be factorised quickly."""

import numpy as np

from ..arrays import Array
from ..objective.objective import Certificate, Objective, Point
from . import cholesky
from .quadratic import Quadratic, Step

_MAX_PRODUCTS = 2000
#: Beyond this ratio of curvature to penalty, single-precision products would drown the penalty.
_ROUGH_CONDITION = 1e6
#: The preconditioner is the penalty plus this share of the data's curvature. The whole diagonal suits independent
#: columns, and none of it suits overlapping n-grams; this is within a fifth of the best on both.
_DIAGONAL_SHARE = 0.1


class ConjugateGradient:
    singular = False
    well_conditioned = True

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._first_gap: float | None = None
        self._products, self._last_loss, self._rough = 0, np.inf, False
        self._factorised: Quadratic | None = None
        self.exact = True

    def step(self, point: Point, goal: float, refresh: bool) -> Step:
        objective, source = self._objective, self._objective.source
        # Badly conditioned columns can need any number of products. Once they have cost as much as factorising
        # would, factorise.
        spent = self._products * source.n_entries
        if not self._factorised and cholesky.fits_in_memory(source) and spent > 3 * factorising_cost(objective):
            self._factorised = cholesky.Cholesky(objective)
        if self._factorised:
            step = self._factorised.step(point, goal, refresh)
            self.exact = self._factorised.exact
            return step

        # Solving for the intercept exactly centres the columns at their weighted means, without touching them.
        if self._last_loss - point.loss > 0.01 * point.loss or not self._rough:
            first_row, diagonal = objective.hessian_edges(point.at)
            self._spread = np.maximum(diagonal - first_row**2 * objective.free[0] / max(first_row[0], 1e-300), 0)[1:]
            ridge = objective.ridge[1:]
            self._rough = bool(
                (diagonal[1:] < _ROUGH_CONDITION * ridge).all() and 1e-12 < ridge.min() <= ridge.max() < 1e12
            )
        else:  # The diagonal has settled, and the means need few digits.
            first_row = objective.hessian_times(point.at, np.eye(1, objective.size, dtype=np.float32)[0]).astype(float)
        self._last_loss = point.loss
        intercept_inverse = 1 / first_row[0] if objective.free[0] and first_row[0] > 0 else 0.0
        means, intercept_step = first_row[1:] * intercept_inverse, -point.gradient[0] * intercept_inverse
        residual = -point.gradient[1:] - intercept_step * first_row[1:]
        # The duality gap, with the intercept's step as the only change in the residuals.
        # A column of huge values never has a gradient that its penalty could absorb, but its own curvature can.
        stiffness = np.maximum(objective.ridge[1:], 1e-11 * self._spread)
        gap = float(residual @ (residual / stiffness) / 2 - intercept_step * point.gradient[0])
        self._certificate = Certificate(gap if abs(intercept_step) < 0.5 else np.inf, 0)
        direction = np.zeros(objective.size)
        if gap > goal:
            self._first_gap = self._first_gap or gap
            # Solve loosely while the quadratic model is poor, and never far beyond what the goal needs.
            reduction = max(min(0.05, (gap / self._first_gap) ** 0.35), 0.1 * goal / gap)
            direction[1:] = self._solve(point, residual, means, reduction)
        direction[0] = intercept_step - means @ direction[1:]
        return Step(direction, -float(point.gradient @ direction) / 2, gap)

    def certify(self, point: Point) -> Certificate:
        return self._factorised.certify(point) if self._factorised else self._certificate

    def _solve(self, point: Point, right_side: Array, means: Array, reduction: float) -> Array:
        """Preconditioned conjugate gradients, until the squared residual has fallen by `reduction`."""
        ridge = self._objective.ridge[1:]
        dtype: type = np.float32 if self._rough else np.float64
        length = float(np.abs(right_side).max())
        if not length:
            return right_side
        scaling = (1 / (ridge + _DIAGONAL_SHARE * self._spread)).astype(dtype)
        ridge, means = ridge.astype(dtype), means.astype(dtype)
        residual: Array = (right_side / length).astype(dtype)
        with_intercept: Array = np.zeros(ridge.size + 1, dtype)
        search, solution, scratch = with_intercept[1:], np.zeros_like(residual), np.empty_like(residual)
        size = first_size = np.inf
        for count in range(_MAX_PRODUCTS):
            np.multiply(residual, scaling, out=scratch)
            size, earlier_size = float(residual @ scratch), size
            first_size = first_size if count else size
            if size <= reduction * first_size:
                break
            search *= size / earlier_size
            search += scratch
            with_intercept[0] = -(means @ search)
            product = self._objective.hessian_times(point.at, with_intercept)[1:]
            product += np.multiply(ridge, search, out=scratch)
            self._products += 1
            if (curvature := float(search @ product)) <= 0:
                break
            solution += np.multiply(search, size / curvature, out=scratch)
            residual -= np.multiply(product, size / curvature, out=scratch)
        return solution * np.float64(length)


def factorising_cost(objective: Objective) -> float:
    source = objective.source
    share = min(30 * objective.size / source.n_rows, 1) if cholesky.may_sample(source) else 1
    return share * source.gram_cost + cholesky.factor_cost(source)


def suits(objective: Objective) -> bool:
    """Whether every coefficient is penalised, and about a hundred products are quicker than a few factorisations."""
    source = objective.source
    if source.n_columns < 100 or not (objective.ridge[1:] > 0).all() or not objective.free[1:].all():
        return False
    return not cholesky.fits_in_memory(source) or factorising_cost(objective) > 60 * source.n_entries
