"""Which columns and variables move the score most, for when there is no room for all."""

import numpy as np

from ...arrays import Array
from ...design.encoder import TableEncoder
from ..fitted import Fitted
from ..labelled import Labelled


def column_spreads(rows: Labelled) -> Array:
    """The standard deviation of each of the model's columns."""
    dense, sparse, positions = rows.columns
    shares, variances = rows.weights / rows.weights.sum(), [np.empty(0)]
    if dense is not None:
        variances.append(_variances(dense, shares))
    if sparse is not None:
        variances.append(shares @ sparse.astype(float).power(2) - (shares @ sparse) ** 2)
    spreads = np.sqrt(np.concatenate(variances).clip(0))
    return spreads if positions is None else spreads[np.argsort(positions)]


def by_influence(model: Fitted, rows: Labelled, spreads: Array) -> list[str]:
    """The variables that move these rows' scores, by the variance of the terms that hold them."""
    encoder, names = model.encoder, model.encoder.variable_names()
    slopes = model.estimates.reshape(len(model.estimates), -1)[1:]
    if isinstance(encoder, TableEncoder):
        sizes = _variable_sizes(encoder, rows, slopes) * [not variable.hashed for variable in encoder.variables]
    else:
        sizes = ((slopes * spreads[:, None]) ** 2).sum(axis=1)
    return [names[index] for index in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]


def _variable_sizes(encoder: TableEncoder, rows: Labelled, slopes: Array) -> Array:
    from scipy.sparse import csc_array, hstack

    dense, sparse, positions = rows.columns
    assert positions is not None
    matrix = hstack([csc_array(part) for part in (dense, sparse) if part is not None], "csc")[:, np.argsort(positions)]
    sizes, shares = dict.fromkeys(encoder.variable_names(), 0.0), rows.weights / rows.weights.sum()
    for term, columns in encoder.term_columns():
        own = slice(columns.start, columns.stop)
        size = _variances(matrix[:, own] @ slopes[own], shares).sum()
        for name in {name for key in term.factors for name in encoder.factors[key].expression.variables}:
            sizes[name] += size
    return np.array(list(sizes.values()))


def _variances(columns: Array, shares: Array) -> Array:
    shifted = np.subtract(columns, columns[0], dtype=float)  # So that a constant's is exactly 0.
    with np.errstate(over="ignore"):
        return np.nan_to_num(shares @ (shifted - shares @ shifted) ** 2, posinf=0)
