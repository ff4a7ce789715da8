"""The training rows, ready for the engine, whatever form they came in."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec import Struct, structs

from ..arrays import Array
from ..errors import DataError, OptionError
from ..tables.categories import Categories
from . import checks
from .encoder import ArrayEncoder, Columns, TableEncoder
from .target import (
    Choice,
    Response,
    batch_response,
    class_response,
    counted_response,
    grouped_constants,
    target_categories,
)

if TYPE_CHECKING:
    from ..tables.table import Table


class Roles(NamedTuple):
    """What the user said about the rows. With a table, the first four may name its columns."""

    weights: Any = None
    trials: Any = None
    offset: Any = None
    cluster: Any = None
    event: Any = None
    multinomial: bool | None = None
    reference_class: Any = None
    #: All the classes, where the rows are one batch among many and need not show each.
    batch_classes: list[Any] | None = None

    @property
    def choice(self) -> Choice:
        return Choice(self.event, self.multinomial, self.reference_class)

    def with_reference_class(self, target_name: str, reference: Any) -> tuple["Roles", Any]:
        """Take the target's entry out of `{column: level}`."""
        if not isinstance(reference, Mapping):
            return self, reference
        others = {name: level for name, level in reference.items() if name != target_name}
        return self._replace(reference_class=reference.get(target_name)), others

    def names(self) -> dict[str, str | None]:
        return {role: given if isinstance(given, str) else None for role, given in self.given().items()}

    def given(self) -> dict[str, Any]:
        return {role: value for role, value in zip(self._fields[:4], self) if value is not None}


class TableOptions(NamedTuple):
    """How a table's columns become the model's."""

    intercept: bool = True
    reference: Mapping[str, Any] | str | None = None
    missing: str = "drop"


class Dropped(Struct, frozen=True):
    """The incomplete rows that were left out."""

    n_rows: int
    by_column: dict[str, int]
    #: Among those of them whose target is known.
    event_rate: float | None

    def describe(self, n_used: int, used_event_rate: float) -> str:
        worst = sorted(self.by_column.items(), key=lambda item: -item[1])
        columns = ", ".join(f"{name!r} in {count:,}" for name, count in worst[:8]) + ", ..." * (len(worst) > 8)
        text = f"Left out {self.n_rows:,} of {self.n_rows + n_used:,} rows with missing values: {columns}."
        if self.event_rate is None:
            return text
        return f"{text} Their event rate is {self.event_rate:.1%}, against {used_event_rate:.1%} in the rows used."


class Training(NamedTuple):
    columns: Columns
    encoder: ArrayEncoder | TableEncoder
    response: Response
    #: By role: "weights", "trials" with "successes", "offset" and "cluster", where they were given.
    row_values: dict[str, Array]
    n_rows: int
    #: The column that gave each role; `None` where an array did.
    roles: dict[str, str | None]
    intercept: bool = True
    dropped: Dropped | None = None
    #: Whether the weights are sampling weights, and not counts of rows.
    is_sampled: bool = False

    @property
    def n_observations(self) -> float:
        """Rows, where a weight counts as so many."""
        return float(self.row_values["weights"].sum()) if "weights" in self.row_values else self.columns.shape[0]

    @property
    def shape(self) -> tuple[int, int]:
        return self.columns.shape

    @property
    def is_sparse_matrix(self) -> bool:
        return isinstance(self.encoder, ArrayEncoder) and self.columns.dense is None

    @property
    def has_whole_weights(self) -> bool:
        weights = self.row_values.get("weights")
        return weights is not None and bool((np.floor(weights) == weights).all())

    @property
    def n_clusters(self) -> int:
        return int(self.row_values["cluster"].max()) + 1 if "cluster" in self.row_values else 0

    @property
    def grouped_constants(self) -> tuple[float, float]:
        return grouped_constants(self.row_values)

    def not_finite_error(self) -> DataError | None:
        return checks.not_finite_error(self.columns, self.encoder.column_names())

    def with_unit_mean_weights(self) -> "Training":
        """Sampling weights have no scale of their own, so they are made to count the rows."""
        weights, response = self.row_values.get("weights"), self.response
        if weights is None or response.weights is None:
            return self
        factor = np.count_nonzero(weights) / float(weights.sum())
        outcome = structs.replace(response.outcome, counts=[count * factor for count in response.outcome.counts])
        scaled = response.weights * factor, response.total_weight * factor, response.event_weight * factor
        return self._replace(
            is_sampled=True,
            response=Response(outcome, response.labels, *scaled),
            row_values=self.row_values | {"weights": weights * factor},
        )


