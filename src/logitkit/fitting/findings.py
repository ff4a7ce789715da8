"""Say in the user's terms what is wrong with the data: dependent columns, separation and leaks."""

from collections.abc import Iterator

import numpy as np
from msgspec import structs

from ..arrays import Array
from ..design.encoder import INTERCEPT, TableEncoder
from ..design.training import Training
from ..errors import DataError, SeparationError, SeparationWarning, counted, listing, warn
from ..inference.estimate import Estimate
from ..model.records import Findings
from ..objective.objective import Objective
from ..objective.statistics import column_range, column_statistics
from ..source.block import Block

_LISTED = 8


def is_too_wide(training: Training, n_copies: int = 0) -> bool:
    n_rows, n_columns = training.columns.shape
    return n_columns - n_copies >= max(n_rows, training.response.total_weight)


def is_far_too_wide(training: Training) -> bool:
    """Whether it is not worth looking for repeated columns, which might leave few enough."""
    return training.columns.shape[1] >= 1000 and is_too_wide(training)


def too_wide(training: Training) -> str:
    n_rows, n_columns = training.columns.shape
    return (
        f"With {counted(n_columns, 'column')} and only {counted(n_rows, 'row')}, the rows can be fitted perfectly, so "
        "there is no maximum-likelihood estimate. Add a penalty, for example alpha=0.01 (--alpha), or a finite C."
    )


def describe_findings(found: Estimate, training: Training, on_separation: str, remedy: str) -> Findings:
    """Name the redundant, repeated and separated columns. Warns of separation and its `remedy`, or raises."""
    if not (found.redundant or found.copies or found.separation):
        return Findings(dropped=training.dropped)
    objective, user_names = found.objective, [INTERCEPT, *training.encoder.column_names()]

    def named(columns: Array | list[int]) -> list[str]:
        return [user_names[position] for position in np.sort(objective.order[columns])]

    _require_representable(found, user_names)
    separated, message = [], None
    if found.separation:
        separated = named(found.unbounded[found.unbounded > 0])
        message = _describe_separation(found, training, user_names, separated)
        if on_separation == "raise":
            advice = "Remove or merge those columns, add a penalty, or pass separation='shrink'."
            raise SeparationError(f"{message} {advice}", separated)
        message += f" {remedy}"
        warn(message, SeparationWarning)
    return Findings(
        separated, message, named(found.redundant), [named(group) for group in found.groups], training.dropped
    )


def describe_firth_findings(found: Estimate, shrunk: Estimate, training: Training, on_separation: str) -> Findings:
    """As `describe_findings`, and flag the estimates whose sign opposes the separating direction."""
    opposed: list[int] = []
    if found.separation:
        from ..inference.signs import SeparatingCone

        cone, signs = SeparatingCone(found), np.sign(found.result.theta).astype(int)
        doubtful = 1 + np.flatnonzero((found.separation.infinite & (signs * shrunk.result.theta < 0))[1:])
        opposed = [column for column in doubtful.tolist() if not cone.can_run(column, signs[column])]
    names = training.encoder.column_names() if opposed else []
    flagged = [names[position - 1] for position in np.sort(found.objective.order[opposed])]
    remedy = "Firth's estimate is finite, and their intervals and tests come from its penalised likelihood."
    if flagged:
        remedy += f" Its sign for {listing(flagged)} opposes the data: that comes from the penalty, and is no evidence."
    return structs.replace(describe_findings(found, training, on_separation, remedy), opposed=flagged)


def _require_representable(found: Estimate, user_names: list[str]) -> None:
    """A column whose squares underflow would pass for a constant."""
    if found.redundant:
        objective = found.objective
        lengths = objective.source.sum(Block.moments)[1]
        sums = objective.source.sum(lambda block: block.transposed_times(block.row_weights * (1 + block.labels)))
        for column in np.flatnonzero((lengths < 1e-290) & (sums != 0)):
            name = user_names[objective.order[column]]
            raise DataError(
                f"Column {name!r} has only values below 1e-145, too small to square. Multiply it by a constant."
            )


