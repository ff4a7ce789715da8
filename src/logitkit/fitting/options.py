"""The options that shape a fit, checked before any data is read."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal

from ..errors import OptionError, listing


@dataclass(frozen=True)
class Options:
    weight_type: Literal["frequency", "sampling"] | None = None
    alpha: float = 0.0
    standardize: bool | Literal["auto"] = "auto"
    separation: str = "shrink"
    cov: str | None = "model"
    solver: str = "auto"
    tol: float = 1e-10
    max_iter: int | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        choose("weight_type", self.weight_type, "frequency", "sampling", None)
        choose("standardize", self.standardize, "auto", True, False)
        choose("separation", self.separation, "shrink", "raise")
        choose("cov", self.cov, "model", None)
        choose("solver", self.solver, "auto")
        require_number("alpha", self.alpha)
        require_number("tol", self.tol)
        require_count("max_iter", self.max_iter)
        require_count("threads", self.threads)


def choose(name: str, value: Any, *choices: Any) -> None:
    if not (value is None or isinstance(value, str | int) or hasattr(value, "item")) or value not in choices:
        raise OptionError(f"{name} cannot be {value!r}. Choose from {listing(choices)}.")


def require_number(name: str, value: Any, positive: bool = False) -> None:
    if not isinstance(value, float | Real) or not 0 <= float(value) < math.inf or (positive and not value):
        raise OptionError(f"{name} must be a number {'above 0' if positive else 'of 0 or more'}, not {value!r}.")


def require_count(name: str, value: Any) -> None:
    if value is not None and (not isinstance(value, Integral) or int(value) < 1):
        raise OptionError(f"{name} must be a whole number of 1 or more, not {value!r}.")
