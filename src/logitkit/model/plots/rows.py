"""The rows that pictures are drawn from."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import warn
from ..fitted import Fitted
from ..labelled import Labelled
from ..sampling import rows_or_sample

_SAMPLED_ROWS = 10_000
_SAMPLED_CELLS = 2_000_000


def left_out(rows: Labelled) -> str:
    """Which rows the pictures lack and why, or nothing."""
    trouble = rows.trouble
    return f"The figures leave out {trouble.share}: {trouble.causes}." if trouble.n_affected else ""


def plotted_rows(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> Labelled:
    """A lone plot has no room to say what it leaves out, so it warns."""
    model.family.require("plots of probabilities")
    rows = rows_or_sample(model, data, y, given)
    if message := left_out(rows):
        warn(message)
    return rows


def sample(rows: Labelled) -> Labelled:
    """Enough rows for an average, and the same ones every time. Heavy rows are drawn more often."""
    dense = rows.columns.dense
    size = min(_SAMPLED_ROWS, max(_SAMPLED_CELLS // (1 if dense is None else dense.shape[1] or 1), 100))
    if rows.labels.size <= size:
        return rows
    totals = np.cumsum(rows.weights)
    draws = (np.arange(size) + np.random.default_rng(0).random(size)) * (totals[-1] / size)
    chosen = np.minimum(np.searchsorted(totals, draws), totals.size - 1)
    return replace(rows.take(chosen), row_values={})
