"""The weak prior, which chooses among coefficients that the likelihood cannot tell apart.

With N the directions that leave the remaining rows' scores alone, it minimises over t and z

    loss of the separated rows at (theta + N t)  +  |T (theta + N t) + U z|^2 / (2 * PRIOR_SD^2),

where T and U come from `Terms.effects`. Of several classes, each contest of two counts as a binomial row, and the
effects are measured from their mean over the classes.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from logitkit.arrays import EMPTY, Array
from logitkit.engine.families.base import Position, Sampling, new_key
from logitkit.engine.families.binomial import BINOMIAL
from logitkit.engine.matrix.base import Gram
from logitkit.engine.objective.layout import ParameterLayout
from logitkit.engine.objective.nonsmooth import NonsmoothPenalty
from logitkit.engine.objective.objective import Objective, Point
from logitkit.engine.objective.statistics import PRIOR_SD, column_statistics
from logitkit.engine.solvers.cholesky import Cholesky
from logitkit.engine.solvers.newton import settle
from logitkit.engine.source.block import Block
from logitkit.errors import ConvergenceError

from .dependence import unit_vectors
from .estimate import Estimate
from .terms import Terms

#: A coefficient past its bound is pulled back so many times harder than the prior pulls.
_STIFFNESS = 1e5


class Prior:
    def __init__(self, found: Estimate, terms: Terms, bounds: NonsmoothPenalty | None = None) -> None:
        whole, separation = found.whole, found.separation
        self._whole, self._separation, self._bounds = whole, separation, _with_floors(found, bounds)
        #: Without a reference class, shifting all of a column's coefficients takes them clear of a bound on one side.
        self._classes_may_shift = whole.n_outputs > 1 and bool(whole.free[:: whole.n_outputs].any())
        self._aliases = None
        directions = [separation.directions] if separation else []
        if dependence := found.dependence:
            # Which of a term's columns is dropped follows its coding, which the prior must not see.
            self._aliases = dependence.null_space.take(~dependence.is_whole_term).by_class(whole.n_outputs)
            directions.append(self._aliases.directions)
        self._directions = sparse.hstack(directions, "csc")
        self._units = column_statistics(whole).natural_unit * np.sqrt(terms.row_weight) / PRIOR_SD
        self._effects, self._shifts = _effects(whole, terms, self._units, self._directions)

    def finite(self, found: Estimate) -> Estimate:
        """The separated estimate, moved to where the prior puts it."""
        theta = self.best(found.result.theta)
        theta = self._aliases.removed_from(theta) if self._aliases else theta
        if bounds := self._bounds:
            if self._classes_may_shift:
                below, above = (
                    side.reshape(-1, self._whole.n_outputs) for side in (bounds.lower - theta, theta - bounds.upper)
                )
                theta += (below.max(axis=1, initial=0) - above.max(axis=1, initial=0)).repeat(self._whole.n_outputs)
            theta = np.clip(theta, bounds.lower, bounds.upper)
        return found.moved_to(theta)

    def best(self, theta: Array) -> Array:
        """The coefficients that the prior prefers, among those that give the remaining rows the same scores."""
        moves = self._effects @ self._directions
        root, shift, n_constraints = sparse.hstack([self._shifts, moves], "csr"), self._effects @ theta, 0
        basis = sparse.hstack([sparse.csc_array((theta.size, self._shifts.shape[1])), self._directions], "csr")
        if self._bounds and not self._classes_may_shift:
            constraints, limits = _constraints(self._bounds, self._units * _STIFFNESS)
            root, n_constraints = sparse.vstack([root, constraints @ basis], "csr"), limits.size
            shift = np.append(shift, constraints @ theta - limits)
        rows, kept = self._separated_rows(theta, np.diff(basis.indptr) > 0)
        posterior, order = _Posterior.of(self._whole, rows, basis[kept], root, shift, n_constraints)
        # The first step is the prior's alone, since the place that `theta` has along the directions is arbitrary.
        flat = replace(posterior, rows=None)
        change = Cholesky(flat).step(flat.evaluate(np.zeros(flat.size)), 0, True).direction
        point, earlier = posterior.evaluate(change), np.inf
        # A Hessian from beyond a bound is far too stiff inside it, so with bounds only a fresh one can end the search.
        while rows is not None and point.loss < earlier:
            earlier = point.loss * (1 - 1e-12) if n_constraints else 0
            point, last_step = settle(posterior, Cholesky(posterior), point, 1e-15 * point.loss, 500)
            if last_step is None:
                raise ConvergenceError("The separated columns were given no finite values. Add a penalty with alpha.")
            change = point.theta + last_step
        return theta + basis[:, order] @ change

    def _separated_rows(self, theta: Array, is_moved: Array) -> tuple[Objective | None, Array]:
        """Their objective in a change from `theta`, on the columns that move; and those columns' coefficients."""
        whole, separation = self._whole, self._separation
        columns = np.union1d(np.flatnonzero(is_moved) // whole.n_outputs, [0])
        kept = whole.layout.coefficients_of(columns)
        if separation is None:
            return None, kept
        around = partial(_around, theta=whole.layout.referenced(theta), kept=kept)
        source, layout = separation.rows.source.map(around), ParameterLayout(np.arange(kept.size), np.zeros(kept.size))
        rows = Objective.unpenalized(source, separation.rows.family, layout, separation.rows.class_weights)
        return replace(rows, is_independent=True), kept


def _around(block: Block, theta: Array, kept: Array) -> Block:
    rows = np.flatnonzero(block.row_weights)
    block = block.take(rows) if 2 * rows.size < block.labels.size else block
    offset = block.linear_predictor(theta)
    return replace(block.select(kept[1:] - 1) if kept.size < theta.size else block, offset=offset)


def _with_floors(found: Estimate, bounds: NonsmoothPenalty | None) -> NonsmoothPenalty | None:
    """The contests do not see an auxiliary parameter's domain, so one that runs stays above its null value."""
    whole, auxiliary = found.whole, 1 + np.arange(found.whole.layout.n_auxiliary)
    if not (found.separation and found.separation.infinite[auxiliary].any()):
        return bounds
    running = auxiliary[found.separation.infinite[auxiliary]]
    bounds = bounds or NonsmoothPenalty(np.zeros(whole.size), np.full(whole.size, -np.inf), np.full(whole.size, np.inf))
    lower = bounds.lower.copy()
    lower[running] = whole.family.null_parameters(whole.class_weights)[running]
    return bounds._replace(lower=lower)


def _effects(objective: Objective, terms: Terms, units: Array, directions: Any) -> tuple[Any, Any]:
    """T in the engine's coefficients and U, for just the effects that the directions reach."""
    positions, n_outputs = terms.positions(objective), objective.n_outputs
    by_position = np.empty(positions.size)
    by_position[positions] = units[::n_outputs]
    n_columns = positions.size - objective.layout.n_auxiliary
    effects, shifts = terms.effects(by_position[:n_columns] / by_position[0])
    effects = effects @ unit_vectors(positions, positions.size)[:n_columns] * by_position[0]
    if n_outputs > 1:
        centring = np.sqrt(2) * (np.eye(n_outputs) - 1 / n_outputs)
        effects, shifts = sparse.kron(effects, centring, "csr"), sparse.kron(shifts, centring[:, 1:], "csr")
    shifts, is_reached = sparse.csr_array(shifts), np.diff((abs(effects) @ abs(directions)).tocsr().indptr) > 0
    if shifts.nnz:
        links = sparse.block_array([[None, shifts], [shifts.T, None]])
        labels = connected_components(links, directed=False)[1]
        is_reached, is_used = np.split(np.isin(labels, labels[: is_reached.size][is_reached]), [is_reached.size])
        shifts = shifts[:, is_used]
    return sparse.csr_array(effects)[is_reached], shifts[is_reached]


def _constraints(bounds: NonsmoothPenalty, units: Array) -> tuple[Any, Array]:
    """A and b, where `A @ theta - b` is negative past a bound."""
    lower, upper = (np.flatnonzero(np.isfinite(side)) for side in (bounds.lower, bounds.upper))
    places, sizes = np.concatenate([lower, upper]), np.concatenate([units[lower], -units[upper]])
    limits = np.concatenate([bounds.lower[lower], bounds.upper[upper]])
    return sparse.diags_array(sizes) @ unit_vectors(places, units.size).T, sizes * limits


@dataclass(frozen=True)
class _Posterior(Objective):
    """The loss of `rows` at `basis @ theta`, plus `|root @ theta + shift|^2 / 2`, whose last terms are one-sided."""

    rows: Objective | None = None
    basis: Any = None
    root: Any = None
    shift: Array = field(default_factory=lambda: EMPTY)
    n_constraints: int = 0
    #: So many last coefficients have a diagonal block of the Hessian.
    n_diagonal: int = 0

    @classmethod
    def of(
        cls, whole: Objective, rows: Objective | None, basis: Any, root: Any, shift: Array, n_constraints: int
    ) -> tuple[_Posterior, Array]:
        """Also the order that it takes the basis in: a large factor's levels come last, to be eliminated first."""
        basis, root, size = basis.tocsc(), root.tocsc(), basis.shape[1]
        n_core = basis.shape[0] - rows.n_exclusive if rows else 0
        is_diagonal = (np.diff(basis.indptr) == 1) & (np.diff(basis[:n_core].indptr) == 0)
        both = sparse.vstack([basis, root], "csc")[:, is_diagonal] != 0
        is_diagonal[is_diagonal] = both.T @ (both.sum(axis=1) > 1) == 0
        is_diagonal[0] = False  # The core is never empty.
        order, zeros = np.argsort(is_diagonal, kind="stable"), np.zeros(size)
        own = ParameterLayout(order, zeros), np.array([whole.total_weight, 0]), whole.total_weight, zeros, zeros == 0
        shared = (rows or whole).source, BINOMIAL, *own, None, None, True
        return cls(*shared, rows, basis[:, order], root[:, order], shift, n_constraints, int(is_diagonal.sum())), order

    @property
    def n_exclusive(self) -> int:
        return self.n_diagonal

    def evaluate(self, theta: Array) -> Point:
        effects = (self.root @ theta + self.shift) * self._acting(theta)
        key, loss, gradient = new_key(), effects @ effects / 2 + 1e-300, self.root.T @ effects
        if self.rows:
            inner = self.rows.evaluate(self.basis @ theta)
            key, loss, gradient = inner.at.key, loss + inner.loss, gradient + self.basis.T @ inner.gradient
        return Point(Position(theta, key), float(loss), gradient)

    def hessian(self, at: Position, sampling: Sampling | None = None, float32: bool = False) -> Gram:
        n_core, root = self.size - self.n_diagonal, self._acting_root(at)
        lower, diagonal = (root.T @ root[:, :n_core]).toarray(), root.power(2).sum(axis=0)
        if self.rows:
            gram = self.rows.hessian(self._inner(at))
            lower += self.basis.T @ gram.times(self.basis[:, :n_core])
            diagonal += self.basis.power(2).T @ gram.diagonal
        diagonal[:n_core] = np.maximum(lower.diagonal(), 1e-15 * diagonal[:n_core])
        return Gram(lower, diagonal)

    def hessian_in_basis(self, at: Position, vectors: Array) -> tuple[Array, Array]:
        effects = self._acting_root(at) @ vectors
        products, inner = self.root.T @ effects, effects.T @ effects
        if self.rows:
            of_rows = self.rows.hessian_in_basis(self._inner(at), self.basis @ vectors)
            products, inner = products + self.basis.T @ of_rows[0], inner + of_rows[1]
        return products, inner

    def _inner(self, at: Position) -> Position:
        return Position(self.basis @ at.theta, at.key)

    def _acting(self, theta: Array) -> Array:
        is_constraint = np.arange(self.shift.size) >= self.shift.size - self.n_constraints
        return ~is_constraint | (self.root @ theta + self.shift < 0) if self.n_constraints else ~is_constraint

    def _acting_root(self, at: Position) -> Any:
        return (
            (sparse.diags_array(self._acting(at.theta) * 1.0) @ self.root).tocsc() if self.n_constraints else self.root
        )