def make_response(target: Categories | None, values: dict[str, Array], choice: Choice, name: str) -> Response:
    if choice.multinomial and (choice.event is not None or target is None):
        raise OptionError("A multinomial model has classes, and no event or trials. Give one or the other.")
    if target is not None:
        return class_response(target, values.get("weights"), choice, name)
    if choice.event is not None:
        raise DataError("With trials the target counts successes, so there is no event to name. Give one or the other.")
    return counted_response(values["successes"], values["trials"], values.get("weights"), name)


def array_training(columns: Columns, target: Any, roles: Roles, encoder: ArrayEncoder | None = None) -> Training:
    n_rows, n_columns = columns.shape
    if target is None or isinstance(target, str):
        raise DataError("With an array, give the target as a second array. Names and formulas need a table.")
    if not n_rows:
        raise DataError("The data has no rows.")
    values = {role: read_row_value(role, given, n_rows) for role, given in roles.given().items()}
    categories = read_separate_target(target, n_rows, values)
    if categories is not None and categories.codes.min() < 0:
        row = checks.row_number(int(categories.codes.argmin()))
        raise DataError(f"The target is NaN or missing in {row}. Remove the row, or pass a table, which drops it.")
    checks.check_row_values(values, {role: role for role in values} | {"successes": "The target"}, checks.row_number)
    if roles.batch_classes and categories is not None:
        response = batch_response(categories, values.get("weights"), roles.batch_classes)
    else:
        response = make_response(categories, values, roles.choice, "y")
    return Training(columns, encoder or ArrayEncoder(n_columns), response, values, n_rows, roles.names())


def read_row_value(role: str, given: Any, n_rows: int, table: "Table | None" = None) -> Array:
    """Weights, trials, an offset or cluster numbers, from a named column or an array. NaN is missing."""
    if isinstance(given, str) and table is None:
        raise DataError(f"{role}={given!r} names a column, but this data has no named columns. Pass an array.")
    is_name = isinstance(given, str) and table is not None
    if role == "cluster":
        codes = (table.categories(given) if table and is_name else target_categories(given)).codes
        given = np.where(codes < 0, np.nan, codes)
    elif table and is_name:
        given = table.numbers(given)
    return checks.as_vector(given, n_rows, role)


def read_separate_target(target: Any, n_rows: int, values: dict[str, Array]) -> Categories | None:
    """The target's classes; or, where there are trials, `None`, with the successes added to `values`."""
    if "trials" in values:
        values["successes"] = checks.as_vector(target, n_rows, "The target")
        return None
    categories = target if isinstance(target, Categories) else target_categories(target)
    if categories.codes.size != n_rows:
        raise DataError(
            f"The data has {n_rows:,} rows, but the target has {categories.codes.size:,}. Give one for each."
        )
    return categories


def libsvm_columns(matrix: Any, first_index: int, n_columns: int) -> Columns:
    """The columns of a LIBSVM file from `first_index` on, cut or padded to `n_columns`."""
    if matrix.shape[1] > first_index + n_columns:
        matrix = matrix[:, : first_index + n_columns]
    indices = matrix.indices - np.int32(first_index)
    return Columns(None, type(matrix)((matrix.data, indices, matrix.indptr), shape=(matrix.shape[0], n_columns)))
