"""How numbers and missing values are spelled in text files."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.arrays import Array

#: Compared in lower case, and only in columns of numbers.
MISSING: tuple[str, ...] = ("", "na", "n/a", "n.a.", "#n/a", "#na", "nan", "-nan", "null", "none", "<na>", "\\n")
MISSING += ("?", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
_GAPS = " '\u00a0\u202f\u2019"
_CURRENCIES, _SPACE = "$€£¥₹", r"[ \x{A0}\x{202F}]*"


def pattern(decimal: str) -> str:
    """A number with this decimal mark, whose thousands may be grouped by the other mark or by a gap."""
    mark, group = re.escape(decimal), f"[{',' if decimal == '.' else '.'}{_GAPS}]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    return rf"^[-+−]?(?:(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))$"  # noqa: RUF001


_WITH_POINT, _WITH_COMMA = re.compile(pattern(".")), re.compile(pattern(","))


def is_number(cell: str) -> bool:
    return bool(_WITH_POINT.match(cell) or _WITH_COMMA.match(cell))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that the cells prove, if any: `1,5` proves the comma, but `1,500` proves nothing."""
    mark = None
    for cell in cells:
        if "." in cell or "," in cell:
            bare = cell.strip(f"%{_CURRENCIES}(){_GAPS}")
            with_point, with_comma = (own.match(bare) for own in (_WITH_POINT, _WITH_COMMA))
            if with_point and not with_comma:
                return "."
            mark = "," if with_comma and not with_point else mark
    return mark


def to_floats(cells: Any, decimal: str) -> Any:
    """Convert Arrow strings that are null or match the pattern."""
    plain = pc.replace_substring_regex(cells, f"[{',' if decimal == '.' else '.'}{_GAPS}]", "")
    return pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-").cast(pa.float64())  # noqa: RUF001


def with_plain_digits(cells: Any) -> Any:
    """Arrow strings, where those typed as full-width numbers have their plain form."""
    if pc.all(pc.string_is_ascii(cells)).as_py() is not False:
        return cells
    is_wide = pc.match_substring_regex(cells, r"^[-+.,0-9%\x{FF04}\x{FF05}\x{FF0B}-\x{FF19}\x{FFE5}]+$")
    return pc.if_else(is_wide, pc.utf8_normalize(cells, "NFKC"), cells)


def has_unit(cell: str) -> bool:
    return not set(cell).isdisjoint(f"%{_CURRENCIES}")


def split_units(cells: Any) -> tuple[Any, Array]:
    """Arrow strings without their unit, and the units. Accounts write -800 as ($800) or $ (800), and 0 as $ -."""
    unit = f"[%{_CURRENCIES}]"
    if not pc.any(pc.match_substring_regex(cells, unit)).as_py():
        return cells, np.zeros(len(cells), "U1")
    signed = pc.replace_substring_regex(cells, rf"^\((.*{unit}.*)\)$", r"-\1")
    signed = pc.replace_substring_regex(signed, rf"^({unit}){_SPACE}\((.*)\)$", r"-\1\2")
    signed = pc.replace_substring_regex(signed, rf"^([{_CURRENCIES}]){_SPACE}-$", r"\1 0")
    around = rf"^([-+−]?)[{_CURRENCIES}]{_SPACE}(.+)$|^(.+?){_SPACE}{unit}$"  # noqa: RUF001
    units = pc.replace_substring_regex(cells, f"[^%{_CURRENCIES}]+", "")
    return pc.replace_substring_regex(signed, around, r"\1\2\3"), np.asarray(units).astype("U1")
