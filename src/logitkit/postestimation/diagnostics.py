"""What drives a fit: variance inflation, residuals and influence."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.engine.families.binomial import probability, row_losses
from logitkit.engine.objective.statistics import score_variances
from logitkit.errors import DataError
from logitkit.inference.covariance import covariance, with_inverse_hessian
from logitkit.model.fitted import Fitted

from .limits import training_limits
from .training_rows import refitting

if TYPE_CHECKING:
    import pandas as pd


def vif(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> pd.DataFrame:
    import pandas as pd

    model.family.require("vif")
    if data is not None and not model.absorbed:
        with refitting(model, data, y, given) as refit:
            root, diagonal, *_ = covariance(*with_inverse_hessian(refit.estimate(refit.objective())))
    elif model.require_errors().kind == "model" and not model.require_errors().n_clusters:
        root, diagonal = model.covariance_root()
    else:
        model.require_unabsorbed("vif beside robust errors")
        raise DataError(
            "Variance inflation needs the model-based covariance, and this model's is robust. Pass the data."
        )
    se, names = np.sqrt(np.vecdot(root, root) + diagonal), model.names
    copies = model.positions([name for group in model.findings.repeated for name in group[1:]])
    used = np.setdiff1d(np.flatnonzero(se[1 : len(model.estimates)] > 0) + 1, copies)
    correlation = (root[used] @ root[used].T + np.diag(diagonal[used])) / np.outer(se[used], se[used])
    precision, rows = np.linalg.inv(correlation), {}
    dependent = set(model.findings.redundant).union(*model.findings.repeated, model.aliased)
    unbounded = set(model.findings.separated if model.method != "firth" else ())
    for factors, columns in model.terms:
        own = np.flatnonzero(np.isin(used, columns))
        log_vif = sum(np.linalg.slogdet(matrix[np.ix_(own, own)])[1] for matrix in (correlation, precision))
        own_names = {names[column - (not model.intercept)] for column in columns}
        log_vif = np.inf if own_names & dependent else np.nan if own_names & unbounded else log_vif
        rows[":".join(factors)] = np.exp(log_vif), len(columns), np.exp(log_vif / (2 * max(len(columns), 1)))
    return pd.DataFrame(list(rows.values()), list(rows), ["vif", "df", "se_inflation"])


def influence(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> pd.DataFrame:
    import pandas as pd
    from scipy.special import entr

    model.family.require("influence")
    model.require_unabsorbed("influence")
    with refitting(model, data, y, given) as refit:
        found, inverse = with_inverse_hessian(refit.estimate(refit.objective()))
        root, diagonal = inverse.square_root()
        variances = np.concatenate(
            found.objective.source.collect(partial(score_variances, root=root, diagonal=diagonal))
        )
    rows = replace(refit.rows, scores=refit.rows.scores + training_limits(model, refit.rows))
    rank = np.count_nonzero(found.objective.free)
    fitted, other, weights = probability(rows.scores), probability(-rows.scores), rows.weights
    residuals = rows.labels * other - (1 - rows.labels) * fitted
    deviance = 2 * weights * (row_losses(rows.scores, rows.labels) - entr(rows.labels) - entr(1 - rows.labels))
    leverage = weights * fitted * other * variances
    with np.errstate(divide="ignore", invalid="ignore"):
        pearson = np.where(residuals == 0, 0, residuals * np.sqrt(weights / (fitted * other)))
        cooks_distance = np.where(
            leverage < 1 - 1e-7, (pearson / (1 - leverage)) ** 2 * leverage / max(rank, 1), np.nan
        )
    columns = {
        "probability": fitted,
        "residual": residuals,
        "pearson_residual": pearson,
        "deviance_residual": np.sign(residuals) * np.sqrt(np.maximum(deviance, 0)),
        "leverage": leverage,
        "cooks_distance": cooks_distance,
    }
    table = pd.DataFrame(columns, rows.positions).reindex(range(rows.unscored.n_rows))
    return table.set_axis(data.index) if isinstance(data, pd.DataFrame) else table
