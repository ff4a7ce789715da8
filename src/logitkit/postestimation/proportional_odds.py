"""Score tests of proportional odds, against coefficients that differ by threshold (Peterson and Harrell 1990).

In the larger model each cut has its own coefficients. With U and H its gradient and Hessian at the fit, Z the ways
that the fit was free to take, and E those that let one term vary, the efficient score is A'U for
A = E - Z (Z'HZ)^-1 Z'HE. Its variance is A'HA, or for robust errors that of A'U over the rows or clusters. For an
interaction, Z also lets its lower terms vary, so that the test does not depend on origins or reference levels.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from logitkit.arrays import Array
from logitkit.engine.families.base import FAR
from logitkit.engine.families.binomial import probability
from logitkit.errors import DataError, warn
from logitkit.model.fitted import Fitted
from logitkit.model.wald import chi_squared_test

from .evaluation_data import EvaluationData
from .limits import training_limits
from .training_rows import training_rows

if TYPE_CHECKING:
    import pandas as pd

_MOST_COEFFICIENTS = 5000


def proportional_odds_test(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> pd.DataFrame:
    import pandas as pd

    if model.outcome.family_name != "ordinal":
        raise DataError("Only an ordinal model assumes proportional odds. Fit with ordinal=True (--ordinal).")
    errors, (size, n_cuts) = model.require_errors(), model.predictor_coefficients.shape
    if size * n_cuts > _MOST_COEFFICIENTS:
        raise DataError(
            f"This test takes up to {_MOST_COEFFICIENTS:,} columns times thresholds. Merge grades or levels."
        )
    if "second_cluster" in model.roles or model.design_df:
        raise DataError("This test takes no survey design, and clusters in one way. Fit with one column as cluster.")
    rows = training_rows(model, data, y, given)
    gradient, hessian, meat = _by_cut(model, rows, errors.kind != "model" or errors.n_clusters > 0)
    units, tests = np.eye(size), {}
    fitted = np.hstack([np.kron(np.eye(n_cuts), units[:, :1]), np.kron(np.ones((n_cuts, 1)), units[:, 1:])])
    for factors, columns in model.terms:
        lower = [column for others, theirs in model.terms if set(others) < set(factors) for column in theirs]
        varied, also = (np.kron(np.eye(n_cuts)[:, 1:], units[:, own]) for own in (columns, lower))
        free = np.hstack([fitted, also])
        varied -= free @ (np.linalg.pinv(free.T @ hessian @ free, 1e-11, hermitian=True) @ (free.T @ hessian @ varied))
        sizes, basis = np.linalg.eigh(varied.T @ hessian @ varied)
        varied = varied @ basis[:, sizes > 1e-11 * hessian.diagonal().max()]
        score, variance = gradient @ varied, varied.T @ meat @ varied
        chisq = np.nan if 0 < errors.n_clusters <= score.size else score @ np.linalg.pinv(variance) @ score
        tests[":".join(factors)] = chi_squared_test(chisq, score.size)
    if 0 < errors.n_clusters < 5 * max((test["df"] for test in tests.values()), default=0):
        warn(f"With only {errors.n_clusters} clusters this test has little power: chisq cannot exceed their number.")
    return pd.DataFrame(list(tests.values()), list(tests), ["chisq", "df", "p"])


def _by_cut(model: Fitted, rows: EvaluationData, is_robust: bool) -> tuple[Array, Array, Array]:
    """The larger model's gradient, its Hessian, and the gradient's variance. A grade touches only its two cuts."""
    columns, weights = _standardized(rows), rows.weights
    size, n_grades = columns.shape[1], len(model.classes)
    scores = np.pad(rows.scores + training_limits(model, rows), [(0, 0), (1, 1)], constant_values=[(0, 0), (FAR, -FAR)])
    clusters = rows.row_values.get("cluster") if "cluster" in model.roles else None
    if "cluster" in model.roles and clusters is None:
        raise DataError("The model was fitted with clusters, so give their column, or cluster= here too.")
    # There is room for a cut beyond each end.
    hessian, meat = np.zeros((2, (n_grades + 1) * size, (n_grades + 1) * size))
    sums = np.zeros((1 if clusters is None else int(clusters.max()) + 1, len(hessian)))
    for grade in range(n_grades):
        own, places = np.flatnonzero(rows.labels == grade), np.s_[grade * size : (grade + 2) * size]
        values, (lower, upper), w = columns[own], scores[own, grade : grade + 2].T, weights[own, None]
        pull = np.exp(upper - lower) / -np.expm1(upper - lower)
        residuals = np.hstack(
            [values * side[:, None] for side in (-probability(-lower) - pull, probability(upper) + pull)]
        )
        between = np.hstack([values, -values])
        hessian[places, places] += between.T @ (between * w * (pull * (1 + pull))[:, None])
        for cut, side in enumerate((lower, upper), grade):
            at = np.s_[cut * size : (cut + 1) * size]
            hessian[at, at] += values.T @ (values * w * (probability(side) * probability(-side))[:, None])
        meat[places, places] += residuals.T @ (residuals * (w**2 if model.weight_type == "sampling" else w))
        groups = np.zeros(own.size, np.intp) if clusters is None else clusters[own].astype(np.intp)
        sums[:, places] += sparse.csr_array((w[:, 0], (groups, np.arange(own.size))), (len(sums), own.size)) @ residuals
    inner = np.s_[size:-size]
    variance = sums.T @ sums if clusters is not None else meat if is_robust else hessian
    return sums.sum(axis=0)[inner], hessian[inner, inner], variance[inner, inner]


def _standardized(rows: EvaluationData) -> Array:
    """After a constant, in the model's order."""
    dense, codes, positions = rows.columns
    parts: list[Any] = [dense, None if codes is None else codes.toarray()]
    values = np.hstack([part for part in parts if part is not None], dtype=float)
    values = values if positions is None else values[:, np.argsort(positions)]
    values -= np.median(values, axis=0)
    return np.column_stack([np.ones(len(values)), values / np.where(values.any(axis=0), values.std(axis=0), 1)])
