"""Check that an encoder from a file holds together, so that a damaged one fails on loading and not on use."""

import numpy as np

from ..tables.categories import Categories
from .encoder import TableEncoder
from .frame import Frame


def check_encoder(encoder: TableEncoder) -> None:
    """Encode one made-up row. Raises `ValueError` if that fails."""
    frame = Frame(1, {})
    try:
        for variable in encoder.variables:
            levels = variable.levels
            frame.values[variable.name] = np.ones(1) if levels is None else Categories(np.full(1, -1), levels)
            if variable.filler is not None:
                frame.fill(variable.name, variable.filler)
        for factor in encoder.factors.values():
            if factor.levels is not None and not 0 <= factor.reference < len(set(factor.levels)) == len(factor.counts):
                raise ValueError("a category's levels, counts and reference do not match")
        with np.errstate(all="ignore"):
            columns = encoder.encode(encoder.factor_values(frame), 1)
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"its formula cannot be evaluated ({error!r})") from None
    if columns.shape != (1, encoder.n_columns):
        raise ValueError("its formula does not give the stated number of columns")
