"""Exact linear dependence among the columns."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, eye_array, hstack, kron

from logitkit.arrays import Array
from logitkit.engine.families.base import position
from logitkit.engine.objective.objective import Objective
from logitkit.engine.objective.outliers import without_swamping
from logitkit.engine.objective.statistics import root_mean_squares
from logitkit.engine.solvers.cholesky import exact_inverse

from .terms import Terms

#: A column whose share of a dependence is smaller than this is rounding error, not part of it.
_NEGLIGIBLE = 1e-9


class NullSpace(NamedTuple):
    """The directions that change no score: one for each `dropped` coefficient, 1 there and 0 at the other dropped."""

    dropped: Array
    directions: csc_array

    def removed_from(self, theta: Array) -> Array:
        """The coefficients with the same scores that are zero at the dropped columns."""
        return theta - self.directions @ theta[self.dropped]

    def take(self, chosen: Array) -> NullSpace:
        return NullSpace(self.dropped[chosen], self.directions[:, chosen])

    def among(self, positions: Array, size: int) -> NullSpace:
        """As seen in a larger objective, where these coefficients have the given positions."""
        return NullSpace(positions[self.dropped], csc_array(unit_vectors(positions, size) @ self.directions))

    def by_class(self, n_outputs: int) -> NullSpace:
        """From directions by column, those of each class but the reference."""
        if n_outputs == 1:
            return self
        dropped = (self.dropped[:, None] * n_outputs + np.arange(1, n_outputs)).ravel()
        return NullSpace(dropped, csc_array(kron(self.directions, eye_array(n_outputs, n_outputs - 1, k=-1), "csc")))


class Dependence(NamedTuple):
    """By the engine's columns, with the intercept at 0, and not by class."""

    null_space: NullSpace
    #: For each dropped column that repeats a kept one, the kept one.
    copies: dict[int, int]
    #: For each dropped column, whether its whole term is dropped.
    is_whole_term: Array

    @property
    def redundant(self) -> list[int]:
        return [column for column in self.null_space.dropped.tolist() if column not in self.copies]

    @property
    def groups(self) -> list[list[int]]:
        """The sets of identical columns, each with the kept one first."""
        members: dict[int, list[int]] = {}
        for copy, original in self.copies.items():
            members.setdefault(original, [original]).append(copy)
        return list(members.values())

    def among(self, columns: Array, count: int) -> Dependence:
        copies = {int(columns[copy]): int(columns[original]) for copy, original in self.copies.items()}
        return Dependence(self.null_space.among(columns, count), copies, self.is_whole_term)


def unit_vectors(positions: Array, size: int) -> csc_array:
    return csc_array((np.ones(positions.size), positions, np.arange(positions.size + 1)), (size, positions.size))


def find_dependence(objective: Objective, terms: Terms) -> Dependence:
    """Of each dependence the column that the user gave last is dropped, unless a factor absorbs a whole term."""
    single = without_swamping(objective.on_columns())
    vectors, empty, lengths = _null_vectors(single)
    positions, latest_first = terms.positions(single), np.argsort(-single.layout.order)
    term_of, absorbed = terms.term_of(positions), np.zeros(single.size, bool)
    for factor in terms.factors() if vectors.size else ():
        is_own = np.isin(positions, factor)
        if not absorbed[is_own].any() and vectors[is_own].any():
            in_span = np.append(_within_span(vectors, lengths, is_own, latest_first), empty)
            absorbed |= _fill_whole_terms(in_span, term_of) & ~is_own
    order = latest_first[np.argsort(~absorbed[latest_first], kind="stable")]
    null_space = _with_empty(echelon(vectors, lengths, order), empty)
    is_whole_term = _fill_whole_terms(null_space.dropped, term_of)[null_space.dropped]
    return Dependence(null_space, _copies(null_space, single), is_whole_term)


def find_null_space(objective: Objective) -> NullSpace:
    """Among the free coefficients, on the rows that have weight."""
    vectors, empty, lengths = _null_vectors(without_swamping(objective))
    return _with_empty(echelon(vectors, lengths, np.argsort(-objective.layout.order)), empty)


