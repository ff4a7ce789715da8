"""Open any data: whole if it is at hand or fits in memory, and otherwise in parts."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.engine.source.parts import Parts, Whole
from logitkit.errors import DataError, OptionError
from logitkit.threads import Workers

from .checks import as_columns
from .columns import Columns
from .dataset import NO_ROLES, Dataset, Roles
from .files.memory import exceeded_budget
from .files.options import NO_OPTIONS, FileOptions
from .holdout import Holdout

if TYPE_CHECKING:
    from .files.reading import Files
    from .tables.table import Selection


class Request(NamedTuple):
    """How to open some data."""

    options: FileOptions = NO_OPTIONS
    roles: Roles = NO_ROLES
    #: The columns to read, or `None` for all; and how many times larger a model's encoding makes them.
    select: Selection | None = None
    expansion: float = 1
    threads: int | None = None
    #: Whether a file's empty rows are kept.
    verbatim: bool = False
    #: Called before the data is cut into parts.
    check: Callable[[], None] = lambda: None
    #: Whether pandas' indexes are ignored, as scikit-learn ignores them.
    by_position: bool = False

    def files(self, pattern: Any) -> tuple[Files, int | None]:
        """The files, and the budget if they do not fit in it."""
        from .files.reading import Files

        files = Files(pattern, self.options, self.verbatim, self.select)
        return files, exceeded_budget(int(files.needed_bytes * self.expansion), self.options.memory)

    def loaded(self, load: Callable[[], Any]) -> Dataset:
        """From a file reader."""
        if isinstance(found := load(), tuple):
            return Dataset(None, Columns(None, found.matrix), found.labels, roles=self.roles)  # type: ignore[attr-defined]
        return Dataset(found, roles=self.roles)

    def check_for_files(self) -> None:
        self.check()
        for role, source in self.roles.given().items():
            if not isinstance(source, str | int):
                raise OptionError(f"{role} is an array, but these files are read in parts. Name a column for it.")


def open_data(data: Any, request: Request) -> Dataset:
    options, roles = request.options, request.roles
    if isinstance(data, Holdout):
        return data.side(Whole(open_data(data.data, request))).whole
    if isinstance(data, Dataset):
        return data._replace(roles=roles)
    if options is not NO_OPTIONS and not is_path(data):
        options.require_unused()
    if not request.by_position and (isinstance(data, Mapping) or roles is not NO_ROLES):
        require_paired(data, roles)
    if isinstance(data, np.ndarray):
        return Dataset(columns=as_columns(data), roles=roles)
    if is_on_dask(data) or options.scheduler is not None:
        raise DataError("This needs all the rows in this process, and they are on Dask. Compute them first.")
    if is_path(data):
        files, budget = request.files(data)
        if budget:
            raise DataError(
                f"This needs all the rows in memory: about {files.needed_bytes * request.expansion / 1e6:,.1f} MB, and "
                f"it may use {budget / 1e6:,.1f} MB. Allow more with memory= (--memory)."
            )
        return request.loaded(partial(files.read, request.threads))
    if isinstance(data, list) and data and isinstance(data[0], Mapping):
        data = {name: [row.get(name) for row in data] for name in dict.fromkeys(name for row in data for name in row)}
    if not is_table(data):
        return Dataset(columns=as_columns(data), roles=roles)
    from .tables.table import Table

    return Dataset(Table.of(data, request.select), roles=roles)


def require_paired(data: Any, roles: Roles) -> None:
    """Refuse pandas objects whose indexes differ, since they could be meant to pair by label or by position."""
    if (pandas := sys.modules.get("pandas")) is None:
        return
    given = [("the data", data)]
    if isinstance(data, Mapping):
        given = [(f"column {name!r}", own) for name, own in data.items() if hasattr(own, "iloc")]
    indexed = [
        (name, own.index)
        for name, own in [*given, *roles.given().items()]
        if isinstance(own, pandas.Series | pandas.DataFrame)
    ]
    for (name, index), (other, own) in pairwise(indexed):
        if len(index) == len(own) and not (index.equals(own) or index.astype(object).equals(own.astype(object))):
            raise DataError(
                f"The indexes of {name} and {other} differ, so it is unclear which rows belong together. To pair them "
                "by label, use .loc[] with one index. To pair them by position, pass values with .to_numpy()."
            )


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def is_on_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_table(data: Any) -> bool:
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data):
        return False
    return isinstance(data, Mapping) or any(
        hasattr(type(data), name) for name in ("columns", "collect_schema", "read_all")
    )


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
    from logitkit.engine.source.spill import Cache, LocalParts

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
