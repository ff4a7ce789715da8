"""The one reader of what rows have beside their predictors, for fitting, scoring, evaluating and returning to them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import EMPTY, Array
from logitkit.data import checks
from logitkit.data.columns import Columns
from logitkit.data.dataset import Dataset
from logitkit.data.tables.categories import Categories, as_level_of
from logitkit.errors import DataError

from .expression import Expression, column
from .frame import Frame
from .target import merge_spellings, target_categories
from .variables import read_variables, variable_kinds

#: The keys of the target and of the clusters among the categories, whose other keys are the variables' names.
TARGET, CLUSTER, SECOND_CLUSTER = 0, 1, 2
_TRUTHS = dict.fromkeys(["true", "yes", "1"], 1.0) | dict.fromkeys(["false", "no", "0"], 0.0)


class Notations(NamedTuple):
    """By column, for numbers that were read from text."""

    units: dict[str, str] = {}
    decimals: dict[str, str] = {}


class Rows(NamedTuple):
    #: A table's variables; a matrix has none. `columns` hold a matrix, or the variables once they are encoded.
    frame: Frame
    #: The target, unless it counts successes.
    classes: Categories | None
    #: By role: "weights", "offset", and "trials" with "successes", where they were given. NaN is missing.
    values: dict[str, Array]
    #: The clusters or groups.
    clusters: Categories | None
    where: checks.Locate
    strata: Categories | None = None
    columns: Columns = Columns(None, None)
    #: Once the target's outcome is known: shares of events, or the numbers of classes.
    labels: Array = EMPTY
    #: For a LIBSVM file, the least of its indices.
    first_index: int | None = None
    notations: Notations = Notations()
    #: Where they stood among the rows that were read, unless they are all of those.
    positions: Array | None = None
    #: Of a second kind, or a survey's strata.
    second_clusters: Categories | None = None

    @property
    def n_rows(self) -> int:
        return self.frame.n_rows

    @property
    def categories(self) -> dict[Any, Categories]:
        every: dict[Any, Any] = {**self.frame.values, TARGET: self.classes, CLUSTER: self.clusters}
        every[SECOND_CLUSTER] = self.second_clusters
        return {key: own for key, own in every.items() if isinstance(own, Categories)}

    @property
    def all_values(self) -> dict[str, Array]:
        """With the numbers of the clusters and of the strata."""
        if self.clusters is self.strata is None:
            return self.values
        groupings = {"cluster": self.clusters, "second_cluster": self.second_clusters, "strata": self.strata}.items()
        return self.values | {role: np.where(own.codes < 0, np.nan, own.codes) for role, own in groupings if own}

    @property
    def weights(self) -> Array | None:
        return weights_with_trials(self.values)

    def with_categories(self, changed: dict[Any, Categories]) -> Rows:
        values = {name: changed.get(name, own) for name, own in self.frame.values.items()}
        frame = Frame(self.n_rows, values, dict(self.frame.filled))
        return self._replace(
            frame=frame,
            classes=changed.get(TARGET, self.classes),
            clusters=changed.get(CLUSTER, self.clusters),
            second_clusters=changed.get(SECOND_CLUSTER, self.second_clusters),
        )

    def encoded(self, columns: Columns, labels: Array, keeps_frame: bool = False) -> Rows:
        """With only what the engine needs, unless other terms or rows will be chosen from them."""
        if keeps_frame:
            return self._replace(values=self.all_values, columns=columns, labels=labels)
        return Rows(Frame(self.n_rows, {}), None, self.all_values, None, self.where, None, columns, labels)

    def take(self, rows: Array) -> Rows:
        """Some of the rows, in order."""
        return self if rows.size == self.n_rows else self.picked(rows)

    def picked(self, rows: Array) -> Rows:
        """Any rows, any number of times."""
        classes, clusters, strata = (own and own.take(rows) for own in (self.classes, self.clusters, self.strata))
        values, where = {role: own[rows] for role, own in self.values.items()}, self.where
        return Rows(
            self.frame.take(rows),
            classes,
            values,
            clusters,
            lambda row: where(int(rows[row])),
            strata,
            self.columns.take(rows),
            self.labels[rows] if self.labels.size else self.labels,
            positions=rows if self.positions is None else self.positions[rows],
            second_clusters=self.second_clusters and self.second_clusters.take(rows),
        )

    def __sizeof__(self) -> int:
        return 8 * self.n_rows * (len(self.frame.values) + len(self.values) + 1) + self.columns.n_bytes


def read_roles(dataset: Dataset, known_classes: Sequence[Any] = (), as_written: bool = False) -> Rows:
    """With `as_written`, the cells of a text file's categories stay text, since their type depends on all parts."""
    roles, given = dataset.roles, dataset.roles.given()
    values: dict[str, Array] = {
        role: read_numbers(dataset, role, given[role]) for role in ("weights", "trials", "offset") if role in given
    }
    classes = clusters = None
    for role in given.keys() & {"cluster", "groups"}:
        clusters = _read_categories(dataset, role, given[role], (), as_written)
    if roles.trials is not None:
        values["successes"] = read_numbers(dataset, "The target", roles.target)
    else:
        classes = _read_categories(dataset, "the target", roles.target, known_classes, as_written)
        classes = merge_spellings(classes) if dataset.table and not as_written else classes
    if roles.domain is not None:
        values["domain"] = _read_domain(dataset)
    rows = Rows(Frame(dataset.n_rows, {}), classes, values, clusters, dataset.where, read_strata(dataset))
    for role in given.keys() & {"second_cluster", "survey_strata"}:
        rows = rows._replace(
            second_clusters=_read_categories(dataset, role.removeprefix("second_"), given[role], (), as_written)
        )
    return rows


