"""Array types and constants that every layer shares."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

type Array = np.ndarray[Any, np.dtype[Any]]

EMPTY: Array = np.empty(0)
#: A row's curvature is at least this share of its residual. Otherwise a step that overshoots could leave a badly
#: missed row without any, and Newton's method would never turn back for it.
LEAST_CURVATURE = 1e-12
#: Beyond this score the odds count as zero. Subnormal numbers are slow, and too coarse for a proof.
LARGEST_SCORE = 600.0
LEAST_ODDS = float(np.exp(-LARGEST_SCORE))
#: Directions that the data leaves open are scaled so that rounding moves a score along them by less than this.
UNMOVED = 10.0


class Layout(NamedTuple):
    """A dense matrix as the kernels see it: `stride` apart lie its rows if `by_rows`, and otherwise its columns."""

    values: Array
    center: Array
    n_rows: int
    n_columns: int
    stride: int
    by_rows: bool

    @property
    def size(self) -> int:
        return self.n_rows * self.n_columns


def or_empty(values: Array | None) -> Array:
    """Kernels take an empty array for "none", since `None` would be one more signature to compile."""
    return EMPTY if values is None else values


def read_only(values: Array) -> Array:
    """A view that cannot change the caller's data."""
    view = values.view(np.ndarray)
    view.flags.writeable = False
    return view


def stacked(columns: Sequence[Array]) -> Array:
    """The columns side by side. Those that already lie so, as in a pandas block or the block cache, are not copied."""
    first = columns[0]
    if (
        len(columns) > 2
        and first.size > 1000
        and all(own.strides == (own.itemsize,) and own.dtype == first.dtype for own in columns)
    ):
        steps = np.diff([own.ctypes.data for own in columns])
        if (steps == steps[0]).all() and first.nbytes <= steps[0] <= 2 * first.nbytes and not steps[0] % first.itemsize:
            return np.asarray(_Neighbors(columns, int(steps[0])))
    return np.stack(columns).T


class _Neighbors:
    def __init__(self, columns: Sequence[Array], step: int) -> None:
        self.columns, first = columns, columns[0]  # They own the memory.
        layout = {
            "shape": (first.size, len(columns)),
            "strides": (first.itemsize, step),
            "data": (first.ctypes.data, True),
        }
        self.__array_interface__ = first.__array_interface__ | layout


#: The libraries whose arrays stay on their device. Any other's are converted to NumPy's.
DEVICE_LIBRARIES = ("cupy",)


def is_on_device(values: Any) -> bool:
    return type(values).__module__.partition(".")[0] in DEVICE_LIBRARIES


def namespace_of(values: Any) -> Any:
    """The functions of the array API standard for this kind of array."""
    if isinstance(values, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(values)


def on_host(values: Any) -> Any:
    if type(values) is np.ndarray or not is_on_device(values):
        return values
    return values.get() if hasattr(values, "get") else np.from_dlpack(values, device="cpu").copy()


def take_rows(values: Any, rows: Array) -> Any:
    if not is_on_device(values):
        return values[rows]
    xp = namespace_of(values)
    return xp.take(values, xp.asarray(rows, device=values.device), axis=0)


def group_sums(codes: Any, values: Any, n_groups: int) -> Any:
    """The sums of the rows of each of a few groups."""
    if (xp := namespace_of(values)) is np and values.ndim == 1:
        return np.bincount(codes, values, n_groups)
    return xp.astype(codes == xp.arange(n_groups, device=codes.device)[:, None], values.dtype) @ values


def sorted_rows(codes: Array, n_groups: int) -> tuple[Array, Array]:
    """The rows by group, and each group's start and stop among them. Transposing a sparse matrix is a counting sort."""
    from scipy.sparse import csr_array

    entries = np.ones(codes.size, bool), codes.astype(np.int32, copy=False), np.arange(codes.size + 1, dtype=np.int32)
    by_group = csr_array(entries, (codes.size, n_groups)).tocsc()
    return by_group.indices, np.column_stack([by_group.indptr[:-1], by_group.indptr[1:]]).astype(np.intp)


def float_values(data: Any) -> Array | None:
    """The values of a pandas frame, if it holds floats alone."""
    if "pandas" not in sys.modules or type(data) is not sys.modules["pandas"].DataFrame or not len(data):
        return None
    is_small = len(data) < 100  # Converting it takes less time than asking for its types.
    if not is_small and any(dtype != np.float64 for dtype in data.dtypes):
        return None
    values: Array = data.to_numpy()
    return values if values.dtype == np.float64 else None


def random_by_key(keys: Array, seed: int) -> Array:
    """A random 32-bit number for each whole-number key, the same in whichever part of the data it is asked for."""
    bits = keys.astype(np.uint64) + np.random.SeedSequence(seed).generate_state(1, np.uint64)
    for factor in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(factor)
    return (bits >> np.uint64(32)).astype(np.int64)
