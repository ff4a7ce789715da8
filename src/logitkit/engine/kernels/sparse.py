"""Products with compressed sparse rows. Empty `values` mean that every entry is 1; `indices` are unsigned."""

import numpy as np
from numpy import uint64

from logitkit.arrays import Array

from .kernel import helper, kernel
from .prefetch import prefetch_line

_AHEAD = 512


@helper
def entries_of(row_starts: Array, row: int) -> range:
    return range(uint64(row_starts[row]), uint64(row_starts[row + 1]))


@helper
def _fours_of(row_starts: Array, row: int) -> tuple[range, range]:
    """Where each run of four entries starts, and the entries left over. Short rows are quicker in one loop."""
    first, end = uint64(row_starts[row]), uint64(row_starts[row + 1])
    rest = end - (end - first) % uint64(4) if end - first >= uint64(16) else first
    return range(first, rest, uint64(4)), range(rest, end)


@helper
def _fetch_ahead(indices: Array, values: Array, entry: int) -> None:
    """Among scattered reads, the processor does not foresee these two streams by itself."""
    prefetch_line(indices, (np.int64(entry) + _AHEAD) * indices.itemsize)
    prefetch_line(values, (np.int64(entry) + _AHEAD) * values.itemsize)


@helper
def _product(indices: Array, values: Array, vector: Array, entry: int, later: int) -> float:
    at = entry + uint64(later)
    product: float = values[at] * vector[indices[at]]
    return product


@kernel(gain=0.4)
def times(row_starts: Array, indices: Array, values: Array, vector: Array, squared: bool, out: Array) -> None:
    """out = X @ vector, or the same with X's entries squared."""
    if values.size and not squared:
        for row in range(row_starts.size - 1):
            fours, rest = _fours_of(row_starts, row)
            one = other = out.dtype.type(0)
            for entry in fours:
                _fetch_ahead(indices, values, entry)
                one += _product(indices, values, vector, entry, 0) + _product(indices, values, vector, entry, 1)
                other += _product(indices, values, vector, entry, 2) + _product(indices, values, vector, entry, 3)
            for entry in rest:
                one += _product(indices, values, vector, entry, 0)
            out[row] = one + other
        return
    for row in range(row_starts.size - 1):
        total = 0.0
        for entry in entries_of(row_starts, row):
            total += (np.float64(values[entry]) ** 2 if values.size else 1.0) * vector[indices[entry]]
        out[row] = total


@kernel(gain=0.4)
def transposed_times(row_starts: Array, indices: Array, values: Array, vector: Array, out: Array) -> None:
    """out += X.T @ vector."""
    for row in range(row_starts.size - 1):
        factor = vector[row]
        if not values.size:
            for entry in entries_of(row_starts, row):
                out[indices[entry]] += factor
            continue
        fours, rest = _fours_of(row_starts, row)
        for first in fours:
            _fetch_ahead(indices, values, first)
            for later in range(uint64(4)):
                out[indices[first + later]] += values[first + later] * factor
        for entry in rest:
            out[indices[entry]] += values[entry] * factor


@kernel(gain=3)
def add_moments(row_starts: Array, indices: Array, values: Array, weights: Array, out: Array) -> None:
    """Add each column's weighted sum and sum of squares to its line of `out`, where they share a cache miss."""
    for row in range(row_starts.size - 1):
        weight = weights[row]
        for entry in entries_of(row_starts, row):
            _fetch_ahead(indices, values, entry)
            column, value = indices[entry], values[entry]
            out[column, 0] += weight * value
            out[column, 1] += weight * value * value


@kernel(gain=20)
def column_summary(row_starts: Array, indices: Array, values: Array, weights: Array, out: Array) -> None:
    """Add each entry to its column's line of `out`: `Matrix.column_summary`, then a count, then the given zero."""
    for row in range(row_starts.size - 1):
        weight = weights[row]
        if not weight:
            continue
        for entry in entries_of(row_starts, row):
            column, value = indices[entry], np.float64(values[entry]) if values.size else 1.0
            out[column, 0] += weight * value
            out[column, 1] += weight * value * value
            out[column, 2] += weight * (value != out[column, 6])
            out[column, 3], out[column, 4] = min(out[column, 3], value), max(out[column, 4], value)
            out[column, 5] += 1


@kernel(gain=30)
def add_gram(row_starts: Array, indices: Array, values: Array, weights: Array, lower: Array, diagonal: Array) -> None:
    """Add X'WX: its diagonal to `diagonal`, and what lies under the diagonal to `lower`."""
    for row in range(row_starts.size - 1):
        first = uint64(row_starts[row])
        for entry in entries_of(row_starts, row):
            column = indices[entry]
            weighted = weights[row] * values[entry] if values.size else weights[row]
            diagonal[column] += weighted * values[entry] if values.size else weighted
            for earlier in range(first, entry):
                product = weighted * values[earlier] if values.size else weighted
                lower[max(column, indices[earlier]), min(column, indices[earlier])] += product


@kernel(gain=8)
def count_columns(row_starts: Array, indices: Array, counts: Array, next_neighbor: Array) -> bool:
    """Count each column's entries, and say whether every row's indices rise.

    If they do, `next_neighbor` (unless empty) ends as the first later column that shares a row with each column.
    """
    rising = True
    for row in range(row_starts.size - 1):
        previous = -1
        for entry in entries_of(row_starts, row):
            column: int = indices[entry] + 0
            counts[uint64(column)] += 1
            rising &= column > previous
            if next_neighbor.size and previous >= 0:
                next_neighbor[uint64(previous)] = min(next_neighbor[uint64(previous)], column)
            previous = column
    return rising


@kernel(gain=10)
def repeats_an_entry(row_starts: Array, indices: Array, n_columns: int) -> bool:
    """Whether any row names one column twice."""
    last_row = np.full(n_columns, -1, np.int32)
    repeated = False
    for row in range(row_starts.size - 1):
        for entry in entries_of(row_starts, row):
            repeated |= last_row[indices[entry]] == row
            last_row[indices[entry]] = row
    return repeated


@kernel()
def renumber(indices: Array, new_numbers: Array, out: Array) -> None:
    for entry in range(indices.size):
        out[entry] = new_numbers[indices[entry]]


@kernel(gain=3)
def select(
    row_starts: Array, indices: Array, values: Array, new_numbers: Array, starts: Array, kept: Array, kept_values: Array
) -> None:
    """Keep the columns whose new number is not negative. The outputs have room for one entry to spare."""
    count = uint64(0)
    for row in range(row_starts.size - 1):
        for entry in entries_of(row_starts, row):  # Always writing has no branch to mispredict.
            kept[count] = number = new_numbers[indices[entry]]
            if values.size:
                kept_values[count] = values[entry]
            count += uint64(number >= 0)
        starts[row + 1] = count
