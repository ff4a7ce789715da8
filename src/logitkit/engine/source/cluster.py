"""Parts on the workers of a Dask cluster.

Every part is the result of a deterministic task, so the scheduler rebuilds what a lost worker held.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, Self
from weakref import WeakSet

import numpy as np

from logitkit.errors import collected_warnings, warn

from .parts import Item, Other, Parts, added

#: The results that one task of a tree adds up.
_BRANCHES = 8


class Session:
    """The futures of one call, which are released when it ends, even if a traceback still refers to them."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._futures: WeakSet[Any] = WeakSet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for future in list(self._futures):
            future.release()

    def hold(self, futures: list[Any]) -> list[Any]:
        self._futures.update(futures)
        return futures

    def submit(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        return self.hold(self.client.map(_Task(function), *arguments, pure=False, key="logitkit"))


class _Task:
    """Dask looks inside partial functions and containers for its own keys, and not inside this."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        with np.errstate(invalid="ignore", over="ignore"):
            return self._function(*(each.value if isinstance(each, Boxed) else each for each in arguments))


class Boxed:
    def __init__(self, value: Any) -> None:
        self.value = value


class ClusterParts(Parts[Item]):
    is_resident = True

    def __init__(self, session: Session, futures: list[Any], pending: Callable[[Any], Item] | None = None) -> None:
        """The parts are the `pending` function of the futures."""
        self._session, self._futures, self._pending = session, futures, pending

    def _after(self, function: Callable[..., Other]) -> Callable[..., Other]:
        return function if self._pending is None else partial(_composed, function, self._pending)

    def map(self, function: Callable[[Item], Other]) -> ClusterParts[Other]:
        return ClusterParts(self._session, self._futures, self._after(function))

    def zipped(self, function: Callable[[Item, Any], Other], values: Sequence[Any]) -> ClusterParts[Other]:
        pairs = [(future, Boxed(value)) for future, value in zip(self._futures, values) if value is not None]
        return ClusterParts(self._session, self._session.submit(self._after(function), *zip(*pairs)))

    def kept(self, is_cheap: bool = False) -> ClusterParts[Item]:
        if self._pending is None:
            return self
        return ClusterParts(self._session, self._session.submit(self._pending, self._futures))

    def release(self) -> None:
        for future in self._futures:
            future.release()

    def each(self, function: Callable[[Item], Other]) -> Iterator[Other]:
        return iter(self._session.client.gather(self._session.submit(self._after(function), self._futures)))

    def few_at_a_time(self, function: Callable[[Item], Other]) -> Iterator[Other]:
        ahead, running = sum(self._session.client.nthreads().values()), deque[Any]()
        for future in self._futures:
            running += self._session.submit(self._after(function), [future])
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def first(self, function: Callable[[Item], Other | None]) -> Other | None:
        for future in self._futures:
            value, messages = self._session.submit(partial(_with_warnings, self._after(function)), [future])[0].result()
            for message in messages:
                warn(message)
            if value is not None:
                return value
        return None

    def fold(self, function: Callable[[Item], Other], combine: Callable[[Other, Other], Other] = added) -> Other:
        futures = self._session.submit(self._after(function), self._futures)
        while len(futures) > _BRANCHES:
            branches = [futures[start : start + _BRANCHES] for start in range(0, len(futures), _BRANCHES)]
            futures = self._session.submit(partial(reduce, combine), branches)
        return reduce(combine, self._session.client.gather(futures))


def _composed(outer: Callable[..., Other], inner: Callable[[Any], Any], item: Any, *more: Any) -> Other:
    return outer(inner(item), *more)


def _with_warnings(function: Callable[[Item], Other], item: Item) -> tuple[Other, list[str]]:
    with collected_warnings() as messages:
        return function(item), messages
