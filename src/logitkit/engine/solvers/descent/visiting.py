"""The order in which SGD visits the rows, and how they are fed to its kernel."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import EMPTY, Array, Layout, read_only
from logitkit.engine.kernels.stochastic import stochastic_steps
from logitkit.engine.kernels.stochastic_classes import class_steps
from logitkit.engine.source.block import Block

#: Many rows are shuffled as runs of neighbours, and then within windows, so that a Fortran-order matrix is still
#: read in whole cache lines.
_RUN, _WINDOW, _MANY_ROWS = 8, 4096, 1 << 16
#: The entries for one call of the kernel: of a tile that must be copied first, and of rows that it reads in place.
_TILE_ENTRIES, _CALL_ENTRIES = 1 << 16, 1 << 25
_NO_SPARSE_ROWS = np.empty(0, np.int64), read_only(np.empty(0, np.uint32)), read_only(EMPTY)


class Rule(NamedTuple):
    """A step is `theta * exp(-decay) - steps * mean gradient`. Columns beyond the end of `decay` have none."""

    steps: Array
    decay: Array
    #: Subtracted from the dense columns.
    center: Array
    #: The coefficients of each column.
    n_outputs: int
    batch_size: int
    #: What makes the rows' weights 1 on average.
    weight_unit: float
    adaptive: bool


def shuffled(n_rows: int, random: np.random.Generator) -> Array:
    if n_rows <= _MANY_ROWS:
        return random.permutation(n_rows)
    n_runs = -(-n_rows // _WINDOW) * (_WINDOW // _RUN)
    runs = random.permutation(n_runs)[:, None] * _RUN + np.arange(_RUN)
    order = runs.reshape(-1, _WINDOW)[:, random.permutation(_WINDOW)].ravel()
    return order[order < n_rows]


def visit(rows: Block, order: Array, rule: Rule, theta: Array) -> tuple[float, Array]:
    """Step through these rows, changing `theta`.

    Returns the rows' mean curvature and, for an adaptive rule, the mean iterate of the intercept and dense columns.
    """
    (dense, sparse), split = rows.matrix.parts(), (rule.center.size + 1) * rule.n_outputs
    take_steps, n_dense = stochastic_steps if rule.n_outputs == 1 else class_steps, rule.center.size
    row_starts, indices, values = (sparse.row_starts, sparse.indices, sparse.values) if sparse else _NO_SPARSE_ROWS
    # Adaptive steps need few digits, and half the memory stays in the cache.
    state = np.empty(2 * (theta.size - split), np.float32 if rule.adaptive and sparse else float)
    state[::2], state[1::2] = theta[split:], rule.steps[split:]
    in_place = dense is None or (dense.is_large and dense.layout.by_rows)
    length = (
        _CALL_ENTRIES * rows.matrix.n_rows // max(rows.matrix.n_entries, 1)
        if in_place
        else _TILE_ENTRIES // (n_dense + 1)
    )
    batch, sums, curvature = min(rule.batch_size, order.size), np.zeros(split * rule.adaptive), 0.0
    length = max(length // rule.n_outputs // batch, 1) * batch
    for start in range(0, order.size, length):
        part = order[start : start + length]
        if dense and in_place:
            layout, dense_rows = dense.layout._replace(center=dense.center + rule.center), part
        else:
            tile = read_only(dense.take(part).values.ravel() if dense else EMPTY)
            layout, dense_rows = Layout(tile, rule.center, part.size, n_dense, n_dense, True), np.arange(part.size)
        labels = rows.labels[part].astype(float)
        weights = np.ones(part.size) if rows.weights is None else rows.weights[part] * rule.weight_unit
        offset = np.zeros(part.size) if rows.offset is None else rows.offset[part]
        data = layout, dense_rows, row_starts, indices, values, part, labels, weights, offset
        curvature += take_steps(*data, batch, rule.steps[:split], rule.decay, rule.adaptive, theta[:split], state, sums)
    theta[split:] = state[::2]
    return curvature / order.size, sums / -(-order.size // batch)
