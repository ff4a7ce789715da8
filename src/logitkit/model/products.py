"""Values by model column, regrouped by the product of factors that the columns come from."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Array
from ..design.encoder import TableEncoder


def by_product(encoder: TableEncoder, values: Array) -> Iterator[tuple[dict[str, bool], Array]]:
    """Each product's coding, and its values with an axis for each factor, before any further axes of `values`.

    A category's axis has all its levels, with zeros for a reference level that the product leaves out.
    """
    start = 0
    for coding in (coding for term in encoder.terms for coding in term.products):
        sizes = [encoder.factors[name].size(reduced) for name, reduced in coding.items()]
        end = start + encoder.size_of(coding)
        grid = values[start:end].reshape([*sizes, *values.shape[1:]], order="F")
        for axis, (name, reduced) in enumerate(coding.items()):
            if reduced and encoder.factors[name].levels is not None:
                grid = np.insert(grid, encoder.factors[name].reference, 0.0, axis)
        yield coding, grid
        start = end
