"""Where long work says how far it is. Nobody listens unless an interface asks to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


_latest: ContextVar[tuple[str, float | None]] = ContextVar("latest", default=("Working", None))


def report(activity: str, done: float | None = None) -> None:
    """Name the current activity and, where it is known, the share of it that is done."""
    if listener := _listener.get():
        _latest.set((activity, done))
        listener(activity, done)


def note(detail: str) -> None:
    """Add a detail to the current activity."""
    if listener := _listener.get():
        activity, done = _latest.get()
        listener(f"{activity}, {detail}", done)


@contextmanager
def stage(name: str, done: float) -> Iterator[None]:
    """Put reports under one heading, which has its own share done."""
    listener = _listener.get()
    report(name, done)
    with listening(listener and (lambda activity, _: listener(f"{name}: {activity}", done))):
        yield


def is_watched() -> bool:
    return _listener.get() is not None


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
