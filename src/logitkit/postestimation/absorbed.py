"""Likelihood-ratio tests and profile limits of a model with absorbed factors, each by new fits to its panel."""

from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from logitkit.arrays import Array
from logitkit.design.panel import panel_of, with_absorbed_codes
from logitkit.engine.objective.absorbed import AbsorbedObjective
from logitkit.engine.solvers.absorbing import Reduced
from logitkit.engine.solvers.driver import Accuracy
from logitkit.engine.source.parts import Whole
from logitkit.inference.absorbed.estimate import PanelEstimate, estimate
from logitkit.inference.absorbed.structure import Slopes
from logitkit.model.fitted import Fitted
from logitkit.model.wald import chi_squared_test
from logitkit.threads import Workers

from .evaluation_data import EvaluationData
from .training_rows import training_of

_ACCURACY = Accuracy(1e-13)
#: A profile that has not risen enough where its column moves the log odds by so much is unbounded.
_FURTHEST = 200


class PanelRefit:
    """Positions are those of the model's `estimates`."""

    def __init__(self, model: Fitted, rows: EvaluationData, workers: Workers) -> None:
        assert model.absorbed is not None
        training = training_of(model, rows)._replace(absorbed=model.absorbed.encoder)
        part, encoder = training.rows.whole, training.table_encoder
        part = part._replace(columns=encoder.encode(encoder.factor_values(part.frame), part.n_rows))
        part = with_absorbed_codes(part, part.frame, model.absorbed.factors)
        self._panel = panel = panel_of(training._replace(rows=Whole(part)), workers)
        self._model, self._objective = model, AbsorbedObjective.of(panel)
        self._start = panel.at_origin(model.expanded.estimates[1:][panel.order], -1)
        self._without = cache(self._loss_and_rank)

    def as_fitted(self) -> PanelEstimate:
        """At the model's own slopes, which a correction has moved off the maximum."""
        if not (self._model.absorbed and self._model.absorbed.is_corrected):
            return self._best
        held = self._holding(
            self._best.objective, np.arange(self._panel.n_columns), self._start[: self._panel.n_columns]
        )
        return held._replace(objective=replace(held.objective, free=self._objective.free))

    @cached_property
    def _best(self) -> PanelEstimate:
        return estimate(self._objective, _ACCURACY, self._start)

    @cached_property
    def _slopes(self) -> Slopes:
        return Slopes.of(
            Reduced(self._panel).under(self._objective.weights), np.ones(self._panel.n_columns, bool), 1e-9
        )

    def _holding(self, objective: AbsorbedObjective, columns: Array, values: Array | float) -> PanelEstimate:
        start = self._start + (values - self._start[columns]) @ self._slopes.vectors[columns]
        return estimate(objective.fixing(columns), _ACCURACY, start)

    def _loss_and_rank(self, positions: frozenset[int]) -> tuple[float, int]:
        columns = np.array(sorted(positions), np.intp) - 1
        among = np.isin(np.arange(self._panel.n_columns), columns, invert=True)
        loss = self._holding(self._objective, columns, 0.0).result.loss if positions else self._best.result.loss
        return loss, int(among.sum()) - len(self._slopes.null_space(among)[0])

    def test(self, absent: frozenset[int], tested: frozenset[int]) -> dict[str, float]:
        """As `Submodels.test`."""
        (larger_loss, larger_rank), (loss, rank) = self._without(absent), self._without(absent | tested)
        return chi_squared_test(2 * (loss - larger_loss), larger_rank - rank)

    def limits(self, position: int, z: float) -> tuple[float, float]:
        """Redundant columns stay at 0, and identical ones move together."""
        from scipy.optimize import brentq

        model, name = self._model, self._model.names[position - 1]
        if name in model.redundant:
            return np.nan, np.nan
        group = next((own for own in model.findings.repeated if name in own), [name])
        columns, unit = np.subtract(model.positions(group), 1), 1 / self._panel.spreads[position - 1] / len(group)
        objective = self._objective.fixing(np.array(model.positions(model.redundant), np.intp) - 1)
        is_separated = name in model.separated
        middle = self._start[position - 1] if is_separated else self._best.result.theta[columns].mean()
        se = np.nan if isinstance(model.errors, str) else model.errors.se[position]

        @cache
        def excess(value: float) -> float:
            rise = self._holding(objective, columns, value).result.loss - self._best.result.loss
            return float(np.sqrt(2 * max(rise, 0)) - z)

        def limit(side: int) -> float:
            inner, step = middle, 1.1 * z * se if se > 0 else unit
            while excess(inner) > 0:  # The prior's value may lie outside the interval.
                inner = min(inner - step, inner + step, key=excess)
                step *= 2
            while excess(outer := inner + side * step) < 0:
                if is_separated and abs(outer) > _FURTHEST * unit:
                    return side * np.inf
                inner, step = outer, 2 * step
            return float(brentq(excess, inner, outer, xtol=1e-8 * step))

        return limit(-1), limit(1)
