"""Finite values along the directions that only the rows set aside move along, so that every row can be scored.

Each level's effect has a weak normal prior around the mean of its factor, and each separated slope one around 0.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from logitkit.arrays import Array
from logitkit.engine.families.binomial import BINOMIAL
from logitkit.engine.matrix.arrange import arrange
from logitkit.engine.objective.layout import ParameterLayout
from logitkit.engine.objective.objective import Objective
from logitkit.engine.objective.statistics import PRIOR_SD
from logitkit.engine.solvers.driver import Accuracy
from logitkit.engine.solvers.minimize import converged, minimize
from logitkit.engine.source.block import Block
from logitkit.engine.source.memory import MemorySource
from logitkit.engine.source.panel import Panel

from .structure import Levels

_MOST_CELLS = 1 << 19


def rows_of(panel: Panel, rows: Array) -> Any:
    """Those rows of the whole design, in the user's origins, as a sparse matrix."""
    codes, n_columns = panel.codes[:, rows].astype(np.intp), panel.n_columns
    numbers = panel.columns[:, rows] + panel.origins[:, codes[-1] - panel.n_shared]
    places = np.vstack([np.broadcast_to(np.arange(n_columns)[:, None], numbers.shape), codes]).T
    entries = (
        np.vstack([numbers, np.ones(codes.shape)]).T.ravel(),
        places.ravel(),
        np.arange(rows.size + 1) * places.shape[1],
    )
    return sparse.csr_array(entries, (rows.size, panel.size))


class SlopePrior(NamedTuple):
    """As in `inference.prior`, its effects are `effects @ slopes + shifts @ z`, for the best z."""

    effects: Any
    shifts: Any
    #: The columns' means, at which the levels' effects are judged.
    means: Array


def with_prior(
    panel: Panel,
    theta: Array,
    rows: Array,
    left: Levels,
    separating: Array,
    aliased: Array,
    prior: SlopePrior,
    row_weight: float,
) -> Array:
    """`separating` and `aliased` hold the slopes' directions as columns. The result lies anywhere along the latter."""
    levels = left.directions()
    # Groups of levels overlap, which the prior allows for unless there are very many.
    if (levels.shape[1] - left.empty.size) * panel.size <= _MOST_CELLS:
        separating, levels = (
            np.hstack([separating, levels[:, left.empty.size :].toarray()]),
            levels[:, : left.empty.size],
        )
    count, vectors = 1 + separating.shape[1], np.column_stack([theta, separating, aliased])
    at_means = prior.means @ vectors[: panel.n_columns]
    vectors[panel.n_shared :] += at_means
    vectors, deviations = _nearest_to_means(panel, vectors, levels)
    vectors[panel.n_shared :] -= at_means
    # The prior must not see which column of a dependence was dropped, so it takes the best place along those.
    deviations = np.vstack([prior.effects @ vectors[: panel.n_columns], deviations])
    shifts = np.pad(sparse.csr_array(prior.shifts).toarray(), [(0, panel.size - panel.n_columns), (0, 0)])
    if (free := np.hstack([deviations[:, count:], shifts])).size:
        best = (
            np.linalg.lstsq(free / (lengths := np.linalg.norm(free, axis=0) + 1e-300), deviations[:, :count], 1e-9)[0]
            / lengths[:, None]
        )
        vectors, deviations = (
            vectors[:, :count] - vectors[:, count:] @ best[: aliased.shape[1]],
            deviations[:, :count] - free @ best,
        )
    products = deviations.T @ deviations
    # In this basis the directions have unit length under the prior, and lie at right angles to all others.
    basis = np.linalg.inv(np.linalg.cholesky(products[1:, 1:])).T
    slopes = vectors[:, 1:] @ basis
    theta = vectors[:, 0] - slopes @ (products[0, 1:] @ basis)
    directions, design = sparse.hstack([levels, sparse.csc_array(slopes)], "csc"), rows_of(panel, rows)
    moves = sparse.csr_array(design @ directions)
    moves.data[np.abs(moves.data) < 1e-10] = 0
    moves.eliminate_zeros()
    moves.indices, moves.indptr = moves.indices.astype(np.int32), moves.indptr.astype(np.int32)
    labels, weights = panel.values["labels"][rows], panel.values["weights"][rows] / row_weight
    offset = design @ theta + (panel.values["offset"][rows] if "offset" in panel.values else 0)
    matrix, order, center = arrange(None, moves, weights, False, panel.workers)
    source, layout = (
        MemorySource.cut(Block(matrix, labels, weights, offset), panel.workers),
        ParameterLayout.of(order, center),
    )
    objective = Objective.unpenalized(source, BINOMIAL, layout, np.full(2, weights.sum() / 2), intercept=False)
    stiffness = np.append(levels.power(2).sum(axis=0), np.ones(count - 1)) / PRIOR_SD**2
    result = minimize(
        replace(objective, ridge=layout.from_user(stiffness, 0)), Accuracy().polished(source.pass_is_cheap)
    )
    return np.asarray(theta + directions @ layout.uncentered(converged(result).theta)[1:])


def _nearest_to_means(panel: Panel, vectors: Array, levels: Any) -> tuple[Array, Array]:
    """Each column moved along `levels` to where the prior alone would put it; and its effects less their means."""
    sizes, count = np.diff(panel.edges), levels.shape[1]
    members = np.ones(sizes.sum()), np.arange(panel.n_columns, panel.size), np.array(panel.edges) - panel.n_columns
    both = sparse.hstack([levels, sparse.csc_array(members, (panel.size, sizes.size))], "csc")
    gram = both.T @ both
    # Where no row is left, the means are open too, and are then drawn to 0.
    pull = sparse.diags_array(np.append(np.zeros(count), 1e-9 * sizes))
    change = spsolve(sparse.csc_array(gram + pull), -(both.T @ vectors), "NATURAL").reshape(gram.shape[0], -1)
    return vectors + levels @ change[:count], (vectors + both @ change)[panel.n_columns :]
