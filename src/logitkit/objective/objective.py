"""Value, gradient and curvature at given coefficients."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import NamedTuple, Self

import numpy as np

from ..arrays import Array
from ..source.base import Source
from ..source.block import Block
from . import block_terms
from .block_terms import Position, Sampling
from .inverse import Gram

_SERIAL_NUMBERS = count()


class Point(NamedTuple):
    """The objective's value and gradient at a position."""

    at: Position
    loss: float
    gradient: Array

    @property
    def theta(self) -> Array:
        return self.at.theta


class Certificate(NamedTuple):
    """A proof of how near the optimum a point is. It holds if `move` is under a half."""

    gap: float
    move: float


def position(theta: Array) -> Position:
    return Position(theta, (os.getpid(), next(_SERIAL_NUMBERS)))


@dataclass(frozen=True)
class Objective:
    """The summed log loss plus `sum(ridge * theta**2) / 2`. Coefficients that are not `free` keep their values."""

    source: Source
    #: The engine's column j is the user's column `order[j]`, less `center[j]`. Both count the intercept as column 0.
    order: Array
    center: Array
    #: The summed weights of all rows, and of the events.
    total_weight: float
    event_weight: float
    ridge: Array
    free: Array
    #: Set where the Hessian will be sampled, so that the first pass can measure the rows' lengths on its way.
    norm_scale: Array | None = None

    @property
    def size(self) -> int:
        return self.order.size

    def fixing(self, positions: Array) -> Self:
        free = self.free.copy()
        free[positions] = False
        return replace(self, free=free)

    def without_offset(self) -> Self:
        return replace(self, source=self.source.map(lambda block: replace(block, offset=None)))

    def reweighted(self, weights_of: Callable[[Block], Array]) -> Self:
        """The objective on the same rows with other weights."""
        source = self.source.map(lambda block: replace(block, weights=weights_of(block)))
        total, events = source.sum(lambda block: np.array([block.row_weights.sum(), block.row_weights @ block.labels]))
        return replace(self, source=source, total_weight=float(total), event_weight=float(events))

    def null_start(self) -> Array:
        """The best intercept on its own, were there no offset."""
        theta = np.zeros(self.size)
        others = self.total_weight - self.event_weight
        if self.free[0] and self.event_weight > 0 and others > 0:
            theta[0] = np.log(self.event_weight / others)
        return theta

    def in_user_order(self, values: Array) -> Array:
        result = np.empty_like(values)
        result[self.order] = values
        return result

    def uncentered(self, theta: Array) -> Array:
        """Coefficients of the user's own columns, in the user's order. `theta` may hold several as columns."""
        coef = self.in_user_order(theta)
        coef[0] -= self.center @ theta
        return coef

    def centered(self, coef: Array) -> Array:
        """The inverse of `uncentered`."""
        theta = coef[self.order]
        theta[0] += self.center @ theta
        return theta

    def evaluate(self, theta: Array) -> Point:
        at = position(theta)
        sums = self.source.sum(partial(block_terms.loss_and_gradient, at=at, norm_scale=self.norm_scale))
        shrinkage = self.ridge * theta
        loss = float(sums[0] + shrinkage @ theta / 2) + 1e-300  # Never zero, so that gaps can be relative to it.
        return Point(at, loss, (sums[1:] + shrinkage) * self.free)

    def loss(self, theta: Array) -> float:
        """The value alone."""
        return float(self.source.sum(partial(block_terms.loss, theta=theta))[0] + self.ridge @ theta**2 / 2)

    def hessian(self, at: Position, sampling: Sampling | None = None, rough: bool = False) -> Gram:
        shape = self.size, self.size - self.source.n_exclusive + 1
        add = partial(block_terms.add_hessian, at=at, sampling=sampling, rough=rough)
        total = self.source.accumulate(add, partial(np.zeros, shape))
        return Gram(total[:, :-1], total[:, -1] + self.ridge)

    def hessian_edges(self, at: Position) -> tuple[Array, Array]:
        """The first row and the diagonal of the Hessian, without the penalty."""
        first_row, diagonal = self.source.sum(lambda block: block.moments(block_terms.curvature(block, at)))
        return first_row, diagonal

    def hessian_times(self, at: Position, vector: Array) -> Array:
        """The Hessian, without the penalty, times a vector; in single precision if the vector is."""
        return self.source.sum(partial(block_terms.hessian_times, at=at, vector=vector))

    def hessian_in_basis(self, at: Position, vectors: Array) -> tuple[Array, Array]:
        """H V and V'H V."""
        stacked = self.source.sum(partial(block_terms.hessian_in_basis, at=at, vectors=vectors))
        shrinkage = self.ridge[:, None] * vectors
        return stacked[: self.size] + shrinkage, stacked[self.size :] + vectors.T @ shrinkage

    def certify(self, at: Position, hessian_at: Position, sampling: Sampling | None, step: Array) -> Certificate:
        """Bound the distance from the minimum, given the Newton `step` at `at` under a sampled or older Hessian.

        The linearised residuals after that step cancel the gradient of all rows exactly. If none changes by as much
        as its row's curvature, they keep their signs, so they are a dual solution: the minimum exists, and the
        duality gap bounds the distance to it.
        """
        terms = partial(block_terms.dual_terms, at=at, hessian_at=hessian_at, sampling=sampling, step=step)
        sums, moves = zip(*self.source.collect(terms))
        move = max(moves)
        gap = (sum(sums) / (1 - move) + self.ridge @ step**2) / 2 if move < 0.5 else np.inf
        return Certificate(gap, move)
