"""The exact fit, with the default handling of dependence and separation."""

import numpy as np

from ..arrays import Array
from ..design.training import Training
from ..errors import SeparationError
from ..inference.estimate import estimate
from ..model.records import Errors, Method, Run
from ..objective.objective import Objective
from ..objective.statistics import PRIOR_SD
from ..solvers.exact import DEFAULT_MAX_ITER, Accuracy
from .findings import describe_findings, describe_firth_findings, is_far_too_wide, is_too_wide, too_wide
from .options import Options
from .solution import Solution
from .uncertainty import standard_errors, why_no_errors

_SHRUNK = f"They get a weak normal prior (standard deviation {PRIOR_SD}), and no Wald errors or p-values."


def solve_exactly(objective: Objective, training: Training, options: Options, start: Array | None) -> Solution:
    if not options.alpha and is_far_too_wide(training):
        raise SeparationError(too_wide(training))
    errors: Errors | str = why_no_errors(training, options)
    # Errors need every coefficient settled, even one that a single row among millions decides.
    polish = np.inf if errors else 1e-10 / objective.source.n_rows
    accuracy = Accuracy(options.tol, options.max_iter or DEFAULT_MAX_ITER, polish)
    found = estimate(objective, accuracy, None if start is None else objective.centered(start))
    if found.separation and is_too_wide(training, len(found.copies)):
        raise SeparationError(too_wide(training))
    method: Method = "penalized" if options.alpha else "shrunk" if found.separation else "mle"
    if options.firth:
        from ..inference.firth import firth_estimate

        shrunk, found, method = found, firth_estimate(found, accuracy), "firth"
        findings = describe_firth_findings(found, shrunk, training, options.separation)
    else:
        findings = describe_findings(found, training, options.separation, _SHRUNK)
    if not errors:
        found, errors = standard_errors(found, training, options)
    theta, losses = found.result.theta, found.result.losses
    # The solver's last loss is a forecast, which is exact to rounding only after a short last step.
    loss = (
        losses[-1] if options.tol <= 1e-9 and not options.firth else found.objective.loss(theta)
    ) - found.objective.ridge @ theta**2 / 2
    run = Run("auto", True, np.array(losses) / objective.total_weight)
    return Solution(found.for_user(theta), errors, method, float(loss), found.rank, run, findings)
