"""Wald tests and intervals, from estimates and their standard errors."""

import math
from statistics import NormalDist

import numpy as np

from logitkit.arrays import Array
from logitkit.errors import OptionError


def two_sided_p(z: Array) -> Array:
    # SciPy's special functions take longer to import than a small fit takes to run.
    return np.reshape([*map(math.erfc, (np.abs(z) / math.sqrt(2)).ravel().tolist())], z.shape)


def critical_value(level: float) -> float:
    if not 0 < level < 1:
        raise OptionError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    return -NormalDist().inv_cdf((1 - level) / 2)


def interval(estimates: Array, se: Array, level: float) -> dict[str, Array]:
    margin = critical_value(level) * se
    return {"lower": estimates - margin, "upper": estimates + margin}


def chi_squared_test(chisq: float, df: int) -> dict[str, float]:
    from scipy.special import chdtrc

    chisq = max(float(chisq), 0.0) if df else 0.0
    return {"chisq": chisq, "df": df, "p": float(chdtrc(df, chisq)) if df else math.nan}
