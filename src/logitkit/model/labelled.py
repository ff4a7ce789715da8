"""Rows with a known target, encoded as a model encodes them: for evaluation, plots, and a return to the fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..design import checks
from ..design.encoder import Columns
from ..design.event import same_value
from ..design.frame import Frame
from ..design.scoring import Problem
from ..design.target import Outcome
from ..design.training import read_row_value, read_separate_target
from ..errors import DataError, listing
from ..files.options import FileOptions
from ..inputs import Opened, open_data
from ..tables.categories import Categories
from .fitted import Fitted
from .prediction import plain_scores


@dataclass(frozen=True)
class Labelled:
    """The rows that can be scored and have a target, with positive weight."""

    columns: Columns
    #: The variables, if the model was fitted on a table.
    frame: Frame | None
    #: By role, as in `Training`.
    row_values: dict[str, Array]
    labels: Array
    scores: Array
    #: Where the rows stand in the data, and why any others, apart from weightless ones, are not here.
    positions: Array
    n_given: int
    problems: list[Problem]

    @property
    def weights(self) -> Array:
        """Each row's weight, times its trials."""
        return np.ones(self.labels.size) * self.row_values.get("weights", 1) * self.row_values.get("trials", 1)

    def variable(self, index: int) -> Array:
        """A numeric variable, or a matrix's column."""
        if self.frame is not None:
            return np.asarray(list(self.frame.values.values())[index], float)
        dense, sparse = self.columns.dense, self.columns.sparse
        return np.asarray(sparse[:, [index]].toarray()[:, 0] if dense is None else dense[:, index], float)


def labelled_rows(model: Fitted, data: Any, y: Any = None, as_in_training: bool = False, **given: Any) -> Labelled:
    """`given` may hold `weights`, `trials` and `offset`, as names or arrays, and the options for reading a file.

    Unless the rows must be `as_in_training`, weights are used only where the data has them.
    """
    if y is None and isinstance(data, tuple) and len(data) == 2 and not isinstance(data, Opened):
        data, y = data
    roles = {role: given.pop(role, None) for role in ("weights", "trials", "offset") + ("cluster",) * as_in_training}
    opened = open_data(data, FileOptions(**given))
    scores, problems, columns, frame = plain_scores(model, opened)
    values = _row_values(model, opened, roles, len(scores), as_in_training)
    labels = _labels(model.outcome, opened, y, values, len(scores))
    for name, column in {model.outcome.name: labels, **{r: v for r, v in values.items() if r != "successes"}}.items():
        if (rows := np.flatnonzero(np.isnan(column))).size:
            problems.append(Problem(name, "is missing", rows))

    keep = np.ones(len(scores), bool)
    for problem in problems:
        keep[problem.rows] = False
    usable = np.flatnonzero(keep)
    where = opened.table.where if opened.table else checks.row_number
    names = {role: role for role in values} | {"successes": "The target"}
    checks.check_row_values({role: v[usable] for role, v in values.items()}, names, lambda row: where(int(usable[row])))
    rows = np.flatnonzero(keep & (values.get("weights", 1) * values.get("trials", 1) > 0))
    if not rows.size:
        raise DataError(f"No row can be used. {'; '.join(problem.describe() for problem in problems[:8])}")
    if rows.size < len(scores):
        dense, sparse = (None if part is None else part[rows] for part in columns[:2])
        columns, frame = Columns(dense, sparse, columns.positions), frame and frame.take(rows)
        values, labels = {role: column[rows] for role, column in values.items()}, labels[rows]
    labels = labels.astype(np.int32) if model.outcome.multinomial else labels
    return Labelled(columns, frame, values, labels, scores[rows] + values.get("offset", 0), rows, len(scores), problems)


def _row_values(
    model: Fitted, opened: Opened, roles: dict[str, Any], n_rows: int, as_in_training: bool
) -> dict[str, Array]:
    values = {}
    for role, source in roles.items():
        if source is None and role in model.roles:
            source = model.roles[role]
            if opened.table is None or source not in opened.table.names:
                if role == "cluster" or (role == "weights" and not as_in_training):
                    continue
                column = "" if source is None else f"the column {source!r}, or "
                raise DataError(f"The model was fitted with {role}, so give {column}{role}= here too.")
        if source is not None and role != "weights" and role not in model.roles:
            raise DataError(f"The model was fitted without {role}, so it takes none.")
        if source is not None:
            values[role] = read_row_value(role, source, n_rows, opened.table)
    return values


def _labels(outcome: Outcome, opened: Opened, y: Any, values: dict[str, Array], n_rows: int) -> Array:
    """Each row's share of events or class number, or NaN."""
    target = next((source for source in (y, opened.labels, outcome.expression) if source is not None), None)
    if target is None:
        raise DataError("The model's target was given as an array, so give it here too, after the data.")
    if opened.table is None:
        classes = read_separate_target(target, n_rows, values)
    else:
        from ..design.table_rows import read_target

        classes = read_target(opened.table, target, values, outcome.values)
    if classes is None:
        return values["successes"] / np.maximum(values["trials"], 1)
    _require_known_values(outcome, classes)
    if outcome.multinomial:
        return np.append([_class_number(level, outcome.values) for level in classes.levels], np.nan)[classes.codes]
    return np.append([same_value(level, outcome.event) for level in classes.levels], np.nan)[classes.codes]


def _class_number(level: Any, values: list[Any]) -> float:
    if level in values:
        return values.index(level)
    return next((number for number, value in enumerate(values) if same_value(level, value)), np.nan)


def _require_known_values(outcome: Outcome, classes: Categories) -> None:
    """Counting an unknown value as no event would hide a target that is coded another way."""
    present = [level for level, count in zip(classes.levels, classes.totals()) if count]
    unknown = [level for level in present if np.isnan(_class_number(level, outcome.values))]
    if unknown and (len(outcome.values) == 2 or outcome.multinomial or len(unknown) == len(present)):
        raise DataError(
            f"The target {outcome.name!r} has the value {unknown[0]!r}, but the model knows only "
            f"{listing(outcome.values)}. Code it as in the training data."
        )
