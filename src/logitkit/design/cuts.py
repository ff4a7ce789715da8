"""Read the cuts of a table of bins, which an analyst may have edited."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from logitkit.data.tables.categories import Level
from logitkit.errors import DataError
from logitkit.text import plain_text

from .bins import as_text

_DEFINING = "from", "levels", "special"


def joined_levels(levels: Iterable[Level]) -> str:
    return " | ".join(re.sub(r"([|\\])", r"\\\1", as_text(level)) for level in levels)


def _split_levels(text: str) -> list[str]:
    found = (re.sub(r"\\(.)", r"\1", own.strip(), flags=re.S) for own in re.findall(r"(?:\\.|[^|\\])+", text, re.S))
    return [own for own in found if own]


def read_cuts(source: Any) -> dict[str, dict[str, Any]]:
    """By variable, the settings `cuts` and `special`. Only the columns that define the bins are read."""
    from logitkit.data.opening import Request, open_data

    try:
        table = open_data(source, Request()).table
    except DataError as error:  # The options that its advice may name are those of the data's file.
        cause = str(error).partition(". ")[0].removesuffix(".")
        raise DataError(f"The table of cuts cannot be read: {cause}. Give an xlsx file, or CSV in UTF-8.") from None
    if table is None or not (table.has("variable") and any(map(table.has, _DEFINING[:2]))):
        raise DataError(
            "A table of cuts needs the column 'variable', with 'from' for numbers or 'levels' for categories. Start "
            "from the one that save_bins (--bins) writes."
        )

    def texts(name: str) -> list[str]:
        if not table.has(name):
            return [""] * table.n_rows
        cells = table.cells(name)
        return np.array([*(plain_text(as_text(own)) for own in cells.levels), ""], object)[cells.codes].tolist()

    starts = table.numbers("from").tolist() if table.has("from") else [np.nan] * table.n_rows
    found: dict[str, dict[str, Any]] = {}
    for row, (name, start, levels, special) in enumerate(zip(texts("variable"), starts, *map(texts, _DEFINING[1:]))):
        given = [start] * bool(np.isfinite(start)) + [_split_levels(levels)] * bool(levels)
        if len(given) + bool(special) > bool(name):
            raise DataError(
                f"In the table of cuts, {table.where(row)} must name its variable, and fill at most one of 'from', "
                "'levels' and 'special'. Correct it."
            )
        if name:
            settings = found.setdefault(name, {"cuts": [], "special": []})
            settings["cuts"] += given
            settings["special"] += _split_levels(special)
    return found
