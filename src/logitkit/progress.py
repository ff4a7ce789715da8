"""Where long work says how far it is. Nobody listens unless an interface asks to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str, float | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report(activity: str, done: float | None = None) -> None:
    """Name the current activity and, where it is known, the share of it that is done."""
    if listener := _listener.get():
        listener(activity, done)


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
