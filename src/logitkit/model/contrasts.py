"""Wald tests of linear hypotheses."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import DataError, listing, suggestion
from .fitted import Fitted
from .wald import chi_squared_test

if TYPE_CHECKING:
    import pandas as pd


def wald_test(model: Fitted, hypothesis: Any, value: Any) -> "pd.Series":
    import pandas as pd

    from ..design.formula import parse_contrasts

    places, names = model.coefficient_places(range(not model.intercept, len(model.estimates))), model.names
    if model.outcome.multinomial:
        names = [f"{value}:{name}" for value in model.class_views() for name in names]
    if isinstance(hypothesis, dict):
        for name in set(hypothesis) - set(names):
            raise DataError(f"The model has no coefficient {name!r}. {suggestion(str(name), names)}")
        matrix, targets = np.array([[hypothesis.get(name, 0.0) for name in names]]), np.zeros(1)
    else:
        matrix, targets = parse_contrasts(hypothesis, names)
    used = np.flatnonzero(matrix.any(axis=0))
    lacking = [names[column] for column in used if names[column] in model.findings.separated]
    lacking += [names[column] for column in used[np.isnan(model.require_errors().se.ravel()[places[used]])]]
    if lacking:
        raise DataError(
            f"Wald tests fail for the separated or redundant {listing(dict.fromkeys(lacking))}. Use lr_tests."
        )
    rows = np.zeros((len(matrix), model.estimates.size))
    rows[:, places] = matrix
    estimates, root = rows @ model.estimates.ravel() - targets - value, model.combined_root(rows)
    se = np.linalg.norm(root, axis=1)
    if not se.all():
        raise DataError("The hypothesis has a part that names no coefficient, or that holds whatever the data says.")
    vectors, sizes, _ = np.linalg.svd(root / se[:, None], full_matrices=False)
    kept, z = sizes > 1e-10 * sizes[0], estimates / se
    if np.linalg.norm(z - vectors[:, kept] @ (z @ vectors[:, kept])) > 1e-6 * (1 + np.linalg.norm(z)):
        raise DataError("The hypothesis contradicts itself, or has more parts than the covariance has clusters.")
    test = chi_squared_test(np.sum((z @ vectors[:, kept] / sizes[kept]) ** 2), int(kept.sum()))
    return pd.Series(test | ({"estimate": estimates[0], "se": se[0]} if se.size == 1 else {}))
