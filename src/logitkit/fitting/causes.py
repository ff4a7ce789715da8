"""Find, in the user's columns, what separates the classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from logitkit.arrays import Array
from logitkit.design.encoder import TableEncoder
from logitkit.design.training import Training
from logitkit.engine.objective.objective import Objective
from logitkit.engine.objective.statistics import column_statistics
from logitkit.inference.estimate import Estimate
from logitkit.model.separation import LISTED, Cause, Remedy, Separation


def causes_of_separation(found: Estimate, training: Training, user_names: list[str], remedy: Remedy) -> Separation:
    separation, objective = found.separation, found.whole
    assert separation is not None
    sums = _class_sums(objective)
    levels = dict(_levels(training, sums))
    if separation.complete and (leaks := _leaks(objective, levels, user_names)):
        return Separation(remedy, True, leaks)
    groups = _binary_columns(found, sums, user_names) + [own[0] for own in levels.values()]
    causes = [cause for cause in groups if objective.family.separates(np.array(cause.counts) > 0)]
    counts = separation.rows.class_weights.tolist() if separation.rows.family == objective.family else []
    return Separation(remedy, separation.complete, [], causes[:LISTED], len(causes), counts)


def _cause(name: str, counts: Array, is_zero: bool = False, reference: Any = None) -> Cause:
    """The counts come from differences of sums, so an absent class has a rounding error."""
    return Cause(name, np.where(counts > 1e-9 * counts.sum(), counts, 0).clip(0).tolist(), is_zero, reference)


def _class_sums(objective: Objective) -> Array:
    """Shape (columns, classes), in the user's order: each column's weighted sum over each class's rows."""
    n_outputs = objective.n_outputs
    centered = objective.source.sum(lambda block: block.transposed_times(objective.family.class_shares(block)))
    result = np.empty_like(centered)
    result[objective.layout.order[::n_outputs] // n_outputs] = centered + np.outer(
        objective.layout.center[::n_outputs], centered[0]
    )
    return result


def _levels(training: Training, sums: Array) -> Iterator[tuple[str, list[Cause]]]:
    """For each category that is a term by itself, its levels, the reference first."""
    encoder = training.encoder
    for term, columns in encoder.term_columns() if isinstance(encoder, TableEncoder) else ():
        factor = encoder.factors[term.factors[0]]  # type: ignore[union-attr]
        if len(term.factors) == 1 and factor.levels is not None and len(columns) < len(factor.levels):
            own = sums[columns.start + 1 : columns.stop + 1]
            reference = _cause(term.name, sums[0] - own.sum(axis=0), reference=factor.levels[factor.reference])
            yield term.name, [reference, *map(_cause, factor.labels(term.name, True), own)]


def _binary_columns(found: Estimate, sums: Array, user_names: list[str]) -> list[Cause]:
    objective, groups = found.whole, []
    statistics = column_statistics(objective)
    is_flag = statistics.is_two_valued & (statistics.low == 0) & (statistics.high == 1)
    binary = found.unbounded[is_flag[found.unbounded]]
    for position in np.unique(objective.layout.order[binary] // objective.n_outputs).tolist():
        name = user_names[position]
        groups += [_cause(name, sums[position]), _cause(name, sums[0] - sums[position], is_zero=True)]
    return groups


def _leaks(objective: Objective, categories: dict[str, list[Cause]], user_names: list[str]) -> list[str]:
    """The columns and categories that separate the classes by themselves."""
    leaks = [name for name, levels in categories.items() if all(np.count_nonzero(own.counts) == 1 for own in levels)]
    their_columns = {own.name for name in leaks for own in categories[name]}
    by_class = (column_statistics(objective, label) for label in range(objective.class_weights.size))
    ranges = np.sort([(own.low, own.high) for own in by_class], axis=0)
    apart = np.unique(objective.layout.order[(ranges[:-1, 1] < ranges[1:, 0]).all(axis=0)] // objective.n_outputs)
    return leaks + [user_names[position] for position in apart if user_names[position] not in their_columns]
