"""A bounded sample of labelled rows that come in parts."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..design.columns import Columns
from ..design.frame import Frame
from ..source.parts import Parts
from ..tables.categories import Categories
from .fitted import Fitted
from .labelled import Labelled, on_labelled_parts, required

_MOST_ROWS, _MOST_BYTES = 200_000, 1 << 25


def rows_or_sample(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> Labelled:
    """All the rows if they fit in memory."""
    return on_labelled_parts(model, data, y, given, _rows_or_sample)


def _rows_or_sample(parts: Parts[Labelled]) -> Labelled:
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
    return _thinned(_joined(one[0], other[0]), np.concatenate([one[1], other[1]]), min(one[2], other[2]))


def _joined(one: Any, other: Any) -> Any:
    """Rows under rows, for `Labelled` and all that it holds."""
    from scipy import sparse

    match one:
        case None:
            return None
        case Labelled():
            names = "columns", "frame", "row_values", "labels", "scores", "positions"
            parts = {name: _joined(getattr(one, name), getattr(other, name)) for name in names}
            return Labelled(**parts, trouble=one.trouble + other.trouble)
        case Columns():
            return Columns(_joined(one.dense, other.dense), _joined(one.sparse, other.sparse), one.positions)
        case Frame():
            return Frame(
                one.n_rows + other.n_rows, _joined(one.values, other.values), _joined(one.filled, other.filled)
            )
        case Categories():
            levels = list(dict.fromkeys(one.levels + other.levels))
            return Categories(np.concatenate([own.recoded(own.levels, levels).codes for own in (one, other)]), levels)
        case dict():
            return {key: _joined(value, other[key]) for key, value in one.items()}
    return sparse.vstack([one, other], "csr") if sparse.issparse(one) else np.concatenate([one, other])
