"""The threads of one call: a pool for blocks, with BLAS held to one thread beneath it."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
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


class _BlasLimit:
    """BLAS's limit is process-wide, so the first of several concurrent fits sets it and the last restores it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0

    def acquire(self) -> None:
        with self._lock:
            if not self._holders:
                self._earlier = [(library, library.get_num_threads()) for library in find_blas().lib_controllers]
                for library, _ in self._earlier:
                    library.set_num_threads(1)
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                for library, count in self._earlier:
                    library.set_num_threads(count)


_blas_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas_limit.reset)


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
        _blas_limit.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        try:
            if self._pool:
                self._pool.shutdown(cancel_futures=True)
        finally:
            _blas_limit.release()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """`function` of each item, in order. The calling thread takes a share of the work."""
        if len(items) < 2 or self.count == 1:
            return [function(item) for item in items]
        self._pool = self._pool or ThreadPoolExecutor(self.count - 1, thread_name_prefix="logitkit")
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
        pool, stop = ThreadPoolExecutor(self.count, thread_name_prefix="logitkit"), threading.Event()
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
