"""Rows with a known target, encoded as a model encodes them: for evaluation, plots, and a return to the fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from msgspec import structs

from logitkit.arrays import Array
from logitkit.data import checks
from logitkit.data.columns import Columns
from logitkit.data.dataset import Dataset, Roles, with_settled_types
from logitkit.data.files.options import FileOptions
from logitkit.data.opening import Request, open_data, open_parts
from logitkit.data.tables.categories import Categories, with_labels
from logitkit.design.event import same_value
from logitkit.design.frame import Frame
from logitkit.design.rows import Rows, read_roles
from logitkit.design.scoring import Problem, UnscoredRows
from logitkit.design.tally import shares_of_events
from logitkit.design.target import Outcome
from logitkit.engine.source.parts import Parts
from logitkit.errors import DataError, OptionError, listing, suggestion
from logitkit.model.fitted import Fitted
from logitkit.model.prediction import plain_scores
from logitkit.model.reading import columns_read, completed_roles, request_for, require_role_units

Result = TypeVar("Result")
#: The roles that count in measuring a model.
MEASURED = "target", "weights", "trials", "offset", "strata", "domain"


@dataclass(frozen=True)
class EvaluationData:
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
    unscored: UnscoredRows
    #: Whether these are only some of the rows, since all would not fit in memory.
    is_sample: bool = False
    #: Whether some variables were set to other values.
    is_imagined: bool = False

    def take(self, rows: Array) -> EvaluationData:
        if rows.size == self.labels.size and (np.diff(rows) > 0).all():
            return self
        arrays: dict[str, Any] = {name: getattr(self, name)[rows] for name in ("labels", "scores", "positions")}
        values = {role: column[rows] for role, column in self.row_values.items()}
        return replace(
            self,
            columns=self.columns.take(rows),
            frame=self.frame and self.frame.take(rows),
            row_values=values,
            **arrays,
        )

    def on_host(self) -> EvaluationData:
        return replace(self, columns=self.columns.on_host())

    @property
    def weights(self) -> Array:
        """Each row's weight, times its trials."""
        return np.ones(self.labels.size) * self.row_values.get("weights", 1) * self.row_values.get("trials", 1)

    @property
    def strata(self) -> Array | None:
        return self.row_values["strata"].astype(np.intp) if "strata" in self.row_values else None

    def variable(self, index: int) -> Array:
        """A numeric variable, or a matrix's column."""
        if self.frame is not None:
            return np.asarray(list(self.frame.values.values())[index], float)
        dense, sparse = self.columns.dense, self.columns.sparse
        return np.asarray(sparse[:, [index]].toarray()[:, 0] if dense is None else dense[:, index], float)


