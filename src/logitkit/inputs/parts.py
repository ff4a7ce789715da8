"""Open any data: whole if it is at hand or fits in memory, and otherwise in parts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from ..design.piece import Piece
from ..design.row_values import Roles
from ..errors import OptionError
from ..files.memory import exceeded_budget
from ..files.options import FileOptions
from ..source.parts import Parts, Whole
from ..threads import Workers
from .holdout import Holdout
from .whole import as_opened, is_on_dask, is_path, open_data, require_paired

#: A part's bytes, at most. Smaller ones would spend more of a pass in Python.
PART_BYTES = 1 << 25


class Data(NamedTuple):
    pieces: Parts[Piece]
    is_table: bool


class Request(NamedTuple):
    """How to open some data."""

    options: FileOptions
    target: Any = None
    roles: Roles = Roles()
    threads: int | None = None
    #: Whether a file's empty rows are kept.
    verbatim: bool = False
    #: Called before any row is read, if the data will come in parts.
    check: Callable[[], None] = lambda: None
    #: Whether pandas' indexes are ignored, as scikit-learn ignores them.
    by_position: bool = False

    def piece(self, load: Callable[[], Any]) -> Piece:
        return Piece(as_opened(load()), self.target, self.roles)

    def whole(self, data: Any) -> Piece:
        require_paired(data, {"the target": self.target, **self.roles.given()})
        return Piece(open_data(data, self.options), self.target, self.roles)

    def check_for_files(self) -> None:
        self.check()
        for role, given in {"The target": self.target, **self.roles.given()}.items():
            if not isinstance(given, str | int | None):
                raise OptionError(f"{role} is an array, but these files are read in parts. Name a column for it.")


@contextmanager
def open_parts(data: Any, request: Request) -> Iterator[Data]:
    options = request.options
    if isinstance(data, Holdout):
        with open_parts(data.data, request) as whole:
            yield whole._replace(pieces=data.side(whole.pieces))
    elif is_on_dask(data) or options.scheduler is not None:
        from .on_dask import open_on_dask

        if not is_path(data):
            options.require_unused()
        with open_on_dask(data, request) as found:
            yield found
    elif is_path(data):
        with _open_files(data, request) as found:
            yield found
    else:
        piece = request.whole(data)
        yield Data(Whole(piece), piece.opened.table is not None)


@contextmanager
def _open_files(pattern: Any, request: Request) -> Iterator[Data]:
    from ..files.reading import Files

    files = Files(pattern, request.options, request.verbatim)
    budget = exceeded_budget(files.needed_bytes, request.options.memory)
    if not budget:
        yield Data(Whole(request.piece(partial(files.read, request.threads))), files.is_table)
        return
    from ..source.spill import Cache, LocalParts

    request.check_for_files()
    with Workers(request.threads) as workers, Cache(budget) as cache:
        # Each thread, and the reader, holds a part in several forms.
        size = max(min(budget // (8 * (workers.count + 1)), PART_BYTES), 1 << 12)

        def loaders() -> Iterator[Callable[[], Piece]]:
            return (partial(request.piece, load) for load in files.loaders(size, request.threads))

        yield Data(LocalParts(loaders, workers, cache), files.is_table)
    files.require_unchanged()
