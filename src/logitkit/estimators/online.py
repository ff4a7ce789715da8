"""`OnlineLogisticRegression`: stochastic gradient descent on rows that arrive over time."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import linear_model

from logitkit.design.problem import unpenalized_objective
from logitkit.engine.solvers.descent.run import SGD_GOAL, check_rate, diverged
from logitkit.engine.solvers.descent.stochastic import Learner
from logitkit.errors import DataError, listing
from logitkit.fitting.options import EstimatorOptions, Options
from logitkit.fitting.routes import fit_training
from logitkit.threads import Workers

from .base import LinearClassifier, seed_of
from .logistic import shared_parameters
from .running import model_so_far


class OnlineLogisticRegression(LinearClassifier):
    """Minimises `mean loss + alpha / 2 * sum(coef**2)` by the same steps as `fit(..., solver="sgd")`.

    `partial_fit` takes one epoch over the rows that it is given, and goes on from the calls before it. `fit` starts
    afresh, runs up to `max_iter` epochs, and warns if those end short of the minimum. Both leave a `Model` in
    `model_`. With a `learning_rate`, steps are the textbook ones. Without, they adapt to the columns seen so far, and
    the estimate is an average of the iterates.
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
        """Start afresh, and run epochs over all the rows."""
        options = self._options()
        with self._training(X, y, sample_weight) as (training, classes), Workers() as workers:
            model = fit_training(*options.settled_for(training))
            learner = Learner(model.estimates.size, options.descent)
            learner.observe(unpenalized_objective(training, workers))
        learner.resume_from(model.estimates.ravel())
        self._model, self._learner, self.classes_, self.n_iter_ = model, learner.state, classes, model.run.losses.size
        self._set_estimates(model.estimates)
        if self.max_iter and not (model.converged or model.run.losses[-1] <= (model.run.minimum or 0) * (1 + SGD_GOAL)):
            self._warn_of_max_iter()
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
            learner = Learner(objective.size, options.descent) if is_first else self._resumed(options)
            ridge = (np.arange(objective.size) >= objective.n_outputs) * (self.alpha * objective.total_weight)
            objective = replace(objective, ridge=ridge)
            check_rate(objective, "sgd", options.descent)
            learner.observe(objective)
            estimates = objective.layout.uncentered(learner.epoch(objective))
            if not np.isfinite(estimates).all():
                raise diverged(objective, "sgd", self.learning_rate or 0)
            estimates = estimates.reshape(-1, objective.n_outputs) if objective.n_outputs > 1 else estimates
            self._model = model_so_far(None if is_first else self._model, training, objective, options, estimates)
        self._learner, self.classes_, self.n_iter_ = learner.state, known, 1
        self._set_estimates(estimates)
        return self

    def _resumed(self, options: Options) -> Learner:
        learner = Learner.resumed(self._learner, options.descent)
        if self.model_ is not self._model:  # The user has edited the coefficients.
            learner.resume_from(self._estimates().ravel())
        return learner

    def _unfitted_peer(self) -> linear_model.LogisticRegression:
        """scikit-learn's stochastic class has no multinomial model. Its `alpha` is against the summed loss."""
        alpha = self.alpha * sum(self._model.outcome.counts) if self._model else self.alpha
        return linear_model.LogisticRegression(alpha=alpha, **shared_parameters(self))

    def _options(self) -> Options:
        return EstimatorOptions(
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
