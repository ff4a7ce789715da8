"""Refuse text that would become a category by accident: IDs, and numbers or dates that did not parse."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from logitkit.data.tables.categories import MISSING_LEVEL
from logitkit.data.tables.number_text import is_number
from logitkit.data.tables.table import date_error, if_category, left_out
from logitkit.errors import DataError, listing, warn

_DATE = re.compile(
    r"(\d{4}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d{2,4}|[a-z]{3,9} \d\d?, \d{4})([ T].*)?",
    re.I,
)
_AMOUNT = re.compile(r"[-+(<>]?([$€£¥] ?[-+]?\d[\d., ]*|\d[\d., ]*([%$€£¥]| [^\W\d]{1,6}|[kcm][gm]))\)?")
#: More distinct numbers or dates than this are not a set of labels such as 0, 1, 2 and "3+".
_FEW_LABELS = 10


def check_labels(
    name: str, values: list[Any], is_declared: bool, n_observations: float, locate: Callable[[list[int]], Any]
) -> None:
    """`locate` gives the place and the code of the first row that has one of some codes."""
    levels, ways_out = [str(level) for level in values], if_category(name)
    if not is_declared and len(levels) > _FEW_LABELS:
        probe = levels[:: 1 + len(levels) // 1000]
        if sum(bool(_DATE.fullmatch(level)) for level in probe) > max(len(probe) / 2, _FEW_LABELS):
            raise date_error(name)
        numbers = sum(is_number(level) or bool(_AMOUNT.fullmatch(level)) for level in probe)
        # Text of digits alone is text on purpose, such as postcodes.
        if numbers > max(len(probe) / 2, _FEW_LABELS) and not all(
            level.isdecimal() or level == MISSING_LEVEL for level in levels
        ):
            words = [code for code, level in enumerate(levels) if not is_number(level) and level != MISSING_LEVEL]
            where, code = locate(words or list(range(len(levels))))
            raise DataError(
                f"Column {name!r} should hold numbers, but {where} has {'' if words else 'the text '}"
                f"{levels[code]!r}. Correct or convert it, or {ways_out}."
            )
    if len(levels) >= 5 and len(levels) > 0.9 * n_observations:
        raise DataError(
            f"Column {name!r} looks like an ID or free text: it has {len(levels):,} different values in "
            f"{n_observations:,.0f} rows, such as {listing(levels[:2])}. Leave it out with {left_out(name)}, "
            f"convert it if it holds numbers, or {ways_out}."
        )
    for difference, key, advice in (
        ("case", str.casefold, "To merge them, pass fold_case=True (--fold-case)."),
        ("a mark at the end", lambda level: level.rstrip(".,;:\0\u3002") or level, "If they are one, correct them."),
    ):
        counts = Counter(map(key, levels))
        if alike := [level for level in levels if counts[key(level)] > 1]:
            warn(
                f"Column {name!r} has levels that differ only by {difference}, and are kept apart: {listing(alike)}. "
                f"{advice}"
            )
