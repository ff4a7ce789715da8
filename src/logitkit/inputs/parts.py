"""Open any data: whole if it is at hand or fits in memory, and otherwise in parts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from ..design.dataset import Dataset
from ..source.parts import Parts, Whole
from ..threads import Workers
from .holdout import Holdout
from .whole import Request, is_on_dask, is_path, open_data

#: A part's bytes, at most. Smaller ones would spend more of a pass in Python.
PART_BYTES = 1 << 25


@contextmanager
def open_parts(data: Any, request: Request) -> Iterator[tuple[Parts[Dataset], bool]]:
    """The parts, and whether they are tables."""
    if isinstance(data, Holdout):
        with open_parts(data.data, request) as (datasets, is_table):
            yield data.side(datasets), is_table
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
        yield (Whole(dataset), dataset.table is not None)


@contextmanager
def _open_files(pattern: Any, request: Request) -> Iterator[tuple[Parts[Dataset], bool]]:
    files, budget = request.files(pattern)
    if not budget:
        yield (Whole(request.loaded(partial(files.read, request.threads))), files.is_table)
        return
    from ..source.spill import Cache, LocalParts

    request.check_for_files()
    with Workers(request.threads) as workers, Cache(budget) as spill:
        size, firsts = (
            max(int(part_bytes(budget, workers) / request.expansion), 1 << 12),
            list[Callable[[], Dataset]](),
        )

        def loaders() -> Iterator[Callable[[], Dataset]]:
            for number, load in enumerate(files.loaders(size, request.threads)):
                if not firsts:  # The first part is looked at several times.
                    firsts.append(cache(partial(request.loaded, load)))
                yield partial(request.loaded, load) if number else firsts[0]

        yield (LocalParts(loaders, workers, spill), files.is_table)
    files.require_unchanged()


def part_bytes(budget: int, workers: Workers) -> int:
    """Each thread, and the reader, holds a part in several forms."""
    return min(budget // (8 * (workers.count + 1)), PART_BYTES)
