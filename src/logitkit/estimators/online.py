"""`OnlineLogisticRegression`: stochastic gradient descent on rows that arrive over time."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from logitkit.design.problem import unpenalized_objective
from logitkit.engine.solvers.descent.run import check_rate, diverged
from logitkit.engine.solvers.descent.stochastic import Learner
from logitkit.errors import DataError, listing
from logitkit.fitting.options import Options
from logitkit.fitting.routes import fit_training
from logitkit.threads import Workers

from .base import LinearClassifier, seed_of


class OnlineLogisticRegression(LinearClassifier):
    """Minimises `mean loss + alpha / 2 * sum(coef**2)` by the same steps as `fit(..., solver="sgd")`.

    `partial_fit` takes one epoch over the rows that it is given, and goes on from the calls before it. `fit` starts
    afresh, runs up to `max_iter` epochs, and leaves a `Model` in `model_`. With a `learning_rate`, steps are the
    textbook ones. Without, they adapt to the columns seen so far, and the estimate is an average of the iterates.
    """

    class_weight = None

    def __init__(
        self,
        *,
        alpha: float = 0.0,
        learning_rate: float | None = None,
        batch_size: int = 1,
        shuffle: bool = True,
        random_state: int | None = 0,
        fit_intercept: bool = True,
        max_iter: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        options = self._options()
        with self._training(X, y, sample_weight) as (training, classes), Workers() as workers:
            self.model_ = fit_training(*options.settled_for(training))
            self._learner = Learner(self.model_.estimates.size, options.descent)
            self._learner.observe(unpenalized_objective(training, workers))
        self.classes_, self.n_iter_ = classes, self.model_.run.losses.size
        self._set_estimates(self.model_.estimates)
        self._learner.resume_from(self.model_.estimates.ravel())
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """`classes` is needed in the first call, unless its rows show them all. After an error, nothing was learnt."""
        options, is_first = self._options(), not hasattr(self, "_learner")
        known = None if is_first else self.classes_
        if classes is not None:
            known = np.unique(classes)
            if not is_first and not np.array_equal(known, self.classes_):
                raise DataError(f"classes must stay {listing(self.classes_.tolist())}, as in the first call.")
        batch = self._training(X, y, sample_weight, known, reset=is_first)
        with batch as (training, known), Workers() as workers, np.errstate(over="ignore", invalid="ignore"):
            if error := training.not_finite_error():
                raise error
            objective = unpenalized_objective(training, workers, centered=self.learning_rate is None)
            learner = Learner(objective.size, options.descent) if is_first else self._learner.copy(options.descent)
            ridge = (np.arange(objective.size) >= objective.n_outputs) * (self.alpha * objective.total_weight)
            objective = replace(objective, ridge=ridge)
            check_rate(objective, "sgd", options.descent)
            learner.observe(objective)
            estimates = objective.layout.uncentered(learner.epoch(objective))
            if not np.isfinite(estimates).all():
                raise diverged(objective, "sgd", self.learning_rate or 0)
        self.__dict__.pop("model_", None)  # It describes an earlier fit.
        self._learner, self.classes_, self.n_iter_ = learner, known, 1
        self._set_estimates(estimates.reshape(-1, objective.n_outputs))
        return self

    def _options(self) -> Options:
        return Options(
            alpha=self.alpha,
            standardize=False,
            cov=None,
            solver="sgd",
            learning_rate=self.learning_rate,
            batch_size=self.batch_size,
            shuffle=self.shuffle,
            seed=seed_of(self.random_state),
            max_iter=self.max_iter,
        )
