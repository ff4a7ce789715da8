"""A model's standard errors, or the reason that it has none."""

from contextlib import suppress

import numpy as np

from logitkit import progress
from logitkit.design.training import Training
from logitkit.engine.objective.inverse import Inverse
from logitkit.errors import ConvergenceError, DataError, warn
from logitkit.inference.covariance import Robust, covariance, with_inverse_hessian
from logitkit.inference.estimate import Estimate
from logitkit.inference.robust import count_observations
from logitkit.model.records import PROFILED_LEVEL, Profiled, StandardErrors
from logitkit.model.wald import critical_value, two_sided_p

from .options import Options

#: With fewer clusters than this, clustered errors are known to come out too small.
_FEW_CLUSTERS = 20
MOST_PROFILED = 10


def why_no_errors(training: Training, options: Options) -> str:
    """A key of `NO_ERRORS`, or empty if there is no reason."""
    if options.alpha:
        return "penalized"
    if options.cov is None:
        return "skipped"
    if "weights" in training.roles and options.weight_type is None:
        return "unstated weights"
    return "firth" if options.firth and (training.is_sampled or "cluster" in training.roles) else ""


def standard_errors(found: Estimate, training: Training, options: Options) -> tuple[Estimate, StandardErrors]:
    """The estimate, which the exact Hessian sharpens, and its errors."""
    progress.report("Computing standard errors")
    found, inverse = with_inverse_hessian(found)
    kind = "HC0" if options.cov == "model" and training.is_sampled else str(options.cov)
    robust = _robust(kind, training, found)
    result = covariance(found, inverse, robust)
    se = result.standard_errors
    se[se == 0] = np.nan
    if not options.firth:
        se[found.objective.layout.order[found.unbounded]] = np.nan
    layout = found.objective.layout
    is_likelihood = not training.is_sampled and not training.n_clusters
    return found, StandardErrors(
        kind,
        se.reshape(-1, layout.n_outputs) if layout.n_outputs > 1 else se[: se.size - layout.n_auxiliary],
        root=result.root if result.whole else None,
        diagonal=result.diagonal if result.whole else None,
        n_clusters=robust.n_clusters if robust else 0,
        profiled=_profile_separated(found, inverse, training) if found.separation and is_likelihood else {},
    )


def _robust(kind: str, training: Training, found: Estimate) -> Robust | None:
    """Rows that are predicted perfectly count for nothing here, and nor do clusters that have no others."""
    count, rows, rank = training.n_clusters, training.n_observations, np.count_nonzero(found.objective.free)
    n_strata = training.strata.n_used if training.strata else 0
    if count and training.strata:  # A cluster of strata without information counts for nothing.
        count = count_observations(found.objective)[1]
    if not count and kind == "model":
        return None
    if count and kind == "HC3":
        raise DataError("HC3 errors cannot be clustered. Leave cov at its default, or use 'HC1'.")
    if count == 1:
        raise DataError(
            "Clustered errors need at least two clusters, and all rows are in one. Check the cluster column."
        )
    if found.separation:
        rows, n_left = count_observations(found.objective)
        count, n_strata = (count and n_left), n_left
        if not rank:
            return None
        if count == 1:
            raise DataError(
                "Clustered errors need at least two clusters, and all the rows that are not predicted perfectly are "
                "in one. Remove the separated columns, or leave cluster out."
            )
    if training.strata and not count:  # The strata are the independent observations.
        rows = n_strata
    if kind == "HC1" and rows <= rank:
        raise DataError(f"HC1 errors need more rows than coefficients, and there are {rows:g} and {rank}. Use 'HC0'.")
    if not count:
        return Robust(kind == "HC3", 0, rows / (rows - rank) if kind == "HC1" else 1, bool(training.strata))
    if count < _FEW_CLUSTERS:
        warn(f"There are only {count} clusters, so the clustered errors are probably too small.")
    return Robust(False, count, count / (count - 1) * ((rows - 1) / (rows - rank) if kind == "HC1" else 1), True)


def _profile_separated(found: Estimate, inverse: Inverse, training: Training) -> dict[str, Profiled]:
    """Intervals and tests for the separated columns, where Wald's fail."""
    from logitkit.inference.profile import Profile

    n_outputs, classes = found.objective.n_outputs, training.outcome.values
    positions = np.sort(
        found.objective.layout.order[found.unbounded[found.unbounded >= found.objective.layout.n_leading]]
    )
    if positions.size > MOST_PROFILED:
        return {}
    progress.report("Profiling the separated columns")
    profile, names = Profile(found, critical_value(PROFILED_LEVEL), inverse), training.encoder.column_names()
    profiled: dict[str, Profiled] = {}
    for position in positions.tolist():
        with suppress(ConvergenceError):  # The fit stands without them, and `profile_intervals` says what failed.
            lower, upper = (limit if np.isfinite(limit) else None for limit in profile.limits(position))
            p = float(two_sided_p(np.sqrt([profile.chi_squared(position)]))[0])
            prefix = f"{classes[position % n_outputs]}:" if n_outputs > 1 else ""
            profiled[prefix + names[position // n_outputs - 1]] = Profiled(lower, upper, p)
    return profiled
