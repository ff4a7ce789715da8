"""The parts of a model. They are plain data."""

import math
from collections.abc import Collection
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from logitkit.arrays import Array
from logitkit.design.bins import Bins
from logitkit.design.encoder import ArrayEncoder, Factor, TableEncoder
from logitkit.design.training import Dropped, Strata
from logitkit.errors import counted, listing

from .separation import Separation

Method = Literal["mle", "shrunk", "firth", "penalized"]
Solver = Literal["auto", "gd", "coordinate", "sgd"]
SOLVER_NAMES = {
    "auto": "Newton's method",
    "gd": "gradient descent",
    "coordinate": "coordinate descent",
    "sgd": "stochastic gradient descent",
}


PROFILED_LEVEL = 0.95
OUTDATED = (
    "This model's file is from before logitkit 0.3, and does not say what its separated or redundant columns leave "
    "undetermined. Its errors and margins may be wrong, so fit it again."
)
NO_ERRORS = {
    "penalized": (
        "A penalised model has no standard errors: the penalty biases the estimates, so the usual errors and "
        "p-values would mislead. Fit without a penalty to get them, which takes more rows than columns."
    ),
    "skipped": "Standard errors were not computed. Fit with cov='model', or the estimator with inference=True.",
    "unstated weights": (
        "This depends on the number of observations, so it needs to know what the weights mean. Fit with "
        "weight_type='frequency' if a row of weight 3 stands for three rows that were observed, or with "
        "weight_type='sampling' for survey, propensity or importance weights, whole numbers or not (--weight-type)."
    ),
    "firth": "Firth's errors assume independent, equally sampled rows. Fit without firth to get robust errors.",
    "at bound": (
        "Standard errors do not hold where a coefficient rests on its bound. To get them, fit without bounds, and "
        "leave out the columns that are held at 0."
    ),
    "not converged": "Standard errors hold only at the optimum, which this descent did not reach. Use solver='auto'.",
    "dependent": "Some columns depend on others, so their coefficients are not unique. Use solver='auto'.",
}
OPTIMISTIC = (
    "The terms, or their bins, were chosen on the same rows, so the p-values and intervals are optimistic: the "
    "p-values are too small, and the odds ratios too far from 1."
)
REPAIRED = (
    "The two-way clustered covariance was indefinite, as it can be with few clusters or many coefficients, and was "
    "repaired by setting its negative part to 0."
)
UNSTATED_WEIGHTS = NO_ERRORS["unstated weights"]


class Profiled(Struct, frozen=True):
    """A separated column's profile limits, where `None` is unbounded, and its likelihood ratio's p-value."""

    lower: float | None
    upper: float | None
    p: float

    @property
    def limits(self) -> tuple[float, float]:
        return -math.inf if self.lower is None else self.lower, math.inf if self.upper is None else self.upper


class StandardErrors(Struct, frozen=True, eq=False, omit_defaults=True):
    """The covariance is `root @ root.T + diag(diagonal)`; very wide models keep only `se`.

    It is that of the model's `parameters`, and `se` has the shape of its `estimates`.
    """

    kind: str
    se: Array
    root: Array | None = None
    diagonal: Array | None = None
    n_clusters: int = 0
    #: By name, or for several classes by `class:name`.
    profiled: dict[str, Profiled] = {}
    #: As in `Robust` and `Covariance`.
    parts: dict[str, float] = {}
    is_repaired: bool = False
    #: If the covariance is only that of some parameters, their places.
    kept: list[int] | None = None
    #: For a survey, whose `n_clusters` are its PSUs, those less its strata.
    df: int | None = None

    @property
    def is_whole(self) -> bool:
        return self.root is not None and self.kept is None


class Directions(Struct, frozen=True, eq=False):
    """Sparse vectors: the one that begins at `starts[i]` has `values` at `places`, and its own 1 at `pivots[i]`."""

    starts: list[int]
    places: list[int]
    values: Array
    pivots: list[int]


