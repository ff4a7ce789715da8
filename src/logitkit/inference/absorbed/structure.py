"""What a panel's weighted rows leave undetermined, among the slopes and among the levels."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from logitkit.arrays import Array
from logitkit.engine.solvers.absorbing import Reduced
from logitkit.engine.source.panel import Panel

#: A column depends on the factors and the earlier columns if this share of its squares is left.
_DEPENDENT = 1e-11
#: Dependences among three or more factors are found one by one, up to so many.
_MOST_JOINT = 128


class Slopes(NamedTuple):
    """The columns once the factors have absorbed what they can."""

    #: For each column, the coefficients whose linear predictor is what is left of it.
    vectors: Array
    #: The weighted products of those residuals, and the columns' own sums of squares.
    gram: Array
    lengths: Array

    @classmethod
    def of(cls, reduced: Reduced, wanted: Array, tolerance: float) -> "Slopes":
        """`tolerance` is for the Gram matrix, whose error is the square of the residuals'."""
        panel, count = reduced.panel, reduced.panel.n_columns
        vectors, products = np.eye(count, panel.size), np.zeros((count, panel.n_shared))
        levels = np.arange(panel.size) >= count
        for own_tolerance in tolerance, 0.0:
            for column in np.flatnonzero(wanted):
                vectors[column], products[column] = reduced.flattened(vectors[column], levels, own_tolerance)
            gram = products @ vectors[:, : panel.n_shared].T
            slopes = cls(vectors, (gram + gram.T) / 2, reduced.lengths)
            if not slopes.null_space(wanted & (slopes.lengths > 0), 1e-4)[0]:
                break
        return slopes

    def null_space(self, among: Array, share: float = _DEPENDENT) -> tuple[list[int], Array]:
        """The later column of each dependence, and a line of slopes for each, which is 1 there and 0 at the others."""
        dropped, left, lines = list[int](), self.gram.copy(), np.eye(len(self.gram))
        for column in np.flatnonzero(among).tolist():
            if not left[column, column] > share * self.lengths[column]:
                dropped.append(column)
                continue
            factors = left[column + 1 :, column] / left[column, column]
            left[column + 1 :] -= np.outer(factors, left[column])
            lines[column + 1 :] -= np.outer(factors, lines[column])
        sizes = np.abs(lines[dropped]) * np.sqrt(self.lengths)
        is_noise = sizes < 1e-6 * np.sqrt(self.lengths[dropped])[:, None]
        return dropped, np.where(is_noise, 0.0, lines[dropped])

    def root(self, independent: Array) -> Array:
        """Of the inverse of the Gram matrix of some columns, with zeros for the others."""
        result, kept = np.zeros((len(self.gram), np.count_nonzero(independent))), np.flatnonzero(independent)
        scale = self.gram[kept, kept] ** -0.5
        result[kept] = (
            np.linalg.inv(np.linalg.cholesky(self.gram[np.ix_(kept, kept)] * np.outer(scale, scale))).T * scale[:, None]
        )
        return result


