"""The options that shape a fit, checked before any data is read."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

from ..errors import OptionError, listing
from ..model.records import Solver
from ..solvers.descent.stretch import Settings


@dataclass(frozen=True, kw_only=True)
class Options:
    weight_type: Literal["frequency", "sampling"] | None = None
    alpha: float = 0.0
    l1_ratio: float = 0.0
    standardize: bool | Literal["auto"] = "auto"
    separation: str = "shrink"
    firth: bool = False
    cov: str | None = "model"
    solver: Solver = "auto"
    learning_rate: float | None = None
    batch_size: int | None = None
    shuffle: bool = True
    seed: int = 0
    tol: float = 1e-10
    max_iter: int | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        choose("weight_type", self.weight_type, "frequency", "sampling", None)
        choose("standardize", self.standardize, "auto", True, False)
        choose("separation", self.separation, "shrink", "raise")
        choose("cov", self.cov, "model", "HC0", "HC1", "HC3", None)
        choose("firth", self.firth, True, False)
        if self.firth and (self.alpha or self.solver != "auto" or self.cov not in ("model", None)):
            raise OptionError(
                "Firth's estimate has its own penalty, solver and errors. Leave out alpha, solver and cov."
            )
        choose("solver", self.solver, "auto", "gd", "coordinate", "sgd")
        choose("shuffle", self.shuffle, True, False)
        require_count("batch_size", self.batch_size)
        require_count("seed", self.seed, least=0)
        if self.learning_rate is not None:
            require_number("learning_rate", self.learning_rate, positive=True)
            if self.solver == "auto":
                raise OptionError("The exact solver has no learning rate. Choose solver 'gd', 'coordinate' or 'sgd'.")
        if self.batch_size is not None and self.solver != "sgd":
            raise OptionError("Only solver 'sgd' has a batch size. Choose it, or leave batch_size out.")
        require_number("alpha", self.alpha)
        if self.l1_ratio != 0:
            raise OptionError(f"l1_ratio must be 0, not {self.l1_ratio!r}: the only penalty is a ridge.")
        require_number("tol", self.tol)
        require_count("max_iter", self.max_iter)
        require_count("threads", self.threads)

    @property
    def descent(self) -> Settings:
        rate = None if self.learning_rate is None else float(self.learning_rate)
        return Settings(rate, int(self.batch_size or 1), bool(self.shuffle), self.seed)


def choose(name: str, value: Any, *choices: Any) -> None:
    if not (value is None or isinstance(value, str | int) or hasattr(value, "item")) or value not in choices:
        raise OptionError(f"{name} cannot be {value!r}. Choose from {listing(choices)}.")


def require_number(name: str, value: Any, positive: bool = False) -> None:
    if not isinstance(value, float | Real) or not 0 <= float(value) < math.inf or (positive and not value):
        raise OptionError(f"{name} must be a number {'above 0' if positive else 'of 0 or more'}, not {value!r}.")


def require_count(name: str, value: Any, least: int = 1) -> None:
    if value is not None and (not isinstance(value, int | Integral) or int(value) < least):
        raise OptionError(f"{name} must be a whole number of {least} or more, not {value!r}.")
