"""A formula's terms, as dependence and the prior see them."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.matrix.dense import DenseMatrix
from logitkit.engine.objective.statistics import ColumnStatistics
from logitkit.engine.source.parts import Extent
from logitkit.inference.terms import Terms

from .encoder import TableEncoder
from .frame import Frame
from .training import Training


def terms_of(training: Training) -> Terms:
    terms = _FormulaTerms(training.encoder, training) if isinstance(training.encoder, TableEncoder) else Terms()
    terms.row_weight = training.row_weight
    return terms


class _FormulaTerms(Terms):
    def __init__(self, encoder: TableEncoder, training: Training) -> None:
        self._encoder, self._training = encoder, training

    @cached_property
    def _term_by_position(self) -> Array:
        sizes = [len(columns) for _, columns in self._encoder.term_columns()]
        return np.repeat(np.arange(len(sizes) + 2), [1, *sizes, self._training.outcome.family.n_auxiliary])

    def term_of(self, positions: Array) -> Array:
        return self._term_by_position[positions]

    def factors(self) -> list[Array]:
        factors, terms = self._encoder.factors, self._encoder.terms
        crossings = {
            number: set(term.factors)
            for number, term in enumerate(terms, 1)
            if all(factors[name].levels is not None for name in term.factors)
        }
        # Without an intercept, the first factor keeps all its levels, and stands in for it.
        constant = [0] if self._training.intercept else list(crossings)[:1]
        within = ([number for number, other in crossings.items() if other <= own] for own in crossings.values())
        return [np.flatnonzero(np.isin(self._term_by_position, constant + numbers)) for numbers in within]

    def is_dummy(self, positions: Array) -> Array:
        factors = self._encoder.factors
        by_term = [any(factors[name].levels is not None for name in term.factors) for term in self._encoder.terms]
        return np.array([False, *by_term, False])[self.term_of(positions)]

    def effects(self, units: Array) -> tuple[Any, Any]:
        from .anova import effect_matrices

        return effect_matrices(self._encoder, units, self._crossed_scales)

    @cached_property
    def _crossed_scales(self) -> dict[str, tuple[Array, Array]]:
        """The mean and natural unit of each number in a product, which need not be a column by itself."""
        if self._training.crossed is None:
            return {}
        frames, names = self._training.crossed
        encoder = self._encoder
        origins: Any = frames.first(partial(_first_values, encoder=encoder, names=names))
        total, summaries = frames.fold(partial(_column_summary, encoder=encoder, origins=origins))
        found = {
            name: ColumnStatistics.of(np.vstack([sums, *extent]), total, origins[name])
            for name, (sums, extent) in summaries.items()
        }
        return {name: (own.mean, own.natural_unit) for name, own in found.items()}


def _first_values(part: tuple[Frame, Array | None], encoder: TableEncoder, names: list[str]) -> dict[str, Array] | None:
    if not part[0].n_rows:
        return None
    return {name: own.ravel() * 1.0 for name, own in encoder.factor_values(part[0].take(np.arange(1)), names).items()}


def _column_summary(
    part: tuple[Frame, Array | None], encoder: TableEncoder, origins: dict[str, Array]
) -> tuple[float, Any]:
    frame, weights = part[0], np.ones(part[0].n_rows) if part[1] is None else part[1]
    result = {}
    for name, values in encoder.factor_values(frame, origins).items():
        origin = origins[name]
        column_summary = DenseMatrix(values.reshape(-1, origin.size).astype(float) - origin).column_summary(
            weights, -origin
        )
        result[name] = column_summary[:3], Extent(*column_summary[3:])
    return float(weights.sum()), result
