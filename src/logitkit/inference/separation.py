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

from logitkit.arrays import Array
from logitkit.engine.families.base import position
from logitkit.engine.objective.objective import Objective
from logitkit.engine.solvers.cholesky import exact_inverse
from logitkit.engine.solvers.driver import Accuracy, Iterate, Status
from logitkit.engine.solvers.minimize import converged, minimize
from logitkit.engine.source.block import Block

from .dependence import NullSpace, echelon, find_null_space, unit_vectors
from .directions import margins_along, moved_by, overlapping_rows, row_signs, squared_lengths

#: Under separation a Newton step moves the separated rows' scores by 1 or more, and the others' by almost nothing.
_SUSPECT_MOVE = 0.25
#: A row with this margin has so little curvature that it could hide a separating direction in rounding errors.
_SUSPECT_MARGIN = 18.0


class Probe(NamedTuple):
    """A direction that moves every separated row's margin, and no other by more than `noise`."""

    direction: Array
    noise: float

    def moves(self, objective: Objective, block: Block) -> Array:
        return objective.family.moved(block, self.direction) > self.noise

    def rows_of(self, pairs: Objective) -> Objective:
        """A two-class objective on just the rows that move."""
        return pairs.reweighted(partial(_weights_if_moved, probe=self, moved=True))


class Separation(NamedTuple):
    #: The objective on all the rows.
    whole: Objective
    #: The directions that leave the remaining rows alone. Those in which the likelihood rises for ever span them.
    null_space: NullSpace
    #: For each coefficient, whether it can run to infinity.
    infinite: Array
    probe: Probe
    #: The two-class objective on just the separated rows.
    rows: Objective
    complete: bool

    @classmethod
    def of(cls, whole: Objective, null_space: NullSpace, probe: Probe, lengths: Array) -> Separation:
        pairs = whole.contests()
        rows = probe.rows_of(pairs)
        complete = _rows_that_count(rows) == _rows_that_count(pairs)
        return cls(whole, null_space, moved_by(null_space.directions, lengths), probe, rows, complete)

    @property
    def directions(self) -> csc_array:
        return self.null_space.directions

    def sides(self) -> Array:
        """The way that each coefficient runs: 1 or -1; NaN if it can run either way, and 0 if neither."""
        from .cone import Cone

        signs, cone = np.zeros(self.infinite.size), Cone(margins_along(self.rows, self.directions.toarray()))
        signs[self.infinite] = cone.signs(self.directions.tocsr()[self.infinite])
        return signs

    def holding(self, column: int, theta: Array) -> Separation | None:
        """What is still separated when one coefficient is held, at whatever value."""
        if self.null_space.dropped.size == 1:
            return None
        if self.complete:  # With all rows in play, Newton's method is quicker than a linear programme.
            held, accuracy = self.whole.fixing(np.array([column])), Accuracy()
            result = minimize(held, accuracy, theta, watch=True)
            return None if result.status is Status.CONVERGED else find_separation(held, result, accuracy)[0]
        return self.within(self.directions.toarray(), np.array([column, column]), np.array([1, -1]))

    def within(self, basis: Array, places: Array, signs: Array) -> Separation | None:
        """What is still separated when these coefficients may each move only one way, along a basis of directions.

        Such a limit acts as one more row, whose margin is the coefficient itself.
        """
        lengths = np.sqrt(squared_lengths(self.whole.contests()))
        basis = basis / np.maximum(lengths @ np.abs(basis), 1e-300)
        margins = np.vstack([margins_along(self.rows, basis), (signs * lengths[places])[:, None] * basis[places]])
        if not (found := _narrowed(self.whole, basis, margins, np.full(basis.shape[1], 1e-10), lengths)):
            return None
        separation = Separation.of(self.whole, *found, lengths)
        return separation if separation.rows.total_weight else None

    def remaining(self, objective: Objective) -> Objective:
        """The objective without the separated rows, and with as many coefficients held as that leaves undetermined."""
        source = objective.source.reweighted(partial(_without_separated, objective=objective, probe=self.probe))
        return objective.on(source).fixing(self.null_space.dropped)

    def among(self, whole: Objective, positions: Array) -> Separation:
        """As seen in a larger objective, where these coefficients have the given positions."""
        spread = unit_vectors(positions, whole.size)
        probe = self.probe._replace(direction=spread @ self.probe.direction)
        return self._replace(
            whole=whole,
            null_space=self.null_space.among(positions, whole.size),
            infinite=spread @ self.infinite > 0,
            probe=probe,
            rows=probe.rows_of(whole.contests()),
        )


def _without_separated(block: Block, objective: Objective, probe: Probe) -> Block:
    return objective.family.setting_aside(block, probe.moves(objective, block))


