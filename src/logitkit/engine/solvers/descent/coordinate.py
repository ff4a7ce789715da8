"""Coordinate descent: one coefficient at a time in the user's order, the intercept last."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from logitkit.arrays import EMPTY, or_empty
from logitkit.engine.kernels.descent import coordinate_sweep
from logitkit.engine.kernels.link import link
from logitkit.engine.objective.objective import Objective

from .stretch import Settings, Stretch


def coordinate_descent(objective: Objective, settings: Settings) -> Iterator[Stretch]:
    """It walks down columns, so it keeps a copy of the data in that order."""
    rows = objective.source.all_rows()
    dense, sparse = rows.matrix.parts()
    dense_columns = np.ones((1 + (dense.n_columns if dense else 0), rows.matrix.n_rows))
    for start in range(0, dense.n_rows if dense else 0, 1024):
        assert dense is not None
        chosen = np.arange(start, min(start + 1024, dense.n_rows))
        dense_columns[1:, start : start + 1024] = dense.take(chosen).values.T
    compressed = np.zeros(1, np.int64), np.empty(0, np.int32), EMPTY
    if sparse:
        columns = sparse.as_scipy.tocsc()
        compressed = (
            columns.indptr.astype(np.int64),
            columns.indices.astype(np.int32, copy=False),
            columns.data.astype(float),
        )
    visits = np.roll(np.argsort(objective.layout.order), -1)
    visits = visits[objective.free[visits]]

    theta = settings.first(objective.null_start() if settings.rate is None else np.zeros(objective.size))
    eta, curvature = rows.linear_predictor(theta), np.empty(rows.matrix.n_rows)
    rate, weights = (settings.rate or 0.0) / objective.total_weight, or_empty(rows.weights)
    for n_done in count():
        own = rate * settings.share_of_rate(n_done)
        coordinate_sweep(visits, dense_columns, *compressed, rows.labels, weights, objective.ridge, own, theta, eta)
        loss = link(eta.copy(), rows.labels, or_empty(rows.weights), curvature)
        yield Stretch(theta[None].copy(), np.array([loss + objective.ridge @ theta**2 / 2]))
