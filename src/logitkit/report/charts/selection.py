"""Which classes, rows and variables a chart shows, when there is no room for all."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.design.encoder import TableEncoder
from logitkit.errors import warn
from logitkit.model.fitted import Fitted
from logitkit.postestimation.evaluation_data import EvaluationData, rows_or_sample

from .canvas import COLORS
from .chart import shortened


class ShownClass(NamedTuple):
    number: int
    #: Empty for the event of a model of two classes, whose curve needs no name.
    name: str
    color: str


def shown_classes(model: Fitted) -> list[ShownClass]:
    if not model.outcome.has_classes:
        return [ShownClass(0, "", COLORS[0])]
    numbers = commonest_classes(model, len(COLORS))
    return [ShownClass(at, shortened(model.outcome.values[at], 30), color) for at, color in zip(numbers, COLORS)]


def commonest_classes(model: Fitted, most: int) -> list[int]:
    return sorted(np.argsort(np.negative(model.outcome.counts), kind="stable")[:most].tolist())


def event_name(model: Fitted) -> str:
    outcome = model.outcome
    if model.outcome.has_classes:
        return "each class"
    return "success" if outcome.event is None else f"{shortened(outcome.name)} = {shortened(outcome.event)}"


_SAMPLED_ROWS = 10_000
_SAMPLED_CELLS = 2_000_000


def left_out(rows: EvaluationData) -> str:
    """Which rows the pictures lack and why, or nothing."""
    unscored = rows.unscored
    return f"The figures leave out {unscored.share}: {unscored.causes}." if unscored.n_affected else ""


def plotted_rows(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> EvaluationData:
    """A lone plot has no room to say what it leaves out, so it warns."""
    model.family.require("plots of probabilities")
    rows = rows_or_sample(model, data, y, given)
    if message := left_out(rows):
        warn(message)
    return rows


def sample(rows: EvaluationData) -> EvaluationData:
    """Enough rows for an average, and the same ones every time. Heavy rows are drawn more often."""
    dense = rows.columns.dense
    size = min(_SAMPLED_ROWS, max(_SAMPLED_CELLS // (1 if dense is None else dense.shape[1] or 1), 100))
    if rows.labels.size <= size:
        return rows
    totals = np.cumsum(rows.weights)
    draws = (np.arange(size) + np.random.default_rng(0).random(size)) * (totals[-1] / size)
    chosen = np.minimum(np.searchsorted(totals, draws), totals.size - 1)
    return replace(rows.take(chosen), row_values={})


def column_spreads(rows: EvaluationData) -> Array:
    """The standard deviation of each of the model's columns."""
    dense, sparse, positions = rows.columns
    shares, variances = rows.weights / rows.weights.sum(), [np.empty(0)]
    if dense is not None:
        variances.append(_variances(dense, shares))
    if sparse is not None:
        variances.append(shares @ sparse.astype(float).power(2) - (shares @ sparse) ** 2)
    spreads = np.sqrt(np.concatenate(variances).clip(0))
    return spreads if positions is None else spreads[np.argsort(positions)]


def by_influence(model: Fitted, rows: EvaluationData, spreads: Array) -> list[str]:
    """The variables that move these rows' scores, by the variance of the terms that hold them."""
    encoder, names = model.encoder, model.encoder.variable_names()
    slopes = model.estimates.reshape(len(model.estimates), -1)[1:]
    if isinstance(encoder, TableEncoder):
        sizes = _variable_sizes(encoder, rows, slopes) * [not variable.hashed for variable in encoder.variables]
    else:
        sizes = ((slopes * spreads[:, None]) ** 2).sum(axis=1)
    return [names[index] for index in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]


def _variable_sizes(encoder: TableEncoder, rows: EvaluationData, slopes: Array) -> Array:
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
