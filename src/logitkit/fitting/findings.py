"""Say in the user's terms what is wrong with the data: dependent columns, separation and leaks."""

import numpy as np
from msgspec import structs

from ..arrays import Array
from ..design.encoder import INTERCEPT
from ..design.training import Training
from ..errors import DataError, SeparationError, SeparationWarning, counted, listing, warn
from ..inference.estimate import Estimate
from ..model.records import Findings


def is_too_wide(training: Training, n_copies: int = 0) -> bool:
    n_rows, n_columns = training.tally.n_rows, training.encoder.n_columns
    return n_columns - n_copies >= max(n_rows, training.total_weight)


def is_far_too_wide(training: Training) -> bool:
    """Whether it is not worth looking for repeated columns, which might leave few enough."""
    return training.encoder.n_columns >= 1000 and is_too_wide(training)


def too_wide(training: Training) -> str:
    n_rows, n_columns = training.tally.n_rows, training.encoder.n_columns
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
        return [user_names[position] for position in np.unique(objective.order[columns] // objective.width)]

    _require_representable(found, user_names)
    separated, message = [], None
    if found.separation:
        separated = named(found.unbounded[found.unbounded >= objective.width])
        from .causes import describe_separation

        message = describe_separation(found, training, user_names, separated)
        if on_separation == "raise":
            advice = "Remove or merge those columns, add a penalty, or pass separation='shrink'."
            raise SeparationError(f"{message} {advice}", separated)
        message += f" {remedy}"
        warn(message, SeparationWarning)
    repeated = [list(names) for names in dict.fromkeys(tuple(named(group)) for group in found.groups)]
    return Findings(separated, message, named(found.redundant), repeated, training.dropped)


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
        lengths = objective.source.moments[1]
        sums = objective.source.sum(lambda block: block.transposed_times(block.row_weights * (1 + block.labels)))
        for column in np.flatnonzero((lengths < 1e-290) & (sums != 0)):
            name = user_names[objective.order[column * objective.width] // objective.width]
            raise DataError(
                f"Column {name!r} has only values below 1e-145, too small to square. Multiply it by a constant."
            )
