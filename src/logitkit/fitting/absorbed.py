"""The route for a formula with absorbed factors: from training rows to a model with fixed effects."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from logitkit import progress
from logitkit.arrays import EMPTY, Array
from logitkit.design.panel import panel_of
from logitkit.design.problem import unpenalized_objective
from logitkit.design.training import Training
from logitkit.engine.objective.absorbed import AbsorbedObjective
from logitkit.engine.solvers.absorbing import Reduced
from logitkit.errors import SeparationError, SeparationWarning, warn
from logitkit.inference.absorbed.errors import corrected, on_moves
from logitkit.inference.absorbed.estimate import estimate
from logitkit.inference.absorbed.prior import with_prior
from logitkit.inference.absorbed.structure import Levels, Slopes
from logitkit.inference.covariance import Covariance
from logitkit.inference.estimate import intercept_only_loss, null_loss
from logitkit.inference.robust import meat_of, sandwich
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
    """`left` is said of the rows that are not set aside, and `whole` of all."""

    slopes: Slopes
    independent: Array

    def __init__(self, training: Training, options: Options, workers: Workers) -> None:
        self.training, self.options, self.workers = training, options, workers
        self.panel = panel = panel_of(training, workers)
        self.plan, self.why_none = PenaltyPlan(training, options), why_no_errors(training, options)
        self.whole = AbsorbedObjective.of(panel, self._ridge())
        self.accuracy = options.accuracy._replace(polish=np.inf if self.why_none else 1e-10 / panel.n_rows)
        progress.report("Fitting")
        self.found = estimate(self.whole, self.accuracy.polished(panel.n_rows < 1 << 20 or not self.why_none))
        self.set_aside = np.flatnonzero(self.found.objective.weights == 0)
        self._settle_columns()
        if options.bias_correction:
            self.found = corrected(self.found, self.slopes, self.independent, self.accuracy)
            self.slopes = Slopes.of(self.found.at_curvature(), self.independent, self._tolerance)

    @cached_property
    def _plain(self) -> Any:
        """The objective of the other terms alone, for their scales and for the null model."""
        return unpenalized_objective(self.training, self.workers)

    def _ridge(self) -> Array | float:
        if not self.options.alpha:
            return 0.0
        return self._plain.layout.in_user_order(self.plan.shape(self._plain, 0.0).ridge)[1:] * float(self.options.alpha)

    @property
    def _tolerance(self) -> float:
        """Robust errors and the correction use the residuals themselves, and not only their products."""
        is_plain = self.options.cov == "model" and not (self.training.n_clusters or self.training.is_sampled)
        return 1e-9 if is_plain and not self.options.bias_correction else 1e-15

    @cached_property
    def _on_all_rows(self) -> Reduced:
        return Reduced(self.panel).under(self.whole.weights)

    def _settle_columns(self) -> None:
        """Find the redundant columns and the separated ones, and set one of each dependence to 0."""
        progress.report("Checking what the factors absorb")
        among, reduced = self.whole.ridge[: self.panel.n_columns] == 0, self.found.at_curvature()
        self.slopes, self.left = Slopes.of(reduced, among, self._tolerance), Levels.of(reduced)
        has_more = self.set_aside.size and (self.left.empty[:1] < self.panel.n_shared).any() | (not self.left.is_plain)
        self.levels = Levels.of(self._on_all_rows) if has_more else self._with_empty_levels()
        on_all = self.slopes
        if self.set_aside.size and self.slopes.null_space(among)[0]:
            on_all = Slopes.of(self._on_all_rows, among, 0.0)
        self.redundant, lines = on_all.null_space(among)
        among[self.redundant], self.aliased = False, lines @ on_all.vectors
        self.running, lines = self.slopes.null_space(among)
        among[self.running], self.separating = False, lines @ self.slopes.vectors
        self.independent, self.lengths = among, on_all.lengths / (self.whole.total_weight if self.running else 1)
        theta = self.found.result.theta - self.found.result.theta[self.redundant] @ self.aliased
        theta -= theta[self.running] @ self.separating
        self.found = self.found._replace(result=self.found.result._replace(theta=theta))

    def _with_empty_levels(self) -> Levels:
        """The structure of all the rows, where only levels of the largest factor were set aside."""
        shifts, empty, start = [], self.left.empty, self.panel.n_shared
        for own in self.left.shifts:
            is_linked = (own.indices >= start).any() and empty.size
            extra = sparse.csc_array((-np.ones(empty.size), empty, [0, empty.size]), (self.panel.size, 1))
            shifts.append(own + extra if is_linked else own)
        return self.left._replace(empty=empty[:0], shifts=shifts)

    @cached_property
    def _groups(self) -> list[list[int]]:
        """The sets of identical columns, each with the fitted one first."""
        groups, columns, origins = dict[int, list[int]](), self.panel.columns, self.panel.origins
        for copy, direction in zip(self.redundant, self.aliased):
            first, *others = np.flatnonzero(direction[: len(columns)]).tolist()
            if others == [copy] and all(np.array_equal(own[first], own[copy]) for own in (origins, columns)):
                groups.setdefault(first, [first]).append(copy)
        return list(groups.values())

    def _shared(self, values: Array) -> Array:
        for group in self._groups:
            values[group] = values[group[0]] / len(group)
        return values

    @cached_property
    def _separated(self) -> list[int]:
        moved = self._shared(self.separating.T[: self.panel.n_columns].copy())
        return np.flatnonzero(moved.any(axis=1)).tolist()

    def _coefficients(self) -> Array:
        """In the user's order and origins."""
        panel, theta = self.panel, self.panel.at_origin(self.found.result.theta)
        if self.set_aside.size:
            progress.report("Giving values to the levels that were set aside")
            units, slopes = 2 * np.sqrt(self.lengths[self.running]), panel.at_origin(self.separating.T)
            theta = with_prior(
                panel, theta, self.set_aside, self.left.directions(), slopes, units, self.training.row_weight
            )
        result = np.empty(panel.size)
        result[panel.order] = self._shared(self.levels.normalized(theta))
        return result

    def _errors(self) -> StandardErrors | str:
        if self.why_none:
            return self.why_none
        progress.report("Computing standard errors")
        kind, root = kind_of_errors(self.training, self.options), self.slopes.root(self.independent)
        root, robust, is_repaired = np.vstack([np.zeros(root.shape[1]), root]), None, False
        zeros = np.zeros(len(root))
        if root.size and (kind != "model" or self.training.n_clusters):
            objective = on_moves(self.found, self.slopes.vectors)
            rank = root.shape[1] + self.panel.size - self.panel.n_columns - self.left.n_open
            if robust := robust_plan(kind, self.training, objective, rank, bool(self.set_aside.size)):
                root, _, is_repaired = sandwich(root, zeros, meat_of(objective, zeros, root, zeros, robust))
        self._shared(root[1:])
        se = np.linalg.norm(root, axis=1)
        se[np.add(self._separated, 1).astype(np.intp)] = 0
        return recorded(kind, np.where(se > 0, se, np.nan), Covariance(root, zeros, True, is_repaired), robust)

    def _estimability(self) -> tuple[Estimability, Estimability]:
        """Among the other terms' coefficients, and among all."""
        panel, copies = self.panel, {column for group in self._groups for column in group[1:]}
        is_open = np.isin(self.redundant, list(copies), invert=True)
        sizes = np.append(
            panel.spreads + 1e-6 * np.abs(panel.origins).max(axis=1) + np.ptp(panel.origins, axis=1), EMPTY
        )
        levels = self.levels.directions()
        # One mixture shows whether a row lies across groups.
        mixture = levels @ np.random.default_rng(0).uniform(1, 2, (levels.shape[1], min(levels.shape[1], 1)))
        kinds = (
            (self.aliased[is_open], np.array(self.redundant, np.intp)[is_open], mixture),
            (self.separating, self.running, self.left.directions() if self.set_aside.size else levels[:, :0]),
        )
        shown, every = [], []
        for lines, pivots, others in kinds:
            scaled = self._shared(panel.at_origin(lines.T)) / (np.abs(lines[:, : sizes.size]) @ sizes + 1e-23) / 10
            scaled[
                np.abs(scaled) * np.append(np.maximum(sizes, 1e-300), np.ones(panel.size - sizes.size))[:, None] < 1e-12
            ] = 0
            shown.append(_recorded(sparse.csc_array(scaled[: sizes.size]), panel.order, list(pivots)))
            others = sparse.csc_array(others)
            every.append(
                _recorded(
                    sparse.hstack([sparse.csc_array(scaled), others], "csc"),
                    panel.order,
                    [*pivots, *others.indices[others.indptr[:-1]]],
                )
            )
        return Estimability(shown[0], shown[1]), Estimability(every[0], every[1])

    def _findings(self) -> Findings:
        names, copies = self.training.encoder.column_names(), {column for group in self._groups for column in group[1:]}
        panel, counts, separation = self.panel, None, None
        if self.set_aside.size:
            copies_of = (
                panel.values["copies"] if self.training.weights_are_counts and "copies" in panel.values else None
            )
            n_all, n_aside = (
                (panel.n_rows, self.set_aside.size)
                if copies_of is None
                else (copies_of.sum(), copies_of[self.set_aside].sum())
            )
            counts = float(n_aside), float(n_all - n_aside), 0.0
        if self._separated:
            is_complete = self.set_aside.size == panel.n_rows
            leaks = [names[column] for column in self._separated if is_complete and self._is_leak(column)]
            separation = Separation("prior", is_complete, leaks)
        return Findings(
            separated=[names[column] for column in self._separated],
            separation=separation,
            redundant=[names[column] for column in self.redundant if column not in copies],
            repeated=[[names[column] for column in group] for group in self._groups],
            dropped=self.training.dropped,
            separated_rows=counts,
        )

    def _is_leak(self, column: int) -> bool:
        panel = self.panel
        values = panel.columns[column] + panel.origins[column].repeat(np.diff(panel.starts))
        events, others = values[panel.values["labels"] > 0], values[panel.values["labels"] < 1]
        return bool(events.min() > others.max() or events.max() < others.min())

    def _goodness(self) -> Goodness:
        training, panel, found = self.training, self.panel, self.found
        loss = found.objective.evaluate(found.result.theta).loss if self.options.tol > 1e-9 else found.result.loss
        events = training.outcome.event_count
        null = (
            null_loss(self._plain, True)
            if "offset" in training.roles
            else intercept_only_loss([training.total_weight - events, events])
        )
        has_criteria = not self.options.alpha and (self.options.weight_type or "weights" not in training.roles)
        rank = panel.size - len(self.redundant) - self.levels.n_open
        loss -= found.objective.penalty_of(found.result.theta)
        return Goodness.of(
            loss, null, rank, training.n_observations if has_criteria else None, *training.grouped_constants
        )

    def model(self) -> Model:
        training, panel, n_columns = self.training, self.panel, self.panel.n_columns
        errors, goodness, coefficients, (shown, every) = (
            self._errors(),
            self._goodness(),
            self._coefficients(),
            self._estimability(),
        )
        n_separated = np.diff(self.left.empty.searchsorted(panel.edges))[np.argsort(panel.factors)].tolist()
        weights = self.whole.weights
        means = (
            panel.columns @ weights + panel.origins @ np.add.reduceat(weights, panel.starts[:-1])
        ) / self.whole.total_weight
        assert training.absorbed is not None
        return Model(
            encoder=training.encoder,
            outcome=training.outcome,
            roles=training.roles,
            weight_type=self.options.weight_type,
            intercept=False,
            estimates=np.append(0.0, coefficients[:n_columns]),
            auxiliary=EMPTY,
            errors=errors,
            method="penalized" if self.options.alpha else "shrunk" if self._separated else "mle",
            penalty=self.plan.record(),
            n_rows=training.n_rows,
            goodness=goodness,
            run=Run("auto", True, np.array(self.found.result.losses) / self.whole.total_weight),
            findings=self._findings(),
            means=means,
            estimability=shown,
            absorbed=Absorbed(
                training.absorbed,
                every,
                coefficients[n_columns:],
                n_separated,
                self.levels.n_groups,
                bool(self.options.bias_correction),
            ),
        )


def _recorded(directions: Any, order: Array, pivots: list[Any]) -> Directions | None:
    """In the user's order, after the place of the intercept."""
    places, firsts = (1 + order[own] for own in (directions.indices, np.array(pivots, np.intp)))
    return (
        Directions(directions.indptr.tolist(), places.tolist(), directions.data * _LENGTH, firsts.tolist())
        if pivots
        else None
    )