class Estimability(Struct, frozen=True, eq=False, omit_defaults=True):
    """The directions in which the data does not hold the coefficients. What moves along none of them is estimable."""

    #: By column, with the intercept first. No training row moves along these.
    aliased: Directions | None = None
    #: By place in `parameters`. Only the perfectly predicted rows move along these.
    separating: Directions | None = None
    #: Coefficients that give the same scores as `estimates`, but favour no reference level, if those do.
    reference_free: Array | None = None


class Absorbed(Struct, frozen=True, eq=False, dict=True):
    """The fixed effects. With them, a model is one that has a last term of dummies for each factor."""

    #: Those of that larger model.
    encoder: TableEncoder
    estimability: Estimability
    effects: Array
    #: By factor, the levels whose rows are all predicted perfectly.
    n_separated: list[int]
    #: The groups of levels that no row connects.
    n_groups: int
    is_corrected: bool

    @property
    def factors(self) -> dict[str, Factor]:
        names = [term.name for term in self.encoder.terms[-len(self.n_separated) :]]
        return {name: self.encoder.factors[name] for name in names}

    @cached_property
    def shares(self) -> Array:
        """Each level's, of the training rows' weight."""
        return np.concatenate([np.divide(own.counts, sum(own.counts)) for own in self.factors.values()])

    def describe_separation(self, n_rows: float) -> str:
        counts = zip(self.factors.items(), self.n_separated)
        levels = [
            f"{count:,} of {counted(len(own.counts), 'level')} of {name!r}" for (name, own), count in counts if count
        ]
        causes = f"The outcome never varies in {', '.join(levels)}, once the others are set aside. " * bool(levels)
        return (
            f"{causes}{counted(n_rows, 'row')} can be predicted perfectly, and the coefficients come from the rest. "
            "The fixed effects that this leaves open have values from a weak prior, so that every row can be scored."
        )


class Penalty(Struct, frozen=True, omit_defaults=True):
    alpha: float
    standardize: bool | Literal["auto"]
    l1_ratio: float = 0.0
    #: Those that are not 1.
    factors: dict[str, float] = {}

    @property
    def kind(self) -> str:
        return {0.0: "ridge", 1.0: "lasso"}.get(self.l1_ratio, f"elastic net with l1_ratio = {self.l1_ratio:g}")


class Trace(Struct, frozen=True, eq=False):
    """Enough of a path to draw it: the largest coefficients, each in its column's natural unit."""

    alphas: Array
    curves: dict[str, Array]
    n_nonzero: list[int]


class Validation(Struct, frozen=True, eq=False):
    """The mean held-out log loss at each of the trace's alphas, and its standard error."""

    losses: Array
    se: Array
    n_folds: int
    rule: Literal["min", "1se"]
    #: The positions of the least loss, and of the largest alpha within one standard error of it.
    best: int
    simplest: int
    trace: Trace
    #: Whether this curve was all of the tuning.
    is_whole: bool = True

    @property
    def alpha(self) -> float:
        return float(self.trace.alphas[self.simplest if self.rule == "1se" else self.best])


class Search(Struct, frozen=True):
    """The rules of a stepwise search."""

    criterion: Literal["aic", "bic", "p"]
    direction: Literal["both", "backward", "forward"]
    #: The forced terms, by their places in the scope.
    keep: list[int]
    p_value: float


class Step(Struct, frozen=True):
    """A move of the search, with its likelihood-ratio test and the model after it."""

    action: Literal["start", "drop", "add"]
    term: str
    df: int
    p: float | None
    deviance: float
    aic: float
    bic: float


class Selection(Struct, frozen=True, eq=False, omit_defaults=True):
    """How a model's terms were chosen by the target: by a search, an earlier fit's penalty, or a scorecard's rules."""

    #: All the terms that there were to choose from. The fit had only the rows that are complete for all of them.
    scope: ArrayEncoder | TableEncoder
    search: Search | None = None
    steps: list[Step] = []
    penalty: Penalty | None = None
    validation: Validation | None = None
    bounds: dict[str, tuple[float | None, float | None]] = {}


