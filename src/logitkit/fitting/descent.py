"""A fit by a descent method, measured against the exact one."""

from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from logitkit.arrays import Array
from logitkit.design.encoder import INTERCEPT
from logitkit.design.problem import unpenalized_objective
from logitkit.design.training import Training
from logitkit.engine.objective.objective import Objective
from logitkit.engine.solvers.descent.run import descend, safe_rate
from logitkit.engine.solvers.driver import Accuracy, Status
from logitkit.engine.solvers.minimize import NotFiniteError, expected_cost
from logitkit.errors import ConvergenceError, OptionError, listing, suggestion
from logitkit.inference.estimate import Estimate, estimate
from logitkit.inference.penalty_path import PenaltyPath
from logitkit.model.model import Model
from logitkit.model.records import Estimability, Findings, Run, StandardErrors

from .assembly import model_of
from .estimability import estimability_of
from .findings import describe_findings, is_far_too_wide
from .penalized import Fits
from .uncertainty import standard_errors, why_no_errors

#: This share above the minimum counts as the optimum, for errors and p-values.
_AT_OPTIMUM = 1e-9


def by_descent(objective: Objective, fits: Fits) -> Model:
    """Of several classes, all descend, and the reference is subtracted at the end."""
    training, options, given = fits.training, fits.options, objective
    ridge = float(options.alpha) * fits.plan.shape(objective, 0).ridge if options.alpha else objective.ridge
    is_textbook = options.learning_rate is not None
    # On large data, SGD with a set number of epochs needs no yardstick to stop, and gives the exact fit its start.
    yardstick_later = (
        options.solver == "sgd" and options.max_iter and not is_textbook and not objective.source.pass_is_cheap
    )
    guide = None if yardstick_later else _exact_fit(objective, fits)
    if is_textbook and objective.layout.center.any():
        objective = unpenalized_objective(training, objective.source.workers, centered=False)
    elif guide and not is_textbook:
        objective = replace(
            objective, free=guide.whole.free[objective.n_outputs - 1 :: objective.n_outputs].repeat(objective.n_outputs)
        )
    plain, objective = objective, replace(objective, ridge=ridge)
    settings = options.descent._replace(
        start=None if options.start is None else _start(options.start, training, objective)
    )
    result, path = descend(objective, options.solver, settings, _minimum(guide), options.tol, options.max_iter)
    if not np.isfinite(result.loss):
        raise NotFiniteError
    exact = _exact_fit(plain, fits, result.theta) if yardstick_later else guide
    findings, minimum = Findings(dropped=training.dropped), _minimum(exact)
    if exact:
        findings = describe_findings(exact, training, options.separation, "none")
        findings = structs.replace(findings, separated_rows=None)
    guide = None if is_textbook else guide

    theta, total = result.theta, objective.total_weight
    errors: StandardErrors | str = why_no_errors(training, options)
    if not errors and (not minimum or result.loss > minimum * (1 + _AT_OPTIMUM)):
        errors = "not converged"
    if findings.redundant and not guide:  # The descent knew nothing of dependence, so it dropped no column.
        errors = errors or "dependent"
        findings = structs.replace(findings, redundant=[])
    if exact and not errors:
        errors = standard_errors(exact, training, options)[1]
    reached = Estimate(objective, result, guide.dependence if guide else None)
    reached = reached if options.alpha else reached.moved_to(objective.layout.referenced(theta))
    converged = result.status is Status.CONVERGED
    oscillates = options.solver != "sgd" and (np.diff(result.losses[-20:]) > 1e-9 * result.loss).any()
    better_rate = (
        safe_rate(objective, options.solver) if is_textbook and minimum and oscillates and not converged else None
    )
    run = Run(
        options.solver,
        converged,
        np.array(result.losses) / total,
        options.descent.rate,
        minimum and minimum / total,
        better_rate,
        path=None if path is None else objective.layout.uncentered(path.T).T[:, not training.intercept :],
    )
    rank = exact.rank if exact else int(objective.with_reference().free.sum())
    estimability = (
        structs.replace(estimability_of(exact, fits.terms, False), reference_free=None) if exact else Estimability()
    )
    return model_of(reached, given, fits, errors, findings, run=run, rank=rank, estimability=estimability)


def _start(given: Any, training: Training, objective: Objective) -> Array:
    names = [INTERCEPT] * training.intercept + training.encoder.column_names()
    if objective.n_outputs > 1:
        raise OptionError("start is for a model of two classes. Leave it out.")
    if hasattr(given, "keys"):
        for name in set(given.keys()) - set(names):
            raise OptionError(f"start names {name!r}, which is no coefficient. {suggestion(str(name), names)}")
        given = [given.get(name, 0) for name in names]
    values = np.asarray(given)
    if values.shape not in ((), (len(names),)) or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise OptionError(f"start must be one number, or one for each of {listing(names)}, in that order.")
    theta = np.zeros(objective.size)
    theta[not training.intercept :] = values
    return objective.layout.centered(theta) * objective.free


def _minimum(exact: Estimate | None) -> float | None:
    return float(exact.result.loss) if exact and not exact.separation else None


def _exact_fit(objective: Objective, fits: Fits, start: Array | None = None) -> Estimate | None:
    """The yardstick, which gives the minimum and finds dependence and separation; `None` if it is out of reach."""
    options = fits.options
    passes = max(30, 3 * options.max_iter) if options.max_iter else 1e6
    cost = expected_cost(replace(objective, ridge=np.full(objective.size, float(options.alpha))))
    if cost > passes * objective.pass_cost + 1e8 or (not options.alpha and is_far_too_wide(fits.training)):
        return None
    # SGD never comes near enough for the last digits to matter.
    accuracy = Accuracy(1e-6) if options.solver == "sgd" else Accuracy(1e-12, polish=1e-10 / objective.source.n_rows)
    try:
        if options.alpha:
            path = PenaltyPath(objective, fits.plan.shape(objective, 0), accuracy, fits.terms)
            return next(path.estimates([float(options.alpha)], start))
        start = None if start is None else objective.layout.referenced(start)
        return estimate(objective.with_reference(), accuracy, start, fits.terms)
    except ConvergenceError:
        return None
