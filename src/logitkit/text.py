"""Plain text for terminals."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence

WIDTH = 100


def printable(text: object) -> str:
    """A user's text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(text))


def spreadsheet_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return "'" * bool(re.match(r"[=+\-@\t\r]", cell) and not re.fullmatch(r"[-+]?[\d.]*", cell)) + cell


def plain_text(cell: str) -> str:
    """The inverse of `spreadsheet_text`."""
    return cell[1:] if cell == spreadsheet_text(cell[1:]) else cell


def paragraph(text: str, label: str = "", indent: int = 0) -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=label.ljust(indent),
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def aligned(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """A table whose columns are aligned to the right, except those in `left`."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells)]

    def padded(cell: str, index: int) -> str:
        padding = " " * (widths[index] - _width(cell))
        return cell + padding if index in left else padding + cell

    return "\n".join("  ".join(padded(cell, index) for index, cell in enumerate(row)).rstrip() for row in cells)


def number(value: float, digits: int = 5) -> str:
    """A number to so many significant digits, or nothing for NaN."""
    return "" if value != value else f"{value + 0.0:.{digits}g}"


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
