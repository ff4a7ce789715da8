"""The rows that pictures are drawn from."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...design.encoder import Columns
from ...errors import counted, warn
from ..fitted import Fitted
from ..labelled import Labelled, labelled_rows

_SAMPLED_ROWS = 10_000
_SAMPLED_CELLS = 2_000_000


def pictured_rows(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> Labelled:
    """Every picture, and the report, gets its rows here."""
    return labelled_rows(model, data, y, **given)


def left_out(rows: Labelled) -> str:
    """Which rows the pictures lack and why, or nothing."""
    if not rows.problems:
        return ""
    count = np.unique(np.concatenate([problem.rows for problem in rows.problems])).size
    causes = "; ".join(problem.describe() for problem in rows.problems[:8]) + "; ..." * (len(rows.problems) > 8)
    return f"The figures leave out {count:,} of {counted(rows.n_given, 'row')}: {causes}."


def plotted_rows(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> Labelled:
    """A lone plot has no room to say what it leaves out, so it warns."""
    rows = pictured_rows(model, data, y, given)
    if message := left_out(rows):
        warn(message)
    return rows


def sample(rows: Labelled) -> Labelled:
    """Enough rows for an average, and the same ones every time. Heavy rows are drawn more often."""
    dense, sparse, positions = rows.columns
    size = min(_SAMPLED_ROWS, max(_SAMPLED_CELLS // (1 if dense is None else dense.shape[1] or 1), 100))
    if rows.labels.size <= size:
        return rows
    totals = np.cumsum(rows.weights)
    draws = (np.arange(size) + np.random.default_rng(0).random(size)) * (totals[-1] / size)
    chosen = np.minimum(np.searchsorted(totals, draws), totals.size - 1)
    return replace(
        rows,
        columns=Columns(
            None if dense is None else dense[chosen], None if sparse is None else sparse[chosen], positions
        ),
        frame=rows.frame and rows.frame.take(chosen),
        row_values={},
        labels=rows.labels[chosen],
        scores=rows.scores[chosen],
        positions=rows.positions[chosen],
    )
