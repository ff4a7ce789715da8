"""The result of a screen, with its false-discovery rates."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.model import wald

if TYPE_CHECKING:
    import pandas as pd


class Line(NamedTuple):
    """Of the result: one coefficient, and the test of its whole candidate."""

    name: str
    coef: float = np.nan
    se: float = np.nan
    p: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    n_rows: int = 0
    df: int = 0
    chisq: float = np.nan
    is_ratio: bool = False
    note: str = ""


def as_table(names: list[str], figures: Array, lines: dict[int, list[Line]], is_robust: bool) -> "pd.DataFrame":
    import pandas as pd
    from scipy.special import chdtrc

    sizes = np.ones(len(names), np.intp)
    sizes[list(lines)] = [*map(len, lines.values())]
    (coef, se, chisq, n_rows), firsts = np.repeat(figures, sizes, axis=1), np.cumsum(sizes) - sizes
    terms, ones = np.repeat(np.array(names, object), sizes), np.ones(coef.size, int)
    limits, notes = wald.interval(coef, se, 0.95).values(), np.full(coef.size, "", object)
    columns = terms.copy(), coef, se, wald.two_sided_p(coef / se), *limits, n_rows, ones, chisq, ones > 0, notes
    places = np.flatnonzero(np.repeat(np.isin(np.arange(len(names)), list(lines)), sizes))
    for column, values in zip(columns, zip(*(line for own in lines.values() for line in own))):
        column[places] = values
    found = dict(zip(Line._fields, columns))
    term_p = np.where(found["df"] > 0, chdtrc(found["df"], np.maximum(chisq, 0)), np.nan)
    with np.errstate(over="ignore"):
        ratio, lower, upper = (
            np.where(found["is_ratio"], np.exp(found[own]), np.nan) for own in ("coef", "lower", "upper")
        )
    table = {
        "term": terms,
        "coef": coef,
        "se": se,
        "p": found["p"],
        "odds_ratio": ratio,
        "lower": lower,
        "upper": upper,
    }
    table |= {"n_rows": n_rows.astype(int), "df": found["df"], "lr_p": term_p * (np.nan if is_robust else 1)}
    return pd.DataFrame(
        table | {"fdr": np.repeat(_false_discovery_rates(term_p[firsts]), sizes), "note": notes}, found["name"]
    )


def _false_discovery_rates(p: Array) -> Array:
    """Benjamini and Hochberg's, among the candidates that have a test. Importing SciPy's takes longer than a scan."""
    result, order = np.full(p.size, np.nan), np.argsort(-p)[: np.count_nonzero(~np.isnan(p))]
    result[order] = np.minimum.accumulate(p[order] * order.size / np.arange(order.size, 0, -1))
    return result
