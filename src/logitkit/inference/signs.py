"""In which direction a separated coefficient can run."""

from functools import cached_property

import numpy as np

from ..arrays import Array
from ..errors import ConvergenceError
from .directions import margins_along
from .estimate import Estimate


class SeparatingCone:
    """The directions along which no row's fit gets worse."""

    def __init__(self, found: Estimate) -> None:
        assert found.separation is not None
        self._separation = found.separation

    def can_run(self, column: int, sign: int) -> bool:
        if not self._separation.infinite[column]:
            return False
        directions, margins = self._directions_and_margins
        wanted = sign * directions[column] / np.abs(directions[column]).max()
        if (np.count_nonzero(margins, axis=1) == 1).all():  # Such as rare levels: each direction has its own rows.
            return bool((wanted * margins.sum(axis=0) > 0)[np.abs(wanted) > 1e-8].any())
        from scipy.optimize import linprog

        # By Farkas's lemma it cannot exactly if the opposite wish is a sum of rows with positive shares.
        return bool(linprog(np.zeros(len(margins)), A_eq=margins.T, b_eq=-wanted).status == 2)

    @cached_property
    def _directions_and_margins(self) -> tuple[Array, Array]:
        directions = self._separation.directions.toarray()
        margins = margins_along(self._separation.rows, directions)[:, 2:]
        if not margins.size:
            raise ConvergenceError(
                "Rounding errors hide which rows are separated. Centre columns that lie far from zero."
            )
        sizes = np.abs(margins).max(axis=0)
        margins = np.where(np.abs(margins) > 1e-9 * sizes, margins / sizes, 0)
        margins = margins[margins.any(axis=1)]
        return directions / sizes, margins / np.abs(margins).max(axis=1, keepdims=True)
