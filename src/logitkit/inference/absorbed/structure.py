"""What a panel's weighted rows leave undetermined, among the slopes and among the levels."""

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
    def of(cls, reduced: Reduced, wanted: Array, tolerance: float) -> Slopes:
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
    #: For each factor but the largest, a sparse column for each group of its levels that rows connect with those of a
    #: partner: 1 for its own levels, and -1 for the other's. That is a factor nested in it, or else the largest.
    nested: list[Any]
    crossed: list[Any]
    #: Orthonormal columns for any others, as among age, period and cohort.
    joint: Array

    @classmethod
    def of(cls, panel: Panel, is_live: Array, has_weight: Array) -> Levels:
        """Without any joint directions. `is_live` marks the levels that have a row with weight."""
        nested, crossed = list[Any](), list[Any]()
        for at in range(len(panel.codes) - 1):
            if (partner := next((own for own in range(at) if _is_function(panel, own, at, has_weight)), None)) is None:
                crossed.append(_shifts(panel, at, len(panel.codes) - 1, is_live, has_weight))
            else:
                nested.insert(0, _shifts(panel, at, partner, is_live, has_weight))
        empty = panel.n_columns + np.flatnonzero(~is_live[panel.n_columns :])
        return cls(empty, nested, crossed, np.empty((panel.size, 0)))

    def with_joint(self, reduced: Reduced) -> Levels:
        """What is left of a random vector once it moves no row is one, unless it is made of the known directions."""
        found, panel, random = self, reduced.panel, np.random.default_rng(0)
        free = (reduced.totals > 0) & (np.arange(panel.size) >= panel.n_columns)
        for own in self.nested:
            free[own.indices[own.data > 0]] = False
        # A factor takes no part if rows that differ in nothing else link all its levels.
        factors, has_weight = (
            [at for at in range(len(panel.codes)) if free[panel.edges[at] : panel.edges[at + 1]].any()],
            reduced.weights > 0,
        )
        for at in factors[-2:0:-1]:
            others = [own for own in factors if own != at]
            factors = factors if _linked(panel, at, others, _live_levels(panel, at, free), has_weight).any() else others
        while factors[2:] and found.joint.shape[1] < _MOST_JOINT:
            probe = np.append(random.normal(size=panel.n_shared), np.zeros(panel.size - panel.n_shared)) * free
            for least in 1e-11, 1e-21:
                if np.abs(probe := found.normalized(reduced.flattened(probe, free, 0, least)[0])).max() < 1e-4:
                    return found
            found = found._replace(joint=np.column_stack([found.joint, probe / np.linalg.norm(probe)]))
        return found

    @property
    def shifts(self) -> list[Any]:
        return self.nested + self.crossed

    @property
    def n_groups(self) -> int:
        """Into how many groups the rows fall that no levels connect."""
        return max((int(own.shape[1]) for own in self.crossed), default=1)

    @property
    def n_open(self) -> int:
        return self.empty.size + sum(own.shape[1] for own in self.shifts) + int(self.joint.shape[1])

    def may_hide_joint(self, panel: Panel) -> bool:
        """Whether more rows could leave a joint direction. It would take two factors that are open in these."""
        with_empty = np.diff(self.empty.searchsorted(panel.edges[:-1])) > 0
        is_split = np.array([own.shape[1] > 1 for own in self.crossed], bool)
        return bool(self.joint.size or self.nested or np.count_nonzero(with_empty | is_split) > 1)

    def directions(self) -> Any:
        """Those of the `empty` levels come first. One group of each factor would only add the trade of a constant."""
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


def _linked(panel: Panel, factor: int, alike: list[int], own: Array, has_weight: Array) -> Array:
    """The group of each of a factor's `own` levels, where neighbouring rows that are `alike` in others link two."""
    labels = np.arange(panel.n_shared)
    for end in 20 * own.size + 1000, panel.n_rows:  # A few rows often link all.
        codes, *others = (panel.codes[at, :end][has_weight[:end]] for at in (factor, *alike))
        links = np.flatnonzero(np.all([codes[1:] != codes[:-1], *(each[1:] == each[:-1] for each in others)], axis=0))
        ends = labels[codes[links]], labels[codes[links + 1]]
        graph = sparse.coo_array((np.ones(links.size, bool), ends), (labels.size,) * 2)
        labels = connected_components(graph, directed=False)[1][labels]
        if (labels[own] == labels[own[:1]]).all():
            break
    return np.unique(labels[own], return_inverse=True)[1]


def _live_levels(panel: Panel, factor: int, is_live: Array) -> Array:
    return panel.edges[factor] + np.flatnonzero(is_live[panel.edges[factor] : panel.edges[factor + 1]])


def _shifts(panel: Panel, factor: int, partner: int, is_live: Array, has_weight: Array) -> Any:
    own, partners = (_live_levels(panel, at, is_live) for at in (factor, partner))
    groups = _linked(panel, factor, [partner], own, has_weight) if partner > factor else np.arange(own.size)
    of_level, count = np.zeros(panel.size, np.intp), groups.max(initial=-1) + 1
    of_level[own] = groups
    if count > 1:
        of_level[panel.codes[partner, has_weight]] = of_level[panel.codes[factor, has_weight]]
    places, signs = np.append(own, partners), np.repeat([1.0, -1.0], [own.size, partners.size])
    return sparse.csc_array((signs, (places, of_level[places])), (panel.size, count))