def evaluation_data(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> EvaluationData:
    """All the rows in memory, with the roles that they had in training."""
    return with_target(model, opened(model, data, y, given, []))


def opened(model: Fitted, data: Any, y: Any, given: dict[str, Any], also: list[str]) -> Dataset:
    """For several readings, with some further columns."""
    data, request = _request(model, data, y, given, Roles._fields)
    select = request.select
    return open_data(data, request._replace(select=select and (lambda table: [*select(table), *also])))


def with_target(model: Fitted, dataset: Dataset) -> EvaluationData:
    needed, optional = ("weights", "trials", "offset", "strata"), ("cluster", "second_cluster", "groups", "domain")
    return required(_labelled(dataset, model, needed, optional)).on_host()


def without_target(model: Fitted, dataset: Dataset) -> EvaluationData:
    """Any rows that can be scored, with their weights if they have any. Their labels are all 0."""
    outcome, zeros = model.outcome, np.zeros(dataset.n_rows, np.int8)
    has_trials = completed_roles(model, dataset, (), ["trials"]).trials is not None
    blank = structs.replace(
        model,
        outcome=structs.replace(
            outcome, event=outcome.event if outcome.event is not None or outcome.has_classes else "success"
        ),
    )
    dataset = dataset.with_roles(target=zeros if has_trials else Categories(zeros, outcome.values[:1]))
    return required(_labelled(dataset, blank, ("offset",), ("weights", "trials", "domain"))).on_host()


def on_evaluation_parts[Result](
    model: Fitted, data: Any, y: Any, given: dict[str, Any], work: Callable[[Parts[EvaluationData]], Result]
) -> Result:
    return on_parts(model, data, y, given, MEASURED, lambda parts: work(parts.map(partial(labelled, model=model))))


def on_parts[Result](
    model: Fitted,
    data: Any,
    y: Any,
    given: dict[str, Any],
    used: tuple[str, ...],
    work: Callable[[Parts[Dataset]], Result],
) -> Result:
    """Work on data of any size, with the model's variables and the roles that are `used`."""
    data, request = _request(model, data, y, given, used)
    with open_parts(data, request) as (datasets, _):
        return with_settled_types(datasets, columns_read(model, request.roles, used), work)


def labelled(dataset: Dataset, model: Fitted) -> EvaluationData:
    """Here weights are used only where the data has them."""
    return _labelled(dataset, model, ("trials", "offset", "strata"), ("weights", "domain"))


def has_target(dataset: Dataset, model: Fitted) -> bool:
    if dataset.roles.target is not None or dataset.labels is not None:
        return True
    expression, table = model.outcome.expression, dataset.table
    return bool(expression and table and all(map(table.has, expression.variables)))


def required(rows: EvaluationData) -> EvaluationData:
    if not rows.labels.size:
        raise no_rows(rows.unscored)
    return rows


def no_rows(unscored: UnscoredRows) -> DataError:
    return DataError(f"No row can be used: {unscored.causes or 'there is none, or none has any weight'}.")


def _request(model: Fitted, data: Any, y: Any, given: dict[str, Any], used: tuple[str, ...]) -> tuple[Any, Request]:
    """`given` may hold the roles that are `used`, as names or arrays, and the options for reading a file."""
    if y is None and type(data) is tuple and len(data) == 2:
        data, y = data
    y = str(y) if isinstance(y, int) else y
    roles = {role: source for role, source in given.items() if role in used and role != "target"}
    known = [*(role for role in used if role not in ("target", "second_cluster")), *FileOptions.__dataclass_fields__]
    for name in given.keys() - set(known):
        raise OptionError(f"There is no option {name!r} here. {suggestion(name, known)}")
    options = FileOptions(**{name: value for name, value in given.items() if name not in roles})
    return data, request_for(model, options, Roles(y, **roles).in_two_ways(), used)


def _labelled(dataset: Dataset, model: Fitted, needed: tuple[str, ...], optional: tuple[str, ...]) -> EvaluationData:
    scores, problems, columns, frame, cautions, *_ = plain_scores(model, dataset)
    roles = completed_roles(model, dataset, needed, optional)
    target = next((own for own in (roles.target, dataset.labels, model.outcome.expression) if own is not None), None)
    if dataset.table and isinstance(target, str):
        target = dataset.table.resolve(target) or target
    if target is None:
        raise DataError("The model's target was given as an array, so give it here too, after the data.")
    model.family.require(*roles.given())
    rows = read_roles(dataset._replace(roles=(roles := roles._replace(target=target))), model.outcome.values)
    require_role_units(model, dataset.table, roles)
    values, labels = dict(rows.all_values), _labels(model.outcome, rows)
    for name, column in {model.outcome.name: labels, **{r: v for r, v in values.items() if r != "successes"}}.items():
        if (lacking := np.flatnonzero(np.isnan(column))).size:
            problems.append(Problem(name, "is missing", lacking))
    if (domain := values.pop("domain", None)) is not None:
        problems = [
            own._replace(cells=None, rows=inside)
            for own in problems
            if (inside := own.rows[domain[own.rows] == 1]).size
        ]
    scores = (scores.T + values["offset"]).T if "offset" in values else scores
    unscored = UnscoredRows(len(scores), problems, cautions)
    found = EvaluationData(columns, frame, values, labels, scores, np.arange(len(scores)), unscored)
    if left_out := [problem.rows for problem in problems] + ([] if domain is None else [np.flatnonzero(domain == 0)]):
        found = found.take(np.delete(found.positions, np.concatenate(left_out)))
    names, positions = {role: role for role in values} | {"successes": "The target"}, found.positions
    checks.check_row_values(found.row_values, names, lambda row: dataset.where(int(positions[row])))
    if values.keys() & {"weights", "trials"}:
        found = found.take(np.flatnonzero(found.weights))
    return replace(found, labels=found.labels.astype(np.int32)) if model.outcome.has_classes else found


def _labels(outcome: Outcome, rows: Rows) -> Array:
    """Each row's share of events or class number, or NaN."""
    if (classes := rows.classes) is None:
        return shares_of_events(rows.values)
    _require_known_values(outcome, classes := with_labels(classes, outcome.codes))
    if outcome.has_classes:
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
    if unknown and (len(outcome.values) == 2 or outcome.has_classes or len(unknown) == len(present)):
        raise DataError(
            f"The target {outcome.name!r} has the value {unknown[0]!r}, but the model knows only "
            f"{listing(outcome.values)}. Code it as in the training data."
        )


_MOST_ROWS, _MOST_BYTES = 200_000, 1 << 25


def rows_or_sample(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> EvaluationData:
    """All the rows if they fit in memory."""
    return on_evaluation_parts(model, data, y, given, _rows_or_sample)


def _rows_or_sample(parts: Parts[EvaluationData]) -> EvaluationData:
    if parts.is_whole:
        return required(parts.whole).on_host()
    rows = parts.fold(lambda rows: _thinned(rows, _draws(rows)), _merged)[0]
    return replace(required(rows), is_sample=rows.labels.size < rows.unscored.n_rows - rows.unscored.n_affected)


def _draws(rows: EvaluationData) -> Array:
    seed = np.frombuffer(rows.scores[:64].tobytes() + bytes(4), np.uint32)
    return np.random.default_rng(seed).random(rows.labels.size)


def _thinned(rows: EvaluationData, draws: Array, below: float = 1.0) -> tuple[EvaluationData, Array, float]:
    """The rows with the least draws, those draws, and the number that they lie below."""
    size = min(_MOST_ROWS, _MOST_BYTES * draws.size // max(rows.columns.n_bytes, 1) + 1)
    below = min(below, np.partition(draws, size)[size]) if size < draws.size else below
    kept = np.flatnonzero(draws < below)
    return rows.take(kept), draws[kept], below


def _merged(
    one: tuple[EvaluationData, Array, float], other: tuple[EvaluationData, Array, float]
) -> tuple[EvaluationData, Array, float]:
    return _thinned(_joined(one[0], other[0]), np.concatenate([one[1], other[1]]), min(one[2], other[2]))


def _joined(one: Any, other: Any) -> Any:
    """Rows under rows, for `EvaluationData` and all that it holds."""
    from scipy import sparse

    match one:
        case None:
            return None
        case EvaluationData():
            names = "columns", "frame", "row_values", "labels", "scores", "positions"
            parts = {name: _joined(getattr(one, name), getattr(other, name)) for name in names}
            return EvaluationData(**parts, unscored=one.unscored + other.unscored)
        case Columns():
            return Columns(_joined(one.dense, other.dense), _joined(one.sparse, other.sparse), one.positions)
        case Frame():
            return Frame(
                one.n_rows + other.n_rows, _joined(one.values, other.values), _joined(one.filled, other.filled)
            )
        case Categories():
            levels = list(dict.fromkeys(one.levels + other.levels))
            return Categories(np.concatenate([own.recoded(own.levels, levels).codes for own in (one, other)]), levels)
        case dict():
            return {key: _joined(value, other[key]) for key, value in one.items()}
    return sparse.vstack([one, other], "csr") if sparse.issparse(one) else np.concatenate([one, other])
