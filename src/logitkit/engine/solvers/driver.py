"""The one loop that runs any solver: it counts iterations, keeps the history and reports progress."""

import math
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from logitkit import progress
from logitkit.arrays import Array

#: Ten iterations are usual. But where only far-off rows decide a coefficient, each moves their linear predictors
#: by 1, and those count up to about 700.
DEFAULT_MAX_ITER = 2000
#: No float64 loss is known more exactly, so a smaller `tol` asks for the same.
LEAST_TOL = 1e-16


class Status(Enum):
    """Why a solver stopped. The value says so to the user."""

    CONVERGED = "it converged"
    EXHAUSTED = "it reached max_iter. Raise max_iter, or leave it at its default"
    STALLED = "rounding errors hide any further progress. Rescale extreme columns, or add or strengthen a penalty"
    SINGULAR = "some columns depend on each other. Remove one of them, or add a penalty"
    UNPROVED = "rounding errors hide whether a maximum exists. Add a penalty"
    DIVERGED = "the learning rate is too high"
    RUNAWAY = "some coefficients keep growing. Add a penalty"


class Accuracy(NamedTuple):
    tol: float = 1e-10
    max_iter: int = DEFAULT_MAX_ITER
    #: Go on, past `tol`, until a step promises less than this share of the loss.
    polish: float = math.inf
    #: Whether to hand back what `max_iter` iterations reached, where that is otherwise an error.
    may_stop: bool = False

    def polished(self, is_cheap: bool = True, share: float = 1e-4) -> Accuracy:
        """Where another step is cheap, take it."""
        polish = min(self.polish, share * self.tol) if is_cheap else self.polish
        return Accuracy(self.tol, self.max_iter, polish, self.may_stop)

    def accepts(self, status: Status | None) -> bool:
        return status in (None, Status.CONVERGED) or (self.may_stop and status is Status.EXHAUSTED)


class Iterate(NamedTuple):
    """The state after one update. `gap` estimates how far `loss` lies above its minimum."""

    theta: Array
    loss: float
    gap: float
    #: Set when the solver stops here.
    status: Status | None = None
    #: The step that a Newton solver would take next, for a closer look when it stops without a proof.
    direction: Array | None = None
    #: From a solver, those of any updates since its last report, before this one. From `run`, those of all.
    losses: Sequence[float] = ()


def run(iterates: Iterator[Iterate], max_iter: int, tol: float) -> Iterate:
    losses: list[float] = []
    for iterate in iterates:
        losses += [*iterate.losses, iterate.loss]
        if iterate.status or len(losses) >= max_iter:
            return iterate._replace(status=iterate.status or Status.EXHAUSTED, losses=losses)
        if progress.is_watched():
            progress.report("Fitting", max(len(losses) / max_iter, _digits_done(iterate, tol)))
    raise AssertionError("A solver ends by setting a status.")


def _digits_done(iterate: Iterate, tol: float) -> float:
    if not (0 < iterate.gap < iterate.loss and 0 < tol < 1):
        return 0
    return min(math.log(iterate.gap / iterate.loss) / math.log(tol), 0.99)
