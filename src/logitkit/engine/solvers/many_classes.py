"""Long steps for many classes under a ridge, on columns few enough to have a Gram matrix.

A step runs L-BFGS on the change in the loss from an exact point. That change keeps its digits in single precision,
which is over twice as quick. The first preconditioner takes the Hessian for the Kronecker product of the columns' Gram
matrix and the classes' mean curvatures. Once the probabilities are concentrated that is poor, and each class's own
block X' diag(p (1 - p)) X takes over, from a few rows for each column.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import eigh, lapack

from logitkit.arrays import Array
from logitkit.engine.families.base import Position, position
from logitkit.engine.kernels.sampling import choose_rows
from logitkit.engine.objective.objective import Objective, Point
from logitkit.engine.source.block import Block

from .bfgs import Bfgs

#: A step ends once its own steps promise this share of its first, since rounding errors then show.
_REACH = 1e-8
_MOST_PASSES = 100
_ROWS_PER_COLUMN = 3
#: The classes' blocks may take this many numbers (400 MB).
_MOST_BLOCK_CELLS = 10**8


def suits(objective: Objective) -> bool:
    source, free = objective.source, objective.free.reshape(-1, objective.n_outputs)
    if objective.n_outputs == 1 or (free != free[:, :1]).any():
        return False
    return source.gram_cost + source.n_columns**3 / 3 < 20 * objective.pass_cost


class ManyClasses:
    def __init__(self, objective: Objective) -> None:
        self._objective, single = objective, objective.on_columns()
        self._free, self._typical = single.free, objective.total_weight / objective.n_outputs
        gram, used = single.hessian(position(np.zeros(single.size)), None, True), np.ix_(single.free, single.free)
        both = (gram.whole() - np.diag(single.ridge))[used] * (4 / objective.n_outputs)
        self._scale = (both.diagonal() + single.ridge[single.free] + 1e-300) ** -0.5
        # In this basis both the data's curvature and the penalty's are diagonal, and their shares add up to 1.
        penalty = np.diag(single.ridge[single.free] * self._scale**2).astype(np.float32)
        self._penalty_shares, self._basis = eigh(penalty, _with_unit_diagonal(both, self._scale), check_finite=False)
        self._corrections, self._are_blocks_due = Bfgs(memory=12), False
        #: Their inverses, scaled to a unit diagonal, and that scale.
        self._blocks: tuple[Array, Array] | None = None
        size, n_classes = single.size, objective.n_outputs
        is_possible = objective.source.whole and objective.source.is_large and n_classes * size**2 <= _MOST_BLOCK_CELLS
        #: In passes: what the blocks cost, and what has been spent since they were last taken.
        self._block_cost = n_classes * size**2 * (100 + size / 10) / objective.pass_cost if is_possible else np.inf
        self._spent = self.n_passes = 0

    def step(self, point: Point, class_curvature: Array, dtype: type, is_enough: Callable[[Array], bool]) -> Array:
        """The way to a point whose gradient `is_enough`, or as far as rounding or the preconditioner allows."""
        objective, promised = self._objective, list[float]()
        if self._are_blocks_due:
            self._take_blocks(point)
        here = Point(Position(np.zeros(objective.size), None), 0.0, point.gradient)
        while len(promised) < _MOST_PASSES and not is_enough(here.gradient):
            solve = partial(self._by_kronecker, class_curvature) if self._blocks is None else self._by_blocks
            direction = -self._corrections.solve(here.gradient, partial(self._projected, solve))
            promised.append(-float(here.gradient @ direction) / 2)
            self._are_blocks_due = self._do_blocks_pay(promised, point.loss + here.loss)
            if self._are_blocks_due or not promised[-1] > _REACH * promised[0]:
                break
            if not (found := self._line_search(point, here, direction, dtype)):
                break
            self._corrections.remember(here, found[0])
            here, class_curvature = found
        return here.theta

    def _line_search(self, point: Point, here: Point, direction: Array, dtype: type) -> tuple[Point, Array] | None:
        slope = float(here.gradient @ direction)
        for length in 0.25 ** np.arange(8):
            move = here.theta + length * direction
            loss, gradient, class_curvature = self._objective.change_from(point, move.astype(dtype))
            self._spent, self.n_passes = self._spent + 1, self.n_passes + 1
            if not np.isfinite(loss + gradient.sum()) and here.theta.any():  # It is too far from the exact point.
                break
            looks_lower = gradient @ direction < -0.8 * slope and loss - here.loss < 1e-6 * point.loss
            if looks_lower or loss - here.loss < min(1e-4 * length * slope, -1e-6 * point.loss):
                return Point(Position(move, None), loss, gradient), class_curvature
        return None

    def _do_blocks_pay(self, promised: list[float], loss: float) -> bool:
        """Whether they would save more than they cost, if they halve the passes that the present rate leaves."""
        if len(promised) < 6 or self._spent < self._block_cost / 3 or max(promised[-2:]) > 0.005 * loss:
            return False
        rate = np.log(min(promised[-1] / promised[-5], 0.9)) / 4
        to_go = np.log(1e-13 * loss / max(promised[-1], 1e-300)) / rate
        return bool(to_go > (1.5 if self._blocks is None else 4) * (self._block_cost + 5))

    def _projected(self, solve: Callable[[Array], Array], vector: Array) -> Array:
        """No step moves a column's coefficients together."""
        result = np.zeros((self._free.size, self._objective.n_outputs))
        result[self._free] = solve(vector.reshape(result.shape)[self._free])
        return (result - result.mean(axis=1, keepdims=True)).ravel()

    def _by_kronecker(self, class_curvature: Array, by_column: Array) -> Array:
        shares = self._penalty_shares.clip(0, 1)[:, None]
        scaling = 1 / ((1 - shares) * class_curvature / self._typical + shares + 1e-7)
        vectors, unit = _in_float32(by_column * self._scale[:, None])
        return self._basis @ (self._basis.T @ vectors * scaling.astype(np.float32)) * (self._scale[:, None] * unit)

    def _by_blocks(self, by_column: Array) -> Array:
        assert self._blocks is not None
        (inverses, scale), workers = self._blocks, self._objective.source.workers
        vectors, unit = _in_float32((by_column.T * scale)[..., None])
        runs = [np.s_[own[0] : own[-1] + 1] for own in workers.shares(range(len(scale)))]
        return (np.concatenate(workers.map(lambda own: inverses[own] @ vectors[own], runs))[..., 0] * scale * unit).T

    def _take_blocks(self, point: Point) -> None:
        objective, size = self._objective, int(self._free.sum())
        curvature = objective.source.collect(lambda block: objective.family.own_curvature(block, point.at).T.copy())
        rows, ridge = objective.source.all_rows(), objective.ridge[:: objective.n_outputs]
        inverses, scale = self._blocks or (
            np.empty((objective.n_outputs, size, size), np.float32),
            np.empty((objective.n_outputs, size)),
        )

        def invert(index: int) -> None:
            tile = _weighted_sample(rows, np.concatenate([own[index] for own in curvature]), index, self._free)
            tile *= self._scale.astype(np.float32)  # The squares then stay within single precision's range.
            block = tile.T @ tile
            scale[index] = (block.diagonal() / self._scale**2 + ridge[self._free] + 1e-300) ** -0.5
            unit = _with_unit_diagonal(block, (scale[index] / self._scale).astype(np.float32))
            factor, failed = lapack.spotrf(unit.T, overwrite_a=True)
            root = np.eye(size, dtype=np.float32) if failed else lapack.strtri(factor, overwrite_c=True)[0]
            np.matmul(root, root.T, out=inverses[index])

        objective.source.workers.map(invert, range(objective.n_outputs))
        self._blocks, self._corrections, self._spent = (inverses, scale), Bfgs(memory=12), 0


def _weighted_sample(rows: Block, weights: Array, seed: int, columns: Array) -> Array:
    """Rows of [1, X] whose Gram matrix stands for that under these weights. Their chances follow their weights."""
    rate = _ROWS_PER_COLUMN * columns.size / (weights.sum() + 1e-300)
    chosen, inflated = choose_rows(weights, weights, rate, 0.0, 0.0, seed << 40)
    tile = np.ones((chosen.size, columns.size), np.float32)
    for own, part in rows.matrix.taken_in_parts(chosen):
        tile[own, 1:] = part.as_array()
    tile *= np.sqrt(inflated).astype(np.float32)[:, None]
    return tile if columns.all() else tile[:, columns]


def _with_unit_diagonal(matrix: Array, scale: Array) -> Array:
    """In single precision, whose errors the diagonal outweighs. It overwrites the matrix."""
    matrix *= scale
    matrix *= scale[:, None]
    np.fill_diagonal(matrix, 1 + 1e-7 * len(matrix))
    return matrix.astype(np.float32, copy=False)


def _in_float32(values: Array) -> tuple[Array, float]:
    """The values as multiples of a unit that keeps them in range."""
    unit = float(np.abs(values).max()) + 1e-300
    return (values / unit).astype(np.float32), unit
