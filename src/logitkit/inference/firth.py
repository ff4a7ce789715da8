"""Firth's bias-reduced estimate."""

from dataclasses import replace

import numpy as np

from ..errors import DataError
from ..objective.firth import FirthObjective
from ..solvers.driver import Result, Status, run
from ..solvers.exact import Accuracy, converged
from ..solvers.firth_steps import FirthSteps
from ..solvers.newton import newton
from .estimate import Estimate


def firth_estimate(plain: Estimate, accuracy: Accuracy) -> Estimate:
    """Refit the default estimate, which has settled the dependence among the columns and any separation."""
    objective = FirthObjective.of(plain.objective)
    # Under separation the objective can have several minima, so try from zero as well.
    starts = [plain.result.theta, np.zeros(objective.size)][: 2 if plain.separation else 1]
    results: list[Result] = []
    for start in starts:
        if np.isfinite((point := objective.evaluate(start)).loss):
            # The determinant's units can put the objective anywhere, even at zero, and tolerances are relative.
            lifted = replace(objective, lift=100 + 2 * abs(point.loss))
            steps = newton(lifted, FirthSteps(lifted), lifted.evaluate(start), accuracy.tol, 1e-19, False)
            result = run(steps, accuracy.max_iter, accuracy.tol)
            losses = [loss - lifted.lift for loss in result.losses]
            results.append(result._replace(losses=losses, last=result.last._replace(loss=losses[-1])))
    if not results:
        raise DataError(
            "Firth's penalty cannot be computed, as the offset predicts some rows with certainty. Check it."
        )
    best = min(results, key=lambda result: (result.status is not Status.CONVERGED, round(result.last.loss, 8)))
    return replace(plain, objective=objective, result=converged(best))
