"""Parts that this process reads one after another, and the temporary file that keeps them."""

import mmap
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import IO, Any, Self

import cloudpickle

from logitkit.errors import DataError
from logitkit.threads import Workers

from .parts import Item, Other, Parts, added

Loader = Callable[[], Item]
# Mapping all pages at once is several times quicker than touching each.
_MAP: dict[str, Any] = {"access": mmap.ACCESS_READ}
if hasattr(mmap, "MAP_POPULATE"):
    _MAP = {"flags": mmap.MAP_SHARED | mmap.MAP_POPULATE, "prot": mmap.PROT_READ}


class Cache:
    """A file without a name, so that it is gone when the process ends, however that happens."""

    def __init__(self, memory: int) -> None:
        self.memory, self._lock = memory, threading.Lock()
        self._file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock, suppress(OSError):
            if self._file:
                self._file.close()

    def put(self, item: Item) -> Loader[Item]:
        """Matrices and read-only arrays are mapped back in place, and equally long ones lie evenly spaced."""
        large: list[memoryview] = []

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if is_large := (view := memoryview(buffer)).nbytes > 0 and (view.ndim == 2 or view.readonly):
                large.append(buffer.raw())
            return not is_large

        pieces, places = [cloudpickle.dumps(item, 5, buffer_callback=stays_inside), *large], []
        try:
            with self._lock:
                self._file = file = self._file or tempfile.TemporaryFile(prefix="logitkit-")  # noqa: SIM115
                start = file.seek(-file.seek(0, 2) % mmap.ALLOCATIONGRANULARITY, 2)
                for piece in pieces:
                    places.append(slice(file.tell() - start, file.tell() - start + len(piece)))
                    file.write(piece)
                    file.write(bytes(64 + -len(piece) % 128))  # An odd number of cache lines apart, columns share none.
                file.flush()
        except OSError as error:
            raise DataError(
                f"The block cache cannot be written in {tempfile.gettempdir()!r}: {error.strerror}. Free some disk "
                "space there, or name another folder in the environment variable TMPDIR."
            ) from None
        return partial(_load, file, start, places)


def _load(file: IO[bytes], start: int, places: list[slice]) -> Any:
    view = memoryview(mmap.mmap(file.fileno(), places[-1].stop, offset=start, **_MAP))
    return pickle.loads(view[places[0]], buffers=[view[place] for place in places[1:]])


class LocalParts(Parts[Item]):
    def __init__(self, loaders: Callable[[], Iterable[Loader[Item]]], workers: Workers, cache: Cache) -> None:
        self._loaders, self.workers, self.cache = loaders, workers, cache
        self.sample_bytes = max(min(cache.memory // 16, Parts.sample_bytes), 1 << 20)

    def _with(self, loaders: Callable[[], Iterable[Loader[Other]]]) -> LocalParts[Other]:
        return LocalParts(loaders, self.workers, self.cache)

    def map(self, function: Callable[[Item], Other]) -> LocalParts[Other]:
        return self._with(lambda: (partial(_applied, function, load) for load in self._loaders()))

    def zipped(self, function: Callable[[Item, Any], Other], values: Sequence[Any]) -> LocalParts[Other]:
        return self._with(
            lambda: (partial(_applied, function, *pair) for pair in zip(self._loaders(), values) if pair[1] is not None)
        )

    def cut(self, function: Callable[[Item], Iterable[Other]]) -> LocalParts[Other]:
        """The several parts that the function makes of each."""
        return self._with(lambda: (partial(_same, own) for load in self._loaders() for own in function(load())))

    def fold(self, function: Callable[[Item], Other], combine: Callable[[Other, Other], Other] = added) -> Other:
        values = self.each(function)
        for first in values:
            return reduce(combine, values, first)
        raise DataError("The data has no rows.")

    def each(self, function: Callable[[Item], Other]) -> Iterator[Other]:
        return self.workers.stream(partial(_applied, function), self._loaders())

    def first(self, function: Callable[[Item], Other | None]) -> Other | None:
        return next((value for load in self._loaders() if (value := function(load())) is not None), None)

    def in_order(self, order: Iterable[int]) -> Iterator[Item]:
        loaders = list(self._loaders())
        return (loaders[position]() for position in order)

    def kept(self, is_cheap: bool = False) -> LocalParts[Item]:
        if is_cheap:
            return self
        loaders = list(self.each(self.cache.put))
        return self._with(lambda: loaders)


def _applied(function: Callable[..., Other], load: Loader[Any], *more: Any) -> Other:
    return function(load(), *more)


def _same(item: Item) -> Item:
    return item
