"""Products with a dense matrix, centred on the fly.

A matrix arrives as a `Layout`: its memory as one flat array, so that C order, Fortran order and slices of either
share one compiled signature.
"""

import numpy as np
from numpy import uint64

from logitkit.arrays import Array, Layout

from .kernel import helper, kernel, summing_helper
from .link import link_tile
from .prefetch import prefetch


@helper
def _tile_rows(matrix: Layout) -> int:
    """Rows in a tile: it should stay in the first-level cache, or in the second if its columns lie apart."""
    if matrix.by_rows:
        return 4 if matrix.n_columns > 2048 else min(max(2048 // max(matrix.n_columns, 1), 16), 128) // 8 * 8
    return min(max(32768 // max(matrix.n_columns, 1), 64), 512) // 8 * 8


@helper
def centred(value: float, center: float, squared: bool | None) -> float:
    # A function of its own, so that reordered sums cannot move the subtraction out of the product.
    # `None` has its own type, so the choice is made when compiling and not in the loop.
    difference = np.float64(value) - center
    return difference if squared is None else difference * difference


@helper
def _four_rows(matrix: Layout, row: int, last: int) -> tuple[uint64, uint64, uint64, uint64]:
    """Where four rows start. Unsigned positions spare Numba's test for negative indices."""
    stride = matrix.stride
    return (
        uint64(row * stride),
        uint64(min(row + 1, last) * stride),
        uint64(min(row + 2, last) * stride),
        uint64(min(row + 3, last) * stride),
    )


@summing_helper
def _add_tile_times(matrix: Layout, start: int, count: int, vector: Array, squared: bool | None, out: Array) -> None:
    """out[:count] += tile @ vector. `out` has room for three more."""
    values, center = matrix.values, matrix.center
    if matrix.by_rows:
        for row in range(0, count, 4):
            a, b, c, d = _four_rows(matrix, start + row, start + count - 1)
            prefetch(values, (start + count + row // 2) * matrix.stride, 2 * matrix.n_columns)
            sum_a = sum_b = sum_c = sum_d = 0.0
            for column in range(uint64(matrix.n_columns)):
                sum_a += centred(values[a + column], center[column], squared) * vector[column]
                sum_b += centred(values[b + column], center[column], squared) * vector[column]
                sum_c += centred(values[c + column], center[column], squared) * vector[column]
                sum_d += centred(values[d + column], center[column], squared) * vector[column]
            out[row] += sum_a
            out[row + 1] += sum_b
            out[row + 2] += sum_c
            out[row + 3] += sum_d
        return
    for column in range(matrix.n_columns):
        first, shift, factor = column * matrix.stride + start, center[column], vector[column]
        prefetch(values, first + count, count // 2)
        for row in range(uint64(count)):
            out[row] += centred(values[uint64(first) + row], shift, squared) * factor


@summing_helper
def _add_tile_transposed_times(matrix: Layout, start: int, count: int, vector: Array, out: Array) -> None:
    """out += tile.T @ vector[:count]."""
    values, center = matrix.values, matrix.center
    if matrix.by_rows:
        for row in range(0, count, 4):
            a, b, c, d = _four_rows(matrix, start + row, start + count - 1)
            prefetch(values, (start + count + (count + row) // 2) * matrix.stride, 2 * matrix.n_columns)
            for_a = vector[row]
            for_b = vector[row + 1] if row + 1 < count else 0.0
            for_c = vector[row + 2] if row + 2 < count else 0.0
            for_d = vector[row + 3] if row + 3 < count else 0.0
            for column in range(uint64(matrix.n_columns)):
                out[column] += (
                    centred(values[a + column], center[column], None) * for_a
                    + centred(values[b + column], center[column], None) * for_b
                    + centred(values[c + column], center[column], None) * for_c
                    + centred(values[d + column], center[column], None) * for_d
                )
        return
    for column in range(matrix.n_columns):
        first, shift, total = column * matrix.stride + start, center[column], 0.0
        prefetch(values, first + count + count // 2, count // 2)
        for row in range(uint64(count)):
            total += centred(values[uint64(first) + row], shift, None) * vector[row]
        out[column] += total


@kernel(gain=0.5)
def times(matrix: Layout, vector: Array, squared: bool | None, out: Array) -> None:
    """out += X @ vector, or the same with X's entries squared. `out` has room for three more."""
    step = _tile_rows(matrix)
    for start in range(0, matrix.n_rows, step):
        _add_tile_times(matrix, start, min(step, matrix.n_rows - start), vector, squared, out[start:])


@kernel(gain=0.7, reorders_sums=True)
def moments(matrix: Layout, weights: Array, sums: Array, squares: Array) -> None:
    """Add each column's weighted sum, and its weighted sum of squares."""
    values, center = matrix.values, matrix.center
    if matrix.by_rows:
        for row in range(0, matrix.n_rows, 2):
            a, b = uint64(row * matrix.stride), uint64(min(row + 1, matrix.n_rows - 1) * matrix.stride)
            prefetch(values, (row + 2) * matrix.stride + 512, 2 * matrix.n_columns)
            for_a, for_b = weights[row], weights[row + 1] if row + 1 < matrix.n_rows else 0.0
            for column in range(uint64(matrix.n_columns)):
                of_a = centred(values[a + column], center[column], None)
                of_b = centred(values[b + column], center[column], None)
                sums[column] += of_a * for_a + of_b * for_b
                squares[column] += of_a * of_a * for_a + of_b * of_b * for_b
        return
    for start in range(0, matrix.n_rows, 1 << 14):  # So many weights stay in the cache.
        for column in range(matrix.n_columns):
            first, shift, total, total_square = uint64(column * matrix.stride), center[column], 0.0, 0.0
            for row in range(uint64(start), uint64(min(start + (1 << 14), matrix.n_rows))):
                value = centred(values[first + row], shift, None)
                total, total_square = total + value * weights[row], total_square + value * value * weights[row]
            sums[column] += total
            squares[column] += total_square


@kernel(gain=2, reorders_sums=True)
def column_summary(matrix: Layout, weights: Array, zeros: Array, out: Array) -> None:
    """Add to the five lines of `out`, which are as in `Matrix.column_summary`."""
    values, center = matrix.values, matrix.center
    sums, squares, nonzero, low, high = out[0], out[1], out[2], out[3], out[4]
    if matrix.by_rows:
        for row in range(matrix.n_rows):
            first, weight = uint64(row * matrix.stride), weights[row]
            prefetch(values, (row + 1) * matrix.stride + 512, matrix.n_columns)
            for column in range(uint64(matrix.n_columns if weight else 0)):
                value = centred(values[first + column], center[column], None)
                sums[column] += value * weight
                squares[column] += value * value * weight
                nonzero[column] += weight * (value != zeros[column])
            for column in range(uint64(matrix.n_columns if weight else 0)):
                value = centred(values[first + column], center[column], None)
                low[column] = value if value < low[column] else low[column]
                high[column] = value if value > high[column] else high[column]
        return
    for start in range(0, matrix.n_rows, 1 << 12):
        rows = range(uint64(start), uint64(min(start + (1 << 12), matrix.n_rows)))
        for column in range(matrix.n_columns):
            first, shift, zero = uint64(column * matrix.stride), center[column], zeros[column]
            least, most = low[column], high[column]
            total = total_square = total_nonzero = n_beyond = 0.0
            for row in rows:
                value, weight = centred(values[first + row], shift, None), weights[row]
                total, total_square = total + value * weight, total_square + value * value * weight
                total_nonzero += weight * (value != zero)
                n_beyond += weight * ((value < least) | (value > most))
            sums[column] += total
            squares[column] += total_square
            nonzero[column] += total_nonzero
            if n_beyond:  # A running minimum does not vectorise, and few runs of rows widen the range.
                for row in rows:
                    if weights[row]:
                        value = centred(values[first + row], shift, None)
                        least, most = min(least, value), max(most, value)
                low[column], high[column] = least, most


@kernel(gain=0.7)
def evaluate(
    matrix: Layout,
    theta: Array,
    labels: Array,
    weights: Array,
    offset: Array,
    norm_scale: Array,
    gradient: Array,
    curvature: Array,
    norms: Array,
) -> float:
    """Scores, link and gradient in one read of the matrix; returns the summed loss.

    `theta` and `gradient` start with the intercept. Empty `weights` or `offset` mean none. With a `norm_scale`,
    `norms` (with room for three more) gets each row's sum of squares under that scale.
    """
    step = _tile_rows(matrix)
    etas, losses = np.zeros(step + 3), np.empty(step)
    coefficients, column_gradient = theta[1:], gradient[1:]
    loss = 0.0
    for start in range(0, matrix.n_rows, step):
        count = min(step, matrix.n_rows - start)
        for row in range(count):
            etas[row] = theta[0] + offset[uint64(start + row)] if offset.size else theta[0]
        _add_tile_times(matrix, start, count, coefficients, None, etas)
        tile_loss, residual_sum = link_tile(etas, labels, weights, start, count, losses, curvature)
        loss += tile_loss
        gradient[0] += residual_sum
        _add_tile_transposed_times(matrix, start, count, etas, column_gradient)
        if norm_scale.size:
            for row in range(uint64(start), uint64(start + count)):
                norms[row] = 0
            _add_tile_times(matrix, start, count, norm_scale, True, norms[start:])
    return loss


@kernel(gain=0.5)
def gram_times(matrix: Layout, weights: Array, vector: Array, out: Array) -> None:
    """out += [1, X].T @ diag(weights) @ [1, X] @ vector, in one read of the matrix."""
    step = _tile_rows(matrix)
    moves, of_columns, column_out = np.zeros(step + 3), vector[1:], out[1:]
    for start in range(0, matrix.n_rows, step):
        count = min(step, matrix.n_rows - start)
        for row in range(count):
            moves[row] = vector[0]
        _add_tile_times(matrix, start, count, of_columns, None, moves)
        for row in range(count):
            moves[row] *= weights[start + row]
            out[0] += moves[row]
        _add_tile_transposed_times(matrix, start, count, moves, column_out)


@helper
def _scale(row_scale: Array, index: int) -> float:
    return row_scale[index] if row_scale.size else 1.0


@kernel(gain=0)
def copy_rows(matrix: Layout, rows: Array, row_scale: Array, out: Array) -> None:
    """Write the chosen rows, centred and scaled, to the flat array `out`, in the matrix's own order.

    An empty `row_scale` is all 1.
    """
    values, center, stride, width = matrix.values, matrix.center, matrix.stride, matrix.n_columns
    if matrix.by_rows:
        rows_ahead = 1 + 256 // width
        for index in range(rows.size):
            prefetch(values, rows[min(index + rows_ahead, rows.size - 1)] * stride, width + 7)
            source, target, scale = uint64(rows[index] * stride), uint64(index * width), _scale(row_scale, index)
            for column in range(uint64(width)):
                out[target + column] = (values[source + column] - center[column]) * scale
        return
    is_run = True
    for index in range(rows.size):
        is_run &= rows[index] == rows[0] + index
    for column in range(width if rows.size else 0):
        source, target, shift = uint64(column * stride), uint64(column * rows.size), center[column]
        if is_run:
            source += uint64(rows[0])
            for index in range(uint64(rows.size)):
                out[target + index] = (values[source + index] - shift) * _scale(row_scale, index)
            continue
        for index in range(uint64(rows.size)):
            out[target + index] = (values[source + uint64(rows[index])] - shift) * _scale(row_scale, index)


@kernel(gain=0.7)
def compress(matrix: Layout, row_starts: Array, indices: Array, entries: Array) -> int:
    """Write the non-zeros, uncentred, as compressed rows; return their number, or -1 if they outgrow `indices`."""
    values, width = matrix.values, matrix.n_columns
    row_step, column_step = (matrix.stride, 1) if matrix.by_rows else (1, matrix.stride)
    count = 0
    for row in range(matrix.n_rows):
        if count + width > indices.size:
            return -1
        first, position = row * row_step, count
        if matrix.by_rows:
            prefetch(values, first + 4 * row_step, width)
        # Writing every column and advancing past the non-zeros only has no branch to mispredict.
        for column in range(width):
            indices[uint64(count)] = column
            count += values[uint64(first + column * column_step)] != 0
        for entry in range(position, count):
            entries[entry] = values[uint64(first + np.int64(indices[entry]) * column_step)]
        row_starts[row + 1] = count
    return count
