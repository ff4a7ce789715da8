"""What logitkit raises and warns."""

import contextlib
import difflib
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar


class DataError(ValueError):
    """The input cannot be used. The message names the cause and the way out."""


class OptionError(DataError):
    """An option has a value that it cannot take, or options contradict each other."""


class SeparationError(DataError):
    """The data has no maximum-likelihood estimate. `columns` can run to infinity."""

    def __init__(self, message: str, columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.columns = list(columns)


class ConvergenceError(RuntimeError):
    """A solver could not reach the optimum."""


class DataWarning(UserWarning):
    """Something in the data needs attention, such as rows that were left out of a fit or could not be scored."""


class SeparationWarning(UserWarning):
    """The data has no maximum-likelihood estimate. The message names the columns that cause it."""


_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


@contextlib.contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Gather our own warnings in place of issuing them, without touching other threads' or libraries'."""
    token = _collected.set(messages := list[str]())
    try:
        yield messages
    finally:
        _collected.reset(token)


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the first caller outside this package."""
    if (messages := _collected.get()) is not None:
        messages.append(message)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith((os.path.dirname(__file__), contextlib.__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(items: Iterable[object], limit: int = 8) -> str:
    """`'a', 'b' and 3 more`. Quoting also escapes control characters in users' text."""
    quoted = [repr(item) for item in items]
    if len(quoted) > limit:
        return f"{', '.join(quoted[:limit])} and {len(quoted) - limit:,} more"
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def counted(count: float, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    number = f"{count:,.0f}" if abs(count - round(count)) < 1e-6 * max(count, 1e-300) or not count else f"{count:,.6g}"
    return f"{number} {noun}" if number == "1" else f"{number} {noun}s"


def suggestion(name: str, known: Sequence[str]) -> str:
    """Advice for a name that is not among the known ones."""
    by_folded = {other.casefold(): other for other in known}
    nearest = difflib.get_close_matches(name.casefold(), list(by_folded), n=1)
    return f"Did you mean {by_folded[nearest[0]]!r}?" if nearest else f"Choose from {listing(known, 12)}."


def row_number(row: int) -> str:
    return f"row {row} (counting from 0)"
