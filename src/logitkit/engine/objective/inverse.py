"""The inverse of a Hessian, accurate even where the Gram matrix is singular to rounding.

Exclusive columns have a diagonal block, so they are eliminated first, at a cost that is linear in their number.
The other, core columns get a Cholesky factor.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from logitkit.arrays import Array
from logitkit.engine.matrix.base import Gram
from logitkit.errors import DataError

#: Beyond this variance inflation, a float64 Gram matrix leaves fewer than eight digits.
TRUSTED_INFLATION = 1e8
#: A column whose part outside the earlier ones is this small a share of it depends on them. R uses 1e-11, uncentred.
_DEPENDENT_SHARE = 1e-10
_ROUNDING = 4 * np.finfo(float).eps
OVERFLOW = "The squares of a column overflow. Divide the column with values beyond 1e150 by a constant."

#: Given vectors V, returns H V and V'H V from the rows.
Products = Callable[[Array], tuple[Array, Array]]


class Inverse(NamedTuple):
    """The inverse on the `core` and `exclusive` coefficients. It maps all others to zero.

    All is in a basis of unit curvature: coefficients times `scale`, except that the core positions in `changed`
    stand for the columns of `vectors`.
    """

    core: Array
    exclusive: Array
    scale: Array
    cross: Array
    root: Array
    changed: Array
    vectors: Array

    @classmethod
    def of(cls, gram: Gram, free: Array) -> Inverse:
        """Invert from the Gram matrix alone. Columns without curvature are left out."""
        if not gram.diagonal.max() < np.inf:
            raise DataError(OVERFLOW)
        used = (free & (gram.diagonal > 0)).nonzero()[0]
        split = used.searchsorted(gram.lower.shape[1])
        core, exclusive = used[:split], used[split:]
        scale = np.zeros(free.size)
        scale[used] = gram.diagonal[used] ** -0.5
        scaled = _scaled(gram, used, core, scale)
        cross = scaled[split:]
        return cls(
            core, exclusive, scale, cross, _inverse_root(scaled[:split], cross), core[:0], np.empty((free.size, 0))
        )

    @classmethod
    def accurate(cls, gram: Gram, free: Array, center: Array, products: Products) -> Inverse:
        """Like `of`, but return to the rows for nearly dependent columns, and leave out the truly dependent."""
        inverse = cls.of(gram, free)
        for _ in range(4):  # Each round gains about six digits.
            suspects = (inverse.inflation > TRUSTED_INFLATION).nonzero()[0]
            if not suspects.size:
                break
            changed = np.union1d(inverse.changed, suspects)
            vectors = inverse.expand(inverse.root[:, changed])
            products_with_all, products_with_each_other = products(vectors)
            lengths = np.sqrt(np.diagonal(products_with_each_other))
            columns = inverse.core[changed]
            own_part = np.abs(vectors[columns, np.arange(changed.size)]) / inverse.scale[columns]
            uncentered_lengths = np.sqrt(gram.diagonal) + np.abs(center) * np.sqrt(gram.diagonal[0])
            dependent = lengths <= _DEPENDENT_SHARE * own_part
            if not dependent.any():
                # A column far from zero may also differ from the earlier ones by its own rounding alone. Later
                # vectors hold large multiples of such a one, so only the first can be judged.
                rounding = np.minimum(_ROUNDING * uncentered_lengths @ abs(vectors), 1e-3 * own_part)
                dependent[(lengths <= rounding).nonzero()[0][:1]] = True
            if dependent.any():
                independent = free.copy()
                independent[columns[dependent]] = False
                return cls.accurate(gram, independent, center, products)
            used, split = np.concatenate([inverse.core, inverse.exclusive]), inverse.core.size
            scaled = _scaled(gram, used, inverse.core, inverse.scale)
            scaled[:, changed] = products_with_all[used] * inverse.scale[used, None] / lengths
            scaled[changed] = scaled[:split, changed].T
            scaled[np.ix_(changed, changed)] = products_with_each_other / np.outer(lengths, lengths)
            root = _inverse_root(scaled[:split], scaled[split:])
            inverse = inverse._replace(cross=scaled[split:], root=root, changed=changed, vectors=vectors / lengths)
        return inverse

    @property
    def inflation(self) -> Array:
        """For each core column, how much its nearness to the earlier ones magnifies rounding errors."""
        return np.vecdot(self.root.T, self.root.T)

    def left_out(self, free: Array) -> Array:
        """The free coefficients that have no curvature of their own."""
        return (free & (self.scale == 0)).nonzero()[0]

    def solve(self, vector: Array) -> Array:
        """H^-1 @ vector, for one vector or for several as columns."""
        scaled = (vector.T * self.scale).T
        reduced = scaled[self.core]
        if self.changed.size:
            reduced[self.changed] = self.vectors.T @ vector
        if not self.exclusive.size:
            return self.expand(self.root @ (self.root.T @ reduced))
        result = self.expand(self.root @ (self.root.T @ (reduced - self.cross.T @ scaled[self.exclusive])))
        result[self.exclusive] += (scaled.T * self.scale).T[self.exclusive]
        return result

    def holding(self, held: Array) -> Callable[[Array], Array]:
        """Like `solve`, for the Hessian of all coefficients but the held ones."""
        if not (held := held[self.scale[held] > 0]).size:
            return self.solve
        following = self.columns(held)
        correction = following @ np.linalg.inv(following[held])

        def solve(vector: Array) -> Array:
            result = self.solve(vector)
            result -= correction @ result[held]
            result[held] = 0
            return result

        return solve

    def columns(self, positions: Array) -> Array:
        """Some columns of the inverse: how all coefficients follow when those are moved."""
        units = np.zeros((self.scale.size, positions.size))
        units[positions, np.arange(positions.size)] = 1
        return self.solve(units)

    def log_determinant(self) -> float:
        """Of the Hessian. The basis is triangular, so only its diagonal counts."""
        own = self.scale[self.core] * self.root.diagonal()
        own[self.changed] = (
            self.vectors[self.core[self.changed], np.arange(self.changed.size)] * self.root.diagonal()[self.changed]
        )
        return -2 * float(np.log(np.abs(own)).sum() + np.log(self.scale[self.exclusive]).sum())

    def square_root(self) -> tuple[Array, Array]:
        """W and d such that the inverse is W W' + diag(d)."""
        diagonal = np.zeros(self.scale.size)
        diagonal[self.exclusive] = self.scale[self.exclusive] ** 2
        return self.expand(self.root), diagonal

    def expand(self, coordinates: Array) -> Array:
        """Coefficients from core coordinates, with the exclusive ones chosen to cancel as much as they can."""
        result = np.zeros((self.scale.size, *coordinates.shape[1:]))
        result[self.core] = coordinates
        if self.exclusive.size:
            result[self.exclusive] = -(self.cross @ coordinates)
        np.multiply(result.T, self.scale, out=result.T)
        if self.changed.size:
            result[self.core[self.changed]] = 0
            result += self.vectors @ coordinates[self.changed]
        return result


