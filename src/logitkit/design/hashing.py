"""Hashed categories: from cells to 32-bit numbers, and from those to buckets."""

import re
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Array
from logitkit.data.tables.categories import as_level_of

if TYPE_CHECKING:
    from logitkit.data.tables.table import Table

_WHOLE = re.compile(r"(-?\d+)\.0+")
MIXER = 0x9E3779B97F4A7C15


def hashes(table: Table, name: str) -> Array:
    """Each cell's CRC-32, or NaN where it is missing. The number 7, `7` and `7.0` are the same cell."""
    cells = table.categories(name, known=[""])
    levels = cells.levels
    try:  # Without a point, no text stands for a whole number, and no level needs a look of its own.
        is_plain = "." not in "".join(levels)
    except TypeError:
        is_plain = False
    found = map(zlib.crc32, map(str.encode, levels)) if is_plain else map(hash_of, levels)
    return np.append(np.fromiter(found, float, len(levels)), np.nan).take(cells.codes)


def hash_of(level: Any) -> float:
    text = level if isinstance(level, str) else as_level_of(level, "")
    if text.endswith("0") and (whole := _WHOLE.fullmatch(text)):
        text = whole[1]
    return float(zlib.crc32(text.encode()))


def buckets_of(columns: list[Array], count: int) -> Array:
    """Each row's bucket among `count`, a power of two, from its columns' hashes; or -1 if any is missing."""
    with np.errstate(invalid="ignore"):
        mixed, *others = (own.astype(np.int64).view(np.uint64) for own in columns)
    for own in others:
        mixed = (mixed << np.uint64(32) | own) * np.uint64(MIXER) >> np.uint64(32)
    buckets = mixed.astype(np.int32)
    buckets &= count - 1
    for own in columns:
        buckets[np.isnan(own)] = -1
    return buckets


def used_buckets(buckets: Array, count: int) -> Array:
    """In rising order."""
    if 16 * buckets.size < count:
        return np.unique(buckets)
    is_used = np.zeros(count, bool)
    is_used[buckets] = True
    return np.flatnonzero(is_used)


def places_among(used: Array, buckets: Array, count: int) -> Array:
    """Each bucket's position among the `used` ones, or the position after them; and -1 stays."""
    if 16 * buckets.size < count:
        places = used.searchsorted(buckets)
        return np.where(buckets < 0, -1, np.where(used.take(places, mode="clip") == buckets, places, used.size))
    lookup = np.full(count + 1, used.size, np.int32)
    lookup[used], lookup[-1] = np.arange(used.size), -1
    return lookup.take(buckets)
