"""Dependence and separation among unpenalised columns, some of which have bounds."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..objective.kinks import Kinks
from ..objective.objective import Objective
from ..solvers.exact import Accuracy
from .estimate import Estimate, estimate
from .separation import Separation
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
    assert unblocked.separation is not None
    basis = unblocked.separation.directions.toarray()
    if unblocked.dependence:  # A column that has a bound may do what the others that it depends on may not.
        basis = np.hstack([basis, unblocked.dependence.null_space.by_class(unblocked.whole.width).directions.toarray()])
    return unblocked.separation.within(basis, np.flatnonzero(signs), signs[signs != 0])