def _null_vectors(objective: Objective) -> tuple[Array, Array, Array]:
    """A basis of the dependence among the columns that have length, the columns that have none, and the lengths."""
    at = position(np.zeros(objective.size))
    unshifted = replace(objective.without_offset(), is_independent=False)
    inverse = exact_inverse(unshifted, at)
    lengths = np.sqrt(unshifted.hessian_edges(at)[1])
    left_out = inverse.left_out(objective.free)
    empty, dependent = left_out[lengths[left_out] == 0], left_out[lengths[left_out] > 0]
    vectors = unit_vectors(dependent, objective.size).toarray()
    for _ in range(3 if dependent.size else 0):  # Regress each on the kept columns, then refine from the rows.
        vectors -= inverse.solve(unshifted.hessian_in_basis(at, vectors)[0])
    return vectors, empty, lengths


def _with_empty(found: NullSpace, empty: Array) -> NullSpace:
    units = unit_vectors(empty, found.directions.shape[0])
    return NullSpace(np.concatenate([found.dropped, empty]), hstack([found.directions, units], format="csc"))


def _within_span(vectors: Array, lengths: Array, spanning: Array, latest_first: Array) -> Array:
    """The columns that the `spanning` ones determine by themselves."""
    found = echelon(vectors, lengths, latest_first[np.argsort(spanning[latest_first], kind="stable")])
    n_others = np.diff(found.directions[np.flatnonzero(~spanning)].tocsc().indptr)
    return found.dropped[n_others == 1]


def _fill_whole_terms(columns: Array, term_of: Array) -> Array:
    """For every column, whether all of its term is among these."""
    return ~np.isin(term_of, np.delete(term_of, columns))


def _copies(null_space: NullSpace, single: Objective) -> dict[int, int]:
    """Identical columns may have been given different centres, which the intercept makes up for."""
    originals, slopes, center = {}, null_space.directions[1:].tocsc(), single.layout.center
    intercepts = null_space.directions[[0]].toarray()[0]
    for index in np.flatnonzero(np.diff(slopes.indptr) == 2):
        entries, copy = slice(*slopes.indptr[index : index + 2]), int(null_space.dropped[index])
        original = int(slopes.indices[entries].sum()) + 2 - copy
        shift = intercepts[index] - (center[copy] - center[original])
        if abs(slopes.data[entries].sum()) < _NEGLIGIBLE and abs(shift) <= 1e-7 * root_mean_squares(single)[copy]:
            originals[copy] = original
    if single.family.needs_intercept is False:  # Columns may also differ by a constant for each stratum.
        return {one: other for one, other in originals.items() if _are_equal(single, one, other)}
    return originals


def _are_equal(single: Objective, one: int, other: int) -> bool:
    difference = unit_vectors(np.array([one, other]), single.size) @ np.array([1.0, -1.0])
    largest = max(single.source.collect(lambda block: np.abs(block.times(difference)).max(initial=0)))
    return bool(largest <= _NEGLIGIBLE * root_mean_squares(single)[one])


def echelon(vectors: Array, lengths: Array, order: Array) -> NullSpace:
    """Recombine the vectors so that each has a 1 at its first column in this order, where the others have 0."""
    lengths = np.where(lengths > 0, lengths, 1)
    scaled = (vectors * lengths[:, None]).T.copy()
    scaled /= np.abs(scaled).max(axis=1, keepdims=True)
    scaled[np.abs(scaled) < _NEGLIGIBLE] = 0
    pivots = np.full(len(scaled), -1)
    for column in order[scaled[:, order].any(axis=0)]:
        sizes = np.abs(scaled[:, column]) * (pivots < 0)
        chosen = int(sizes.argmax())
        if not sizes[chosen]:
            continue
        pivots[chosen] = column
        others = np.setdiff1d(np.flatnonzero(scaled[:, column]), [chosen])
        changed = scaled[others] - np.outer(scaled[others, column] / scaled[chosen, column], scaled[chosen])
        changed /= np.abs(changed).max(axis=1, keepdims=True)
        scaled[others] = np.where(np.abs(changed) < _NEGLIGIBLE, 0, changed)
        if pivots.min() >= 0:
            break
    scaled /= lengths
    return NullSpace(pivots, csc_array(scaled.T / scaled[np.arange(len(scaled)), pivots]))
