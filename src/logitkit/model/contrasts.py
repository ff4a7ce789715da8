"""Wald tests of linear hypotheses."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import DataError, listing
from .fitted import Fitted
from .wald import chi_squared_test

if TYPE_CHECKING:
    import pandas as pd


def wald_test(model: Fitted, hypothesis: Any, value: Any) -> "pd.Series":
    import pandas as pd

    from ..design.formula import parse_contrasts

    names = model.names
    if isinstance(hypothesis, dict):
        matrix, targets = np.zeros((1, len(names))), np.zeros(1)
        matrix[0, np.subtract(model.positions(list(hypothesis)), not model.intercept)] = list(hypothesis.values())
    else:
        matrix, targets = parse_contrasts(hypothesis, names)
    used = np.flatnonzero(matrix.any(axis=0))
    lacking = [names[column] for column in used if names[column] in model.findings.separated]
    lacking += [names[column] for column in used[np.isnan(model.named_part(model.require_errors().se)[used])]]
    if lacking:
        raise DataError(
            f"Wald tests fail for the separated or redundant {listing(dict.fromkeys(lacking))}. Use lr_tests."
        )
    rows = np.pad(matrix, ((0, 0), (not model.intercept, 0)))
    estimates, root = rows @ model.estimates - targets - value, model.combined_root(rows)
    se = np.linalg.norm(root, axis=1)
    if not se.all():
        raise DataError("The hypothesis has a part that names no coefficient, or that holds whatever the data says.")
    vectors, sizes, _ = np.linalg.svd(root / se[:, None], full_matrices=False)
    kept, z = sizes > 1e-10 * sizes[0], estimates / se
    if np.linalg.norm(z - vectors[:, kept] @ (z @ vectors[:, kept])) > 1e-6 * (1 + np.linalg.norm(z)):
        raise DataError("The hypothesis contradicts itself, or has more parts than the covariance has clusters.")
    test = chi_squared_test(np.sum((z @ vectors[:, kept] / sizes[kept]) ** 2), int(kept.sum()))
    return pd.Series(test | ({"estimate": estimates[0], "se": se[0]} if se.size == 1 else {}))
