"""Read the user's columns as scoring does: as numbers or as levels, with the model's rules for missing values."""

import string
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from logitkit.data.tables.categories import MISSING_LEVEL, Level, as_level_of
from logitkit.design.encoder import Variable

from .syntax import LARGEST, ZERO, case, double, flag, identifier, is_finite, number, text

_PADDING = text(" \t\r\n\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_TRUTH = {True: ["'true'", "'1'", "'1.0'"], False: ["'false'", "'0'", "'0.0'"]}
#: Stands for a missing number among levels, since NULL equals nothing.
_NO_NUMBER = f"(-{LARGEST})"


class Category(NamedTuple):
    """A row has level i where `key` equals one of `literals[i]`."""

    key: str
    literals: list[list[str]]

    def is_known(self) -> str:
        known = ", ".join(literal for literals in self.literals for literal in literals)
        return f"{self.key} IN ({known})" if known else "1 = 0"

    def choose(self, values: Sequence[str]) -> str:
        """The value for the row's level, given that the level is known."""
        branches = [(literal, value) for own, value in zip(self.literals, values) if value != ZERO for literal in own]
        return case(*branches, otherwise=ZERO, of=self.key) if branches else ZERO


def numeric_category(key: str, levels: Sequence[Level]) -> Category:
    return Category(key, [_number_literals(level) for level in levels])


def _number_literals(level: Level) -> list[str]:
    if isinstance(level, str):
        return [_NO_NUMBER] if level == MISSING_LEVEL else []
    return [str(level)] if _needs_all_digits(level) else [*map(number, as_stored(level))]


def as_stored(level: Level) -> list[float]:
    """A single-precision column holds the level 0.2 as 0.20000000298."""
    if isinstance(level, str):
        return []
    single = np.float32(level if level % 1 and abs(level) < 1e38 else 0)
    return sorted({level, float(single) if float(str(single)) == level else level})


def _needs_all_digits(level: Level) -> bool:
    return isinstance(level, int) and abs(level) >= 2**53


class Column:
    """The SQL for one variable. All of it but `checks` may take for granted that the checks hold."""

    def __init__(self, variable: Variable, booleans: Collection[str]) -> None:
        self.variable, self.name = variable, identifier(variable.name)
        levels = variable.levels
        self.example: Level = 0.0 if levels is None else levels[0] if levels else ""
        self.is_text = levels is not None and isinstance(self.example, str | bool)
        self.is_boolean = variable.name in booleans or isinstance(self.example, bool)
        self.has_long_codes = any(map(_needs_all_digits, levels or []))
        self.trimmed = f"TRIM(CAST({self.name} AS VARCHAR), {_PADDING})"
        self.raw = self.name
        if self.is_boolean:  # PostgreSQL turns a boolean into text, but not into a double.
            truths = [(literal, number(truth)) for truth, literals in _TRUTH.items() for literal in literals]
            self.raw = case(*truths, of=f"LOWER({self.trimmed})")

    def checks(self) -> list[str]:
        """What must be true of the column in a row that can be scored."""
        if self.variable.binned:
            return []
        if self.is_text:
            return [f"{self.trimmed} <> ''"] if self.variable.filler is None else []
        if self.variable.filler is None:
            return [self.is_number()]
        # Unlike an infinity, NaN is above the largest number with either sign.
        return [f"(-ABS({double(self.raw)}) < -{LARGEST}) IS NOT TRUE"]

    def is_number(self) -> str:
        """SQLite lets any column hold text such as '' or 'NA', and would cast it to 0, but sorts it above numbers.

        The bound is an integer because DuckDB does not compare a boolean with a double.
        """
        value = double(self.raw)
        return f"({self.raw} < CAST(2e9 AS INTEGER) OR {value} >= 2e9) AND {is_finite(value)}"

    def value(self) -> str:
        filler = self.variable.filler
        if filler is None:
            return double(self.raw)
        stand_in = _NO_NUMBER if isinstance(filler, str) else number(filler)
        return case((self.is_number(), double(self.raw)), otherwise=stand_in)

    def was_missing(self) -> str:
        return flag(f"({self.is_number()}) IS NOT TRUE")

    def category(self, levels: Sequence[Level]) -> Category:
        if self.has_long_codes:
            # As doubles, neighbouring codes would be equal.
            spelled = [["''"] if level == MISSING_LEVEL else [text(str(level))] for level in levels]
            return Category(f"COALESCE({self.trimmed}, '')", spelled)
        if not self.is_text:
            return numeric_category(self.value(), levels)
        folded = self.variable.fold_case or self.is_boolean
        key = f"LOWER({self.trimmed})" if folded else self.trimmed
        literals = self._literals(levels)
        return Category(key if self.variable.filler is None else f"COALESCE({key}, '')", literals)

    def equals(self, wanted: str) -> str:
        """The condition for a formula's `column == 'wanted'`."""
        return self.category([as_level_of(wanted, self.example)]).is_known()

    def _literals(self, levels: Sequence[Level]) -> list[list[str]]:
        spellings: dict[Level, list[str]] = defaultdict(list)
        for spelling, level in self.variable.spellings.items():
            spellings[level].append(spelling)
        if self.variable.filler is not None:
            spellings[self.variable.filler].append("")
        return [
            _TRUTH[level]
            if isinstance(level, bool)
            else [text(form) for form in self._forms([level, *spellings[level]] if isinstance(level, str) else [])]
            for level in levels
        ]

    def _forms(self, spellings: list[str]) -> list[str]:
        """The ways that these may look in the key, as SQL has no shared way to normalise Unicode or fold its case."""
        forms = [unicodedata.normalize(form, spelling) for spelling in spellings for form in ("NFC", "NFD")]
        if self.variable.fold_case:
            changes = (str, str.lower, str.upper, str.title, str.capitalize, str.casefold)
            cased = [change(form) for form in forms for change in changes]
            # SQLite lowers only ASCII letters.
            forms = [lowered for form in cased for lowered in (form.lower(), form.translate(_ASCII_LOWER))]
        return list(dict.fromkeys(forms))
