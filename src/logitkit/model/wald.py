"""Wald tests and intervals, from estimates and their standard errors."""

import math
from statistics import NormalDist

import numpy as np

from logitkit.arrays import Array
from logitkit.errors import OptionError


def two_sided_p(z: Array, df: int | None = None) -> Array:
    """From the normal distribution, or with a survey's `df` from Student's."""
    if df:
        from scipy.special import stdtr

        return np.asarray(2 * stdtr(df, -np.abs(z)))
    # SciPy's special functions take longer to import than a small fit takes to run.
    return np.reshape([*map(math.erfc, (np.abs(z) / math.sqrt(2)).ravel().tolist())], z.shape)


def critical_value(level: float, df: int | None = None) -> float:
    if not 0 < level < 1:
        raise OptionError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    if df:
        from scipy.special import stdtrit

        return -float(stdtrit(df, (1 - level) / 2))
    return -NormalDist().inv_cdf((1 - level) / 2)


def interval(estimates: Array, se: Array, level: float, df: int | None = None) -> dict[str, Array]:
    margin = critical_value(level, df) * se
    return {"lower": estimates - margin, "upper": estimates + margin}


def chi_squared_test(chisq: float, df: int, design_df: int | None = None) -> dict[str, float]:
    """With d degrees of freedom in a survey's design, (d - k + 1) W / (k d) follows F(k, d - k + 1)."""
    chisq = max(float(chisq), 0.0) if df else 0.0
    if not design_df:
        from scipy.special import chdtrc

        return {"chisq": chisq, "df": df, "p": float(chdtrc(df, chisq)) if df else math.nan}
    from scipy.special import fdtrc

    left = design_df - df + 1
    ratio = left * chisq / (df * design_df) if df and left > 0 else math.nan
    return {"chisq": chisq, "df": df, "p": float(fdtrc(df, left, ratio)), "F": ratio}


def quadratic_form(estimates: Array, root: Array) -> tuple[float, int]:
    """Wald's statistic, where `root @ root.T` is the covariance, and its rank. It is NaN outside the root's span."""
    se = np.linalg.norm(root, axis=1)
    if not (is_used := se > 0).any():
        return 0.0, 0
    vectors, sizes, _ = np.linalg.svd(root[is_used] / se[is_used, None], full_matrices=False)
    kept, z = sizes > 1e-10 * sizes[0], estimates[is_used] / se[is_used]
    if np.linalg.norm(z - vectors[:, kept] @ (z @ vectors[:, kept])) > 1e-6 * (1 + np.linalg.norm(z)):
        return math.nan, int(kept.sum())
    return float(np.sum((z @ vectors[:, kept] / sizes[kept]) ** 2)), int(kept.sum())
