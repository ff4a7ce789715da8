"""Training rows from arrays, sparse matrices and LIBSVM files."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import DataError
from ..source.parts import Extent, Parts
from ..tables.categories import Categories
from . import checks
from .columns import Columns
from .encoder import ArrayEncoder
from .piece import Piece
from .row_values import Roles, Tally, cluster_numbers, labels_of, read_clusters, read_row_value, read_separate_target
from .target import Outcome
from .training import Training, TrainingRows, require_size


class _Raw(NamedTuple):
    columns: Columns
    classes: Categories | None
    values: dict[str, Array]
    clusters: Categories | None
    where: checks.Locate
    #: For a LIBSVM file, its first index.
    first_index: int | None

    def __sizeof__(self) -> int:
        return self.columns.n_bytes


def matrix_training(pieces: Parts[Piece], roles: Roles, encoder: ArrayEncoder | None = None) -> Training:
    raws = pieces.map(_read).kept()
    pieces.release()
    widths, first_indices, cluster_levels = raws.fold(_survey)
    clusters = list(cluster_levels)
    tally = raws.fold(lambda raw: Tally.of(raw.classes, _values(raw, clusters), len(clusters)))
    if not tally.n_rows:
        raise DataError("The data has no rows.")
    if first_indices:
        first_index = int(first_indices.low)
        encoder = ArrayEncoder(int(widths.high) - first_index, first_index=first_index)
    encoder, outcome = encoder or ArrayEncoder(int(widths.high)), tally.outcome(roles, "y")
    require_size(encoder, outcome)
    rows = Training.rows_of(raws.map(partial(_rows, encoder=encoder, outcome=outcome, clusters=clusters)), True)
    return Training(rows, encoder, outcome, tally, tally.n_rows, roles.names())


def _read(piece: Piece) -> _Raw:
    (opened, target, roles), first_index = piece, None
    n_rows, where = opened.n_rows, opened.locate
    if opened.labels is not None:
        if target is not None:
            raise DataError("A LIBSVM file has its target at the start of each line, so give no target or formula.")
        target, first_index = opened.labels, int(opened.columns.sparse.indices.min(initial=1))
    if target is None or isinstance(target, str):
        raise DataError("With an array, give the target as a second array. Names and formulas need a table.")
    values = {role: read_row_value(role, given, n_rows) for role, given in roles.given().items() if role != "cluster"}
    clusters = None if roles.cluster is None else read_clusters(roles.cluster, n_rows)
    classes = read_separate_target(target, n_rows, values)
    if classes is not None and classes.codes.min(initial=0) < 0:
        row = where(int(classes.codes.argmin()))
        raise DataError(f"The target is NaN or missing in {row}. Remove the row, or pass a table, which drops it.")
    checked = values | ({} if clusters is None else {"cluster": cluster_numbers(clusters)})
    checks.check_row_values(
        checked,
        {role: role for role in checked} | {"successes": "The target", "cluster": "The cluster or group"},
        where,
    )
    return _Raw(opened.columns, classes, values, clusters, where, first_index)


def _survey(raw: _Raw) -> tuple[Any, ...]:
    width, first = raw.columns.shape[1], raw.first_index
    clusters = dict.fromkeys(raw.clusters.levels if raw.clusters else ())
    return Extent(width, width), None if first is None else Extent(first, first), clusters


def _values(raw: _Raw, clusters: list[Any]) -> dict[str, Array]:
    return raw.values | ({"cluster": cluster_numbers(raw.clusters.among(clusters))} if raw.clusters else {})


def _rows(raw: _Raw, encoder: ArrayEncoder, outcome: Outcome, clusters: list[Any]) -> TrainingRows:
    columns, values = raw.columns, _values(raw, clusters)
    if encoder.first_index is not None:
        columns = libsvm_columns(columns.sparse, encoder.first_index, encoder.n_columns)
    return TrainingRows(columns, labels_of(outcome, raw.classes, values), values, raw.where)


def libsvm_columns(matrix: Any, first_index: int, n_columns: int) -> Columns:
    """The columns of a LIBSVM file from `first_index` on, cut or padded to `n_columns`."""
    if matrix.shape[1] > first_index + n_columns:
        matrix = matrix[:, : first_index + n_columns]
    indices = matrix.indices - np.int32(first_index)
    return Columns(None, type(matrix)((matrix.data, indices, matrix.indptr), shape=(matrix.shape[0], n_columns)))
