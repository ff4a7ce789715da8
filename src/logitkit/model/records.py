"""The parts of a model. They are plain data, and their fields are the model file's."""

from typing import Literal

from msgspec import Struct

from ..arrays import Array
from ..design.training import Dropped

Method = Literal["mle", "shrunk", "firth", "penalized"]
SOLVER_NAMES = {
    "auto": "Newton's method",
    "gd": "gradient descent",
    "coordinate": "coordinate descent",
    "sgd": "stochastic gradient descent",
}


class Errors(Struct, frozen=True, eq=False, omit_defaults=True):
    """The covariance is `root @ root.T + diag(diagonal)`; very wide models keep only `se`. The intercept is first."""

    kind: str
    se: Array
    root: Array | None = None
    diagonal: Array | None = None


class Penalty(Struct, frozen=True):
    alpha: float
    standardize: bool | Literal["auto"]


class Goodness(Struct, frozen=True):
    loglik: float
    deviance: float
    null_deviance: float
    #: `None` for a penalised model, whose coefficients do not count as whole parameters.
    aic: float | None
    bic: float | None
    #: The number of independent coefficients.
    rank: int


class Run(Struct, frozen=True, eq=False, omit_defaults=True):
    solver: str
    converged: bool
    #: The mean log loss plus the penalty, after each iteration.
    losses: Array
    #: For a descent method: its settings, and the least loss that any coefficients give, if it exists and is known.
    learning_rate: float | None = None
    minimum: float | None = None
    #: Where it stands, in words.
    verdict: str | None = None

    @property
    def least_loss(self) -> float | None:
        return float(self.losses[-1]) if self.solver == "auto" else self.minimum


class Findings(Struct, frozen=True, omit_defaults=True):
    separated: list[str] = []
    separation: str | None = None
    redundant: list[str] = []
    repeated: list[list[str]] = []
    dropped: Dropped | None = None
