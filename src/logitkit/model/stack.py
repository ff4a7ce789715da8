"""Many plain binomial models with the same columns, as arrays with a line for each."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct, structs

from logitkit.arrays import EMPTY, Array
from logitkit.design.encoder import TableEncoder
from logitkit.design.training import Dropped

from .model import Model
from .records import Findings, Goodness, Run, StandardErrors

if TYPE_CHECKING:
    from .by_group import GroupFits


class Stack(Struct, frozen=True, eq=False):
    #: The groups' numbers.
    groups: list[int]
    encoder: TableEncoder
    estimates: Array
    #: With the intercept at the `means`, where it is well conditioned. It is empty for models without errors.
    covariances: Array
    means: Array
    #: As in `Minima`.
    losses: Array
    null_losses: Array
    #: As `grouped_constants` gives them.
    constants: Array
    n_rows: Array
    n_observations: Array
    #: The weight of each of the target's values, and of each factor's levels.
    class_counts: Array
    level_counts: dict[str, Array]
    #: The missing values by column; and the rows that they cost, with those rows' event rate.
    gaps: dict[str, Array]
    dropped: Array

    @property
    def se(self) -> Array:
        to_intercept = np.column_stack([np.ones(len(self.groups)), -self.means])
        variances = self.covariances.diagonal(axis1=1, axis2=2).copy()
        variances[:, 0] = np.einsum("gi,gij,gj->g", to_intercept, self.covariances, to_intercept)
        return np.sqrt(variances)

    def model(self, line: int, fits: GroupFits) -> Model:
        counts, losses = self.class_counts[line], np.trim_zeros(self.losses[line], "b")
        values = [value for value, count in zip(fits.outcome.values, counts) if count]
        factors = {
            name: structs.replace(self.encoder.factors[name], counts=own[line].tolist(), tallies=[])
            for name, own in self.level_counts.items()
        }
        n_observations = self.n_observations[line] if fits.weight_type or "weights" not in fits.roles else None
        figures = float(losses[-1]), float(self.null_losses[line]), self.estimates.shape[1], n_observations
        return Model(
            encoder=structs.replace(self.encoder, factors=self.encoder.factors | factors),
            outcome=structs.replace(fits.outcome, values=values, counts=counts[counts > 0].tolist()),
            roles=fits.roles,
            weight_type=fits.weight_type,
            intercept=True,
            estimates=self.estimates[line].copy(),
            auxiliary=EMPTY,
            errors=fits.why_no_errors or self._errors(line),
            method="mle",
            penalty=None,
            n_rows=int(self.n_rows[line]),
            goodness=Goodness.of(*figures, *self.constants[line].tolist()),
            run=Run("auto", True, losses / counts.sum()),
            findings=Findings(dropped=self._dropped(line)),
            means=self.means[line].copy(),
        )

    def _errors(self, line: int) -> StandardErrors:
        root = np.linalg.cholesky(self.covariances[line])
        root[0] -= self.means[line] @ root[1:]
        return StandardErrors("model", np.linalg.norm(root, axis=1), root, np.zeros(len(root)))

    def _dropped(self, line: int) -> Dropped | None:
        count, rate = self.dropped[line].tolist()
        by_column = {name: int(own[line]) for name, own in self.gaps.items() if own[line]}
        return Dropped(int(count), by_column, None if np.isnan(rate) else rate) if count else None
