"""From training rows with absorbed factors to the engine's panel."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from logitkit.arrays import Array
from logitkit.errors import DataError
from logitkit.threads import Workers

from .encoder import Factor, TableEncoder
from .frame import Frame
from .problem import block_of
from .rows import Rows
from .training import Training

if TYPE_CHECKING:
    from logitkit.engine.source.panel import Panel

#: The other terms' columns are dense here, and each costs a solve.
MOST_COLUMNS = 1000


def with_absorbed_codes(rows: Rows, frame: Frame, factors: dict[str, Factor]) -> Rows:
    codes = TableEncoder([], factors, []).factor_values(frame).values()
    return (
        rows._replace(values=rows.values | {f"absorbed {at}": own for at, own in enumerate(codes)}) if codes else rows
    )


def panel_of(training: Training, workers: Workers) -> Panel:
    """Rows in parts are sorted into temporary files."""
    from logitkit.engine.source.panel import Panel, on_disk

    if (n_columns := training.encoder.n_columns) > MOST_COLUMNS:
        raise DataError(
            f"Beside absorbed factors, other terms may have {MOST_COLUMNS:,} columns, and these have {n_columns:,}. "
            "Move the large factors after the bar."
        )
    sizes, rows = [len(own.counts) for own in training.absorbed_factors.values()], training.rows
    counts = rows.fold(
        lambda own: tuple(np.bincount(codes, minlength=size) for codes, size in zip(_codes(own, sizes), sizes))
    )
    parts = rows.few_at_a_time(partial(_part, sizes=sizes, weight_unit=training.weight_unit))
    try:
        return Panel.of(parts, list(counts), n_columns, workers, np.empty if rows.is_whole else on_disk)
    except OSError as error:
        raise DataError(f"The rows cannot be kept on disk: {error.strerror}. Free some space, or set TMPDIR.") from None


def _codes(rows: Rows, sizes: list[int]) -> list[Array]:
    return [np.asarray(rows.values[f"absorbed {at}"], np.int32) for at in range(len(sizes))]


def _part(rows: Rows, sizes: list[int], weight_unit: float | None) -> tuple[Array, list[Array], dict[str, Array]]:
    block = block_of(rows, None, (weight_unit, None))
    numbers = {"weights": block.weights, "offset": block.offset} | block.extras
    values = {name: np.asarray(own, float) for name, own in numbers.items() if own is not None}
    return rows.columns.by_column(), _codes(rows, sizes), {"labels": block.labels} | values
