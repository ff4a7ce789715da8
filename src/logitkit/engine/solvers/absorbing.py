"""Newton steps with absorbed factors.

The largest factor's block of the Hessian is diagonal, so it is eliminated exactly. Conjugate gradients solve for the
shared coefficients Z with the Schur complement

    S = Z'WZ - Z'WD (D'WD)^-1 D'WZ,

where D holds that factor's dummies. A product with S is one pass. A factor's own block of S is the Laplacian of a
graph, whose links are the members of the largest factor that move between its levels. Where many move, the diagonal is
a good preconditioner. Where few do, and only nearby, it is not; but then the block is sparse, and has factors.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from logitkit.arrays import EMPTY, Array
from logitkit.engine.objective.absorbed import AbsorbedObjective
from logitkit.engine.objective.objective import Certificate, Point
from logitkit.engine.source.panel import Panel
from logitkit.errors import ConvergenceError

from .newton import Step

#: After so many products in one solve, a better preconditioner is due.
PATIENCE = 6
_MOST_PRODUCTS = 20_000
#: A factor with fewer levels costs few products anyway.
_MANY_LEVELS = 30
_FEW_ROWS = 100_000
#: For each row.
_MOST_LINKS = 12


class Reduced:
    """S under some weights for the rows. It keeps its preconditioner when they change."""

    def __init__(self, panel: Panel, ridge: Array | None = None, earlier: Reduced | None = None) -> None:
        """It begins with the preconditioner of an `earlier` one, whose rows include ours."""
        self.panel, self._ridge = panel, np.zeros(panel.n_shared) if ridge is None else ridge[: panel.n_shared]
        self._gram: Array | None = earlier._gram if earlier else None
        #: By a factor's first coefficient, a solver for its block; and whether they are for the present weights.
        self._blocks: dict[int, Callable[[Array], Array]] = dict(earlier._blocks) if earlier else {}
        self._is_fresh = False

    def under(self, weights: Array, totals: Array | None = None) -> Reduced:
        panel, totals = self.panel, self.panel.totals(weights) if totals is None else totals
        self.weights, self.totals, self._is_fresh = weights, totals, False
        self._reciprocals = np.divide(1, totals, out=np.zeros(panel.size), where=totals > 1e-290)
        self._total = float(totals[panel.n_shared :].sum()) + 1e-300
        if self._gram is None:
            self._gram = panel.gram(weights) / self._total
        return self

    @property
    def lengths(self) -> Array:
        """About each column's weighted sum of squares, before any factor is absorbed."""
        assert self._gram is not None
        return self._gram.diagonal() * self._total

    def times(self, vector: Array, shift: Array = EMPTY) -> tuple[Array, Array]:
        """S times the shared coefficients, and how the largest factor's levels follow them."""
        product, means = self.panel.reduced_product(self.weights, self._reciprocals[vector.size :], vector, shift)
        return product + self._ridge * vector, -means

    def solve(self, gradient: Array, free: Array, is_enough: Callable[[float, float], bool]) -> Array:
        """The Newton step. `is_enough` is given twice the decrease that seems left, and twice that so far."""
        count = self.panel.n_shared
        product, own = self.times(np.zeros(count), gradient[count:])
        first = -float(own @ gradient[count:])
        step = np.append(np.zeros(count), own)
        self._descend(step, -gradient[:count] - product, free, lambda left, gain: is_enough(left, first + gain))
        return step

    def flattened(
        self, vector: Array, free: Array, tolerance: float = 0.0, least: float = 1e-21
    ) -> tuple[Array, Array]:
        """The vector with its free coefficients set to move the rows least, and S times that.

        What could still be gained is under `tolerance` times the moves' squares, or `least` times those at the start.
        """
        count, result = self.panel.n_shared, vector.copy()
        product, own = self.times(vector[:count])
        np.copyto(result[count:], own, where=self._reciprocals[count:] > 0)
        energy, residual, floor = float(product @ vector[:count]), -product, least * self._squares(vector[:count])
        self._descend(result, residual, free, lambda left, gain: left <= tolerance * max(energy - gain, 0) + floor)
        return result, -residual

    def _squares(self, vector: Array) -> float:
        """About the moves' weighted squares, were nothing to cancel."""
        count = self.panel.n_columns
        return float(self.lengths @ vector[:count] ** 2 + self.totals[count : vector.size] @ vector[count:] ** 2)

    def _descend(
        self, solution: Array, residual: Array, free: Array, is_enough: Callable[[float, float], bool]
    ) -> None:
        """Preconditioned conjugate gradients, in place."""
        count, precondition = residual.size, self._preconditioner(free[: residual.size])
        search, size, gain = np.zeros(count), np.inf, 0.0
        patience = PATIENCE * (2 if self._blocks else 1)
        for n_products in range(_MOST_PRODUCTS):
            if n_products >= patience and not self._is_fresh:
                # A block is formed once the products so far have cost about as much as that will.
                if self._improve(min(n_products / 3, _MOST_LINKS) * max(self.panel.n_rows, _FEW_ROWS)):
                    precondition, size = self._preconditioner(free[:count]), np.inf
                self._is_fresh |= n_products >= 3 * _MOST_LINKS
                patience = 3 * _MOST_LINKS
            scaled = precondition(residual)
            size, earlier = float(residual @ scaled), size
            if not size > 0 or is_enough(size, gain) or n_products > 50 + 10 * count:  # Then only rounding is left.
                return
            search = scaled + size / earlier * search
            product, own = self.times(search)
            if not (bend := float(search @ product)) > 1e-14 * self._squares(search):
                return
            solution[:count] += size / bend * search
            solution[count:] += size / bend * own
            residual -= size / bend * product
            gain += size / bend * size
        raise ConvergenceError("The absorbed factors are linked too weakly to solve. Absorb fewer, or merge levels.")

    def _preconditioner(self, free: Array) -> Callable[[Array], Array]:
        assert self._gram is not None
        n_columns = self.panel.n_columns
        free = free & ((self._reciprocals[: free.size] > 0) | (np.arange(free.size) < n_columns))
        gram = self._gram * self._total + np.diag(self._ridge[:n_columns])
        scale = np.divide(
            free[:n_columns], np.sqrt(gram.diagonal()), out=np.zeros(n_columns), where=gram.diagonal() > 1e-280
        )
        scales = np.outer(scale, scale)
        inverse = np.linalg.pinv(gram * scales, 1e-13, hermitian=True) * scales

        def precondition(residual: Array) -> Array:
            result = residual * self._reciprocals[: residual.size]
            result[:n_columns] = inverse @ residual[:n_columns]
            for start, stop in pairwise(self.panel.edges[:-1]):
                if start in self._blocks:
                    result[start:stop] = self._blocks[start](residual[start:stop] * free[start:stop])
            return np.asarray(result * free)

        return precondition

    def _improve(self, most_links: float) -> bool:
        """Renew the preconditioner, and say whether any of it changed."""
        panel, self._is_fresh = self.panel, True
        # On the first occasion, it is nearly always a factor's fault.
        if has_changed := bool(self._blocks or panel.n_rows < _FEW_ROWS):
            self._gram = panel.gram(self.weights) / self._total
        for codes, (start, stop) in zip(panel.codes, pairwise(panel.edges[:-1])):
            if stop - start <= _MANY_LEVELS:
                continue
            if self._n_links(codes) > most_links:
                self._is_fresh = False
            else:
                self._blocks[start], has_changed = (
                    _solver(self._laplacian(codes, start, stop), 2e3 * panel.n_rows),
                    True,
                )
        return has_changed

    def _n_links(self, codes: Array) -> float:
        """About the sum, over the largest factor's members, of the squared number of levels that each moves among."""
        starts = self.panel.starts
        # Members are drawn by their rows, so that no large one is missed.
        rows = np.arange(0, starts[-1], step := max(1, starts[-1] // 300))
        members, draws = np.unique(np.searchsorted(starts, rows, "right") - 1, return_counts=True)
        n_levels = np.array([np.unique(codes[starts[own] : starts[own + 1]]).size for own in members])
        return float(step * (draws / (starts[members + 1] - starts[members])) @ (n_levels**2 * (n_levels > 1)))

    def _laplacian(self, codes: Array, start: int, stop: int) -> Any:
        """A factor's block of S."""
        from scipy import sparse

        panel, starts = self.panel, self.panel.starts
        # Those who stay add nothing.
        movers = np.flatnonzero(np.minimum.reduceat(codes, starts[:-1]) < np.maximum.reduceat(codes, starts[:-1]))
        entries = self.weights, codes.view(np.int32), starts.astype(np.int32)
        cells = sparse.csr_array(entries, (starts.size - 1, stop))[movers]
        cells.sum_duplicates()
        cells = cells[:, start:]
        links = cells.T @ (sparse.diags_array(self._reciprocals[panel.n_shared + movers]) @ cells)
        links = links - sparse.diags_array(links.diagonal())
        return sparse.csr_array(sparse.diags_array(links.sum(axis=1)) - links)


def _solver(laplacian: Any, most_work: float) -> Callable[[Array], Array]:
    """By its factors if its levels can be put in a narrow band, and otherwise by its diagonal."""
    from scipy import sparse
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    diagonal = laplacian.diagonal()
    scale = np.divide(1, np.sqrt(diagonal), out=np.zeros(diagonal.size), where=diagonal > 1e-290)
    # Each connected group can shift as a whole, so without the last term it would be singular.
    scaled = sparse.diags_array(scale) @ laplacian @ sparse.diags_array(scale) + sparse.diags_array(1e-9 + (scale == 0))
    places = np.argsort(reverse_cuthill_mckee(scaled := sparse.csr_array(scaled), symmetric_mode=True))
    if (
        np.square(places - np.minimum.reduceat(places[scaled.indices], scaled.indptr[:-1]), dtype=float).sum()
        > most_work
    ):
        return lambda residual: residual * scale**2
    from scipy.sparse.linalg import splu

    factors = splu(scaled.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    return lambda residual: factors.solve(residual * scale) * scale


class Absorbing:
    """The `Quadratic`. Dependent columns and disconnected levels leave S singular, which conjugate gradients bear."""

    exact = well_conditioned = True
    singular = False

    def __init__(self, objective: AbsorbedObjective, earlier: Reduced | None = None) -> None:
        self._objective, self.reduced = objective, Reduced(objective.panel, objective.ridge, earlier)

    def step(self, point: Point, goal: float, refresh: bool) -> Step:
        least = 1e-3 if self._objective.panel.n_rows > _FEW_ROWS else 1e-8  # On few rows, more products cost nothing.

        def is_enough(left: float, gain: float) -> bool:
            """Solve loosely while the quadratic model is poor."""
            return left <= max(min(0.003, gain / point.loss) * gain, least * goal)

        system = self.reduced.under(*self._objective.curvature(point))
        direction = system.solve(point.gradient, self._objective.free, is_enough)
        decrease = max(-float(point.gradient @ direction) / 2, 0)
        self._step = Step(direction, decrease, decrease)
        return self._step

    def certify(self, point: Point) -> Certificate:
        """As `Objective.certify`, for a step under the exact Hessian."""
        objective, (direction, decrease, _) = self._objective, self._step
        panel, sizes = objective.panel, np.abs(direction)
        move = panel.spreads @ sizes[: panel.n_columns] + np.maximum.reduceat(sizes, panel.edges[:-1]).sum()
        if move > 0.25:  # Only then is the bound worth a pass.
            move = np.abs(panel.times(direction)).max(where=objective.weights > 0, initial=0)
        return Certificate(decrease / (1 - move) if move < 0.5 else np.inf, float(move))
