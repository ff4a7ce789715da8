"""A bounded sample of labelled rows that come in parts."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..design.encoder import Columns
from ..design.frame import Frame
from ..tables.categories import Categories
from .fitted import Fitted
from .labelled import Labelled, labelled_parts, required

_MOST_ROWS, _MOST_BYTES = 200_000, 1 << 25


def rows_or_sample(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> Labelled:
    """All the rows if they fit in memory."""
    with labelled_parts(model, data, y, given) as parts:
        if parts.is_whole:
            return required(parts.fold(lambda rows: rows)).on_host()
        rows = parts.fold(lambda rows: _thinned(rows, _draws(rows)), _merged)[0]
        return replace(required(rows), is_sample=rows.labels.size < rows.trouble.n_rows - rows.trouble.n_affected)


def _draws(rows: Labelled) -> Array:
    seed = np.frombuffer(rows.scores[:64].tobytes() + bytes(4), np.uint32)
    return np.random.default_rng(seed).random(rows.labels.size)


def _thinned(rows: Labelled, draws: Array, below: float = 1.0) -> tuple[Labelled, Array, float]:
    """The rows with the least draws, those draws, and the number that they lie below."""
    size = min(_MOST_ROWS, _MOST_BYTES * draws.size // max(rows.columns.n_bytes, 1) + 1)
    below = min(below, np.partition(draws, size)[size]) if size < draws.size else below
    kept = np.flatnonzero(draws < below)
    return rows.take(kept), draws[kept], below


def _merged(one: tuple[Labelled, Array, float], other: tuple[Labelled, Array, float]) -> tuple[Labelled, Array, float]:
    first, second = one[0], other[0]
    frame = first.frame and second.frame and Frame(
        first.frame.n_rows + second.frame.n_rows,
        _joined(first.frame.values, second.frame.values),
        _joined(first.frame.filled, second.frame.filled),
    )  # fmt: skip
    columns = Columns(*_joined(first.columns[:2], second.columns[:2]), positions=first.columns.positions)  # type: ignore[misc]
    arrays = _joined(*((rows.row_values, rows.labels, rows.scores, rows.positions) for rows in (first, second)))
    rows = Labelled(columns, frame, *arrays, trouble=first.trouble + second.trouble)  # type: ignore[misc]
    return _thinned(rows, np.concatenate([one[1], other[1]]), min(one[2], other[2]))


def _joined(one: Any, other: Any) -> Any:
    from scipy import sparse

    if isinstance(one, Categories):
        levels = list(dict.fromkeys(one.levels + other.levels))
        return Categories(np.concatenate([one.among(levels).codes, other.among(levels).codes]), levels)
    if isinstance(one, dict):
        return {key: _joined(value, other[key]) for key, value in one.items()}
    if isinstance(one, tuple):
        return tuple(map(_joined, one, other))
    return (
        None
        if one is None
        else sparse.vstack([one, other], "csr")
        if sparse.issparse(one)
        else np.concatenate([one, other])
    )
