"""Array types and constants that every layer shares."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

EMPTY: Array = np.empty(0)
#: A row's curvature is at least this share of its residual. Otherwise a step that overshoots could leave a badly
#: missed row without any, and Newton's method would never turn back for it.
LEAST_CURVATURE = 1e-12


class Layout(NamedTuple):
    """A dense matrix as the kernels see it: `stride` apart lie its rows if `by_rows`, and otherwise its columns."""

    values: Array
    center: Array
    n_rows: int
    n_columns: int
    stride: int
    by_rows: bool


def or_empty(values: Array | None) -> Array:
    """Kernels take an empty array for "none", since `None` would be one more signature to compile."""
    return EMPTY if values is None else values


def read_only(values: Array) -> Array:
    """A view that cannot change the caller's data, and that gives kernels one signature for both kinds."""
    view = values.view(np.ndarray)
    view.flags.writeable = False
    return view
