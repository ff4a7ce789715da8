"""Find the rows that can be predicted perfectly, and the coefficients that can run to infinity.

Newton's method names suspect rows, which are set aside until it proves that the others have a maximum. Any
separating direction then leaves those others' scores alone, so only a few directions and the suspects remain. They
are usually settled by Newton's own last step, and otherwise by a linear programme.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from ..arrays import Array
from ..objective.objective import Objective
from ..solvers.driver import Iterate, Result, Status
from ..solvers.exact import Accuracy, converged, minimize
from ..source.block import Block
from .dependence import Dependence, find_dependence
from .directions import margins_along, moved_by, overlapping_rows, row_signs, squared_lengths

#: Under separation a Newton step moves the separated rows' scores by 1 or more, and the others' by almost nothing.
_SUSPECT_MOVE = 0.25
#: A row with this margin has so little curvature that it could hide a separating direction in rounding errors.
_SUSPECT_MARGIN = 18.0


class Separation(NamedTuple):
    #: For each coefficient, whether it can run to infinity. All are false if the maximum exists.
    infinite: Array
    #: The summed weights of the perfectly predicted rows, and of the events among them.
    weight: float
    events: float
    complete: bool
    #: The fit to the rows that were never suspect: a good start for what comes next.
    start: Array
    #: Coefficients that are probably far along a separating direction.
    far: Array
    #: Directions in which the likelihood rises without reaching a maximum, as columns, of either sign.
    directions: csc_array
    #: The objective on just the rows that those directions may move.
    rows: Objective

    def among(self, positions: Array, size: int) -> "Separation":
        """As seen in a larger objective, where these coefficients have the given positions."""
        spread = csc_array((np.ones(positions.size), positions, np.arange(positions.size + 1)), (size, positions.size))
        return self._replace(infinite=spread @ self.infinite > 0, directions=csc_array(spread @ self.directions))


def find_separation(objective: Objective, result: Result, accuracy: Accuracy) -> Separation:
    """Settle why Newton's method stopped with `result`. The free columns must be independent."""
    objective = objective.as_two_classes()
    overlap, last = objective, result.last
    stops: list[Iterate] = []
    dependence = None
    while result.status is not Status.CONVERGED:
        if result.status in (Status.EXHAUSTED, Status.STALLED):
            converged(result)
        # A singular Hessian's step means nothing.
        last = result.last._replace(direction=None) if result.status is Status.SINGULAR else result.last
        stops.append(last)
        remaining = objective.reweighted(partial(_weights_if_suspect, stops=tuple(stops), suspect=False))
        if _rows_that_count(remaining) == _rows_that_count(overlap):
            if result.status is not Status.SINGULAR:
                break
            # A step overshot, and cost some rows their curvature before the separated ones could show.
            onward = minimize(overlap, accuracy._replace(polish=np.inf, max_iter=100), last.theta)
            result = onward._replace(status=Status.RUNAWAY)
            continue
        dependence = find_dependence(remaining)
        overlap = remaining.fixing(dependence.dropped)
        start = dependence.removed_from(last.theta)
        last = last._replace(theta=start)
        if not overlap.total_weight or not overlap.free.any():
            break
        result = minimize(overlap, accuracy._replace(polish=np.inf), start, watch=True)
        last = result.last
    if dependence is None or not dependence.dropped.size:
        return Separation(
            np.zeros(objective.size, bool), 0, 0, False, last.theta, last.theta, csc_array((objective.size, 0)), overlap
        )
    return _settle_suspects(objective, overlap, dependence, stops, last.theta)


def _weights_if_suspect(block: Block, stops: Sequence[Iterate], suspect: bool) -> Array:
    signs, found = row_signs(block), np.zeros(block.matrix.n_rows, bool)
    for stop in stops:
        found |= signs * block.scores(stop.theta) > _SUSPECT_MARGIN
        if stop.direction is not None:
            found |= np.abs(signs * block.times(stop.direction)) > _SUSPECT_MOVE
    return block.row_weights * (found == suspect)


def _rows_that_count(objective: Objective) -> int:
    return sum(objective.source.collect(lambda block: int(np.count_nonzero(block.row_weights))))


def _settle_suspects(
    objective: Objective, overlap: Objective, dependence: Dependence, stops: list[Iterate], start: Array
) -> Separation:
    directions, lengths = dependence.directions, np.sqrt(squared_lengths(objective))
    sizes = abs(directions).T @ lengths
    # A row outside the span of the overlapping rows almost surely moves in a random direction.
    probe = directions @ (np.random.default_rng(0).uniform(1, 2, sizes.size) / sizes)
    suspects = objective.reweighted(partial(_weights_if_suspect, stops=stops, suspect=True))
    noise = partial(_noise, overlap, suspects)
    open_rows = suspects.reweighted(partial(_weights_if_moved, direction=probe, noise=noise(probe), moved=True))

    last = stops[-1]
    far = start + directions @ (last.theta + (0 if last.direction is None else 20 * last.direction))[dependence.dropped]
    undecided = open_rows
    for candidate in (vector for stop in stops for vector in (stop.direction, stop.theta)):
        if candidate is None or not undecided.total_weight:
            continue
        direction = directions @ candidate[dependence.dropped]
        limit = noise(direction)
        if min(undecided.source.collect(partial(_least_margin, direction=direction))) >= -limit:
            # A margin must stand well clear of what was just forgiven as noise.
            unmoved = partial(_weights_if_moved, direction=direction, noise=1e5 * limit, moved=False)
            undecided = undecided.reweighted(unmoved)
    weight, events = open_rows.total_weight, open_rows.event_weight

    if undecided.total_weight:
        basis = directions.toarray() / sizes
        limits = np.array([noise(direction) for direction in basis.T])
        rows = margins_along(undecided, basis)
        margins = np.where(np.abs(rows[:, 2:]) > limits, rows[:, 2:], 0)
        overlapping, remaining = overlapping_rows(margins)
        weight, events = weight - rows[overlapping, 0].sum(), events - rows[overlapping, 1].sum()
        directions = csc_array(basis @ remaining)
    complete = weight >= objective.total_weight * (1 - 1e-12)
    return Separation(moved_by(directions, lengths), weight, events, complete, start, far, directions, open_rows)


def _noise(overlap: Objective, suspects: Objective, direction: Array) -> float:
    """Moves up to this size are rounding errors, judged by the rows that the direction should not move at all."""

    def largest_move(rows: Objective) -> float:
        return max(rows.source.collect(lambda b: np.abs(b.times(direction)[b.row_weights > 0]).max(initial=0)))

    return max(1e3 * largest_move(overlap), 1e-12 * largest_move(suspects))


def _weights_if_moved(block: Block, direction: Array, noise: float, moved: bool) -> Array:
    return block.row_weights * ((np.abs(block.times(direction)) > noise) == moved)


def _least_margin(block: Block, direction: Array) -> float:
    return float((row_signs(block) * block.times(direction))[block.row_weights > 0].min(initial=0))