class Levels(NamedTuple):
    """The directions among the levels that move no row."""

    #: The levels without a row.
    empty: Array
    #: For each factor but the largest, a sparse column for each group of levels that rows connect with those of a
    #: larger factor: 1 for its own levels, and -1 for the other's. A factor that nests another comes first.
    shifts: list[Any]
    #: Orthonormal columns for any others, as among age, period and cohort.
    joint: Array
    #: Into how many groups the rows fall that no levels connect.
    n_groups: int

    @classmethod
    def of(cls, reduced: Reduced) -> "Levels":
        panel, is_live = reduced.panel, reduced.totals > 0
        is_live[: panel.n_columns], has_weight = False, reduced.weights > 0
        nested, crossed, free = list[Any](), list[Any](), is_live.copy()
        for at, (start, stop) in enumerate(pairwise(panel.edges[:-1])):
            if (partner := next((own for own in range(at) if _is_function(panel, own, at, has_weight)), None)) is None:
                crossed.append(_shifts(panel, at, -1, is_live, has_weight))
            else:
                nested.insert(0, _shifts(panel, at, partner, is_live, has_weight))
                free[start:stop] = False
        empty = panel.n_columns + np.flatnonzero(~is_live[panel.n_columns :])
        found = cls(empty, nested + crossed, np.empty((panel.size, 0)), crossed[0].shape[1] if crossed else 1)
        random = np.random.default_rng(0)
        while len(crossed) > 1 and found.joint.shape[1] < _MOST_JOINT:
            probe = np.append(random.normal(size=panel.n_shared), np.zeros(panel.size - panel.n_shared)) * free
            if np.abs(probe := found.normalized(reduced.flattened(probe, free)[0])).max() < 1e-4:
                break
            found = found._replace(joint=np.column_stack([found.joint, probe / np.linalg.norm(probe)]))
        return found

    @property
    def n_open(self) -> int:
        return self.empty.size + sum(own.shape[1] for own in self.shifts) + int(self.joint.shape[1])

    @property
    def is_plain(self) -> bool:
        """Whether the factors can only trade one constant with each other."""
        return all(own.shape[1] <= 1 for own in self.shifts) and not self.joint.size

    def directions(self) -> Any:
        """Without one group of each factor, which adds only the trade of a constant."""
        size, count = len(self.joint), self.empty.size
        units = sparse.csc_array((np.ones(count), self.empty, np.arange(count + 1)), (size, count))
        smaller = [own[:, np.argsort(np.diff(own.indptr), kind="stable")[:-1]] for own in self.shifts]
        peaks = np.abs(self.joint).max(axis=0, initial=0)
        # Their rounding errors are larger, so they get less length.
        joint = sparse.csc_array(np.where(np.abs(self.joint) > 1e-9 * peaks, self.joint / peaks / 100, 0))
        return sparse.hstack([units, *smaller, joint], "csc")

    def normalized(self, theta: Array) -> Array:
        """With the same linear predictors, and 0 at each smaller factor's first level in each group."""
        for own in self.shifts:
            if own.nnz:
                firsts = np.minimum.reduceat(np.where(own.data > 0, own.indices, theta.size), own.indptr[:-1])
                theta = theta - own @ theta[firsts]
        return np.asarray(theta - self.joint @ (theta @ self.joint))


def _is_function(panel: Panel, finer: int, coarser: int, has_weight: Array) -> bool:
    """Whether one factor's level gives the other's. A few rows nearly always show that it does not."""
    lookup = np.empty(panel.n_shared, np.uint32)
    for rows in np.s_[:2000], np.s_[:]:
        given, other = (panel.codes[at, rows][has_weight[rows]] for at in (finer, coarser))
        lookup[given] = other
        if (lookup[given] != other).any():
            return False
    return True


def _shifts(panel: Panel, factor: int, partner: int, is_live: Array, has_weight: Array) -> Any:
    (start, stop), codes, others = panel.edges[factor : factor + 2], panel.codes[factor], panel.codes[partner]
    labels, own = np.arange(panel.n_shared), start + np.flatnonzero(is_live[start:stop])
    # In the largest factor's order, each row links its level with that of the row before. A few often link all.
    for end in (20 * (stop - start) + 1000, panel.n_rows) if partner == -1 else ():
        rows = np.flatnonzero(has_weight[:end])
        ends, groups = labels[codes[rows]], others[rows]
        links = np.flatnonzero((ends[1:] != ends[:-1]) & (groups[1:] == groups[:-1]))
        graph = sparse.coo_array((np.ones(links.size, bool), (ends[links], ends[links + 1])), (labels.size,) * 2)
        labels = connected_components(graph, directed=False)[1][labels]
        if (labels[own] == labels[own[:1]]).all():
            break
    distinct, groups = np.unique(labels[own], return_inverse=True)
    first, last = panel.edges[partner % len(panel.codes) :][:2]
    partners, of_level = first + np.flatnonzero(is_live[first:last]), np.zeros(panel.size, np.intp)
    of_level[own] = groups
    if distinct.size > 1:
        of_level[others[has_weight]] = of_level[codes[has_weight]]
    places, signs = np.append(own, partners), np.repeat([1.0, -1.0], [own.size, partners.size])
    return sparse.csc_array((signs, (places, of_level[places])), (panel.size, distinct.size))
