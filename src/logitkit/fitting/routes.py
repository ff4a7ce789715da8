"""Every route from training rows to a model."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from logitkit import progress
from logitkit.arrays import Array
from logitkit.design.encoder import TableEncoder
from logitkit.design.problem import unpenalized_objective
from logitkit.design.training import Training
from logitkit.engine.objective.objective import Objective
from logitkit.engine.solvers.minimize import NotFiniteError, TooManyCoefficientsError
from logitkit.errors import ConvergenceError, DataError, SeparationError, warn
from logitkit.inference.cross_validation import cross_validate
from logitkit.inference.estimate import Estimate, estimate
from logitkit.model.model import Model
from logitkit.text import printable
from logitkit.threads import Workers, find_blas

from .assembly import model_of
from .findings import describe_findings, describe_outlier, is_far_too_wide, is_too_wide, too_wide
from .options import Options
from .penalized import Fits
from .uncertainty import standard_errors, why_no_errors

if TYPE_CHECKING:
    from logitkit.inference.separation import Separation

_SLOW_LEVELS = 1000
_UNFINISHED = "Standard errors hold only at the optimum, and this fit stopped at max_iter. Raise it, or leave it out."

find_blas()  # Every fit needs it, so it belongs with the imports.


def fit_training(training: Training, options: Options, start: Array | None = None) -> Model:
    """`start` holds the intercept and the coefficients for the exact solver to begin from."""
    if training.absorbed:
        from .absorbed import fit_absorbed

        return fit_absorbed(training, options)

    _point_to_absorbing(training, options)
    fits = Fits(training, options)
    with open_objective(training, options) as objective:
        if options.solver != "auto":
            from .descent import by_descent

            return by_descent(objective, fits)
        if options.alpha == "cv":
            return _by_cross_validation(objective, fits)
        try:
            if not options.is_penalized and (model := _by_maximum_likelihood(objective.with_reference(), fits, start)):
                return model
        except SeparationError, TooManyCoefficientsError:
            if not options.for_estimator:
                raise
            fits.warn_of_weak_prior()
            fits = fits.under_weak_prior(objective)
        return _under_penalty_or_bounds(objective, fits, start)


def _point_to_absorbing(training: Training, options: Options) -> None:
    """The engine eliminates one large factor. A second one's levels take time by their cube."""
    if (
        options.alpha
        or not isinstance(encoder := training.encoder, TableEncoder)
        or encoder.n_columns < 2 * _SLOW_LEVELS
    ):
        return
    sizes = sorted(
        (len(own), term.name)
        for term, own in encoder.term_columns()
        if all(encoder.factors[name].levels for name in term.factors)
    )
    if (
        sizes[1:]
        and sizes[-2][0] > _SLOW_LEVELS
        and training.outcome.family_name == "binomial"
        and options.solver == "auto"
    ):
        names = " + ".join(re.sub(r"\bC\((\w+)\)", r"\1", name) for _, name in sizes[:-3:-1])
        advice = f"Absorb them after a bar: '... | {printable(names)}'."
        warn(f"Two factors have over {_SLOW_LEVELS:,} levels, which is slow. {advice}")


@contextmanager
def open_objective(training: Training, options: Options) -> Iterator[Objective]:
    """The objective without a penalty, for as long as its threads last."""
    progress.report("Fitting")
    with Workers(options.threads) as workers, np.errstate(invalid="ignore", over="ignore", under="ignore"):
        try:
            yield (objective := unpenalized_objective(training, workers))
        except NotFiniteError as error:
            raise training.not_finite_error() or DataError(str(error)) from None
        except ConvergenceError as error:
            raise ConvergenceError(f"{error}{describe_outlier(objective, training)}") from None


def _by_maximum_likelihood(objective: Objective, fits: Fits, start: Array | None) -> Model | None:
    """With dependence and separation settled, and Firth's estimate on request. It is `None` if bounds may matter."""
    training, options, bounds = fits.training, fits.options, fits.plan.bounds
    if is_far_too_wide(training):
        raise SeparationError(too_wide(training))
    why_none = why_no_errors(training, options)
    # Errors need every coefficient settled, even one that a single row among millions decides.
    accuracy = options.accuracy._replace(polish=np.inf if why_none else 1e-10 / objective.source.n_rows)
    terms, start = (
        fits.terms,
        None if start is None else objective.layout.centered(objective.layout.referenced(start)),
    )
    found = estimate(objective, accuracy, start, terms)
    if bounds is not None and not _is_within(found, bounds, found.separation):
        return None
    if found.separation:
        if is_too_wide(training, len(found.dependence.copies) if found.dependence else 0):
            if bounds is not None:
                return None
            raise SeparationError(too_wide(training))
        from logitkit.inference.prior import Prior

        found = Prior(found, terms).finite(found)
        if bounds is not None and not _is_within(found, bounds, None):
            return None
    if options.firth:
        from logitkit.inference.firth import firth_estimate

        found = firth_estimate(found, accuracy)
    findings = describe_findings(found, training, options.separation, "firth" if options.firth else "prior")
    why_none = why_none or ("" if found.is_finished else _UNFINISHED)
    found, errors = (found, why_none) if why_none else standard_errors(found, training, options)
    return model_of(found, objective, fits, errors, findings)


def _is_within(found: Estimate, bounds: Array, separation: Separation | None) -> bool:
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


def _under_penalty_or_bounds(objective: Objective, fits: Fits, start: Array | None) -> Model:
    start = None if start is None else objective.layout.centered(start)
    return fits.model(next(fits.along(objective, [float(fits.options.alpha)], start)), objective)


def _by_cross_validation(objective: Objective, fits: Fits) -> Model:
    alphas = fits.plan.grid(objective, fits.penalty_path(objective))
    if fits.training.encoder.learns_from_target:
        from .rebinning import scores_with_own_bins

        scores = scores_with_own_bins(objective, fits, alphas)
    else:
        scores, _ = cross_validate(objective, fits.folds(objective), lambda _, rows: fits.along(rows, alphas))
    return fits.validated(objective, alphas, scores)[0]
