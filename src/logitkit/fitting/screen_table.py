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
    n_observations: float = np.nan
    n_events: float = np.nan


def as_table(names: list[str], figures: Array, lines: dict[int, list[Line]], is_robust: bool) -> pd.DataFrame:
    import pandas as pd
    from scipy.special import chdtrc

    sizes = np.ones(len(names), np.intp)
    sizes[list(lines)] = [*map(len, lines.values())]
    coef, se, chisq, n_rows, n_events, n_observations = np.repeat(figures, sizes, axis=1)
    terms, ones = np.repeat(np.array(names, object), sizes), np.ones(coef.size, int)
    # First as if each were one plain coefficient, and then with the given lines in their places.
    found = {"name": terms.copy(), "coef": coef, "se": se, "p": wald.two_sided_p(coef / se)}
    found |= wald.interval(coef, se, 0.95) | {"n_rows": n_rows, "df": ones, "chisq": chisq, "is_ratio": ones > 0}
    found |= {"note": np.full(coef.size, "", object), "n_observations": n_observations, "n_events": n_events}
    places = np.flatnonzero(np.repeat(np.isin(np.arange(len(names)), list(lines)), sizes))
    for field, values in zip(Line._fields, zip(*(line for own in lines.values() for line in own))):
        found[field][places] = values
    term_p = np.where(found["df"] > 0, chdtrc(found["df"], np.maximum(chisq, 0)), np.nan)
    table = {"term": terms, "coef": coef, "se": se, "p": found["p"]}
    with np.errstate(over="ignore"):
        for name, logs in ("odds_ratio", coef), ("lower", found["lower"]), ("upper", found["upper"]):
            table[name] = np.where(found["is_ratio"], np.exp(logs), np.nan)
    table |= {"n_rows": n_rows.astype(int), "n_observations": n_observations, "n_events": n_events, "df": found["df"]}
    rates = np.repeat(_false_discovery_rates(term_p[np.cumsum(sizes) - sizes]), sizes)
    table |= {"lr_p": term_p * (np.nan if is_robust else 1), "fdr": rates, "note": found["note"]}
    return pd.DataFrame(table, found["name"])


def _false_discovery_rates(p: Array) -> Array:
    """Benjamini and Hochberg's, among the candidates that have a test. Importing SciPy's takes longer than a scan."""
    result, order = np.full(p.size, np.nan), np.argsort(-p)[: np.count_nonzero(~np.isnan(p))]
    result[order] = np.minimum.accumulate(p[order] * order.size / np.arange(order.size, 0, -1))
    return result
