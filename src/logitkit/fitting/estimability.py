"""Record in the user's columns what the data leaves undetermined."""

from typing import Any

from logitkit.arrays import Array
from logitkit.inference.estimate import Estimate
from logitkit.inference.terms import Terms
from logitkit.model.records import Directions, Estimability

_ALL_DETERMINED = Estimability()


def estimability_of(found: Estimate, terms: Terms, at_limit: bool = True) -> Estimability:
    """`at_limit` is false for an estimate that stays finite under separation."""
    if not (found.dependence or found.separation):
        return _ALL_DETERMINED
    from logitkit.inference.estimability import for_user

    whole, n_outputs = found.whole, found.whole.n_outputs
    aliased = separating = reference_free = None
    if dependence := found.dependence:
        from logitkit.inference.estimability import aliased_directions

        directions, dropped = aliased_directions(found, terms)
        sharing = dependence._replace(
            copies={one: kept for one, kept in dependence.copies.items() if one not in dropped}
        )
        pivots = whole.layout.order[dropped * n_outputs] // n_outputs
        aliased = _recorded(for_user(directions, whole, 1, sharing.groups), pivots)
        if not dependence.is_whole_term.all() or sharing.copies != dependence.copies:
            reference_free = _reference_free(Estimate(whole, found.result, sharing), terms)
    if found.separation and at_limit:
        from logitkit.inference.estimability import separating_directions

        directions = for_user(separating_directions(found), whole, n_outputs, found.groups)
        separating = _recorded(directions, whole.layout.order[found.separation.null_space.dropped])
    return Estimability(aliased, separating, reference_free)


def _recorded(directions: Any, pivots: Array) -> Directions | None:
    parts = directions.indptr.tolist(), directions.indices.tolist(), directions.data, pivots.tolist()
    return Directions(*parts) if pivots.size else None


def _reference_free(found: Estimate, terms: Terms) -> Array:
    assert found.dependence is not None
    if not found.dependence.is_whole_term.all():
        from logitkit.inference.prior import Prior

        found = found.moved_to(Prior(found, terms).best(found.result.theta))
    return found.user_estimates()[: found.whole.size // found.whole.n_outputs - found.whole.layout.n_auxiliary]