def _describe_separation(found: Estimate, training: Training, user_names: list[str], separated: list[str]) -> str:
    separation, objective = found.separation, found.objective
    assert separation is not None
    verdict = f"No maximum-likelihood estimate exists: {listing(separated)} can run to infinity."
    if separation.complete:
        leaks = _leaks(objective, training, user_names)
        if leaks:
            return (
                f"Complete separation: {listing(leaks)} alone predict{'s' * (len(leaks) == 1)} every row, so the "
                f"target may have leaked into the data. Remove any column that is a copy of the target, or is known "
                f"only after it. {verdict}"
            )
    causes = list(_pure_groups(found, training, user_names))
    if len(causes) > _LISTED:
        causes[_LISTED:] = [f"and {len(causes) - _LISTED:,} more"]
    counts = _events_in_rows(separation.events, separation.weight)
    kind = "Complete" if separation.complete else "Quasi-complete"
    return (
        f"{kind} separation: {'; '.join(causes) or f'a part of the data, {counts}, is predicted perfectly'}. {verdict}"
    )


def _events_in_rows(events: float, rows: float) -> str:
    return f"{counted(events, 'event')} in {counted(rows, 'row')}"


def _class_sums(objective: Objective) -> tuple[Array, Array]:
    """In the user's order, each column's weighted sum over the events and over the other rows."""

    def sums(block: Block) -> Array:
        return np.stack(
            [block.transposed_times(block.row_weights * share) for share in (block.labels, 1 - block.labels)]
        )

    centered = objective.source.sum(sums)
    result = np.empty_like(centered)
    result[:, objective.order] = centered + centered[:, :1] * objective.center
    return result[0], result[1]


def _levels(training: Training, events: Array, others: Array) -> Iterator[tuple[str, list[tuple[str, float, float]]]]:
    """For each category that is a term by itself, its levels with their events and other rows, the reference first."""
    encoder = training.encoder
    for term, columns in encoder.term_columns() if isinstance(encoder, TableEncoder) else ():
        factor = encoder.factors[term.factors[0]]  # type: ignore[union-attr]
        if len(term.factors) == 1 and factor.levels is not None and len(columns) < len(factor.levels):
            own = slice(columns.start + 1, columns.stop + 1)
            reference = f"the reference level {factor.levels[factor.reference]!r} of {term.name!r}"
            rows = [(reference, events[0] - events[own].sum(), others[0] - others[own].sum())]
            yield term.name, rows + list(zip(factor.labels(term.name, True), events[own], others[own]))


def _is_pure(events: float, others: float) -> bool:
    return events + others > 0 and min(abs(events), abs(others)) <= 1e-9 * (events + others)


def _pure_groups(found: Estimate, training: Training, user_names: list[str]) -> Iterator[str]:
    """The 0/1 columns and reference levels whose rows are all of one class, with their counts."""
    objective = found.objective
    events, others = _class_sums(objective)
    binary = found.unbounded[column_statistics(objective).binary[found.unbounded]]
    groups: list[tuple[str, float, float]] = []
    for position in sorted(objective.order[binary].tolist()):
        name = repr(user_names[position])
        groups.append((name, events[position], others[position]))
        groups.append((f"{name} = 0", events[0] - events[position], others[0] - others[position]))
    groups += [levels[0] for _, levels in _levels(training, events, others)]
    for label, in_events, in_others in groups:
        if _is_pure(in_events, in_others):
            yield f"{label} has {_events_in_rows(in_events if in_events > in_others else 0, in_events + in_others)}"


def _leaks(objective: Objective, training: Training, user_names: list[str]) -> list[str]:
    """The columns and categories that separate the classes by themselves."""
    categories = dict(_levels(training, *_class_sums(objective)))
    leaks = [name for name, levels in categories.items() if all(_is_pure(*counts) for _, *counts in levels)]
    their_columns = {label for name in leaks for label, _, _ in categories[name]}
    (other_low, other_high), (event_low, event_high) = column_range(objective, 0), column_range(objective, 1)
    apart = np.sort(objective.order[(other_high < event_low) | (event_high < other_low)])
    return leaks + [user_names[position] for position in apart if user_names[position] not in their_columns]
