"""Checks on arrays from the user."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from logitkit.arrays import Array, is_on_device, namespace_of, on_host
from logitkit.errors import DataError, row_number

from .columns import Columns

Locate = Callable[[int], str]


def as_numbers(values: Any, name: str) -> Array:
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(on_host(values))
        if array.dtype.kind in "OUS":
            array = array.astype(float)
    except (ValueError, TypeError) as error:
        raise DataError(
            f"{name} must hold numbers only: {error}. For text columns, pass a table, even for one row."
        ) from None
    if array.dtype.kind not in "biuf":
        raise DataError(f"{name} must hold real numbers, not {array.dtype}. Convert it first.")
    return array.view(np.uint8) if array.dtype.kind == "b" else array


def as_vector(values: Any, n_rows: int, name: str) -> Array:
    """A float64 copy with one value for each row."""
    array = as_numbers(values, name)
    if array.ndim and array.shape not in ((n_rows,), (n_rows, 1)):
        raise DataError(
            f"{name} has shape {array.shape}, but the data has {n_rows:,} rows. Give one value for each row."
        )
    return np.broadcast_to(array.reshape(-1), n_rows).astype(float)


def as_columns(data: Any) -> Columns:
    """A dense or sparse matrix, not copied if its type allows."""
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data):
        return Columns(None, _checked_csr(data))
    if is_on_device(data) and data.ndim == 2 and not namespace_of(data).isdtype(data.dtype, "complex floating"):
        return Columns(data, None)
    array = as_numbers(data, "X")
    if array.ndim not in (1, 2):
        raise DataError(f"X has shape {array.shape}. Give a matrix with one row for each observation.")
    return Columns(array[:, None] if array.ndim == 1 else array, None)


def _checked_csr(matrix: Any) -> Any:
    """SciPy accepts indices that are out of range, and neither its own loops nor the kernels check them."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or max(matrix.shape) >= 2**31:
        raise DataError(f"A sparse X must be a matrix of real numbers, not {matrix.dtype} of shape {matrix.shape}.")
    if matrix.format in ("csr", "csc"):
        n_lines, length = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
        starts, indices = matrix.indptr, matrix.indices
        if starts.shape != (n_lines + 1,) or starts[0] or (starts[1:] < starts[:-1]).any():
            raise _malformed("its indptr does not rise from 0 with one step for each row or column")
        if indices.shape != matrix.data.shape or starts[-1] > indices.size:
            raise _malformed("its indptr, indices and data differ in length")
        # As unsigned numbers, negative indices are huge, so one pass checks both ends.
        if starts[-1] and indices[: starts[-1]].view(indices.dtype.str.replace("i", "u")).max() >= length:
            raise _malformed(f"it has an index outside 0 to {length - 1}")
        return matrix.tocsr()
    try:
        if matrix.format == "bsr":
            matrix.copy().check_format()
        entries = matrix.tocoo()
        return type(entries)((entries.data, (entries.row, entries.col)), shape=entries.shape).tocsr()
    except ValueError as error:
        raise _malformed(str(error)) from None


def _malformed(reason: str) -> DataError:
    return DataError(f"The sparse matrix is malformed: {reason}. Build it again from valid entries.")


def require(valid: Array, values: Array, name: str, advice: str, where: Locate = row_number) -> None:
    """Raise for the first value that is not valid."""
    if not valid.all():
        row = int(valid.argmin())
        raise DataError(f"{name} is {describe(values[row])} in {where(row)}. {advice}")


def describe(value: float) -> str:
    return "NaN (missing)" if np.isnan(value) else f"{value:.12g}".replace("inf", "infinity")


def check_row_values(values: dict[str, Array], names: dict[str, str], where: Locate) -> None:
    """Check the weights, trials, successes and offset among `values`, which messages call by their `names`."""
    for role, column in values.items():
        require(
            np.isfinite(column), column, names[role], "It must be a finite number: correct or remove the row.", where
        )
    if (weights := values.get("weights")) is not None:
        require(
            weights >= 0, weights, names["weights"], "Weights cannot be negative: correct or remove the row.", where
        )
    if (trials := values.get("trials")) is not None:
        successes = values["successes"]
        require((trials >= 0) & (trials % 1 == 0), trials, names["trials"], "Trials must be a whole number.", where)
        valid = (successes >= 0) & (successes <= trials) & (np.abs(successes - np.rint(successes)) < 1e-6)
        require(valid, successes, names["successes"], "It must be a whole number from 0 to the row's trials.", where)


def first_not_finite(columns: Columns) -> tuple[int, int, float] | None:
    """The row, column and value of the first NaN or infinity."""
    if (sparse := columns.sparse) is not None:
        for entry in np.flatnonzero(~np.isfinite(sparse.data[: sparse.nnz]))[:1]:
            return int(sparse.indptr.searchsorted(entry, "right")) - 1, int(sparse.indices[entry]), sparse.data[entry]
    if (dense := columns.dense) is not None:
        step = max((1 << 20) // max(dense.shape[1], 1), 1)
        for start in range(0, dense.shape[0], step):
            rows = on_host(dense[start : min(start + step, dense.shape[0]), :])
            for row, column in np.argwhere(~np.isfinite(rows))[:1]:
                return start + int(row), int(column), float(rows[row, column])
    return None


def not_finite_error(columns: Columns, names: list[str], where: Locate = row_number) -> DataError | None:
    found = first_not_finite(columns)
    if found is None:
        return None
    row, column, value = found
    advice = (
        "Remove or fill it, or pass a table, whose incomplete rows are left out" if np.isnan(value) else "Correct it"
    )
    return DataError(f"Column {names[column]!r} is {describe(value)} in {where(row)}. {advice}.")
