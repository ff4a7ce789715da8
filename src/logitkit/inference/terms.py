"""What dependence and the prior need to know of a model's terms."""

from copy import copy
from typing import Any, Self

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.objective.objective import Objective


class Terms:
    """Here each column is a term by itself. Positions are those of the user's columns, with the intercept at 0."""

    #: The weight that counts as one row against the prior.
    row_weight = 1.0
    #: The positions of an objective's columns, if it has only some.
    _chosen: Array | None = None

    def among(self, positions: Array) -> Self:
        """For an objective that is restricted to these columns."""
        part = copy(self)
        part._chosen = np.sort(positions)
        return part

    def positions(self, objective: Objective) -> Array:
        """Of each of the objective's columns."""
        ranks = objective.layout.order[:: objective.n_outputs] // objective.n_outputs
        return ranks if self._chosen is None else self._chosen[ranks]

    def term_of(self, positions: Array) -> Array:
        """Each column's term, by number."""
        return positions

    def factors(self) -> list[Array]:
        """For each factor or crossing of factors, the columns that together span its levels."""
        return []

    def is_dummy(self, positions: Array) -> Array:
        """Whether each column depends on how a factor is coded."""
        return np.zeros(positions.size, bool)

    def effects(self, units: Array) -> tuple[Any, Any]:
        """Sparse T and U, where `T @ coef + U @ z` are the effects that the prior acts on, and z is free.

        `units` are the columns' natural units, by position.
        """
        from scipy.sparse import csc_array, diags_array

        return diags_array(units, format="csr")[1:], csc_array((units.size - 1, 0))
