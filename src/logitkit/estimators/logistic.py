"""`LogisticRegression`: scikit-learn's class, solved exactly."""

import math
from copy import deepcopy
from functools import lru_cache
from typing import Any, Self

import numpy as np
from sklearn import linear_model

from logitkit.arrays import Array
from logitkit.engine.solvers import small
from logitkit.errors import OptionError
from logitkit.fitting.options import EstimatorOptions, Options, choose, require_number
from logitkit.fitting.routes import fit_training
from logitkit.fitting.small import small_fit
from logitkit.model.model import Model

from .base import LinearClassifier
from .labels import classes_of

_SOLVER_NAMES = (
    "auto",
    "lbfgs",
    "liblinear",
    "newton-cd",
    "newton-cd-gram",
    "newton-cg",
    "newton-cholesky",
    "sag",
    "saga",
)


class LogisticRegression(LinearClassifier):
    """A replacement for scikit-learn's class.

    It minimises `sum(weight * loss) + alpha * (l1_ratio * sum(abs(coef)) + (1 - l1_ratio) * sum(coef**2) / 2)`.
    `C`, which scikit-learn has deprecated, is `1 / alpha`. `tol` bounds the objective's relative distance from its
    minimum. Every `solver` name means the exact solver that suits the data, so `dual`, `intercept_scaling`,
    `random_state` and `verbose` have no effect. Reaching a given `max_iter` gives a `ConvergenceWarning` and the
    unfinished fit. `n_jobs` is the number of threads, by default all. `model_` is the fitted `Model`, which has
    standard errors if `inference=True`. With `sample_weight` they need `weight_type`, "frequency" or "sampling".
    Class weights add no rows, so their errors are robust.
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        alpha: float = 1.0,
        C: float | str = "deprecated",
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-10,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        inference: bool = False,
        weight_type: str | None = None,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.inference = inference
        self.weight_type = weight_type

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X of shape (rows, columns), dense or sparse, and labels y."""
        require_number("alpha", self.alpha)
        if is_given(self.C) and self.alpha != 1:
            raise OptionError("alpha and C both set the penalty, as alpha = 1 / C. Give one of them.")
        if is_given(self.C) and math.inf != self.C:
            require_number("C", self.C, positive=True)
        choose("weight_type", self.weight_type, "frequency", "sampling", None)
        l1_ratio = l1_ratio_of(self.penalty, self.l1_ratio)
        is_plain = sample_weight is self.class_weight is None and not (l1_ratio or self.inference or self.warm_start)
        model, self.classes_ = (is_plain and self._fit_small(X, y)) or self._fit(X, y, sample_weight, l1_ratio)
        self.n_iter_ = np.array([within_max_iter(self, model.run.losses.size)], np.int32)
        self._hold(model)
        if not model.converged:
            self._warn_of_max_iter()
        return self

    def _unfitted_peer(self) -> linear_model.LogisticRegression:
        l1_ratio = l1_ratio_of(self.penalty, self.l1_ratio)
        return linear_model.LogisticRegression(
            alpha=self._alpha(1), l1_ratio=l1_ratio, warm_start=self.warm_start, **shared_parameters(self)
        )

    def _alpha(self, total_weight: float) -> float:
        if self.penalty is None:
            return 0.0
        return 1 / (float(self.C) * total_weight) if is_given(self.C) else self.alpha / total_weight

    def _fit_small(self, X: Any, y: Any) -> tuple[Model, Array] | None:
        if not (type(X) is np.ndarray and X.ndim == 2 and 0 < X.size <= small.MOST_CELLS and X.dtype.char in "fdl"):
            return None
        if not (type(y) is np.ndarray and y.ndim == 1) or (X := self._columns(X, reset=True).dense) is None:
            return None
        options = shared_options(self, alpha=self._alpha(len(X)), cov=None)
        model = small_fit(X, classes_of(y), self._encoder(), bool(self.fit_intercept), options)
        return (model, np.array(model.outcome.values, y.dtype)) if model else None

    def _fit(self, X: Any, y: Any, sample_weight: Any, l1_ratio: float) -> tuple[Model, Array]:
        with self._training(X, y, sample_weight) as (training, classes):
            alpha = self._alpha(training.total_weight)
            kind, cov = self.weight_type if sample_weight is not None else None, "model" if self.inference else None
            if self.class_weight is not None and kind == "frequency":
                training, kind = training._replace(class_factors=self._class_factors), "sampling"
            elif self.class_weight is not None and sample_weight is None:
                kind = "sampling"
            options = shared_options(self, alpha=alpha, l1_ratio=l1_ratio, cov=cov, weight_type=kind)
            return fit_training(*options.settled_for(training), self._start(len(classes))), classes

    def _start(self, n_classes: int) -> Array | None:
        shape = n_classes if n_classes > 2 else 1, self.n_features_in_
        if not (self.warm_start and hasattr(self, "coef_") and np.shape(self.coef_) == shape):
            return np.zeros(shape[0] * (shape[1] + 1)) if self.max_iter == 0 else None
        start = self._estimates()
        start[0] *= bool(self.fit_intercept)
        return start.ravel()


def is_given(parameter: Any) -> bool:
    return not (isinstance(parameter, str) and parameter == "deprecated")


def l1_ratio_of(penalty: Any, l1_ratio: Any) -> Any:
    """The older parameter `penalty` overrules `l1_ratio`, as in scikit-learn."""
    choose("penalty", penalty, "deprecated", "l1", "l2", "elasticnet", None)
    if penalty == "elasticnet" and l1_ratio is None:
        raise OptionError("penalty='elasticnet' needs l1_ratio.")
    return {"l1": 1.0, "l2": 0.0, None: 0.0}.get(penalty, 0.0 if l1_ratio is None else l1_ratio)


def within_max_iter(estimator: Any, count: int) -> int:
    """The solver's record also holds the steps that settled dependence and separation, or with none the start."""
    return count if estimator.max_iter is None else min(count, estimator.max_iter)


def shared_parameters(estimator: Any) -> dict[str, Any]:
    """Those that mean the same in scikit-learn's class. Its `tol`, `max_iter` and `solver` do not."""
    return {name: deepcopy(getattr(estimator, name)) for name in ("fit_intercept", "class_weight", "random_state")}


def shared_options(estimator: Any, **given: Any) -> Options:
    choose("solver", estimator.solver, *_SOLVER_NAMES)
    choose("fit_intercept", estimator.fit_intercept, True, False)
    threads = estimator.n_jobs if estimator.n_jobs and estimator.n_jobs > 0 else None
    given |= {"tol": estimator.tol, "max_iter": estimator.max_iter, "threads": threads}
    try:
        return _checked_options(standardize=False, **given)
    except TypeError:  # A value that cannot be hashed is refused by name.
        return EstimatorOptions(standardize=False, **given)


#: Checking them anew takes a tenth of a small fit.
_checked_options = lru_cache(typed=True)(EstimatorOptions)
