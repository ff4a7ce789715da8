"""Keep a fit within `memory` when its formula makes far more columns than it reads."""

from contextlib import ExitStack

import numpy as np

from logitkit.data.files.memory import exceeded_budget
from logitkit.data.opening import Request, part_bytes
from logitkit.design.encoder import TableEncoder
from logitkit.design.rows import Rows
from logitkit.engine.source.parts import Parts
from logitkit.threads import Workers


def within_memory(parts: Parts[Rows], encoder: TableEncoder, request: Request, held: ExitStack) -> Parts[Rows]:
    """Cut the rows into parts that fit the budget once they are encoded."""
    memory, row_bytes = request.options.memory, encoder.row_bytes
    if row_bytes <= 16 * len(encoder.variables) and (memory is None or not parts.is_whole):
        return parts
    from logitkit.engine.source.spill import LocalParts

    if parts.is_whole:
        rows = parts.whole
        if not (budget := exceeded_budget(3 * rows.n_rows * row_bytes, memory)):
            return parts
        from logitkit.engine.source.spill import Cache

        request.check()
        parts = LocalParts(
            lambda: [lambda: rows], held.enter_context(Workers(request.threads)), held.enter_context(Cache(budget))
        )
    if not isinstance(parts, LocalParts):  # A cluster's memory is its own affair.
        return parts
    step = max(part_bytes(parts.cache.memory, parts.workers) // row_bytes, 64)
    return parts.cut(
        lambda rows: (
            rows.take(np.arange(start, min(start + step, rows.n_rows))) for start in range(0, rows.n_rows, step)
        )
    )