def find_separation(whole: Objective, result: Iterate, accuracy: Accuracy) -> tuple[Separation | None, Array]:
    """Settle why Newton's method stopped with `result`. The free columns must be independent.

    It also returns the fit to the rows that were never suspect, which is a good start for what comes next.
    """
    objective = whole.contests()
    overlap, last = objective, result
    stops: list[Iterate] = []
    null_space = None
    while result.status is not Status.CONVERGED:
        if result.status in (Status.EXHAUSTED, Status.STALLED):
            converged(result)
        # A singular Hessian's step means nothing.
        last = result._replace(direction=None) if result.status is Status.SINGULAR else result
        stops.append(last)
        remaining = objective.reweighted(partial(_weights_if_suspect, stops=tuple(stops), suspect=False))
        if _rows_that_count(remaining) == _rows_that_count(overlap):
            if result.status is not Status.SINGULAR:
                break
            # A step overshot, and cost some rows their curvature before the separated ones could show.
            onward = minimize(overlap, accuracy._replace(polish=np.inf, max_iter=100), last.theta)
            result = onward._replace(status=Status.RUNAWAY)
            continue
        null_space = find_null_space(remaining)
        overlap = remaining.fixing(null_space.dropped)
        start = null_space.removed_from(last.theta)
        last = last._replace(theta=start)
        if not overlap.total_weight or not overlap.free.any():
            break
        result = minimize(overlap, accuracy._replace(polish=np.inf), start, watch=True)
        last = result
    if null_space is None or not null_space.dropped.size:
        return None, last.theta
    lengths = np.sqrt(squared_lengths(objective))
    settled = _settle_suspects(objective, overlap, null_space, stops, lengths)
    return settled and Separation.of(whole, *settled, lengths), last.theta


def _weights_if_suspect(block: Block, stops: Sequence[Iterate], suspect: bool) -> Array:
    signs, found = row_signs(block), np.zeros(block.matrix.n_rows, bool)
    for stop in stops:
        found |= signs * block.linear_predictor(stop.theta) > _SUSPECT_MARGIN
        if stop.direction is not None:
            found |= np.abs(signs * block.times(stop.direction)) > _SUSPECT_MOVE
    return block.row_weights * (found == suspect)


def _rows_that_count(objective: Objective) -> int:
    return sum(objective.source.collect(lambda block: int(np.count_nonzero(block.row_weights))))


def _settle_suspects(
    objective: Objective, overlap: Objective, null_space: NullSpace, stops: list[Iterate], lengths: Array
) -> tuple[NullSpace, Probe] | None:
    """`null_space` is that of the `overlap`. Returns that of all the rows that cannot be separated, if there is one."""
    directions = null_space.directions
    sizes = abs(directions).T @ lengths
    suspects = objective.reweighted(partial(_weights_if_suspect, stops=stops, suspect=True))
    noise = partial(_noise, overlap, suspects)
    # A row outside the span of the overlapping rows almost surely moves in a random direction.
    direction = directions @ (np.random.default_rng(0).uniform(1, 2, sizes.size) / sizes)
    probe = Probe(direction, noise(direction))
    undecided = probe.rows_of(suspects)
    if not undecided.total_weight:
        return None
    for candidate in (vector for stop in stops for vector in (stop.direction, stop.theta)):
        if candidate is None or not undecided.total_weight:
            continue
        direction = directions @ candidate[null_space.dropped]
        limit = noise(direction)
        if min(undecided.source.collect(partial(_least_margin, direction=direction))) >= -limit:
            # A margin must stand well clear of what was just forgiven as noise.
            unmoved = partial(_weights_if_moved, probe=Probe(direction, 1e5 * limit), moved=False)
            undecided = undecided.reweighted(unmoved)
    if not undecided.total_weight:
        return null_space, probe
    basis = directions.toarray() / sizes
    margins, limits = margins_along(undecided, basis), np.array([noise(direction) for direction in basis.T])
    return _narrowed(objective, basis, margins, limits * max(_amplification(overlap, suspects) / 100, 1), lengths)


def _amplification(overlap: Objective, suspects: Objective) -> float:
    """How many times further the suspects move than the overlap, in a direction that the overlap barely holds."""
    if not (overlap.total_weight and overlap.free.any()):
        return 1.0
    root = exact_inverse(overlap.without_offset(), position(np.zeros(overlap.size))).square_root()[0]
    direction = root @ np.random.default_rng(0).normal(size=root.shape[1])
    return _largest_move(suspects, direction) / max(_largest_move(overlap, direction), 1e-300)


def _narrowed(
    objective: Objective, basis: Array, margins: Array, noise: Array, lengths: Array
) -> tuple[NullSpace, Probe] | None:
    """What is left of a basis once the rows that cannot be separated must stay as they are.

    `margins` are some rows' along each direction, and `noise` the size of each direction's rounding errors.
    """
    overlapping, remaining = overlapping_rows(np.where(np.abs(margins) > noise, margins, 0))
    if not remaining.shape[1]:
        return None
    mixture = remaining @ np.random.default_rng(0).uniform(1, 2, remaining.shape[1])
    limit = max(noise @ np.abs(mixture), 1e3 * np.abs(margins[overlapping] @ mixture).max(initial=0))
    return echelon(basis @ remaining, lengths, np.argsort(-objective.layout.order)), Probe(basis @ mixture, limit)


def _noise(overlap: Objective, suspects: Objective, direction: Array) -> float:
    """Moves up to this size are rounding errors, judged by the rows that the direction should not move at all."""
    return max(1e3 * _largest_move(overlap, direction), 1e-12 * _largest_move(suspects, direction))


def _largest_move(rows: Objective, direction: Array) -> float:
    return max(rows.source.collect(lambda block: np.abs(block.times(direction)[block.row_weights > 0]).max(initial=0)))


def _weights_if_moved(block: Block, probe: Probe, moved: bool) -> Array:
    return block.row_weights * ((np.abs(block.times(probe.direction)) > probe.noise) == moved)


def _least_margin(block: Block, direction: Array) -> float:
    return float((row_signs(block) * block.times(direction))[block.row_weights > 0].min(initial=0))
