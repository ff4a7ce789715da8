"""Encode new rows. None is dropped, reordered or guessed at: one that cannot be scored gets a reason."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.data.tables.categories import Categories, as_level_of, folded, with_labels
from logitkit.errors import DataError, counted, warn

from .encoder import TableEncoder, Variable
from .frame import Frame
from .hashing import hashes

if TYPE_CHECKING:
    from logitkit.data.tables.table import Table

UNSEEN = "has the unseen level"
NEVER_SEEN_VALUE = "has a value that no training row had"
UNDETERMINED = "has a value whose effect, beside the row's other values, the training rows do not determine"
SCORED_ANYWAY = (
    "the data does not determine the score, since they break a dependence among the training columns, such as a "
    "column that was always 0. They are scored with the redundant columns' coefficients at 0. A penalty settles this."
)
#: Of one column's faulty values, so many are told apart.
_MOST_NOTES = 1000


class Problem(NamedTuple):
    """Rows that cannot be scored because of one column. `cells` are their values, where those are the cause."""

    column: str
    cause: str
    rows: Array
    cells: list[Any] | None = None

    def notes(self) -> list[str]:
        if self.cells is None:
            return [f"column {self.column!r} {self.cause}"] * self.rows.size
        return [f"column {self.column!r} {self.cause} {cell!r}" for cell in self.cells]


class UnscoredRows:
    """The problems of some rows, in short. They add up over parts."""

    def __init__(self, n_rows: int, problems: list[Problem], cautions: Mapping[str, int] | None = None) -> None:
        """`cautions` count the rows that have a score, by what must be said of it."""
        self.n_rows, self.cautions = n_rows, Counter(cautions)
        self.n_affected = np.unique(np.concatenate([own.rows for own in problems])).size if problems else 0
        self._notes: dict[tuple[str, str], Counter[str]] = {}
        for own in problems:
            self._notes.setdefault((own.column, own.cause), Counter()).update(own.notes())

    def __add__(self, other: UnscoredRows) -> UnscoredRows:
        total = UnscoredRows(self.n_rows + other.n_rows, [], self.cautions + other.cautions)
        total.n_affected = self.n_affected + other.n_affected
        for key in self._notes | other._notes:
            both = self._notes.get(key, Counter()) + other._notes.get(key, Counter())
            total._notes[key] = Counter(dict(both.most_common(_MOST_NOTES)))
        return total

    def warn(self, failure: str) -> None:
        """`failure` has a place for the rows' share, and one for the causes."""
        if self.n_affected:
            warn(failure.format(self.share, self.causes))
        for caution, count in self.cautions.items():
            warn(f"In {count:,} of {counted(self.n_rows, 'row')}, {caution}")

    @property
    def share(self) -> str:
        return f"{self.n_affected:,} of {counted(self.n_rows, 'row')}"

    @property
    def causes(self) -> str:
        causes = [
            "; ".join(f"{note} in {counted(count, 'row')}" for note, count in notes.most_common(5))
            + f"; and {'at least ' * (len(notes) == _MOST_NOTES)}{len(notes) - 5:,} more such values" * (len(notes) > 5)
            for notes in list(self._notes.values())[:8]
        ]
        return "; ".join(causes) + "; ..." * (len(self._notes) > 8)


def read_frame(encoder: TableEncoder, table: Table) -> Frame:
    """The model's variables, read as they were in training, with its rules for missing values applied."""
    numbers = [variable.name for variable in encoder.variables if variable.levels is None and not variable.hashed]
    table.prepare(numbers)
    frame = Frame(table.n_rows, {variable.name: _read_variable(variable, table) for variable in encoder.variables})
    require_units(table, encoder.units, numbers)
    for variable in encoder.variables:
        if variable.filler is not None:
            frame.fill(variable.name, variable.filler, variable.binned)
    return frame


