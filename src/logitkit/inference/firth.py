"""Firth's bias-reduced estimate, and the search for the best of its maxima.

By the Cauchy-Binet formula, det X'WX is a sum over sets of rows, and each term times the likelihood is log-concave.
So the penalised likelihood has several maxima only where different sets can take turns to carry the determinant. That
takes rows whose scores are poorly determined. The search draws each such row in, and lets the present ones go.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.families.binomial import probability
from logitkit.engine.objective.firth import FirthObjective
from logitkit.engine.objective.inverse import Inverse
from logitkit.engine.objective.objective import Objective, Point
from logitkit.engine.objective.statistics import score_variances
from logitkit.engine.solvers.driver import Accuracy, run
from logitkit.engine.solvers.firth_steps import FirthSteps
from logitkit.engine.solvers.minimize import converged
from logitkit.engine.solvers.newton import newton, settle
from logitkit.engine.source.block import Block
from logitkit.errors import DataError

from .estimate import Estimate

#: A score with this variance is poorly determined. One row with no event in a level of its own has 5.3.
_LOOSE = 6.0
#: A row with this leverage carries a part of the determinant.
_CARRYING = 0.25
#: So many rows are tried for their low cost, as many for their variance, and as many for their leverage.
_MOST_TRIED = 6
#: Letting a drawn row leave the score 0 again seldom gains more than this.
_PROMISING = 5.0


def firth_estimate(plain: Estimate, accuracy: Accuracy) -> Estimate:
    """Refit the default estimate, which has settled the dependence among the columns and any separation."""
    objective = FirthObjective.of(plain.whole)
    points = (objective.evaluate(start) for start in (plain.result.theta, np.zeros(objective.size)))
    if (point := next((own for own in points if np.isfinite(own.loss)), None)) is None:
        raise DataError(
            "Firth's penalty cannot be computed, as the offset predicts some rows with certainty. Check it."
        )
    losses: list[float] = []
    while True:
        # The determinant's units can put the objective anywhere, even at zero, and tolerances are relative.
        lifted = replace(objective, lift=100 + 2 * abs(point.loss))
        steps = newton(lifted, FirthSteps(lifted), lifted.evaluate(point.theta), accuracy.tol, 1e-19, False)
        result = converged(run(steps, accuracy.max_iter, accuracy.tol))
        losses += [loss - lifted.lift for loss in result.losses]
        if (better := better_maximum(objective, objective.evaluate(result.theta))) is None:
            result = result._replace(losses=losses, loss=losses[-1])
            return replace(plain, objective=objective, result=result)
        point = better


def better_maximum(objective: FirthObjective, point: Point) -> Point | None:
    """A point that beats this local maximum, with the same coefficients held; `None` if none is found."""
    best = point
    for start, row in _other_starts(objective, point):
        if not np.isfinite((other := objective.evaluate(start)).loss):
            continue
        # Most starts lead back to the known maximum, so they are not followed to the end.
        if row is not None:
            other = settle(objective, FirthSteps(objective, row), other, 1e-2, 100)[0]
        if row is None or other.loss < point.loss + _PROMISING:
            other = settle(objective, FirthSteps(objective), other, 1e-4, 100)[0]
        best = other if other.loss < min(best.loss, point.loss - 1e-7) else best
    return None if best is point else best


def firm_distance(objective: Objective, inverse: Inverse) -> float:
    """How far any score may move from the point of this inverse while no row can be loose, so no search is needed.

    A move of d in its score changes a row's curvature by a factor of at most exp(d), and so too every variance.
    """
    root, diagonal = inverse.square_root()
    variances = objective.source.collect(
        lambda block: score_variances(block, root, diagonal)[block.row_weights > 0].max(initial=1e-300)
    )
    return float(np.log(_LOOSE / max(variances)))


def _other_starts(objective: FirthObjective, point: Point) -> Iterator[tuple[Array, Array | None]]:
    """Each start, with the row whose score it brings to 0, if there is one."""
    inverse, theta = objective.inverse(point.at), point.theta
    root, diagonal = inverse.square_root()
    table = objective.source.fold(partial(_candidates, theta=theta, root=root, diagonal=diagonal), _likeliest)
    variances, scores, rows = np.exp(-table[:, 1]), table[:, 3], table[:, 4:]
    if not (variances > _LOOSE).any():
        return
    solve = inverse.holding(np.flatnonzero(objective.support & ~objective.free))
    for row, score, variance, leverage in zip(rows, scores, variances, -table[:, 2]):
        toward = solve(row)
        if not (own_variance := toward @ row) > 0:
            continue
        if leverage > _CARRYING:  # Let it go, as far as the first other row that this brings to 0.
            away = toward * np.sign(score) / np.sqrt(own_variance)
            reach = min(objective.source.collect(partial(_first_crossing, theta=theta, direction=away)))
            yield from ((theta + length * away, None) for length in (reach, 4) if length < np.inf)
        if variance > _LOOSE:
            yield theta - toward * score / own_variance, row
    # What the rows' scores do when they are scaled, as nearly as the free coefficients allow.
    growth = solve(objective.hessian_times(point.at, theta)) if (objective.support > objective.free).any() else theta
    yield from ((theta + (scale - 1) * growth, None) for scale in (0, 0.5, 2, 4))


def _first_crossing(block: Block, theta: Array, direction: Array) -> float:
    scores, moves = block.linear_predictor(theta), block.times(direction)
    crosses = (scores * moves < 0) & (np.abs(scores) > 3) & (block.row_weights > 0)
    return float((-scores[crosses] / moves[crosses]).min(initial=np.inf))


def _candidates(block: Block, theta: Array, root: Array, diagonal: Array) -> Array:
    """For each of the likeliest rows: its ranks by cost, by variance and by leverage, its score, and its columns."""
    variances, scores = score_variances(block, root, diagonal), block.linear_predictor(theta)
    rows = np.flatnonzero((variances > 4 * _CARRYING) & (block.row_weights > 0))
    variances, scores = variances[rows], scores[rows]
    costs = np.where(variances > _LOOSE, scores**2 / variances / 2 - np.log1p(variances / 4) / 2, 1e300)
    leverages = variances * probability(scores) * probability(-scores)
    if not len(table := _likeliest(np.column_stack([costs, -np.log(variances), -leverages, scores, rows]))):
        return np.empty((0, 4 + theta.size))
    return np.hstack([table[:, :4], block.take(table[:, 4].astype(np.intp)).transposed_times(np.eye(len(table))).T])


def _likeliest(*tables: Array) -> Array:
    """The first few rows by each rank. Copies of a row have the same ranks, and count once."""
    table, chosen = np.vstack(tables), []
    for ranks in table.T[:3]:
        order = np.argsort(ranks)
        chosen.append(order[np.diff(ranks[order], prepend=-np.inf) > 1e-7][:_MOST_TRIED])
    return table[np.unique(np.concatenate(chosen))]
