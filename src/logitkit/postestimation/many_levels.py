"""The effects of a factor's many levels, in time that follows the rows plus the levels, and not their product.

Each level adds one amount b to every row's score s, and the mean of sigmoid(s + b) is wanted for each. The sigmoid is
smooth, so it equals its interpolant through 16 Chebyshev nodes on each stretch of 2 in s, to 1e-13. Handing each
row's weight to the nodes of its stretch therefore leaves a few hundred rows that give the same mean for any b.
"""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse

from logitkit.arrays import UNMOVED, Array
from logitkit.data.columns import Columns
from logitkit.engine.families.binomial import probability
from logitkit.model.estimability import moves_along

from .averages import ALIASED, SEPARATED, Averages, Rest
from .counterfactual import part_of_score

_NODES = chebyshev.chebpts1(16)
_CELLS = 1 << 20


def level_effects(averages: Averages, rest: Rest, levels: Columns, reference: int) -> tuple[Array, Array, Array]:
    """Each level's difference from the reference, its error, and the reason for a NaN. `levels` has a row for each."""
    model, count = averages.model, levels.shape[0]
    reasons, limits, groups = _limits(averages, rest, levels)
    scores, node_groups, sharing = _nodes(rest.scores, groups, averages.shares)
    amounts, weights = part_of_score(levels, model.estimates), sharing.sum(axis=1)

    def at(chosen: Any) -> tuple[Array, Array]:
        fitted = probability(amounts[chosen, None] + scores + limits[chosen][:, node_groups])
        return fitted @ weights, fitted * (1 - fitted)

    effects, se, (base, base_rates) = np.empty(count), np.full(count, np.nan), at([reference])
    roots = None if isinstance(model.errors, str) else _Roots(averages, rest, levels, sharing)
    for chosen in np.array_split(np.arange(count), count * scores.size // _CELLS + 1):
        risks, rates = at(chosen)
        effects[chosen] = risks - base
        if roots:
            se[chosen] = roots.errors(chosen, rates, reference, base_rates)
    reasons[reasons == ""] = reasons[reference]
    effects[reasons != ""] = np.nan
    return (
        effects,
        np.where((reasons == "") & (limits == limits[reference]).all(axis=1) & (se > 0), se, np.nan),
        reasons,
    )


def _limits(averages: Averages, rest: Rest, levels: Columns) -> tuple[Array, Array, Array]:
    """The reason against each level, and its limit in each group of rows that the other columns separate alike."""
    count, groups = levels.shape[0], np.zeros(len(rest.scores), np.intp)
    reasons, limits = np.full(count, "", object), np.zeros((count, 1))
    if averages.limits:
        moves = rest.separating[-1]
        sizes = np.maximum(abs(moves).max(axis=0).toarray().ravel(), 1e3 * UNMOVED)
        keys = np.round(moves @ (np.random.default_rng(0).uniform(1, 2, sizes.size) / sizes), 12)
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        by_level, by_group = np.repeat(np.arange(count), firsts.size), np.tile(firsts, count)
        pairs = zip(rest.separating, averages.limits.moves(levels))
        limits = averages.limits.of([own[by_group] + other[by_level] for own, other in pairs]).reshape(count, -1)
        reasons[np.isnan(limits).any(axis=1)] = SEPARATED
    if averages.aliased is not None:
        extremes = np.add.outer(part_of_score(levels, averages.aliased), [rest.aliased.min(), rest.aliased.max()])
        reasons[(np.abs(extremes) > UNMOVED).any(axis=1)] = ALIASED
    return reasons, limits, groups


def _nodes(scores: Array, groups: Array, shares: Array) -> tuple[Array, Array, Any]:
    """The nodes' scores and groups, and a matrix that shares each row's weight among them."""
    starts, stretches = np.unique(np.floor(scores / 2), return_inverse=True)
    keys, panels = np.unique(groups * starts.size + stretches, return_inverse=True)
    if keys.size * _NODES.size >= scores.size:
        return scores, groups, sparse.diags_array(shares, format="csr")
    middles, degree = 2 * starts[keys % starts.size] + 1, _NODES.size - 1
    parts = chebyshev.chebvander(scores - middles[panels], degree) @ np.linalg.inv(chebyshev.chebvander(_NODES, degree))
    places = panels[:, None] * _NODES.size + np.arange(_NODES.size)
    sharing = sparse.csc_array(
        ((parts * shares[:, None]).ravel(), places.ravel(), np.arange(0, parts.size + 1, _NODES.size))
    )
    return np.add.outer(middles, _NODES).ravel(), (keys // starts.size).repeat(_NODES.size), sharing.tocsr()


class _Roots:
    """The delta method, with the covariance's root applied to the nodes and to the levels once for all."""

    def __init__(self, averages: Averages, rest: Rest, levels: Columns, sharing: Any) -> None:
        root, self._diagonal = averages.model.covariance_root()
        is_rest = np.isin(np.arange(len(root)), rest.positions + 1, invert=True)
        nodes = sharing @ moves_along(averages.rows.columns, sparse.diags_array(is_rest * 1.0))
        self._levels = moves_along(levels, sparse.eye_array(len(root)), intercept=False)
        self._weights, self._node_root, self._level_root = sharing.sum(axis=1), nodes @ root, self._levels @ root
        self._node_gram = (nodes @ sparse.diags_array(self._diagonal) @ nodes.T).tocsr()

    def errors(self, chosen: Array, rates: Array, reference: int, base_rates: Array) -> Array:
        change, own, base = rates - base_rates, (rates @ self._weights)[:, None], float(base_rates[0] @ self._weights)
        moves = change @ self._node_root + own * self._level_root[chosen] - base * self._level_root[reference]
        by_column = self._levels[chosen].multiply(own) - base * self._levels[np.full(chosen.size, reference)]
        variances = np.vecdot(moves, moves) + np.vecdot(change @ self._node_gram, change)
        return np.sqrt(np.maximum(variances + by_column.power(2) @ self._diagonal, 0))
