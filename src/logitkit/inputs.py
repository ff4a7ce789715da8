"""Tell apart the kinds of data that a user may pass."""

import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .arrays import Array
from .design.checks import as_columns
from .design.encoder import Columns
from .files.options import FileOptions

if TYPE_CHECKING:
    from .tables.table import Table


class Opened(NamedTuple):
    """A table, or a matrix. A LIBSVM file gives a matrix with its own indices as columns, and `labels`."""

    table: "Table | None" = None
    columns: Columns = Columns(None, None)
    labels: Array | None = None


def open_data(data: Any, options: FileOptions, threads: int | None = None, keep_empty_rows: bool = False) -> Opened:
    if isinstance(data, np.ndarray):
        return Opened(columns=as_columns(data))
    if isinstance(data, Opened):
        return data
    if isinstance(data, str | os.PathLike):
        from .files.reading import LibsvmData, read

        found = read(data, options, threads, keep_empty_rows)
        return (
            Opened(None, Columns(None, found.matrix), found.labels) if isinstance(found, LibsvmData) else Opened(found)
        )
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        data = {name: [row.get(name) for row in data] for name in dict.fromkeys(name for row in data for name in row)}
    if not _is_table(data):
        return Opened(columns=as_columns(data))
    from .tables.table import Table

    return Opened(Table.of(data))


def _is_table(data: Any) -> bool:
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data):
        return False
    return isinstance(data, Mapping) or any(
        hasattr(type(data), name) for name in ("columns", "collect_schema", "read_all")
    )
