"""Record in the user's columns what the data leaves undetermined."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..inference.estimate import Estimate
from ..inference.terms import Terms
from ..model.records import Directions, Estimability

_ALL_DETERMINED = Estimability()


def estimability_of(found: Estimate, terms: Terms, at_limit: bool = True) -> Estimability:
    """`at_limit` is false for an estimate that stays finite under separation."""
    if not (found.dependence or found.separation):
        return _ALL_DETERMINED
    from ..inference.estimability import aliased_directions, for_user, separating_directions

    whole, width = found.whole, found.whole.width
    aliased = separating = balanced = None
    if dependence := found.dependence:
        directions, dropped = aliased_directions(found, terms)
        shared = [[group[0], *(own for own in group[1:] if own not in dropped)] for group in dependence.groups]
        pivots = whole.order[dropped * width] // width
        aliased = _recorded(for_user(directions, whole, 1, [group for group in shared if group[1:]]), pivots)
        if not dependence.is_spare.all():
            balanced = _balanced(found, terms)
    if found.separation and at_limit:
        directions = for_user(separating_directions(found), whole, width, found.groups)
        separating = _recorded(directions, whole.order[found.separation.null_space.dropped])
    return Estimability(aliased, separating, balanced)


def _recorded(directions: Any, pivots: Array) -> Directions | None:
    parts = directions.indptr.tolist(), directions.indices.tolist(), directions.data, pivots.tolist()
    return Directions(*parts) if pivots.size else None


def _balanced(found: Estimate, terms: Terms) -> Array:
    from ..inference.prior import Prior

    assert found.dependence is not None
    whole, dependence = found.whole, found.dependence
    theta = Prior(Estimate(whole, found.result, dependence), terms).best(found.result.theta)
    spare = set(dependence.null_space.dropped[dependence.is_spare].tolist())
    sharing = dependence._replace(copies={copy: kept for copy, kept in dependence.copies.items() if copy in spare})
    return np.asarray(Estimate(whole, found.result, sharing).moved_to(theta).user_estimates())
