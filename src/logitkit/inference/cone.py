"""The separating cone: the directions along which no row's fit gets worse, and what all of them agree on."""

from typing import Any

import numpy as np
from scipy import sparse

from logitkit.arrays import Array
from logitkit.errors import ConvergenceError

_ROWS_AT_A_TIME = 50


class Cone:
    """The directions d with `margins @ d >= 0`, where each row of `margins` is that of a separated row.

    By Farkas's lemma, `v @ d >= 0` all over the cone exactly if v is a sum of those rows with positive shares.
    """

    def __init__(self, margins: Any) -> None:
        margins = sparse.csr_array(margins)
        if not margins.nnz:
            raise ConvergenceError("Rounding errors hide which rows are separated. Centre columns far from zero.")
        sizes = abs(margins).max(axis=0).toarray().ravel()
        self._scaling = sparse.diags_array(1 / np.where(sizes > 0, sizes, 1))
        self._mixture = np.random.default_rng(0).normal(size=sizes.size)
        margins, keys = self._normalized(margins)
        self._keys, firsts = np.unique(keys[keys != 0], return_index=True)
        self._margins = margins[np.flatnonzero(keys)[firsts]]
        self._active = np.arange(min(firsts.size, 4 * _ROWS_AT_A_TIME))

    def signs(self, vectors: Any) -> Array:
        """For each row v, the sign that `v @ d` has all over the inside of the cone; NaN if it has both."""
        vectors, keys = self._normalized(sparse.csr_array(vectors))
        keys, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        signs = np.subtract(self._is_margin(keys), self._is_margin(-keys), dtype=float)
        if (unknown := np.flatnonzero((signs == 0) & (keys != 0))).size:
            rises, falls = (self._never_fall(side * vectors[firsts[unknown]]) for side in (1, -1))
            signs[unknown] = np.select([rises, falls], [1, -1], np.nan)
        return signs[which]

    def _normalized(self, vectors: Any) -> tuple[Any, Array]:
        """The rows at length 1, and a key that rows which point the same way share."""
        scaled = vectors @ self._scaling
        scaled = sparse.diags_array(1 / np.maximum(abs(scaled).sum(axis=1), 1e-300)) @ scaled
        scaled.data[np.abs(scaled.data) < 1e-10] = 0
        return scaled.tocsr(), np.round(scaled @ self._mixture, 12)

    def _is_margin(self, keys: Array) -> Array:
        nearest = np.minimum(self._keys.searchsorted(keys - 2e-12), self._keys.size - 1)
        return np.asarray(np.abs(self._keys[nearest] - keys) <= 2e-12)

    def _never_fall(self, vectors: Any) -> Array:
        """Each linear programme settles one row, and with it all the others that the same evidence covers."""
        margins, result = self._margins, np.zeros(vectors.shape[0], bool)
        if (np.diff((margins != 0).indptr) == 1).all():  # Such as rare levels: each direction has its own rows.
            return np.asarray((vectors @ sparse.diags_array(margins.sum(axis=0)) < 0).sum(axis=1) == 0)
        waiting = np.arange(result.size)
        while waiting.size:
            rows = vectors[waiting]
            direction, binding = self._lowest(rows[[0]].toarray()[0])
            is_settled = rows @ direction < -1e-7
            if not is_settled[0]:
                is_settled = _are_positive_sums(rows, binding)
                result[waiting[is_settled]] = result[waiting[0]] = True
            waiting = waiting[1:][~is_settled[1:]]
        return result

    def _lowest(self, vector: Array) -> tuple[Array, Any]:
        """The direction in the cone and the unit cube that takes `vector` lowest, and the rows that hold it back.

        Few rows ever do, so the programme takes in only those that an earlier answer has broken.
        """
        from scipy.optimize import linprog

        while True:
            margins = self._margins[self._active]
            found = linprog(vector, A_ub=-margins, b_ub=np.zeros(self._active.size), bounds=(-1, 1))
            if not found.success:
                raise ConvergenceError(f"The test for separation failed ({found.message}). Add a penalty with alpha.")
            slack = self._margins @ found.x
            if not (broken := np.setdiff1d(np.flatnonzero(slack < -1e-9), self._active)).size:
                return found.x, margins[np.flatnonzero(found.ineqlin.marginals)]
            self._active = np.append(self._active, broken[np.argsort(slack[broken])[:_ROWS_AT_A_TIME]])


def _are_positive_sums(vectors: Any, basis: Any) -> Array:
    used = np.unique(basis.indices)
    inside, basis = vectors[:, used].toarray(), basis[:, used].toarray()
    shares = inside @ np.linalg.pinv(basis)
    is_spanned = (np.abs(inside).sum(axis=1) > 1 - 1e-9) & (np.abs(shares @ basis - inside) < 1e-9).all(axis=1)
    return np.asarray(is_spanned & (shares > -1e-9).all(axis=1))