def _read_domain(dataset: Dataset) -> Array:
    """A missing value is outside it."""
    found = _read_categories(dataset, "domain", dataset.roles.domain, (), False)
    truths = [_TRUTHS.get(str(as_level_of(level, "")).casefold()) for level in found.levels]
    for level in (
        level for level, truth, count in zip(found.levels, truths, found.totals()) if truth is None and count
    ):
        raise DataError(f"domain must be true or false in each row, and has {level!r}. Make a column of that kind.")
    return np.array([*(truth or 0.0 for truth in truths), 0.0])[found.codes]


def read_strata(dataset: Dataset) -> Categories | None:
    source = dataset.roles.strata
    return None if source is None else _read_categories(dataset, "strata", source, (), False)


def read_numbers(dataset: Dataset, role: str, source: Any) -> Array:
    if (expression := _as_expression(dataset, role, source)) and (table := dataset.table):
        # Inside an operation, even a bare column is read as a number.
        source = read_variables(table, variable_kinds(table, [Expression("negative", [expression])])).numbers(
            expression
        )
    return checks.as_vector(source, dataset.n_rows, role)


def _read_categories(dataset: Dataset, role: str, source: Any, known: Sequence[Any], as_written: bool) -> Categories:
    if (expression := _as_expression(dataset, role, source)) and (table := dataset.table):
        if expression.operation == "column":
            return table.cells(str(expression.value)) if as_written else table.categories(str(expression.value), known)
        frame = read_variables(table, variable_kinds(table, [Expression("C", [expression])]))
        return frame.categories(frame.learnt_here(expression, role))
    categories = source if isinstance(source, Categories) else target_categories(source)
    if (count := categories.codes.size) != dataset.n_rows:
        raise DataError(f"The data has {dataset.n_rows:,} rows, but {role} has {count:,}. Give one for each.")
    return categories


def _as_expression(dataset: Dataset, role: str, source: Any) -> Expression | None:
    """`None` for an array."""
    if not isinstance(source, str | Expression):
        return None
    if dataset.table is None:
        raise DataError(f"{role} names a column, but this data has no named columns. Pass an array.")
    return column(source) if isinstance(source, str) else source


def weights_with_trials(values: Mapping[str, Array]) -> Array | None:
    weights, trials = values.get("weights"), values.get("trials")
    if weights is None or trials is None:
        return trials if weights is None else weights
    return np.asarray(weights * trials)
