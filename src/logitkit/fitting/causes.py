"""Say in the user's terms what separates the classes."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from ..arrays import Array
from ..design.encoder import TableEncoder
from ..design.target import Outcome
from ..design.training import Training
from ..errors import counted, listing
from ..inference.estimate import Estimate
from ..objective.objective import Objective
from ..objective.statistics import column_statistics

_LISTED = 8
#: Some rows by name, and their summed weight in each class.
_Group = tuple[str, Array]


def describe_separation(found: Estimate, training: Training, user_names: list[str], separated: list[str]) -> str:
    separation, objective, outcome = found.separation, found.whole, training.outcome
    assert separation is not None
    sums = _class_sums(objective)
    verdict = f"No maximum-likelihood estimate exists: {listing(separated)} can run to infinity."
    if separation.complete and (leaks := _leaks(objective, dict(_levels(training, sums)), user_names)):
        return (
            f"Complete separation: {listing(leaks)} alone predict{'s' * (len(leaks) == 1)} every row, so the "
            f"target may have leaked into the data. Remove any column that is a copy of the target, or is known "
            f"only after it. {verdict}"
        )
    groups = _binary_columns(found, sums, user_names) + [levels[0] for _, levels in _levels(training, sums)]
    causes = [
        f"{label} has {_lack(counts, outcome)}" for label, counts in groups if 0 < _n_present(counts) < counts.size
    ]
    if len(causes) > _LISTED:
        causes = [*islice(causes, _LISTED), f"and {len(causes) - _LISTED:,} more"]
    if outcome.multinomial:
        otherwise = "every row is predicted perfectly" if separation.complete else "some rows can be told from a class"
    else:
        rows = _events_in_rows(separation.rows.event_weight, separation.rows.total_weight)
        otherwise = f"a part of the data, {rows}, is predicted perfectly"
    kind = "Complete" if separation.complete else "Quasi-complete"
    return f"{kind} separation: {'; '.join(causes) or otherwise}. {verdict}"


def _events_in_rows(events: float, rows: float) -> str:
    return f"{counted(events, 'event')} in {counted(rows, 'row')}"


def _lack(counts: Array, outcome: Outcome) -> str:
    if not outcome.multinomial:
        return _events_in_rows(counts[1] if counts[1] > counts[0] else 0, counts.sum())
    absent = [value for value, count in zip(outcome.values, counts) if abs(count) <= 1e-9 * counts.sum()]
    return f"none of {listing(absent, 4)} in {counted(counts.sum(), 'row')}"


def _n_present(counts: Array) -> int:
    return int(np.count_nonzero(np.abs(counts) > 1e-9 * counts.sum())) if counts.sum() > 0 else 0


def _class_sums(objective: Objective) -> Array:
    """Shape (columns, classes), in the user's order: each column's weighted sum over each class's rows."""
    width = objective.width
    centered = objective.source.sum(lambda block: block.transposed_times(objective.class_shares(block)))
    result = np.empty_like(centered)
    result[objective.order[::width] // width] = centered + np.outer(objective.center[::width], centered[0])
    return result


def _levels(training: Training, sums: Array) -> Iterator[tuple[str, list[_Group]]]:
    """For each category that is a term by itself, its levels, the reference first."""
    encoder = training.encoder
    for term, columns in encoder.term_columns() if isinstance(encoder, TableEncoder) else ():
        factor = encoder.factors[term.factors[0]]  # type: ignore[union-attr]
        if len(term.factors) == 1 and factor.levels is not None and len(columns) < len(factor.levels):
            own = sums[columns.start + 1 : columns.stop + 1]
            reference = f"the reference level {factor.levels[factor.reference]!r} of {term.name!r}"
            yield term.name, [(reference, sums[0] - own.sum(axis=0)), *zip(factor.labels(term.name, True), own)]


def _binary_columns(found: Estimate, sums: Array, user_names: list[str]) -> list[_Group]:
    objective, groups = found.whole, []
    statistics = column_statistics(objective)
    is_flag = statistics.is_two_valued & (statistics.low == 0) & (statistics.high == 1)
    binary = found.unbounded[is_flag[found.unbounded]]
    for position in np.unique(objective.order[binary] // objective.width).tolist():
        name = repr(user_names[position])
        groups += [(name, sums[position]), (f"{name} = 0", sums[0] - sums[position])]
    return groups


def _leaks(objective: Objective, categories: dict[str, list[_Group]], user_names: list[str]) -> list[str]:
    """The columns and categories that separate the classes by themselves."""
    leaks = [name for name, levels in categories.items() if all(_n_present(counts) == 1 for _, counts in levels)]
    their_columns = {label for name in leaks for label, _ in categories[name]}
    by_class = (column_statistics(objective, label) for label in range(objective.class_weights.size))
    ranges = np.sort([(own.low, own.high) for own in by_class], axis=0)
    apart = np.unique(objective.order[(ranges[:-1, 1] < ranges[1:, 0]).all(axis=0)] // objective.width)
    return leaks + [user_names[position] for position in apart if user_names[position] not in their_columns]
