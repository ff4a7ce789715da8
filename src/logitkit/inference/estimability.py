"""The directions that the data leaves open, each in units of the rounding errors in a move along it."""

import numpy as np
from scipy.sparse import csc_array, diags_array

from logitkit.arrays import Array
from logitkit.engine.objective.objective import Objective
from logitkit.engine.objective.outliers import without_swamping
from logitkit.engine.objective.statistics import root_mean_squares

from .dependence import unit_vectors
from .estimate import Estimate
from .terms import Terms

#: A row may leave a dependence by this share of the columns' spread, and by this share of their distance from zero.
_SLACK, _ROUNDING = 1e-7, 1e-13


def aliased_directions(found: Estimate, terms: Terms) -> tuple[csc_array, Array]:
    """By column, those that no row moves along, and the dropped column of each.

    Identical numbers share a coefficient, which settles their direction. Dummies are identical only in one coding.
    """
    assert found.dependence is not None
    (dropped, directions), copies = found.dependence.null_space, found.dependence.copies
    whole, n_outputs = found.whole, found.whole.n_outputs
    is_dummy = terms.is_dummy(terms.positions(whole))
    is_open = np.array([own not in copies or is_dummy[own] or is_dummy[copies[own]] for own in dropped.tolist()])
    sizes = root_mean_squares(without_swamping(whole))[::n_outputs]
    return _scaled(directions[:, is_open], sizes, whole.layout.center[::n_outputs]), dropped[is_open]


def separating_directions(found: Estimate) -> csc_array:
    """By coefficient, those that only the separated rows move along."""
    assert found.separation is not None
    remaining = found.objective
    sizes = root_mean_squares(without_swamping(remaining)) if remaining.total_weight else np.zeros(remaining.size)
    sizes[remaining.n_outputs : remaining.layout.n_leading] = sizes[0]  # Auxiliary parameters act as intercepts do.
    return _scaled(found.separation.directions, sizes, remaining.layout.center)


def _scaled(directions: csc_array, sizes: Array, center: Array) -> csc_array:
    tolerances = abs(directions).T @ (_SLACK * sizes + _ROUNDING * np.abs(center))
    # In a column of zeros, any value at all is new.
    return csc_array(directions @ diags_array(1 / np.where(tolerances > 0, tolerances, 1e-30)))


def for_user(directions: csc_array, objective: Objective, n_outputs: int, groups: list[list[int]]) -> csc_array:
    """The directions in the user's order and origins. The columns of each of the `groups` share an entry."""
    step = objective.n_outputs // n_outputs
    order, center, size = objective.layout.order[::step] // step, objective.layout.center[::step], directions.shape[0]
    to_intercepts = csc_array((center, (np.arange(size) % n_outputs, np.arange(size))), (n_outputs, size))
    intercepts = (directions[:n_outputs] - to_intercepts @ directions).toarray()
    moved = directions.tolil() if groups else directions
    for group in groups:
        moved[group] = moved[[group[0]] * len(group)] / len(group)
    slopes = unit_vectors(order[n_outputs:], size) @ csc_array(moved)[n_outputs:]
    result = csc_array(
        slopes + unit_vectors(order[:n_outputs], size) @ csc_array(intercepts * (np.abs(intercepts) > 1))
    )
    result.eliminate_zeros()
    return result