class Card(Struct, frozen=True, omit_defaults=True):
    """A scorecard. Its score is `base` at `odds` to 1 against the event, and `pdo` more at twice those."""

    pdo: float
    base: float
    odds: float
    #: By term and slot.
    points: list[list[int]] = []
    #: By variable, the reason.
    left_out: dict[str, str] = {}
    leaks: list[str] = []

    def with_points(self, estimates: Array, bins: Collection[Bins]) -> Card:
        """Each variable takes an equal share of the intercept."""
        factor = self.pdo / math.log(2)
        share = (self.base - factor * (math.log(self.odds) + estimates[0])) / len(bins)
        points = [np.rint(share - factor * slope * np.array(own.woe)) for slope, own in zip(estimates[1:], bins)]
        return structs.replace(self, points=[own.astype(int).tolist() for own in points])

    def describe_leaks(self) -> str:
        if not self.leaks:
            return ""
        return (
            f"{listing(self.leaks)} predict{'s' * (len(self.leaks) == 1)} the target suspiciously well, and may be "
            "known only after the outcome. If so, leave that out with drop= (--drop), and build the card again."
        )


class Goodness(Struct, frozen=True):
    loglik: float
    deviance: float
    null_deviance: float
    #: `None` under a penalty, whose coefficients are no whole parameters, and for weights of unknown meaning.
    aic: float | None
    bic: float | None
    #: The number of independent coefficients.
    rank: int
    #: The null model's summed log loss over single trials.
    null_loss: float

    @classmethod
    def of(
        cls,
        loss: float,
        null: float,
        rank: int,
        n_observations: float | None,
        saturated: float = 0,
        constant: float = 0,
    ) -> Goodness:
        """The criteria need `n_observations`. The last two are as `grouped_constants` gives them."""
        loglik = constant - loss
        return cls(
            loglik=loglik,
            deviance=max(2 * (loss - saturated), 0.0),
            null_deviance=max(2 * (null - saturated), 0.0),
            aic=None if n_observations is None else 2 * rank - 2 * loglik,
            bic=None if n_observations is None else math.log(n_observations) * rank - 2 * loglik,
            rank=rank,
            null_loss=null,
        )

    def pseudo_r2(self, n_trials: float) -> dict[str, float]:
        """Of single trials, so that grouping the rows changes nothing."""
        gain = self.null_deviance - self.deviance
        cox_snell = -math.expm1(-gain / n_trials) if gain > -700 * n_trials else -math.inf
        most = -math.expm1(-2 * self.null_loss / n_trials)
        return {"mcfadden": gain / (2 * self.null_loss), "cox_snell": cox_snell, "nagelkerke": cox_snell / most}


class Run(Struct, frozen=True, eq=False, omit_defaults=True):
    solver: Solver
    converged: bool
    #: The mean log loss plus the penalty, after each iteration.
    losses: Array
    #: For a descent method: its settings, and the least loss that any coefficients give, if it exists and is known.
    learning_rate: float | None = None
    minimum: float | None = None
    #: If it oscillates, a learning rate at which it would not.
    safe_rate: float | None = None
    #: How often the blocks were read, if they were on disk or on a cluster.
    passes: int | None = None
    #: Of a descent with two coefficients: where it began, and where it stood after some or all iterations.
    path: Array | None = None

    @property
    def least_loss(self) -> float | None:
        return float(self.losses[-1]) if self.solver == "auto" else self.minimum


class Call(Struct, frozen=True):
    """What was asked for, in words, and of which release."""

    formula: str | None
    options: dict[str, str]
    version: str


class Findings(Struct, frozen=True, omit_defaults=True):
    separated: list[str] = []
    separation: Separation | None = None
    redundant: list[str] = []
    repeated: list[list[str]] = []
    dropped: Dropped | None = None
    #: The separated columns whose Firth estimate has the sign opposite to the one that the data points to.
    opposed: list[str] = []
    at_bound: list[str] = []
    #: Under separation: the rows that are predicted perfectly, the others, and those of them that rule out a class.
    separated_rows: tuple[float, float, float] | None = None
    strata: Strata | None = None
