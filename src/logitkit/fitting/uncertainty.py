"""A model's standard errors, or the reason that it has none."""

from contextlib import suppress

import numpy as np
from msgspec import structs

from logitkit import progress
from logitkit.arrays import Array
from logitkit.design.encoder import TableEncoder
from logitkit.design.training import Training
from logitkit.engine.objective.inverse import Inverse
from logitkit.engine.objective.objective import Objective
from logitkit.errors import ConvergenceError, DataError, warn
from logitkit.inference.covariance import MAX_CELLS, Covariance, Robust, covariance, with_inverse_hessian
from logitkit.inference.estimate import Estimate
from logitkit.inference.robust import GROUPINGS, count_clusters, count_observations
from logitkit.model.records import PROFILED_LEVEL, REPAIRED, Profiled, StandardErrors
from logitkit.model.wald import critical_value, two_sided_p

from .options import Options

#: With fewer clusters than this, clustered errors are known to come out too small.
_FEW_CLUSTERS = 20
MOST_PROFILED = 10
_SMALL_TERM = 100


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
    kind, layout = kind_of_errors(training, options), found.objective.layout
    robust = robust_plan(
        kind, training, found.objective, int(np.count_nonzero(found.objective.free)), bool(found.separation)
    )
    result = covariance(found, inverse, robust)
    se = result.standard_errors
    se[se == 0] = np.nan
    if not options.firth:
        se[found.objective.layout.order[found.unbounded]] = np.nan
    is_likelihood = not (training.is_sampled or training.n_clusters or training.survey)
    errors = recorded(
        kind,
        se.reshape(-1, layout.n_outputs) if layout.n_outputs > 1 else se[: se.size - layout.n_auxiliary],
        result,
        robust,
    )
    if not result.whole:
        errors = _with_small_terms(errors, result, training, robust is not None)
    profiled = _profile_separated(found, inverse, training) if found.separation and is_likelihood else {}
    return found, structs.replace(errors, profiled=profiled)


def kind_of_errors(training: Training, options: Options) -> str:
    return "HC0" if options.cov == "model" and training.is_sampled else str(options.cov)


def recorded(kind: str, se: Array, result: Covariance, robust: Robust | None) -> StandardErrors:
    result = result._replace(is_repaired=result.is_repaired and not (robust and robust.df))  # There it is rounding.
    if result.is_repaired:
        warn(REPAIRED)
    root, diagonal = (result.root, result.diagonal) if result.whole else (None, None)
    n_clusters, parts = (robust.n_clusters, robust.parts) if robust else (0, {})
    return StandardErrors(
        kind,
        se,
        root,
        diagonal,
        n_clusters,
        parts=parts,
        is_repaired=result.is_repaired,
        df=robust.df if robust else None,
    )


def _with_small_terms(
    errors: StandardErrors, result: Covariance, training: Training, is_robust: bool
) -> StandardErrors:
    """Beside factors of many levels, the other terms keep their covariance."""
    if not isinstance(encoder := training.encoder, TableEncoder):
        return errors
    columns = [0, *(at + 1 for _, own in encoder.term_columns() if len(own) <= _SMALL_TERM for at in own)]
    width = training.outcome.family.n_outputs
    kept = np.append(
        np.add.outer(np.multiply(columns, width), np.arange(width)), np.arange(errors.se.size, len(result.root))
    )
    if kept.size**2 > MAX_CELLS or (is_robust and result.diagonal[kept].any()):
        return errors
    root = np.transpose(np.linalg.qr(result.root[kept].T, "r"))
    return structs.replace(errors, root=root, diagonal=result.diagonal[kept], kept=kept.tolist())


def robust_plan(kind: str, training: Training, objective: Objective, rank: int, is_reduced: bool) -> Robust | None:
    """Rows that are predicted perfectly count for nothing here, and nor do clusters that have no others."""
    if survey := training.survey:  # But a survey keeps all its PSUs.
        parts = {"both" if "cluster" in training.roles else "row": 1.0, "second_cluster": -1.0}
        return Robust(False, survey.n_psus, parts, survey.n_psus - survey.n_strata)
    ways = GROUPINGS if "second_cluster" in training.roles else GROUPINGS[: bool(training.n_clusters)]
    if not ways and kind == "model":
        return None
    if ways and kind == "HC3":
        raise DataError("HC3 errors cannot be clustered. Leave cov at its default, or use 'HC1'.")
    if is_reduced and not rank and training.n_clusters != 1:
        return None
    rows = count_observations(objective) if is_reduced else training.n_observations
    if training.strata and not ways:  # The strata are the independent observations.
        rows = count_clusters(objective)
    if kind == "HC1" and rows <= rank:
        raise DataError(f"HC1 errors need more rows than coefficients, and there are {rows:g} and {rank}. Use 'HC0'.")
    if not ways:
        return Robust(
            kind == "HC3", 0, {"cluster" if training.strata else "row": rows / (rows - rank) if kind == "HC1" else 1.0}
        )
    is_known = not (is_reduced or training.strata or ways[1:])
    counts = {way: training.n_clusters if is_known else count_clusters(objective, way) for way in ways}
    if (count := min(counts.values())) == 1:
        cause = "all rows are in one. Check the cluster column"
        if is_reduced and training.n_clusters > 1:
            cause = "all the rows that are not predicted perfectly are in one. Remove the separated columns"
        raise DataError(f"Clustered errors need at least two clusters, and {cause}.")
    if count < _FEW_CLUSTERS:
        warn(f"There are only {count} clusters, so the clustered errors are probably too small.")
    factor = (rows - 1) / (rows - rank) if kind == "HC1" else 1.0
    return Robust(
        False, count, {way: float(factor * n / (n - 1)) * (-1 if way == "both" else 1) for way, n in counts.items()}
    )


def _profile_separated(found: Estimate, inverse: Inverse, training: Training) -> dict[str, Profiled]:
    """Intervals and tests for the separated columns, where Wald's fail."""
    n_outputs, classes = found.objective.n_outputs, training.outcome.values
    positions = np.sort(
        found.objective.layout.order[found.unbounded[found.unbounded >= found.objective.layout.n_leading]]
    )
    if positions.size > MOST_PROFILED:
        return {}
    from logitkit.inference.profile import Profile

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
