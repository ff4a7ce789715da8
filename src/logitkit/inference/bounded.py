"""Dependence and separation among unpenalised columns, some of which have bounds."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..objective.kinks import Kinks
from ..objective.objective import Objective
from ..solvers.exact import Accuracy
from .directions import margins_along, squared_lengths
from .estimate import Estimate, estimate
from .separation import Separation, narrowed
from .terms import Terms


def estimate_within(
    objective: Objective, kinks: Kinks, accuracy: Accuracy, terms: Terms, has_reference: bool
) -> Estimate:
    """What is redundant and what is separated. The coefficients are only a start, which ignores the bounds.

    Dropping a dependent column that has a bound could change the fit, so only the others are dropped.
    """
    plain = estimate(objective.fixing(np.flatnonzero(kinks.bounded)), accuracy, terms=terms)
    whole = replace(objective, free=plain.whole.free | (objective.free & kinks.bounded))
    # A separating direction may raise a coefficient that has only a lower bound, or lower one with only an upper.
    signs = np.subtract(np.isfinite(kinks.lower), np.isfinite(kinks.upper), dtype=float) * objective.free
    separation = plain.separation
    if signs.any():
        unblocked = estimate(replace(objective, free=plain.whole.free | (signs != 0)), accuracy)
        # Without a reference class, a shift of all classes takes any direction clear of a bound on one side.
        separation = unblocked.separation and _within(unblocked, signs * has_reference)
    return Estimate(whole, plain.result, plain.dependence, separation and separation._replace(whole=whole))


def _within(unblocked: Estimate, signs: Array) -> Separation | None:
    """A bound acts as one more row, whose margin is the coefficient itself."""
    separation, whole = unblocked.separation, unblocked.whole
    assert separation is not None
    lengths, basis = np.sqrt(squared_lengths(whole.as_two_classes())), separation.directions.toarray()
    if unblocked.dependence:
        basis = np.hstack([basis, unblocked.dependence.null_space.by_class(whole.width).directions.toarray()])
    basis /= np.maximum(lengths @ np.abs(basis), 1e-300)
    limits = (signs * lengths)[signs != 0, None] * basis[signs != 0]
    margins = np.vstack([margins_along(separation.rows, basis), limits])
    if not (found := narrowed(whole, basis, margins, np.full(basis.shape[1], 1e-10), lengths)):
        return None
    within = Separation.of(whole, *found, lengths, separation.far)
    return within if within.rows.total_weight else None
