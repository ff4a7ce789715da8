"""Dependence and separation among unpenalised columns, some of which have bounds."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csc_array

from ..arrays import Array
from ..objective.kinks import Kinks
from ..objective.objective import Objective
from ..solvers.exact import Accuracy
from .dependence import find_dependence
from .directions import margins_along, moved_by, overlapping_rows, squared_lengths
from .estimate import Estimate, estimate
from .separation import Separation


def estimate_within(objective: Objective, kinks: Kinks, accuracy: Accuracy, has_reference: bool) -> Estimate:
    """What is redundant and what is separated. The coefficients are only a start, which ignores the bounds.

    Dropping a dependent column that has a bound could change the fit, so only the others are dropped.
    """
    plain = estimate(objective.fixing(np.flatnonzero(kinks.bounded)), accuracy)
    free = plain.objective.free | (objective.free & kinks.bounded)
    found = replace(plain, objective=replace(objective, free=free))
    # A separating direction may raise a coefficient that has only a lower bound, or lower one with only an upper.
    signs = np.subtract(np.isfinite(kinks.lower), np.isfinite(kinks.upper), dtype=float) * objective.free
    if not signs.any():
        return found
    unblocked = replace(objective, free=plain.objective.free | (signs != 0))
    separation = estimate(unblocked, accuracy).separation
    # Without a reference class, a shift of all classes takes any direction clear of a bound on one side.
    return replace(
        found, separation=separation and (_within(separation, unblocked, signs) if has_reference else separation)
    )


def _within(separation: Separation, objective: Objective, signs: Array) -> Separation | None:
    lengths = np.sqrt(squared_lengths(objective.as_two_classes()))
    basis = np.hstack([separation.directions.toarray(), find_dependence(objective).directions.toarray()])
    basis /= np.maximum(lengths @ np.abs(basis), 1e-300)
    rows = margins_along(separation.rows, basis)
    limits = (signs * lengths)[signs != 0, None] * basis[signs != 0]
    margins = np.vstack([rows[:, 2:], limits])
    overlapping, remaining = overlapping_rows(np.where(np.abs(margins) > 1e-10, margins, 0))
    weight, events = rows[~overlapping[: len(rows)], :2].sum(axis=0)
    if not weight:
        return None
    directions = csc_array(basis @ remaining)
    complete = separation.complete and not overlapping[: len(rows)].any()
    return separation._replace(
        infinite=moved_by(directions, lengths), weight=weight, events=events, complete=complete, directions=directions
    )
