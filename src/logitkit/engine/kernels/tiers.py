"""Decide when a kernel takes over from NumPy, as a tiered compiler does.

Work begins on NumPy, and the time that kernels would have saved is added up. Once that outweighs importing Numba,
each kernel is loaded from the cache when it is next wanted. Those that the cache lacks are compiled in the background.
"""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

#: A kernel's name, and the types of its arguments.
type Key = tuple[str, tuple[Any, ...]]

#: Loading takes about a third as long, so a job that ends just afterwards has lost little.
PATIENCE_SECONDS = 0.5

#: "always" waits for the compiler, so that the same call gives the same bits. "never" keeps to NumPy where it can.
mode: Literal["tiered", "always", "never"] = "tiered"
loaded: dict[Key, Callable[..., Any]] = {}
_forgone_seconds = 0.0
#: The kernels that NumPy has stood in for, and those that the cache did not have.
_wanted: dict[Key, None] = {}
_missing: set[Key] = set()
_lock = threading.RLock()


def forgo(seconds: float) -> None:
    """Count time that kernels would save."""
    global _forgone_seconds
    _forgone_seconds += seconds


def offer(key: Key, seconds: float) -> Callable[..., Any] | None:
    """The kernel if it is to be had now. Otherwise NumPy will take so much longer."""
    if mode == "always":
        return require(key)
    _wanted[key] = None
    forgo(seconds)
    if _forgone_seconds < PATIENCE_SECONDS:
        return None
    from . import background, cache

    with _lock:
        if key in loaded:  # Another thread was first.
            return loaded[key]
        if entry := _load(key, background.finished.pop(key, None) if key in _missing else cache.read(key)):
            return entry
        if key not in _missing:
            lacking = [
                key,
                *(own for own in list(_wanted) if own != key and own not in _missing and not cache.has(own)),
            ]
            _missing.update(lacking)
            background.compile_later(lacking)
    return None


def require(key: Key) -> Callable[..., Any]:
    from . import background, cache, compiler

    with _lock:
        if key in loaded:
            return loaded[key]
        forgo(PATIENCE_SECONDS)  # Numba is imported now, so other kernels cost little.
        if entry := _load(key, cache.read(key)):
            return entry
        if mode != "always" and not _missing and sys.stderr is not None:
            with suppress(OSError, ValueError):  # The stream may be closed, or on the disk that is full.
                print("logitkit is compiling a kernel for this machine; it is kept.", file=sys.stderr)
        _missing.add(key)
        if compiler.is_disabled():
            loaded[key] = compiler.load(code := background.compile_now(key))
        else:
            loaded[key], code = compiler.compiled(key)
        cache.write(key, code)
        return loaded[key]


def _load(key: Key, code: bytes | None) -> Callable[..., Any] | None:
    if code:
        from . import compiler

        with suppress(Exception):  # Code from another build of Numba can fail in any way, and is just a miss.
            loaded[key] = compiler.load(code)
    return loaded.get(key)


def _after_fork() -> None:
    """The threads that held the lock, or waited for the compiler, are not in this process."""
    global _lock
    _lock = threading.RLock()
    _missing.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
