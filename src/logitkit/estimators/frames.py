"""Read a pandas frame of plain numbers quickly, and one with sparse columns without making it dense."""

import sys
from typing import Any

import numpy as np

from logitkit.arrays import Array
from logitkit.data import checks


def frame_values(data: Any) -> Any:
    """An array, or a sparse matrix if any column is sparse. It is `None` for what scikit-learn must look into."""
    if not ((pd := sys.modules.get("pandas")) and isinstance(data, pd.DataFrame) and data.size):
        return None
    dtypes = set(data.dtypes.tolist())
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return data.to_numpy(np.result_type(*dtypes))
    if not any(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
        return None
    from scipy.sparse import csc_array

    rows, values = zip(*(_entries(column.array, name) for name, column in data.items()))
    starts = np.cumsum([0, *map(len, rows)])
    return csc_array((np.concatenate(values, dtype=float), np.concatenate(rows), starts), data.shape)


def _entries(column: Any, name: Any) -> tuple[Array, Array]:
    """The rows that are not zero, and their values. A column leaves out its fill value, which need not be zero."""
    fill = getattr(column, "fill_value", None)
    if isinstance(fill, int | float | np.number | np.bool) and fill == 0:
        return column.sp_index.to_int_index().indices, checks.as_numbers(column.sp_values, f"Column {name!r}")
    values = checks.as_numbers(column, f"Column {name!r}")
    return (rows := np.flatnonzero(values)), values[rows]
