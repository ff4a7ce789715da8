"""Say in the user's terms what is wrong with the data: dependent columns, separation and leaks."""

import numpy as np
from msgspec import structs

from logitkit.arrays import Array
from logitkit.design.encoder import INTERCEPT
from logitkit.design.training import Training
from logitkit.engine.objective.firth import FirthObjective
from logitkit.engine.objective.objective import Objective
from logitkit.engine.objective.outliers import swamped_columns
from logitkit.engine.objective.statistics import column_statistics
from logitkit.errors import DataError, SeparationError, SeparationWarning, counted, warn
from logitkit.inference.estimate import Estimate
from logitkit.model.records import Findings
from logitkit.model.separation import Remedy


def is_too_wide(training: Training, n_copies: int = 0) -> bool:
    n_rows, n_columns = training.tally.n_rows, training.encoder.n_columns
    return n_columns - n_copies >= max(n_rows, training.total_weight / training.row_weight)


def is_far_too_wide(training: Training) -> bool:
    """Whether it is not worth looking for repeated columns, which might leave few enough."""
    return training.encoder.n_columns >= 1000 and is_too_wide(training)


def too_wide(training: Training) -> str:
    n_rows, n_columns = training.tally.n_rows, training.encoder.n_columns
    return (
        f"With {counted(n_columns, 'column')} and only {counted(n_rows, 'row')}, the rows can be fitted perfectly, so "
        "there is no maximum-likelihood estimate. Add a penalty, for example alpha=0.01 (--alpha), or a finite C."
    )


def describe_findings(found: Estimate, training: Training, on_separation: str, remedy: Remedy) -> Findings:
    """Name the redundant, repeated and separated columns. Warns of separation and its `remedy`, or raises."""
    dependence, objective, n_outputs = found.dependence, found.whole, found.whole.n_outputs
    if not (dependence or found.separation):
        return Findings(dropped=training.dropped, strata=training.strata)
    user_names = [INTERCEPT, *training.encoder.column_names()]

    def named(columns: Array | list[int]) -> list[str]:
        return [
            user_names[position] for position in np.unique(objective.layout.order[::n_outputs][columns] // n_outputs)
        ]

    findings = Findings(dropped=training.dropped, strata=training.strata)
    if dependence:
        _require_representable(objective, user_names)
        repeated = sorted((named(group) for group in dependence.groups), key=lambda names: user_names.index(names[0]))
        findings = structs.replace(findings, redundant=named(dependence.redundant), repeated=repeated)
    if not found.separation:
        return findings
    from .causes import causes_of_separation

    separated = named(found.unbounded[found.unbounded >= objective.layout.n_leading] // n_outputs)
    causes, opposed = causes_of_separation(found, training, user_names, remedy), []
    if on_separation == "raise":
        advice = "Remove or merge those columns, add a penalty, or pass separation='shrink'."
        raise SeparationError(f"{causes.finding(training.outcome, separated)} {advice}", separated)
    if remedy == "firth":
        opposed = named(1 + np.flatnonzero((found.separation.sides() * found.result.theta < 0)[1:]))
    warn(causes.describe(training.outcome, separated, opposed), SeparationWarning)
    counts = None
    if not isinstance(found.objective, FirthObjective):
        from logitkit.inference.robust import count_observations

        probe = found.separation.probe
        untouched = objective.reweighted(lambda block: block.row_weights * ~probe.moves(objective, block).any(axis=1))
        n_all, n_left, n_untouched = (
            count_observations(own, training.weights_are_counts) for own in (objective, found.objective, untouched)
        )
        counts = max(n_all - n_left, 0.0), n_left, max(n_left - n_untouched, 0.0)
    return structs.replace(findings, separated=separated, separation=causes, opposed=opposed, separated_rows=counts)


def _require_representable(objective: Objective, user_names: list[str]) -> None:
    """A column whose squares underflow would pass for a constant."""
    if not (is_empty := objective.source.moments[1] < 1e-290).any():
        return
    sums = objective.source.sum(lambda block: block.transposed_times(block.row_weights * (1 + block.labels)))
    for column in np.flatnonzero(is_empty & (sums != 0)):
        name = user_names[objective.layout.order[column * objective.n_outputs] // objective.n_outputs]
        raise DataError(
            f"Column {name!r} has only values below 1e-145, too small to square. Multiply it by a constant."
        )


def describe_outlier(objective: Objective, training: Training) -> str:
    """Name a column whose few huge values may be why a solver failed."""
    for column in list(swamped_columns(objective))[:1]:
        own, column = column_statistics(objective), column * objective.n_outputs
        name = training.encoder.column_names()[objective.layout.order[column] // objective.n_outputs - 1]
        value = max(own.low[column], own.high[column], key=abs)
        return f" Column {name!r} holds {value:g}, far beyond its other values. If that stands for missing, remove it."
    return ""