def _scaled(gram: Gram, used: Array, core: Array, scale: Array) -> Array:
    """The used rows and core columns, scaled to a unit diagonal. Entries above the diagonal are undefined."""
    lower = gram.lower if used.size == scale.size else gram.lower[used][:, core]
    scaled = lower * scale[core]
    scaled *= scale[used, None]
    scaled.flat[: core.size**2 : core.size + 1] = 1
    return scaled


def _inverse_root(inner: Array, cross: Array) -> Array:
    """The inverse of the upper Cholesky factor of inner - cross'cross, of which the lower triangle is read."""
    if not inner.size:
        return inner
    upper = blas.dsyrk(-1.0, cross.T, 1.0, inner.T) if cross.size else inner.T
    root: Array = lapack.dtrtri(shifted_cholesky(upper), overwrite_c=True)[0]
    return root


def shifted_cholesky(upper: Array) -> Array:
    """The upper factor of a matrix with a unit diagonal."""
    factor, failed = lapack.dpotrf(upper)
    # A shift lets the factorisation pass a dependent column, which then shows as a huge inflation.
    shift = 1e-13
    while failed or (shift == 1e-13 and factor.diagonal().min() < 1e-6):
        factor, failed = lapack.dpotrf(upper + shift * np.eye(len(upper)))
        shift *= 30
    return factor
