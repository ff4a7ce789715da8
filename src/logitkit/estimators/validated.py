"""`LogisticRegressionCV`: scikit-learn's class, solved exactly along paths."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import structs
from sklearn import linear_model
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing

from logitkit.arrays import Array
from logitkit.data.opening import is_on_dask
from logitkit.engine.objective.objective import Objective
from logitkit.engine.solvers.driver import Status
from logitkit.errors import OptionError
from logitkit.fitting.options import choose, require_count, require_number
from logitkit.fitting.penalized import Fits
from logitkit.fitting.routes import open_objective
from logitkit.inference.cross_validation import Fold, Scores, cross_validate
from logitkit.inference.estimate import Estimate, at_rest

from .base import LinearClassifier, seed_of
from .edits import as_in_model
from .logistic import LogisticRegression, is_given, l1_ratio_of, shared_options, shared_parameters, within_max_iter


class _Run(NamedTuple):
    """The cross-validation of one l1_ratio. The arrays are by fold and C."""

    folds: list[int]
    scores: Scores
    estimates: Array
    iterations: Array
    is_finished: bool


class LogisticRegressionCV(LinearClassifier):
    """A replacement for scikit-learn's class. The objective and the shared parameters are `LogisticRegression`'s.

    By default it scores by log loss, in five shuffled, stratified folds. `cv_rule="1se"` takes the largest alpha
    within one standard error of the best. `model_` is the refitted `Model`, which can plot its path; or with
    `refit=False`, the average of the folds' best fits.
    """

    def __init__(
        self,
        *,
        alphas: Any = 10,
        Cs: Any = "deprecated",
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = None,
        solver: str = "auto",
        tol: float = 1e-10,
        max_iter: int | None = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = 0,
        use_legacy_attributes: bool = False,
        cv_rule: str = "min",
    ) -> None:
        self.alphas = alphas
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.cv_rule = cv_rule

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows of one of the `groups` stay in one fold."""
        self._set_grid()
        cv = 5 if self.cv is None else self.cv
        options = shared_options(self, alpha="cv", cov=None, cv_rule=self.cv_rule)
        options = replace(options, cv=cv, seed=seed_of(self.random_state))
        if is_on_dask(X):
            options.check_for_parts()
            choose("On Dask, scoring", self._scoring, None, "neg_log_loss")
        elif hasattr(cv, "split"):
            options = replace(options, cv=list(cv.split(X, y, **({} if groups is None else {"groups": groups}))))
        places = np.argsort(order := np.argsort(self.Cs_, kind="stable"))
        with (
            self._training(X, y, sample_weight, groups=groups) as (training, self.classes_),
            open_objective(training, options) as objective,
        ):
            fits = Fits(training, options)
            folds = fits.folds(objective)
            runs = [self._validate(fits, objective, folds, order, ratio) for ratio in self._ratios]
            losses = np.stack([run.scores.losses for run in runs], axis=1)  # By fold, ratio and C.
            paths = np.stack([run.estimates for run in runs], axis=1)
            counts = np.stack([run.iterations for run in runs], axis=1)
            if self._scoring not in (None, "neg_log_loss"):
                used = [folds[number] for number in runs[0].folds]
                losses = -self._custom_scores(paths[:, :, places], used, objective, X, y, sample_weight)[:, :, order]
            if self.refit:
                scores = [Scores(own, runs[0].scores.weights) for own in losses.swapaxes(0, 1)]
                chosen, ratio = self._refit(fits, objective, scores, order)
            else:
                chosen, ratio = self._average(fits, objective, losses, paths, order)
        self._set_attributes(chosen, ratio, -losses[:, :, places], paths[:, :, places], counts[:, :, places])
        if not all(run.is_finished for run in runs) or (self.refit and not self.model_.converged):
            self._warn_of_max_iter()
        return self

    @property
    def _scoring(self) -> Any:
        """scikit-learn's default is "warn", and comes along when parameters are copied from its class."""
        return None if self.scoring == "warn" else self.scoring

    @property
    def _has_legacy_attributes(self) -> bool:
        return is_given(self.use_legacy_attributes) and bool(self.use_legacy_attributes)

    def _unfitted_peer(self) -> linear_model.LogisticRegressionCV:
        cv = None if isinstance(self.cv, Iterator) else deepcopy(self.cv)
        own = {"alphas": self.alphas_.copy(), "l1_ratios": tuple(self._ratios), "cv": cv, "refit": self.refit}
        own |= {"use_legacy_attributes": True} if self._has_legacy_attributes else {}
        return linear_model.LogisticRegressionCV(scoring=self._scoring, **own, **shared_parameters(self))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By `scoring`, or without it the accuracy."""
        if self._scoring is None:
            return float(super().score(X, y, sample_weight))
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(check_scoring(self, self.scoring)(self, X, y, **weights))

    def _set_grid(self) -> None:
        choose("penalty", self.penalty, "deprecated", "l1", "l2", "elasticnet")
        has_Cs = is_given(self.Cs)
        if has_Cs and not (isinstance(self.alphas, Integral) and self.alphas == 10):
            raise OptionError("alphas and Cs both set the grid, as alphas = 1 / Cs. Give one of them.")
        name, grid = ("Cs", self.Cs) if has_Cs else ("alphas", self.alphas)
        if isinstance(grid, Integral):
            require_count(name, grid)
            grid = np.logspace(-4, 4, int(grid)) if has_Cs else np.logspace(4, -4, int(grid))
        grid = np.ravel(grid).astype(float)
        for value in grid[(grid != np.inf) | (not has_Cs)].tolist() if grid.size else [None]:
            require_number(f"Each of {name}", value, positive=has_Cs)
        with np.errstate(divide="ignore"):
            self.Cs_: Array = grid if has_Cs else 1 / grid
            self.alphas_: Array = 1 / grid if has_Cs else grid
        given = self.l1_ratios if self.penalty in ("deprecated", "elasticnet") else None
        ratios = [None] if given is None else np.ravel(given).tolist()
        self._ratios = [l1_ratio_of(self.penalty, ratio) for ratio in ratios]
        for ratio in self._ratios or [None]:
            require_number("Each of l1_ratios", ratio, most=1)
        self.l1_ratios_ = np.array(self._ratios, float)

    def _alphas(self, order: Array, objective: Objective) -> list[float]:
        return (self.alphas_[order] / objective.total_weight).tolist()

    def _validate(self, fits: Fits, objective: Objective, folds: list[Fold], order: Array, ratio: float) -> _Run:
        paths: dict[int, list[tuple[Array, int, bool]]] = {}

        def fit_path(number: int, rows: Objective) -> Iterator[Estimate]:
            for found in fits.along(rows, self._alphas(order, rows), l1_ratio=ratio):
                count = within_max_iter(self, len(found.result.losses))
                paths.setdefault(number, []).append((found.user_estimates(centered=True), count, found.is_finished))
                yield found

        scores, used = cross_validate(objective, folds, fit_path)
        estimates, counts, are_finished = (
            np.array([[step[part] for step in paths[number]] for number in used]) for part in range(3)
        )
        return _Run(used, scores, estimates, counts, bool(are_finished.all()))

    def _custom_scores(
        self, paths: Array, folds: list[Fold], objective: Objective, X: Any, y: Any, weights: Any
    ) -> Array:
        plain = LogisticRegression()
        plain.__dict__.update({name: value for name, value in vars(self).items() if name.endswith(("in_", "classes_"))})
        scorer, scores = check_scoring(plain, self.scoring), np.empty(paths.shape[:3])
        is_weighted = weights is not None or self.class_weight is not None
        for number, fold in enumerate(folds):
            held = np.concatenate([block.row_weights for block in objective.source.collect(fold.test)])
            rows = np.flatnonzero(held)
            test = _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, rows), np.ravel(y)[rows]
            weighted = {"sample_weight": held[rows]} if is_weighted else {}
            for place in np.ndindex(paths.shape[1:3]):
                plain._set_estimates(paths[number][place])
                scores[number][place] = scorer(plain, *test, **weighted)
        return scores

    def _refit(self, fits: Fits, objective: Objective, scores: list[Scores], order: Array) -> tuple[Array, float]:
        which = int(np.argmin([own.mean.min() for own in scores]))
        fits = Fits(fits.training, replace(fits.options, l1_ratio=self._ratios[which]))
        model, chosen = fits.validated(objective, self._alphas(order, objective), scores[which])
        if self._scoring not in (None, "neg_log_loss") or self._ratios[1:]:
            model = structs.replace(model, validation=structs.replace(model.require_validation(), is_whole=False))
        self._hold(model)
        return order[[chosen]], self._ratios[which]

    def _average(
        self, fits: Fits, objective: Objective, losses: Array, paths: Array, order: Array
    ) -> tuple[Array, float]:
        """Each fold's best fit, averaged. That is no optimum, and its model says so."""
        which, chosen = np.unravel_index(losses.reshape(len(losses), -1).argmin(axis=1), losses.shape[1:])
        ratio = float(np.take(self._ratios, which).mean())
        alpha = self._mean_penalty(order[chosen])[0] / objective.total_weight
        estimates = as_in_model(paths[np.arange(len(paths)), which, chosen].mean(axis=0), alpha > 0)
        result = at_rest(objective, objective.layout.centered(estimates.ravel()))._replace(status=Status.EXHAUSTED)
        fits = Fits(fits.training, replace(fits.options, alpha=alpha, l1_ratio=ratio, cv_rule="min"))
        self._hold(fits.model(Estimate(objective, result), objective))
        return order[chosen], ratio

    def _mean_penalty(self, chosen: Array) -> tuple[float, float]:
        """As alpha and as C. The one that the user gave is averaged."""
        mean = (self.Cs_ if is_given(self.Cs) else self.alphas_)[chosen].mean()
        with np.errstate(divide="ignore"):
            return (float(1 / mean), float(mean)) if is_given(self.Cs) else (float(mean), float(1 / mean))

    def _set_attributes(self, chosen: Array, ratio: float, scores: Array, paths: Array, counts: Array) -> None:
        """In scikit-learn's shapes, where the intercept comes last. The `chosen` penalties are averaged."""
        alpha, C = self._mean_penalty(chosen)
        paths = np.roll(paths.reshape(*paths.shape[:4], -1).swapaxes(3, 4), -1, axis=4)
        paths = paths if self.fit_intercept else paths[..., :-1]
        self.alpha_: Any = alpha
        self.C_: Any = C
        self.l1_ratio_: Any = float(ratio)
        self.scores_: Any = scores
        self.coefs_paths_: Any = paths
        self.n_iter_ = counts
        if not self._has_legacy_attributes:
            return
        keys = self.classes_[len(self.classes_) == 2 :]
        self.alpha_, self.C_ = np.full(len(keys), alpha), np.full(len(keys), C)
        self.l1_ratio_ = np.full(len(keys), ratio)
        self.n_iter_ = counts.swapaxes(1, 2)[None]
        self.scores_ = {key: scores.swapaxes(1, 2) for key in keys}
        self.coefs_paths_ = {key: paths[:, :, :, index].swapaxes(1, 2) for index, key in enumerate(keys)}
