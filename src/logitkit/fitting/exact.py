"""The exact fit without a penalty, with the default handling of dependence and separation."""

from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array
from ..design.training import Training
from ..errors import SeparationError
from ..inference.estimate import Estimate, estimate
from ..inference.terms import Terms
from ..model.records import Errors, Findings, Method, Run
from ..objective.objective import Objective
from ..solvers.exact import DEFAULT_MAX_ITER, Accuracy
from ..terms import terms_of
from .estimability import estimability_of
from .findings import describe_findings, is_far_too_wide, is_too_wide, too_wide
from .options import Options
from .solution import Solution
from .uncertainty import standard_errors, why_no_errors

if TYPE_CHECKING:
    from ..inference.separation import Separation


def accuracy_of(options: Options) -> Accuracy:
    return Accuracy(options.tol, options.max_iter or DEFAULT_MAX_ITER)


def solve_exactly(
    objective: Objective, training: Training, options: Options, start: Array | None, bounds: Array | None = None
) -> Solution | None:
    """`None` if the `bounds`, a pair for each of the user's columns, may matter."""
    if is_far_too_wide(training):
        raise SeparationError(too_wide(training))
    errors: Errors | str = why_no_errors(training, options)
    # Errors need every coefficient settled, even one that a single row among millions decides.
    accuracy = accuracy_of(options)._replace(polish=np.inf if errors else 1e-10 / objective.source.n_rows)
    terms, start = (
        terms_of(training),
        None if start is None else objective.layout.centered(objective.layout.referenced(start)),
    )
    found = estimate(objective, accuracy, start, terms)
    if bounds is not None and not _is_within(found, bounds, found.separation):
        return None
    if found.separation:
        from ..inference.prior import Prior

        if is_too_wide(training, len(found.dependence.copies) if found.dependence else 0):
            if bounds is not None:
                return None
            raise SeparationError(too_wide(training))
        found = Prior(found, terms).finite(found)
        if bounds is not None and not _is_within(found, bounds, None):
            return None
    if options.firth:
        from ..inference.firth import firth_estimate

        found = firth_estimate(found, accuracy)
    findings = describe_findings(found, training, options.separation, "firth" if options.firth else "prior")
    if not errors:
        found, errors = standard_errors(found, training, options)
    return solution_of(found, terms, options, errors, findings)


def _is_within(found: Estimate, bounds: Array, separation: "Separation | None") -> bool:
    """Whether no bound holds the estimate back, or, given the `separation`, its run to infinity."""
    objective, values = found.whole, found.for_user(found.result.theta)
    ends = zip(bounds.T, (-np.inf, np.inf))
    lower, upper = (objective.layout.in_user_order(objective.layout.from_user(*side)) for side in ends)
    is_reference = (np.arange(values.size) % objective.n_outputs == 0) & (objective.n_outputs > 1)
    is_inside = (lower < values) & (values < upper)
    is_inside |= (
        objective.layout.in_user_order(~objective.free) & (lower <= values) & (values <= upper) & (lower < upper)
    )
    if separation and not np.isinf([lower, upper])[:, running := found.whole.layout.order[found.unbounded]].all():
        sides = separation.sides()
        for group in found.groups:
            sides[group] = sides[group[0]]
        sides = objective.layout.in_user_order(sides)[running]
        is_inside[running] = ((sides > 0) | np.isinf(lower[running])) & ((sides < 0) | np.isinf(upper[running]))
    return bool((is_inside | is_reference).all())


def solution_of(found: Estimate, terms: Terms, options: Options, errors: Errors | str, findings: Findings) -> Solution:
    objective, theta, losses = found.objective, found.result.theta, found.result.losses
    method: Method = "firth" if options.firth else "shrunk" if found.separation else "mle"
    # The solver's last loss is a forecast, which is exact to rounding only after a short last step.
    loss = losses[-1] if options.tol <= 1e-9 and not options.firth else objective.loss(theta)
    return Solution(
        found.user_estimates(centered=options.is_penalized),
        errors,
        "penalized" if options.is_penalized else method,
        float(loss - objective.penalty_of(theta)),
        found.rank,
        Run("auto", True, np.array(losses) / found.whole.total_weight),
        findings,
        estimability_of(found, terms, at_limit=not options.firth),
    )
