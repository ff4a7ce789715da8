"""The maximum of a panel's likelihood, or its limit: rows that can be predicted perfectly are set aside."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.objective.absorbed import AbsorbedObjective
from logitkit.engine.solvers.absorbing import Absorbing, Reduced
from logitkit.engine.solvers.driver import LEAST_TOL, Accuracy, Iterate, Status, run
from logitkit.engine.solvers.minimize import converged
from logitkit.engine.solvers.newton import newton
from logitkit.engine.source.panel import Panel
from logitkit.errors import ConvergenceError

#: As in `separation`.
_SUSPECT_MOVE, _SUSPECT_MARGIN = 0.25, 18.0
_MOST_ROUNDS = 100


class PanelEstimate(NamedTuple):
    #: On the rows that remain.
    objective: AbsorbedObjective
    result: Iterate
    #: With the preconditioner that the fit built.
    reduced: Reduced

    def at_curvature(self) -> Reduced:
        point = self.objective.evaluate(self.result.theta)
        return self.reduced.under(*self.objective.curvature(point))


def estimate(objective: AbsorbedObjective, accuracy: Accuracy, start: Array | None = None) -> PanelEstimate:
    panel, tol, losses = objective.panel, max(accuracy.tol, LEAST_TOL), list[float]()
    weights, counts = _without_constant_levels(panel, objective.weights)
    theta, watch, patience = _null_start(panel, counts) if start is None else start, True, 2
    quadratic = Absorbing(objective := replace(objective, weights=weights))
    for _ in range(_MOST_ROUNDS):
        most = accuracy.max_iter - len(losses)
        iterates = newton(objective, quadratic, objective.evaluate(theta), tol, accuracy.polish, watch)
        result = run(iterates, most if watch else min(most, patience), tol)
        theta, losses = result.theta, [*losses, *result.losses]
        result = result._replace(losses=losses)
        if result.status is Status.STALLED or (result.status is Status.EXHAUSTED and len(losses) >= accuracy.max_iter):
            converged(result)
        separated = None if result.status is Status.EXHAUSTED else _separated_rows(objective, result, quadratic.reduced)
        if separated is not None:
            objective = replace(objective, weights=_without_constant_levels(panel, objective.weights * ~separated)[0])
            quadratic, watch = Absorbing(objective, quadratic.reduced), True
        elif result.status is Status.CONVERGED:
            return PanelEstimate(objective, result, quadratic.reduced)
        else:  # The maximum is merely large, or the separated rows do not show yet.
            watch, patience = not watch, patience * (1 + watch)
    raise ConvergenceError("It could not be settled which rows the absorbed factors separate. Merge rare levels.")


def _without_constant_levels(panel: Panel, weights: Array) -> tuple[Array, Array]:
    """Set aside each level whose outcome never varies, until none is left.

    It also gives each level's rows by kind: set aside, all events, no events, and trials of both.
    """
    labels = panel.values["labels"]
    kinds = ((labels > 0).view(np.uint8) + 2 * (labels < 1).view(np.uint8)) * (weights > 0)

    def tally(rows: slice | Array) -> Array:
        by_factor = panel.workers.map(
            lambda own: np.bincount(own[rows] * 4 + kinds[rows], minlength=4 * panel.size), list(panel.codes)
        )
        return np.sum(by_factor, axis=0).reshape(-1, 4)

    counts = tally(np.s_[:])
    while (is_constant := ((counts[:, 1] == 0) != (counts[:, 2] == 0)) & (counts[:, 3] == 0)).any():
        affected = np.flatnonzero(np.logical_or.reduceat(is_constant, panel.edges[:-1]))
        rows = np.flatnonzero(np.any([is_constant.take(panel.codes[at]) for at in affected], axis=0))
        counts -= tally(rows)
        kinds[rows] = 0
    return np.multiply(weights, kinds > 0, out=panel.empty(panel.n_rows)), counts


def _null_start(panel: Panel, counts: Array) -> Array:
    theta, (_, events, others, both) = np.zeros(panel.size), counts[panel.n_shared :].T
    theta[panel.n_shared :] = np.log((events + both + 0.1) / (others + both + 0.1))
    if "offset" in panel.values:
        theta[panel.n_shared :] -= np.add.reduceat(panel.values["offset"], panel.starts[:-1]) / np.diff(panel.starts)
    return theta


def _separated_rows(objective: AbsorbedObjective, result: Iterate, earlier: Reduced) -> Array | None:
    """Rows that some direction takes towards their own outcome, while it leaves all others alone.

    Newton's last step names the suspects. Its part that moves no other row is the proof, if it moves them rightly.
    """
    panel, labels, is_live = objective.panel, objective.panel.values["labels"], objective.weights > 0
    sizes, free = np.abs(result.theta), objective.free & (objective.ridge == 0)
    bound = panel.spreads @ sizes[: panel.n_columns] + np.maximum.reduceat(sizes, panel.edges[:-1]).sum()
    if result.direction is None and bound < _SUSPECT_MARGIN:
        return None
    signs = ((labels == 1).view(np.int8) - (labels == 0).view(np.int8)) * is_live
    far = signs * panel.times(result.theta) > _SUSPECT_MARGIN
    named = far if result.direction is None else far | (signs * panel.times(result.direction) > _SUSPECT_MOVE)
    # Rows with next to no curvature must stay still too.
    weights = np.maximum(earlier.weights, 1e-3 * objective.weights)

    def candidates() -> Iterator[Array]:
        yield from (own * free for own in (result.direction, result.theta) if own is not None)
        if far.any() and result.status is Status.CONVERGED:
            # Those have too little curvature to steer a step, so this one aims at them.
            system = Reduced(panel, None, earlier).under(np.where(named, 1e-7 * objective.weights, weights))
            yield system.solve(
                -panel.totals(system.weights * signs * named), free, lambda left, gain: left < 1e-6 * gain
            )

    for direction in candidates() if named.any() else ():
        if (proved := _proved(Reduced(panel, None, earlier), weights, signs, named, direction, free)) is not None:
            return proved
    return None


def _proved(
    reduced: Reduced, weights: Array, signs: Array, suspects: Array, direction: Array, free: Array
) -> Array | None:
    for least in (1e-17, *[1e-24] * 5):
        moves = reduced.panel.times(reduced.under(weights * ~suspects).flattened(direction, free, 0, least)[0])
        margins, noise = signs * moves, np.abs(moves).max(where=(weights > 0) & ~suspects, initial=1e-13)
        if not (proved := suspects & (margins > 1e-2)).any():
            break
        if (wrong := suspects & (margins < -100 * noise)).any():
            suspects = suspects & ~wrong
        elif (proved := proved & (margins > 1e7 * noise)).any():
            return np.asarray(proved)
        elif least < 1e-20:
            break
    return None
