"""Dependence and separation among unpenalised columns, some of which have bounds."""

from dataclasses import replace

import numpy as np
from scipy.linalg import orth
from scipy.sparse import hstack

from logitkit.arrays import Array
from logitkit.engine.objective.nonsmooth import NonsmoothPenalty
from logitkit.engine.objective.objective import Objective
from logitkit.engine.objective.statistics import root_mean_squares
from logitkit.engine.solvers.driver import Accuracy, Status
from logitkit.engine.solvers.minimize import minimize

from .dependence import Dependence, NullSpace, echelon, find_null_space
from .directions import overlapping_rows
from .estimate import Estimate, estimate
from .separation import Separation
from .terms import Terms


def estimate_within(
    objective: Objective, nonsmooth: NonsmoothPenalty, accuracy: Accuracy, terms: Terms, has_reference: bool
) -> Estimate:
    """What is redundant and what is separated. The coefficients are only a start, which ignores the bounds.

    Dropping a dependent column that has a bound could change the fit, so only the others are dropped.
    """
    plain = estimate(objective.fixing(np.flatnonzero(nonsmooth.bounded)), accuracy, terms=terms)
    whole = replace(objective, free=plain.whole.free | (objective.free & nonsmooth.bounded))
    # A separating direction may raise a coefficient that has only a lower bound, or lower one with only an upper.
    signs = np.subtract(np.isfinite(nonsmooth.lower), np.isfinite(nonsmooth.upper), dtype=float) * objective.free
    separation = plain.separation
    if signs.any():
        unblocked = estimate(replace(objective, free=plain.whole.free | (signs != 0)), accuracy)
        # Without a reference class, a shift of all classes takes any direction clear of a bound on one side.
        separation = unblocked.separation and _within(unblocked, signs * has_reference)
    return Estimate(whole, plain.result, plain.dependence, separation and separation._replace(whole=whole))


def _within(unblocked: Estimate, signs: Array) -> Separation | None:
    assert unblocked.separation is not None
    basis = unblocked.separation.directions.toarray()
    if unblocked.dependence:  # A column that has a bound may do what the others that it depends on may not.
        basis = np.hstack(
            [basis, unblocked.dependence.null_space.by_class(unblocked.whole.n_outputs).directions.toarray()]
        )
    return unblocked.separation.within(basis, np.flatnonzero(signs), signs[signs != 0])


def with_open_dependence(found: Estimate, nonsmooth: NonsmoothPenalty, unpenalized: Array) -> Estimate:
    """Add the dependences among the `unpenalized` columns along which the bounds let the estimate move."""
    whole, n_outputs, theta = found.whole, found.whole.n_outputs, found.result.theta
    single = whole.on_columns()
    single = replace(single, ridge=0 * single.ridge, nonsmooth=None, is_independent=False)
    single = (single if unpenalized.size == single.size else single.restricted(unpenalized)).without_offset()
    if minimize(single, Accuracy(max_iter=1), watch=True).status is not Status.SINGULAR:
        return found
    basis = find_null_space(single).among(unpenalized, theta.size // n_outputs).directions.toarray()
    lengths, spans = root_mean_squares(whole)[::n_outputs], []
    lengths = np.where(lengths > 0, lengths, 1)
    basis /= lengths @ np.abs(basis)
    for own in (slice(index, None, n_outputs) for index in range(n_outputs) if whole.free[index::n_outputs][1:].any()):
        scaled = basis * lengths[:, None]
        constraints = np.vstack(
            [scaled[theta[own] <= nonsmooth.lower[own]], -scaled[theta[own] >= nonsmooth.upper[own]]]
        )
        constraints = constraints[constraints.any(axis=1)]
        spans.append(overlapping_rows(constraints)[1] if constraints.size else np.eye(basis.shape[1]))
    if not (spans and (span := np.hstack(spans)).size):
        return found
    # A column whose coefficient is 0 anyway is the one to call redundant.
    by_column = theta.reshape(-1, n_outputs)
    is_used = (np.abs(by_column).max(axis=1) * lengths > 1e-9) | (np.arange(lengths.size) == 0)
    added = echelon(basis @ orth(span), lengths, np.lexsort((-whole.layout.order[::n_outputs], is_used)))
    without = added.removed_from(by_column).ravel()
    if ((nonsmooth.lower <= without) & (without <= nonsmooth.upper)).all():
        found = found.moved_to(without)
    known = found.dependence or Dependence(added.take(np.empty(0, int)), {}, np.empty(0, bool))
    dropped = np.append(known.null_space.dropped, added.dropped)
    null_space = NullSpace(dropped, hstack([known.null_space.directions, added.directions], format="csc"))
    found = replace(found, dependence=Dependence(null_space, known.copies, np.ones(dropped.size, bool)))
    whole = whole.fixing(whole.layout.coefficients_of(added.dropped))
    if found.separation:
        return replace(found, separation=found.separation._replace(whole=whole))
    return replace(found, objective=whole)
