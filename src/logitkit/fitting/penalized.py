"""One training set with its options and any penalty, and its fits at one alpha, along a path, and in folds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from msgspec import structs

from logitkit import progress
from logitkit.arrays import Array
from logitkit.design.terms import terms_of
from logitkit.design.training import Training
from logitkit.engine.objective.nonsmooth import NonsmoothPenalty
from logitkit.engine.objective.objective import Objective
from logitkit.engine.objective.statistics import PRIOR_SD, column_statistics
from logitkit.engine.solvers.cholesky import fits_in_memory
from logitkit.errors import DataWarning, OptionError, SeparationWarning, warn
from logitkit.inference import cross_validation as folds
from logitkit.inference.cross_validation import Scores
from logitkit.inference.estimate import Estimate
from logitkit.inference.penalty_path import PenaltyPath
from logitkit.model.coefficient_path import Path
from logitkit.model.model import Model
from logitkit.model.records import Validation

from .assembly import model_of
from .findings import describe_findings, is_too_wide
from .options import Options
from .penalty import PenaltyPlan
from .uncertainty import why_no_errors


class Fits:
    """The fits of some training rows under any alpha."""

    def __init__(self, training: Training, options: Options) -> None:
        self.training, self.options, self.plan = training, options, PenaltyPlan(training, options)
        self.terms = terms_of(training)

    def penalty_path(self, objective: Objective, is_on: bool = True, l1_ratio: float | None = None) -> PenaltyPath:
        shape = self.plan.shape(objective, self.options.l1_ratio if l1_ratio is None else l1_ratio, is_on)
        return PenaltyPath(objective, shape, self.options.accuracy, self.terms)

    def along(
        self, objective: Objective, alphas: Sequence[float], start: Array | None = None, l1_ratio: float | None = None
    ) -> Iterator[Estimate]:
        """`alphas` fall. At 0, dependence and separation concern all the columns."""
        for is_on, run in groupby(alphas, bool):
            if not is_on and self._needs_weak_prior(objective):
                weak = self.under_weak_prior(objective)
                yield from weak.along(objective, [float(weak.options.alpha) for _ in run], start)
            else:
                yield from self.penalty_path(objective, is_on, l1_ratio).estimates(list(run), start)

    def _needs_weak_prior(self, objective: Objective) -> bool:
        return self.options.for_estimator and (is_too_wide(self.training) or not fits_in_memory(objective))

    def warn_of_weak_prior(self) -> None:
        training = self.training
        warn(
            f"{training.encoder.n_columns:,} columns in {training.n_rows:,} rows are too many for a fit without a "
            "penalty, so a weak prior keeps the coefficients finite. For better predictions, set alpha above 0.",
            SeparationWarning if is_too_wide(training) else DataWarning,
        )

    def under_weak_prior(self, objective: Objective) -> Fits:
        """The weak prior on every standardised column is a ridge, whose solver takes any number of columns."""
        alpha = 1 / (PRIOR_SD**2 * max(objective.total_weight, objective.source.n_rows))
        ridge = replace(self.options, alpha=alpha, l1_ratio=0.0, standardize=True, cv_rule="min")
        return Fits(self.training, ridge)

    def model(self, found: Estimate, objective: Objective, validation: Validation | None = None) -> Model:
        training, options, bounds = self.training, self.options, self.plan.bounds
        found = found if bounds is None else self._with_open_dependence(found)
        findings = describe_findings(found, training, options.separation, "prior")
        if bounds is not None:
            n_outputs, names = objective.n_outputs, training.encoder.column_names()
            has_reference = n_outputs > 1 and not options.is_penalized
            slopes = found.user_estimates(options.is_penalized).reshape(-1, n_outputs)[
                1 : len(bounds) + 1, has_reference:
            ]
            resting = np.flatnonzero((slopes[..., None] == bounds[:, None]).any(axis=(1, 2)))
            findings = structs.replace(findings, at_bound=[names[column] for column in resting])
        errors = why_no_errors(training, options) or "at bound"
        return model_of(found, objective, self, errors, findings, validation=validation)

    def _with_open_dependence(self, found: Estimate) -> Estimate:
        whole = found.whole
        shape = self.plan.shape(whole, 1.0, self.options.is_penalized)
        assert shape.bounds is not None
        nonsmooth, unpenalized = (
            NonsmoothPenalty(shape.lasso, *shape.bounds),
            np.flatnonzero(shape.lasso[:: whole.n_outputs] == 0),
        )
        if not nonsmooth.bounded[whole.layout.coefficients_of(unpenalized)].any():
            return found
        from logitkit.inference.bounded import with_open_dependence

        return with_open_dependence(found, nonsmooth, unpenalized)

    def path(self, objective: Objective, alphas: list[float], keep: int | None = None) -> tuple[Path, Estimate]:
        """The path, and the estimate at the position `keep`, or else at its end."""
        from scipy.sparse import csr_array

        places, values, losses, size = [], [], [], objective.size - objective.layout.n_auxiliary
        for position, found in enumerate(self.along(objective, alphas)):
            progress.report("Following the path", position / len(alphas))
            estimates = found.user_estimates(centered=self.options.is_penalized).ravel()[:size]
            places.append(np.flatnonzero(estimates != 0))
            values.append(estimates[places[-1]])
            losses.append((found.result.loss - found.objective.penalty_of(found.result.theta)) / objective.total_weight)
            if keep is None or position == keep:
                kept = found
        units = objective.layout.in_user_order(column_statistics(objective).penalty_unit)[:size]
        training, row_starts = self.training, np.cumsum([0, *map(len, places)])
        coef = csr_array((np.concatenate(values), np.concatenate(places), row_starts), (len(alphas), size))
        described = training.encoder, training.outcome, training.shows_intercept
        return Path(np.array(alphas), coef, np.array(losses), *described, units), kept

    def validated(self, objective: Objective, alphas: list[float], scores: Scores) -> tuple[Model, int]:
        """The model at the alpha that the folds' scores choose, and that alpha's position."""
        (best, simplest), rule = scores.choices(), self.options.cv_rule
        chosen = simplest if rule == "1se" else best
        path, found = self.path(objective, alphas, chosen)
        if not alphas[chosen] and self._needs_weak_prior(objective):
            self.warn_of_weak_prior()
        record = Validation(scores.mean, scores.se, scores.weights.size, rule, best, simplest, path.trace())
        return self.model(found, objective, record), chosen

    def folds(self, objective: Objective) -> list[folds.Fold]:
        options, training = self.options, self.training
        if isinstance(options.cv, int | np.integer):
            if clusters := training.tally.clusters:
                return folds.grouped_folds(clusters.names, clusters.totals, int(options.cv), options.seed)
            counts_rows = options.weight_type == "frequency" or "trials" in training.roles
            return folds.stratified_folds(
                objective, int(options.cv), options.seed, counts_rows and not training.is_sampled
            )
        return list(folds.given_folds(_splits(options.cv, objective), objective.source.n_rows))


def _splits(cv: Any, objective: Objective) -> Any:
    if not hasattr(cv, "split"):
        return cv
    rows = objective.source.all_rows()
    try:
        groups = {"groups": rows.extras["cluster"]} if "cluster" in rows.extras else {}
        return list(cv.split(np.empty((rows.labels.size, 0)), np.rint(rows.labels).astype(int), **groups))
    except ValueError as error:
        raise OptionError(f"cv cannot split these rows: {error}") from None
