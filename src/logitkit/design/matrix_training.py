"""Training rows from arrays, sparse matrices and LIBSVM files."""

from functools import partial
from typing import Any

import numpy as np

from logitkit.data import checks
from logitkit.data.columns import Columns
from logitkit.data.dataset import SURVEY_ROLES, Dataset
from logitkit.data.tables.categories import Categories
from logitkit.engine.source.parts import Extent, Parts
from logitkit.errors import DataError

from .encoder import ArrayEncoder
from .levels import with_common_levels
from .rows import CLUSTER, SECOND_CLUSTER, Rows, read_roles
from .tally import Tally, labels_of
from .target import Outcome, TargetOptions
from .training import Training, require_size


def matrix_training(
    datasets: Parts[Dataset], roles: dict[str, str | None], options: TargetOptions, encoder: ArrayEncoder | None = None
) -> Training:
    """`roles` are as `Roles.names` gives them."""
    if roles.keys() & SURVEY_ROLES:
        raise DataError("survey_strata and domain are for a table's columns, and this is a matrix. Pass a table.")
    parts = datasets.map(_read).kept()
    datasets.release()
    if roles.keys() & {"cluster", "groups"} and not parts.is_whole:
        parts = with_common_levels(
            parts, [CLUSTER, SECOND_CLUSTER], lambda _, cells: Categories(np.arange(len(cells)), cells)
        )
    widths, first_indices, tally = parts.fold(_summary)
    if not tally.n_rows:
        raise DataError("The data has no rows.")
    if first_indices:
        first_index = int(first_indices.low)
        encoder = ArrayEncoder(int(widths.high) - first_index, first_index=first_index)
    encoder, outcome = encoder or ArrayEncoder(int(widths.high)), tally.outcome("y", options, roles)
    require_size(encoder, outcome)
    rows = parts.map(partial(_encoded, encoder=encoder, outcome=outcome))
    return Training(rows, encoder, outcome, tally, tally.n_rows, roles)


def _read(dataset: Dataset) -> Rows:
    first_index, where = None, dataset.where
    if dataset.labels is not None:
        if dataset.roles.target is not None:
            raise DataError("A LIBSVM file has its target at the start of each line, so give no target or formula.")
        dataset, first_index = (
            dataset.with_roles(target=dataset.labels),
            int(dataset.columns.sparse.indices.min(initial=1)),
        )
    if dataset.roles.target is None or isinstance(dataset.roles.target, str):
        raise DataError("With an array, give the target as a second array. Names and formulas need a table.")
    rows = read_roles(dataset)
    if rows.classes is not None and rows.classes.codes.min(initial=0) < 0:
        row = where(int(rows.classes.codes.argmin()))
        raise DataError(f"The target is NaN or missing in {row}. Remove the row, or pass a table, which drops it.")
    values = rows.all_values
    names = {role: role for role in values} | {"successes": "The target", "cluster": "The cluster or group"}
    checks.check_row_values(values, names, where)
    return rows._replace(columns=dataset.columns, first_index=first_index)


def _summary(rows: Rows) -> tuple[Extent, Extent | None, Tally]:
    width, first = rows.columns.shape[1], rows.first_index
    return Extent(width, width), None if first is None else Extent(first, first), Tally.of(rows)


def _encoded(rows: Rows, encoder: ArrayEncoder, outcome: Outcome) -> Rows:
    columns = rows.columns
    if encoder.first_index is not None:
        columns = libsvm_columns(columns.sparse, encoder.first_index, encoder.n_columns)
    return rows.encoded(columns, labels_of(outcome, rows))


def libsvm_columns(matrix: Any, first_index: int, n_columns: int) -> Columns:
    """The columns of a LIBSVM file from `first_index` on, cut or padded to `n_columns`."""
    if matrix.shape[1] > first_index + n_columns:
        matrix = matrix[:, : first_index + n_columns]
    indices = matrix.indices - np.int32(first_index)
    return Columns(None, type(matrix)((matrix.data, indices, matrix.indptr), shape=(matrix.shape[0], n_columns)))
