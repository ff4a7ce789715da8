"""The threads of one call: a pool for blocks, with BLAS held to one thread beneath it."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_stop_of_thread: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


def stop_if_cancelled() -> None:
    """For long work on one item. An interrupt reaches the calling thread alone, which then waits for the others."""
    if (stop := _stop_of_thread.get()) and stop.is_set():
        raise CancelledError


def _submit[Item, Result](
    pool: ThreadPoolExecutor, stop: threading.Event, function: Callable[[Item], Result], item: Item
) -> Future[Result]:
    context = copy_context()
    context.run(_stop_of_thread.set, stop)
    return pool.submit(context.run, function, item)


@cache
def find_blas() -> Any:
    """It searches all the loaded libraries, which takes as long as a fit of 50,000 rows."""
    import scipy.linalg  # noqa: F401  SciPy has its own BLAS, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class SharedChange[**Arguments]:
    """Decorates a context that changes the whole process. Of overlapping uses, the first enters and the last leaves.

    If each restored what it had found, the later one would put the earlier one's change back for good.
    """

    def __init__(self, change: Callable[Arguments, AbstractContextManager[Any]]) -> None:
        self._change, self._lock, self._undo = change, threading.RLock(), ExitStack()
        #: The thread of each use.
        self._users: list[int] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._after_fork)

    @contextmanager
    def __call__(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._change(*arguments, **named))
            self._users.append(user := threading.get_ident())
        try:
            yield
        finally:
            with self._lock, suppress(ValueError):  # A fork may have ended this use already.
                self._users.remove(user)
                self._undo_if_unused()

    def _undo_if_unused(self) -> None:
        if not self._users:
            self._undo.close()

    def _after_fork(self) -> None:
        """Only the thread that forked is in this process."""
        self._lock, self._users = threading.RLock(), [own for own in self._users if own == threading.get_ident()]
        self._undo_if_unused()


@cache
def _blas_limits(by_thread: bool) -> list[tuple[Callable[[], int], Callable[[int], Any]]]:
    """The getter and setter of each library that has a limit for each thread, or of each that has one for all."""
    # threadpoolctl's public setter gives OpenBLAS to the calling thread, and ignores other threads from then on.
    return [
        (library.get_num_threads, getattr(library, "_real_set_num_threads", library.set_num_threads))
        for library in find_blas().lib_controllers
        if by_thread == (library.internal_api == "mkl" or getattr(library, "threading_layer", None) == "openmp")
    ]


def _limit_blas(by_thread: bool = True) -> list[int]:
    """Hold those libraries to one thread. Returns their earlier limits."""
    earlier = [get() for get, _ in _blas_limits(by_thread)]
    for _, limit in _blas_limits(by_thread):
        limit(1)
    return earlier


@contextmanager
def _serial_blas(by_thread: bool) -> Iterator[None]:
    earlier = _limit_blas(by_thread)
    try:
        yield
    finally:
        for (get, limit), count in zip(_blas_limits(by_thread), earlier):
            if get() == 1:  # Any other limit was set by the user in the meantime.
                limit(count)


_serial_blas_for_all = SharedChange(_serial_blas)


@cache
def usable_cores() -> int:
    """The cores that this process may use, by its affinity and its container's quota.

    joblib knows them too, but importing it takes longer than a first fit of 100,000 rows.
    """
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):  # No quota is written as "max", or as -1.
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split())
            count = min(count, math.ceil(quota / period)) if quota > 0 else count
    return count


class Workers:
    """A context in which `map` spreads work over threads. It lasts one call, so forks and other calls are safe."""

    def __init__(self, threads: int | None = None) -> None:
        self._requested = threads
        self._pool: ThreadPoolExecutor | None = None
        self._stop = threading.Event()

    @property
    def cancelled(self) -> bool:
        return self._stop.is_set()

    def alone(self) -> Workers:
        """One thread, which stops when these do."""
        single = Workers(1)
        single._stop = self._stop
        return single

    @cached_property
    def count(self) -> int:
        return self._requested or usable_cores()

    def __enter__(self) -> Self:
        self._limits = ExitStack()
        self._limits.enter_context(_serial_blas_for_all(by_thread=False))
        if _blas_limits(True):
            self._limits.enter_context(_serial_blas(by_thread=True))
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        with self._limits:
            if self._pool:
                self._pool.shutdown(cancel_futures=True)

    def _new_pool(self, count: int) -> ThreadPoolExecutor:
        """Reading and writing files need no BLAS, and must not wait for the search."""
        return ThreadPoolExecutor(count, "logitkit", _limit_blas if find_blas.cache_info().currsize else None)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """`function` of each item, in order. The calling thread takes a share of the work."""
        if len(items) < 2 or self.count == 1:
            return [function(item) for item in items]
        self._pool = self._pool or self._new_pool(self.count - 1)
        pool = self._pool
        first, *others = self.shares(items)

        def work(share: Sequence[Item]) -> list[Result]:
            return [function(item) for item in share if not self.cancelled]

        futures = [_submit(pool, self._stop, work, share) for share in others]
        return work(first) + [result for future in futures for result in future.result()]

    def stream(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """As `map`, for items that are made as they are needed: only a few are alive at a time."""
        if self.count == 1:
            yield from map(function, items)
            return
        pool, stop = self._new_pool(self.count), threading.Event()
        running: deque[Future[Result]] = deque()
        try:
            for item in items:
                running.append(_submit(pool, stop, function, item))
                if len(running) > self.count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)

    def shares(self, items: Sequence[Item]) -> list[Sequence[Item]]:
        """Consecutive runs of items, one for each thread. A fixed split keeps sums the same to the last bit."""
        count = min(self.count, len(items)) if len(items) > 1 else 1
        return [items[len(items) * share // count : len(items) * (share + 1) // count] for share in range(count)]
