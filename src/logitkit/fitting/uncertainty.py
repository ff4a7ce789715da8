"""A model's standard errors, or the reason that it has none."""

from contextlib import suppress

import numpy as np

from .. import progress
from ..design.encoder import INTERCEPT
from ..design.training import Training
from ..errors import ConvergenceError, DataError, warn
from ..inference.covariance import Robust, covariance, with_inverse_hessian
from ..inference.estimate import Estimate
from ..model.records import PROFILED_LEVEL, UNSTATED_WEIGHTS, Errors, Profiled
from ..model.wald import critical_value, two_sided_p
from ..objective.inverse import Inverse
from ..solvers.cholesky import factor_cost
from .options import Options

#: With fewer clusters than this, clustered errors are known to come out too small.
_FEW_CLUSTERS = 20


def why_no_errors(training: Training, options: Options) -> str:
    """Empty if there is no reason."""
    if options.alpha:
        return (
            "A penalised model has no standard errors: the penalty biases the estimates, so the usual errors and "
            "p-values would mislead. Fit without a penalty to get them."
        )
    if options.cov is None:
        return "Standard errors were not computed. Fit with cov='model', or the estimator with inference=True."
    if "weights" in training.roles and options.weight_type is None:
        return UNSTATED_WEIGHTS
    if options.firth and (training.is_sampled or "cluster" in training.roles):
        return "Firth's errors assume independent, equally sampled rows. Fit without firth to get robust errors."
    return ""


def standard_errors(found: Estimate, training: Training, options: Options) -> tuple[Estimate, Errors]:
    """The estimate, which the exact Hessian sharpens, and its errors."""
    progress.report("Computing standard errors")
    found, inverse = with_inverse_hessian(found)
    kind = "HC0" if options.cov == "model" and training.is_sampled else str(options.cov)
    robust = _robust(kind, training, found.rank)
    result = covariance(found, inverse, robust)
    se = result.standard_errors
    se[se == 0] = np.nan
    if not options.firth:
        se[found.objective.order[found.unbounded]] = np.nan
    is_likelihood = not training.is_sampled and not (robust and robust.n_clusters)
    return found, Errors(
        kind,
        se.reshape(-1, found.objective.width) if found.objective.width > 1 else se,
        root=result.root if result.whole else None,
        diagonal=result.diagonal if result.whole else None,
        n_clusters=robust.n_clusters if robust else 0,
        profiled=_profile_separated(found, inverse, training) if found.separation and is_likelihood else {},
    )


def _robust(kind: str, training: Training, rank: int) -> Robust | None:
    clusters, rows = training.row_values.get("cluster"), training.n_observations
    if kind == "HC1" and rows <= rank:
        raise DataError(f"HC1 errors need more rows than coefficients, and there are {rows:g} and {rank}. Use 'HC0'.")
    if clusters is None:
        return None if kind == "model" else Robust(kind == "HC3", 0, rows / (rows - rank) if kind == "HC1" else 1)
    if kind == "HC3":
        raise DataError("HC3 errors cannot be clustered. Leave cov at its default, or use 'HC1'.")
    totals = np.bincount(clusters.astype(np.intp), training.response.weights)
    count = int(np.count_nonzero(totals))
    if count < 2:
        raise DataError(
            "Clustered errors need at least two clusters, and all rows are in one. Check the cluster column."
        )
    if count < _FEW_CLUSTERS:
        warn(f"There are only {count} clusters, so the clustered errors are probably too small.")
    return Robust(False, count, count / (count - 1) * ((rows - 1) / (rows - rank) if kind == "HC1" else 1))


def _profile_separated(found: Estimate, inverse: Inverse, training: Training) -> dict[str, Profiled]:
    """Intervals and tests for the separated columns, where Wald's fail. Left for later if they would take long."""
    from ..inference.profile import Profile
    from ..inference.surface import Surface

    assert found.separation is not None
    columns, objective = 1 + np.flatnonzero(found.separation.infinite[1:]), found.objective
    if objective.width > 1 or columns.size > max(3, 1e7 / (objective.gram_cost + factor_cost(objective) + 3e5)):
        return {}
    progress.report("Profiling the separated columns")
    surface, names = Surface(found, inverse), [INTERCEPT, *training.encoder.column_names()]
    profiled: dict[str, Profiled] = {}
    profile, groups = Profile(surface, critical_value(PROFILED_LEVEL)), {group[0]: group for group in found.groups}
    for column in columns.tolist():
        with suppress(ConvergenceError):  # The fit stands without them, and `profile_intervals` says what failed.
            group, limits = groups.get(column, [column]), profile.limits_for_user(found.objective.order[column])
            lower, upper = (limit if np.isfinite(limit) else None for limit in limits)
            chisq = 2 * max(surface.at_zero(np.array([column])) - surface.best.loss, 0)
            result = Profiled(lower, upper, float(two_sided_p(np.sqrt([chisq]))[0]))
            profiled |= {names[position]: result for position in found.objective.order[group]}
    return profiled
