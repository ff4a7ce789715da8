"""Open data that fits in memory."""

import os
import sys
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from ..design.checks import as_columns
from ..design.columns import Columns
from ..design.piece import Opened
from ..errors import DataError
from ..files.memory import exceeded_budget
from ..files.options import NO_OPTIONS, FileOptions


def open_data(data: Any, options: FileOptions, threads: int | None = None, verbatim: bool = False) -> Opened:
    """With `verbatim`, a file's empty rows are kept."""
    if isinstance(data, Opened):
        return data
    if options is not NO_OPTIONS and not is_path(data):
        options.require_unused()
    if isinstance(data, np.ndarray):
        return Opened(columns=as_columns(data))
    if is_on_dask(data) or options.scheduler is not None:
        raise DataError("This needs all the rows in this process, and they are on Dask. Compute them first.")
    if is_path(data):
        from ..files.reading import Files

        files = Files(data, options, verbatim)
        if budget := exceeded_budget(files.needed_bytes, options.memory):
            raise DataError(
                f"This needs all the rows in memory: about {files.needed_bytes / 1e6:,.1f} MB, and it may use "
                f"{budget / 1e6:,.1f} MB. Allow more with memory= (--memory)."
            )
        return as_opened(files.read(threads))
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        data = {name: [row.get(name) for row in data] for name in dict.fromkeys(name for row in data for name in row)}
    if not is_table(data):
        return Opened(columns=as_columns(data))
    from ..tables.table import Table

    return Opened(Table.of(data))


def require_paired(data: Any, beside: Mapping[str, Any]) -> None:
    """Refuse pandas objects whose indexes differ, since they could be meant to pair by label or by position."""
    if (pandas := sys.modules.get("pandas")) is None:
        return
    given = [("the data", data)]
    if isinstance(data, Mapping):
        given = [(f"column {name!r}", own) for name, own in data.items() if hasattr(own, "iloc")]
    indexed = [
        (name, own.index)
        for name, own in [*given, *beside.items()]
        if isinstance(own, pandas.Series | pandas.DataFrame)
    ]
    for (name, index), (other, own) in pairwise(indexed):
        if len(index) == len(own) and not (index.equals(own) or index.astype(object).equals(own.astype(object))):
            raise DataError(
                f"The indexes of {name} and {other} differ, so it is unclear which rows belong together. To pair them "
                "by label, use .loc[] with one index. To pair them by position, pass values with .to_numpy()."
            )


def as_opened(found: Any) -> Opened:
    """From what a file reader gives."""
    return Opened(None, Columns(None, found.matrix), found.labels) if isinstance(found, tuple) else Opened(found)  # type: ignore[attr-defined]


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def is_on_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_table(data: Any) -> bool:
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data):
        return False
    return isinstance(data, Mapping) or any(
        hasattr(type(data), name) for name in ("columns", "collect_schema", "read_all")
    )
