"""Limited-memory BFGS: corrections to an approximate Hessian from the gradients seen since it was taken."""

from collections.abc import Callable

from logitkit.arrays import Array
from logitkit.engine.objective.objective import Point


class Bfgs:
    def __init__(self, memory: int = 20) -> None:
        self._memory = memory
        self._updates: list[tuple[Array, Array, float]] = []

    def remember(self, earlier: Point, point: Point) -> None:
        moved, change = point.theta - earlier.theta, point.gradient - earlier.gradient
        if not (curvature := float(moved @ change)) > 0:
            return
        update = moved, change, curvature
        # Making the move conjugate to the one before gives the effect of an exact line search. But of a move along
        # the same line, that would leave only noise.
        for earlier_move, earlier_change, earlier_curvature in self._updates[-1:]:
            share = float(earlier_change @ moved) / earlier_curvature
            moved, change = moved - share * earlier_move, change - share * earlier_change
            if (conjugate_curvature := float(moved @ change)) > curvature / 2:
                update = moved, change, conjugate_curvature
        self._updates = [*self._updates[1 - self._memory :], update]

    def solve(self, gradient: Array, solve_approximately: Callable[[Array], Array]) -> Array:
        """The corrected inverse times the gradient, by the two-loop recursion."""
        vector, shares = gradient, []
        for moved, change, curvature in reversed(self._updates):
            shares.append(float(moved @ vector) / curvature)
            vector = vector - shares[-1] * change
        vector = solve_approximately(vector)
        for _, change, curvature in self._updates[-1:]:
            vector *= curvature / max(float(change @ solve_approximately(change)), 1e-3 * curvature)
        for (moved, change, curvature), share in zip(self._updates, reversed(shares)):
            vector += (share - float(change @ vector) / curvature) * moved
        return vector
