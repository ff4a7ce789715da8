"""An ordinal model's thresholds, which it holds as an intercept and gaps."""

import numpy as np

from ..arrays import Array
from ..errors import DataError
from .estimability import open_combinations
from .fitted import Fitted


def threshold_columns(model: Fitted) -> tuple[dict[str, Array], list[str]]:
    """The values and their errors, and the names."""
    if model.outcome.family_name != "ordinal":
        raise DataError("Only an ordinal model has thresholds. Fit with ordinal=True (--ordinal).")
    values, errors = -model.score_coefficients[0], model.errors
    se = np.full(values.size, np.nan)
    if not isinstance(errors, str) and errors.root is not None:
        combinations = np.zeros((values.size, model.parameters.size))
        combinations[:, 0], combinations[:, len(model.estimates) :] = -1, np.tri(values.size, values.size - 1, -1)
        is_known = [not open_combinations(model, row[None])[1] for row in combinations]
        se = np.where(is_known, np.linalg.norm(model.combined_root(combinations), axis=1), np.nan)
    return {"threshold": values, "se": se}, [f"{low}|{high}" for low, high in zip(model.classes, model.classes[1:])]
