"""Open any data: whole if it is at hand or fits in memory, and otherwise in parts."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..design.dataset import Dataset
from ..design.encoder import TableEncoder
from ..design.rows import Rows
from ..files.memory import exceeded_budget
from ..source.parts import Parts, Whole
from ..threads import Workers
from .holdout import Holdout
from .whole import Request, is_on_dask, is_path, open_data

#: A part's bytes, at most. Smaller ones would spend more of a pass in Python.
PART_BYTES = 1 << 25


class Data(NamedTuple):
    datasets: Parts[Dataset]
    is_table: bool


@contextmanager
def open_parts(data: Any, request: Request) -> Iterator[Data]:
    if isinstance(data, Holdout):
        with open_parts(data.data, request) as whole:
            yield whole._replace(datasets=data.side(whole.datasets))
    elif is_on_dask(data) or request.options.scheduler is not None:
        from .on_dask import open_on_dask

        if not is_path(data):
            request.options.require_unused()
        with open_on_dask(data, request) as found:
            yield found
    elif is_path(data):
        with _open_files(data, request) as found:
            yield found
    else:
        dataset = open_data(data, request)
        yield Data(Whole(dataset), dataset.table is not None)


@contextmanager
def _open_files(pattern: Any, request: Request) -> Iterator[Data]:
    files, budget = request.files(pattern)
    if not budget:
        yield Data(Whole(request.loaded(partial(files.read, request.threads))), files.is_table)
        return
    from ..source.spill import Cache, LocalParts

    request.check_for_files()
    with Workers(request.threads) as workers, Cache(budget) as spill:
        size, firsts = (
            max(int(_part_bytes(budget, workers) / request.expansion), 1 << 12),
            list[Callable[[], Dataset]](),
        )

        def loaders() -> Iterator[Callable[[], Dataset]]:
            for number, load in enumerate(files.loaders(size, request.threads)):
                if not firsts:  # The first part is looked at several times.
                    firsts.append(cache(partial(request.loaded, load)))
                yield partial(request.loaded, load) if number else firsts[0]

        yield Data(LocalParts(loaders, workers, spill), files.is_table)
    files.require_unchanged()


def _part_bytes(budget: int, workers: Workers) -> int:
    """Each thread, and the reader, holds a part in several forms."""
    return min(budget // (8 * (workers.count + 1)), PART_BYTES)


def within_memory(parts: Parts[Rows], encoder: TableEncoder, request: Request, held: ExitStack) -> Parts[Rows]:
    """Cut the rows into parts that fit the budget once they are encoded, which a formula can make far larger."""
    memory, row_bytes = request.options.memory, encoder.row_bytes
    if row_bytes <= 16 * len(encoder.variables) and (memory is None or not parts.is_whole):
        return parts
    from ..source.spill import Cache, LocalParts

    if parts.is_whole:
        rows = parts.fold(lambda rows: rows)
        if not (budget := exceeded_budget(3 * rows.n_rows * row_bytes, memory)):
            return parts
        request.check()
        parts = LocalParts(
            lambda: [lambda: rows], held.enter_context(Workers(request.threads)), held.enter_context(Cache(budget))
        )
    if not isinstance(parts, LocalParts):  # A cluster's memory is its own affair.
        return parts
    step = max(_part_bytes(parts.cache.memory, parts.workers) // row_bytes, 64)
    return parts.cut(
        lambda rows: (
            rows.take(np.arange(start, min(start + step, rows.n_rows))) for start in range(0, rows.n_rows, step)
        )
    )
