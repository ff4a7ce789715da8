"""Values by model column, regrouped by the product of factors that the columns come from."""

from collections.abc import Iterator

import numpy as np

from logitkit.arrays import Array

from .encoder import TableEncoder


def by_product(encoder: TableEncoder, values: Array) -> Iterator[tuple[dict[str, bool], Array]]:
    """Each product's coding, and its values with an axis for each factor, before any further axes of `values`.

    A category's axis has all its levels, with zeros for a reference level that the product leaves out.
    """
    for coding, columns in encoder.product_columns():
        sizes = [encoder.factors[name].size(reduced) for name, reduced in coding.items()]
        grid = values[columns.start : columns.stop].reshape([*sizes, *values.shape[1:]], order="F")
        for axis, (name, reduced) in enumerate(coding.items()):
            if reduced:
                grid = np.insert(grid, encoder.factors[name].reference, 0.0, axis)
        yield coding, grid


def averaged_over(encoder: TableEncoder, values: Array, names: list[str]) -> Array:
    """Fitted, the intercept first, with every level of these categories given their average, by training share.

    The score is linear in each category's coefficients, so a row at any level but the reference then gets its mean.
    """
    parts = [values[:1]]
    for coding, grid in by_product(encoder, values[1:]):
        for axis, (name, reduced) in enumerate(coding.items()):
            factor = encoder.factors[name]
            if name in names:
                grid = np.broadcast_to(np.average(grid, axis, factor.counts, keepdims=True), grid.shape)
            grid = np.delete(grid, factor.reference, axis) if reduced else grid
        parts.append(grid.reshape([-1, *values.shape[1:]], order="F"))
    return np.concatenate(parts)
