"""The options that shape a fit, checked before any data is read."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Literal

import numpy as np

from logitkit.design.training import Training
from logitkit.engine.solvers.descent.stretch import Settings
from logitkit.engine.solvers.driver import DEFAULT_MAX_ITER, LEAST_TOL, Accuracy
from logitkit.errors import OptionError, listing
from logitkit.model.records import Solver


@dataclass(frozen=True, kw_only=True)
class Options:
    weight_type: Literal["frequency", "sampling"] | None = None
    alpha: float | Literal["cv"] = 0.0
    l1_ratio: float = 0.0
    penalty_factors: Any = None
    bounds: Any = None
    alphas: Any = None
    alpha_min_ratio: float | None = None
    cv: Any = 10
    cv_rule: Literal["min", "1se"] = "min"
    standardize: bool | Literal["auto"] = "auto"
    separation: str = "shrink"
    firth: bool = False
    bias_correction: bool = False
    cov: str | None = "model"
    solver: Solver = "auto"
    learning_rate: float | None = None
    decay: float = 0.0
    start: Any = None
    batch_size: int | None = None
    shuffle: bool = True
    seed: int = 0
    tol: float = 1e-10
    max_iter: int | None = None
    threads: int | None = None

    for_estimator: ClassVar[bool] = False

    def __post_init__(self) -> None:
        choose("weight_type", self.weight_type, "frequency", "sampling", None)
        choose("standardize", self.standardize, "auto", True, False)
        choose("separation", self.separation, "shrink", "raise")
        choose("cov", self.cov, "model", "HC0", "HC1", "HC3", None)
        choose("firth", self.firth, True, False)
        choose("bias_correction", self.bias_correction, True, False)
        if self.bias_correction and self.alpha:
            raise OptionError("bias_correction is for the maximum-likelihood estimate. Leave it out, or alpha.")
        if self.firth and (
            self.alpha or self.bounds is not None or self.solver != "auto" or self.cov not in ("model", None)
        ):
            raise OptionError(
                "Firth's estimate has its own penalty, solver and errors. Leave out alpha, bounds, solver and cov."
            )
        choose("solver", self.solver, "auto", "gd", "coordinate", "sgd")
        choose("shuffle", self.shuffle, True, False)
        require_count("batch_size", self.batch_size)
        require_count("seed", self.seed, least=0)
        if self.learning_rate is not None:
            require_number("learning_rate", self.learning_rate, positive=True)
            if self.solver == "auto":
                raise OptionError("The exact solver has no learning rate. Choose solver 'gd', 'coordinate' or 'sgd'.")
        require_number("decay", self.decay)
        if self.decay and self.learning_rate is None:
            raise OptionError("decay lowers a learning rate, and there is none. Give learning_rate too.")
        if self.start is not None and self.solver == "auto":
            raise OptionError("The exact solver's answer has no start. Choose solver 'gd', 'coordinate' or 'sgd'.")
        if self.batch_size is not None and self.solver != "sgd":
            raise OptionError("Only solver 'sgd' has a batch size. Choose it, or leave batch_size out.")
        self._check_penalty()
        require_number("tol", self.tol)
        require_count("max_iter", self.max_iter, least=int(self.solver != "auto" or not self.for_estimator))
        require_count("threads", self.threads)

    def _check_penalty(self) -> None:
        is_chosen = isinstance(self.alpha, str) and self.alpha == "cv"
        if not is_chosen:
            require_number("alpha", self.alpha, otherwise=", or 'cv'")
        require_number("l1_ratio", self.l1_ratio, most=1)
        if not self.alpha and self.penalty_factors is not None:
            raise OptionError("penalty_factors scale a penalty, and there is none. Give alpha too.")
        if self.solver != "auto" and (is_chosen or (self.alpha and self.l1_ratio) or self.bounds is not None):
            raise OptionError("A lasso, bounds and alpha='cv' need the exact solver. Leave solver at 'auto'.")
        if not is_chosen:
            if self.alphas is not None or self.alpha_min_ratio is not None or self.cv_rule != "min":
                raise OptionError("alphas, alpha_min_ratio and cv_rule steer cross-validation. Give alpha='cv' too.")
            return
        choose("cv_rule", self.cv_rule, "min", "1se")
        if isinstance(self.cv, str) or not (hasattr(self.cv, "split") or isinstance(self.cv, Iterable)):
            require_count("cv", self.cv or 0, least=2)
        if self.alpha_min_ratio is not None:
            require_number("alpha_min_ratio", self.alpha_min_ratio, positive=True, most=1)
        if isinstance(self.alphas, Integral | None):
            require_count("alphas", self.alphas)
        else:
            for alpha in np.ravel(self.alphas).tolist() or [None]:
                require_number("Each of alphas", alpha)

    @cached_property
    def accuracy(self) -> Accuracy:
        if self.max_iter is None:
            return Accuracy(max(self.tol, LEAST_TOL), DEFAULT_MAX_ITER)
        return Accuracy(max(self.tol, LEAST_TOL), self.max_iter, may_stop=self.for_estimator)

    @property
    def is_penalized(self) -> bool:
        return bool(self.alpha)

    def features(self) -> list[str]:
        """What these options ask of a family, in the words of `Family.refuses`."""
        asked = {"firth": self.firth, "a descent method": self.solver != "auto"}
        return [*filter(asked.get, asked), f"solver={self.solver!r}", f"cov={self.cov!r}"]

    def check_for_parts(self) -> None:
        """Refuse what needs all the rows at once."""
        where = "and this data is on Dask or larger than memory= (--memory)"
        if self.solver == "coordinate":
            raise OptionError(f"Coordinate descent needs whole columns in memory, {where}. Use another solver.")
        if self.alpha == "cv" and not isinstance(self.cv, Integral):
            raise OptionError(f"A splitter needs all rows in memory, {where}. Give cv as a number, and any groups.")

    def check_for_absorbed(self, is_binomial: bool, is_path: bool = False) -> None:
        refused = {
            "several classes, grades or strata": not is_binomial,
            "a path": is_path,
            "alpha='cv'": self.alpha == "cv",
            "a lasso": self.alpha and self.l1_ratio,
            "bounds": self.bounds is not None,
            "firth": self.firth,
            "a descent method": self.solver != "auto",
            "cov='HC3'": self.cov == "HC3",
        }
        for feature in filter(refused.get, refused):
            raise OptionError(f"Absorbed factors do not go with {feature}. Write them as C() terms, before any bar.")

    def _check_correction(self, training: Training) -> None:
        if not 0 < len(training.absorbed_factors) <= 2:
            raise OptionError("bias_correction is for one or two absorbed factors, as in 'y ~ x | person + year'.")
        if "weights" in training.roles and self.weight_type != "frequency":
            raise OptionError(
                "The bias follows the number of rows a level, so bias_correction needs frequency weights."
            )

    def settled_for(self, training: Training) -> tuple[Training, Options]:
        """Settle what the weights mean, and refuse what these rows cannot be fitted with."""
        training.outcome.family.require(*self.features(), *["an offset"] * ("offset" in training.roles))
        if training.absorbed:
            self.check_for_absorbed(training.outcome.family_name == "binomial")
        if self.bias_correction:
            self._check_correction(training)
        if self.weight_type == "sampling":
            return training.with_unit_mean_weights(), self
        return training._replace(weights_are_counts=True) if self.weight_type else training, self

    @property
    def descent(self) -> Settings:
        rate = None if self.learning_rate is None else float(self.learning_rate)
        return Settings(rate, int(self.batch_size or 1), bool(self.shuffle), self.seed, float(self.decay))


class EstimatorOptions(Options):
    """scikit-learn's tools expect a fit where `fit` refuses: at a `max_iter` that the user set, and on wide data."""

    for_estimator = True


def choose(name: str, value: Any, *choices: Any) -> None:
    if not (value is None or isinstance(value, str | int) or hasattr(value, "item")) or value not in choices:
        raise OptionError(f"{name} cannot be {value!r}. Choose from {listing(choices)}.")


def require_number(name: str, value: Any, positive: bool = False, most: float = math.inf, otherwise: str = "") -> None:
    if not (isinstance(value, float | Real) and 0 <= float(value) < math.inf and value <= most) or (
        positive and not value
    ):
        limits = ("above 0" if positive else "of 0 or more") + (f" and at most {most:g}" if most < math.inf else "")
        raise OptionError(f"{name} must be a number {limits}{otherwise}, not {value!r}.")


def require_count(name: str, value: Any, least: int = 1) -> None:
    if value is not None and (not isinstance(value, int | Integral) or int(value) < least):
        raise OptionError(f"{name} must be a whole number of {least} or more, not {value!r}.")
