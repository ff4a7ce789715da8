"""The route for a formula with absorbed factors: from training rows to a model with fixed effects."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from logitkit import progress
from logitkit.arrays import EMPTY, Array
from logitkit.design.panel import panel_of
from logitkit.design.problem import unpenalized_objective
from logitkit.design.terms import terms_of
from logitkit.design.training import Training
from logitkit.engine.objective.absorbed import AbsorbedObjective
from logitkit.engine.objective.objective import Objective
from logitkit.engine.objective.statistics import column_statistics
from logitkit.errors import SeparationError, SeparationWarning, warn
from logitkit.inference.absorbed.errors import on_moves
from logitkit.inference.absorbed.prior import SlopePrior
from logitkit.inference.absorbed.resolved import Resolved
from logitkit.inference.covariance import Covariance
from logitkit.inference.estimate import intercept_only_loss, null_loss
from logitkit.inference.robust import meat_of, sandwich
from logitkit.inference.terms import Terms
from logitkit.model.cautions import describe_inflation
from logitkit.model.model import Model
from logitkit.model.records import Absorbed, Directions, Estimability, Findings, Goodness, Run, StandardErrors
from logitkit.model.separation import Separation
from logitkit.threads import Workers

from .options import Options
from .penalty import PenaltyPlan
from .uncertainty import kind_of_errors, recorded, robust_plan, why_no_errors

#: A direction's length, at which its rounding errors stay under `UNMOVED`.
_LENGTH = 1e7


def fit_absorbed(training: Training, options: Options) -> Model:
    progress.report("Sorting the rows")
    with Workers(options.threads) as workers, np.errstate(invalid="ignore", over="ignore"):
        model = _Fit(training, options, workers).model()
    if model.separation:
        if options.separation == "raise":
            advice = "Leave those rows out, or pass separation='shrink'."
            raise SeparationError(f"{model.separation} {advice}", model.separated)
        warn(model.separation, SeparationWarning)
    if inflation := describe_inflation(model, most_rows=5):
        warn(inflation)
    return model


class _Fit:
    def __init__(self, training: Training, options: Options, workers: Workers) -> None:
        self.training, self.options, self.workers = training, options, workers
        self.panel = panel = panel_of(training, workers)
        self.plan, self.why_none = PenaltyPlan(training, options), why_no_errors(training, options)
        self.kind = kind_of_errors(training, options)
        self.is_robust = not self.why_none and (self.kind != "model" or training.n_clusters > 0)
        ridge = (
            self._by_column(self.plan.shape(self._plain, 0.0).ridge) * float(options.alpha) if options.alpha else 0.0
        )
        accuracy = (
            options.accuracy.polished() if self.why_none else options.accuracy._replace(polish=1e-10 / panel.n_rows)
        )
        # Robust errors and the correction use what is left of each column, and not only its products.
        tolerance = 1e-15 if self.is_robust or options.bias_correction else 1e-9
        progress.report("Fitting")
        self.resolved = Resolved(AbsorbedObjective.of(panel, ridge), accuracy, tolerance)
        if options.bias_correction:
            self.resolved.correct_bias()

    @cached_property
    def _plain(self) -> Objective:
        """That of the other terms alone, for their scales and for the null model."""
        return unpenalized_objective(self.training, self.workers)

    def _by_column(self, values: Array) -> Array:
        return self._plain.layout.in_user_order(values)[1:]

    def _prior(self, terms: Terms, means: Array) -> SlopePrior:
        if not (self.resolved.running or self.resolved.dropped):
            return SlopePrior(np.empty((0, means.size)), np.empty((0, 0)), means)
        effects, shifts = terms.effects(self._plain.layout.in_user_order(column_statistics(self._plain).natural_unit))
        return SlopePrior(sparse.csc_array(effects)[:, 1:], shifts, means)

    def model(self) -> Model:
        training, panel, resolved, running = self.training, self.panel, self.resolved, self.resolved.running
        progress.report("Settling the fixed effects")
        weights, total, terms = resolved.whole.weights, resolved.whole.total_weight, terms_of(training)
        means = (panel.columns @ weights + panel.origins @ np.add.reduceat(weights, panel.starts[:-1])) / total
        slopes, effects = np.split(
            resolved.coefficients(self._prior(terms, means), training.row_weight), [panel.n_columns]
        )
        n_separated = np.diff(resolved.left.empty.searchsorted(panel.edges))[np.argsort(panel.factors)].tolist()
        aliased, separating = (
            self._recorded(*own)
            for own in (
                resolved.aliased_directions(terms.is_dummy(1 + np.arange(panel.n_columns))),
                resolved.separating_directions(),
            )
        )
        assert training.absorbed is not None
        return Model(
            encoder=training.encoder,
            outcome=training.outcome,
            roles=training.roles,
            weight_type=self.options.weight_type,
            intercept=False,
            estimates=np.append(0.0, slopes),
            auxiliary=EMPTY,
            errors=self.why_none or self._errors(),
            method="penalized" if self.options.alpha else "shrunk" if running else "mle",
            penalty=self.plan.record(),
            n_rows=training.n_rows,
            goodness=self._goodness(),
            run=Run("auto", True, np.array(resolved.found.result.losses) / total),
            findings=self._findings(),
            means=means,
            estimability=Estimability(aliased[0], separating[0]),
            absorbed=Absorbed(
                encoder=training.absorbed,
                estimability=Estimability(aliased[1], separating[1]),
                effects=effects,
                n_separated=n_separated,
                n_groups=resolved.levels.n_groups,
                is_corrected=bool(self.options.bias_correction),
            ),
        )

    def _errors(self) -> StandardErrors:
        resolved, root = self.resolved, self.resolved.slopes.root(self.resolved.independent)
        root, robust, is_repaired = np.vstack([np.zeros(root.shape[1]), root]), None, False
        zeros = np.zeros(len(root))
        if root.size and self.is_robust:
            objective = on_moves(resolved.found, resolved.slopes.vectors)
            rank = root.shape[1] + self.panel.size - self.panel.n_columns - resolved.left.n_open
            if robust := robust_plan(self.kind, self.training, objective, rank, bool(resolved.set_aside.size)):
                root, _, is_repaired = sandwich(root, zeros, meat_of(objective, zeros, root, zeros, robust))
        se = np.linalg.norm(resolved.shared(root[1:]), axis=1)
        se[resolved.separated] = 0
        result = Covariance(root, zeros, True, is_repaired)
        return recorded(self.kind, np.append(np.nan, np.where(se > 0, se, np.nan)), result, robust)

    def _recorded(self, directions: Any, pivots: list[int]) -> list[Directions | None]:
        """Among the other terms' coefficients, and among all; in the user's order, after the intercept."""
        order, found = self.panel.order + 1, []
        for own in directions[: self.panel.n_columns, : len(pivots)], directions:
            firsts = order[np.append(pivots, own.indices[own.indptr[len(pivots) : -1]]).astype(np.intp)].tolist()
            parts = own.indptr.tolist(), order[own.indices].tolist(), own.data * _LENGTH
            found.append(Directions(*parts, firsts) if firsts else None)
        return found

    def _findings(self) -> Findings:
        names, panel, resolved = self.training.encoder.column_names(), self.panel, self.resolved
        counts = separation = None
        if (rows := resolved.set_aside).size:
            copies = panel.values.get("copies") if self.training.weights_are_counts else None
            n_all, n_aside = (panel.n_rows, rows.size) if copies is None else (copies.sum(), copies[rows].sum())
            counts = float(n_aside), float(n_all - n_aside), 0.0
        if resolved.running:
            is_complete = rows.size == panel.n_rows
            leaks = [names[column] for column in resolved.separated if is_complete and self._is_leak(column)]
            separation = Separation("prior", is_complete, leaks)
        return Findings(
            separated=[names[column] for column in resolved.separated],
            separation=separation,
            redundant=[names[column] for column in resolved.redundant],
            repeated=[[names[column] for column in group] for group in resolved.groups],
            dropped=self.training.dropped,
            separated_rows=counts,
        )

    def _is_leak(self, column: int) -> bool:
        panel = self.panel
        values = panel.columns[column] + panel.origins[column].repeat(np.diff(panel.starts))
        events, others = values[panel.values["labels"] > 0], values[panel.values["labels"] < 1]
        return bool(events.min() > others.max() or events.max() < others.min())

    def _goodness(self) -> Goodness:
        training, resolved, (objective, result, _) = self.training, self.resolved, self.resolved.found
        events = training.outcome.event_count
        null = intercept_only_loss([training.total_weight - events, events])
        null = null_loss(self._plain, True) if "offset" in training.roles else null
        has_criteria = not self.options.alpha and (self.options.weight_type or "weights" not in training.roles)
        rank = self.panel.size - len(resolved.dropped) - resolved.levels.n_open
        loss = result.loss if self.options.tol <= 1e-9 else objective.evaluate(result.theta).loss
        n_observations = training.n_observations if has_criteria else None
        return Goodness.of(
            loss - objective.penalty_of(result.theta), null, rank, n_observations, *training.grouped_constants
        )