def require_units(table: Table, trained: Mapping[str, str], names: Iterable[str]) -> None:
    """Check the columns that were read as numbers. Only a currency sign may be left out, since 12% is also 0.12."""
    for name in names if trained or table.units else ():
        then, now = trained.get(name, ""), table.units.get(name, "")
        if then != now and ("%" in (then, now) or (then and now)) and not np.isnan(table.numbers(name)).all():
            was, has = (f"numbers in {unit}" if unit else "plain numbers" for unit in (then, now))
            example = "as text such as '12.5%'" if then == "%" else "in the unit that the fit had"
            raise DataError(f"Column {name!r} had {was} in the fit, and has {has} here. Write them {example}.")


def _read_variable(variable: Variable, table: Table) -> Array | Categories:
    if variable.levels is None:
        return hashes(table, variable.name) if variable.hashed else table.numbers(variable.name)
    found, known = table.categories(variable.name, variable.levels), variable.positions
    if not known or all(level in known for level in found.levels):
        return found
    found = with_labels(found, variable.codes)
    spelled = {folded(str(level), variable.fold_case): level for level in variable.levels}
    found = found.renamed(
        [
            level if level in known else spelled.get(folded(str(level), variable.fold_case), level)
            for level in found.levels
        ]
    )
    # Another reader may have turned the code 01 into the number 1.
    codes = [level for level in known if isinstance(level, str) and level.isdecimal()]
    shared = Counter(map(int, codes))
    spelling: dict[Any, str] = {int(code): code for code in codes if shared[int(code)] == 1}
    names = [spelling.get(level, level) for level in found.levels]
    return found.renamed([name if name in known else as_level_of(name, variable.levels[0]) for name in names])


def find_problems(encoder: TableEncoder, frame: Frame, values: dict[str, Array]) -> list[Problem]:
    problems, explained = [], {}
    for name, column in frame.values.items():
        missing = frame.is_missing(name)
        infinite = np.zeros(frame.n_rows, bool) if isinstance(column, Categories) else np.isinf(column)
        problems += [
            Problem(name, "is missing", np.flatnonzero(missing)),
            Problem(name, "is infinite", np.flatnonzero(infinite)),
        ]
        explained[name] = missing | infinite
    for name, factor in encoder.factors.items():
        value, variables = values[name], factor.expression.variables
        failed = factor.fails(value)
        if not failed.any():
            continue
        failed &= ~np.any([explained[variable] for variable in variables], axis=0)
        if factor.levels is not None:
            is_grouped = factor.expression.bins and factor.expression.bins.groups is not None
            found = frame.categories(factor.expression.arguments[0] if is_grouped else factor.expression)
            rows = np.flatnonzero(failed & (found.codes >= 0))
            problems.append(Problem(name, UNSEEN, rows, [found.levels[code] for code in found.codes[rows]]))
            failed &= found.codes < 0
        rows = np.flatnonzero(failed)
        first = frame.values[variables[0]]
        cells = None if isinstance(first, Categories) or len(variables) > 1 else first[rows].tolist()
        problems.append(Problem(name, "is undefined" + " at" * (cells is not None), rows, cells))
    return [problem for problem in problems if problem.rows.size]


def find_never_seen(encoder: TableEncoder, frame: Frame, values: dict[str, Array]) -> list[Problem]:
    """The rows whose weight of evidence is 0 for lack of any."""
    found = []
    for name, bins in encoder.binned.items():
        if (factor := encoder.factors[name]).levels is None and (rows := np.flatnonzero(values[name] == 0)).size:
            is_empty = np.take(bins.rows, frame.slots(factor.expression)[rows]) == 0
            found.append(Problem(name, NEVER_SEEN_VALUE, rows[is_empty]))
    return [problem for problem in found if problem.rows.size]


def find_cautions(encoder: TableEncoder, frame: Frame, values: dict[str, Array]) -> dict[str, int]:
    """The rows in which a B-spline is continued past its training range."""
    cautions = {}
    for name, factor in encoder.factors.items():
        if factor.expression.operation == "bs":
            (low, *_, high), x = factor.expression.learnt, frame.numbers(factor.expression.arguments[0])
            if count := np.count_nonzero(((x < low) | (x > high)) & ~factor.fails(values[name])):
                said = (
                    f"{name!r} is just outside its training range, {low:g} to {high:g}, and goes on as a straight line."
                )
                cautions[said] = int(count)
    return cautions
