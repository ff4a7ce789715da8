"""Where long work says how far it is. Nobody listens unless an interface asks to."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Listener = Callable[[str, float | None], None]
#: Work shorter than this many seconds shows no bar.
_BAR_DELAY = 1.0

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


_latest: ContextVar[tuple[str, float | None]] = ContextVar("latest", default=("Working", None))


def report(activity: str, done: float | None = None) -> None:
    """Name the current activity and, where it is known, the share of it that is done."""
    if listener := _listener.get():
        _latest.set((activity, done))
        listener(activity, done)


def advance(done: float) -> None:
    """Say what share of the current activity is done."""
    report(_latest.get()[0], done)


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


@contextmanager
def bar() -> Iterator[None]:
    """Show the reports on a terminal, unless somebody listens already."""
    if is_watched() or sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    latest: list[Any] = ["Starting", None]
    stop, began = threading.Event(), time.monotonic()

    def draw() -> None:
        if stop.wait(_BAR_DELAY):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as shown:
            task = shown.add_task(latest[0], total=None)
            shown.tasks[0].start_time = began
            while not stop.is_set():
                activity, done = latest
                shown.tasks[0].total = None if done is None else 1
                shown.update(task, description=activity, completed=done or 0)
                stop.wait(0.1)

    (drawing := threading.Thread(target=draw, daemon=True)).start()
    try:
        with listening(lambda *said: latest.__setitem__(slice(None), said)):
            yield
    finally:
        stop.set()
        drawing.join()
