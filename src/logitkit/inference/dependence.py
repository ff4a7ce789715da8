"""Exact linear dependence among the columns."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, hstack

from ..arrays import Array
from ..objective.objective import Objective, position
from ..solvers.cholesky import exact_inverse

#: A column whose share of a dependence is smaller than this is rounding error, not part of it.
_NEGLIGIBLE = 1e-9


class Dependence(NamedTuple):
    """The directions that change no score: one for each `dropped` coefficient, 1 there and 0 at the other dropped."""

    dropped: Array
    directions: csc_array
    #: The length of each column, or 0 where it is zero in all rows that count.
    lengths: Array

    def removed_from(self, theta: Array) -> Array:
        """The coefficients with the same scores that are zero at the dropped columns."""
        return theta - self.directions @ theta[self.dropped]

    def copies(self, center: Array, n_intercepts: int) -> dict[int, int]:
        """For each dropped column that repeats a kept one, the kept one."""
        originals = {}
        for index in np.flatnonzero(np.diff(self.directions.indptr) == 2):
            entries = slice(*self.directions.indptr[index : index + 2])
            copy, members = int(self.dropped[index]), self.directions.indices[entries]
            original = int(members.sum()) - copy
            cancel = abs(self.directions.data[entries].sum()) < _NEGLIGIBLE
            if original >= n_intercepts and cancel and center[original] == center[copy]:
                originals[copy] = original
        return originals


def find_dependence(objective: Objective) -> Dependence:
    """Find the dependence among the free columns, dropping from each the one that the user gave last."""
    at = position(np.zeros(objective.size))
    unshifted = replace(objective.without_offset(), is_independent=False)
    inverse = exact_inverse(unshifted, at)
    lengths = np.sqrt(unshifted.hessian_edges(at)[1])
    left_out = inverse.left_out(objective.free)
    empty, dependent = left_out[lengths[left_out] == 0], left_out[lengths[left_out] > 0]

    vectors = np.zeros((objective.size, dependent.size))
    vectors[dependent, np.arange(dependent.size)] = 1
    if dependent.size:
        for _ in range(3):  # Regress each on the kept columns, then refine the answer from the rows.
            vectors -= inverse.solve(unshifted.hessian_in_basis(at, vectors)[0])
        vectors, dependent = _echelon(vectors, lengths, np.argsort(-objective.order))
    units = csc_array((np.ones(empty.size), empty, np.arange(empty.size + 1)), shape=(objective.size, empty.size))
    return Dependence(np.concatenate([dependent, empty]), hstack([csc_array(vectors), units], format="csc"), lengths)


def _echelon(vectors: Array, lengths: Array, latest_first: Array) -> tuple[Array, Array]:
    """Recombine the vectors so that each has a 1 at its latest column, where the others have 0."""
    scaled = (vectors * lengths[:, None]).T.copy()
    scaled /= np.abs(scaled).max(axis=1, keepdims=True)
    scaled[np.abs(scaled) < _NEGLIGIBLE] = 0
    pivots = np.full(len(scaled), -1)
    for column in latest_first[scaled[:, latest_first].any(axis=0)]:
        sizes = np.abs(scaled[:, column]) * (pivots < 0)
        chosen = int(sizes.argmax())
        if not sizes[chosen]:
            continue
        pivots[chosen] = column
        others = np.setdiff1d(np.flatnonzero(scaled[:, column]), [chosen])
        changed = scaled[others] - np.outer(scaled[others, column] / scaled[chosen, column], scaled[chosen])
        changed /= np.abs(changed).max(axis=1, keepdims=True)
        scaled[others] = np.where(np.abs(changed) < _NEGLIGIBLE, 0, changed)
    scaled /= np.where(lengths > 0, lengths, 1)
    return scaled.T / scaled[np.arange(len(scaled)), pivots], pivots
