"""Read the user's columns as scoring does: as numbers or as levels, with the model's rules for missing values."""

import string
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from logitkit.data.tables.categories import MISSING_LEVEL, Level, as_level_of
from logitkit.design.encoder import Variable

from ..spellings import TRUTH, as_stored, example_of, is_text, look_alikes, needs_all_digits, spellings
from .dialects import Dialect
from .syntax import LARGEST, ZERO, case, double, flag, identifier, is_finite, number, text

_PADDING = text(" \t\r\n\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_TRUTH = {truth: [text(form) for form in forms if form == form.lower()] for truth, forms in TRUTH.items()}
#: Stands for a missing number among levels, since NULL equals nothing.
_NO_NUMBER = f"(-{LARGEST})"


class Category(NamedTuple):
    """A row has level i where `key` equals one of `literals[i]`."""

    key: str
    literals: list[list[str]]

    def is_known(self) -> str:
        known = ", ".join(literal for literals in self.literals for literal in literals)
        return f"{self.key} IN ({known})" if known else "1 = 0"

    def choose(self, values: Sequence[str], otherwise: str = ZERO, gap: str = " ") -> str:
        """The value for the row's level. It repeats the key or the values, whichever is shorter."""
        own = [(literals, value) for literals, value in zip(self.literals, values) if literals and value != otherwise]
        if not own:
            return otherwise
        if sum((len(literals) - 1) * len(f"WHEN THEN {value}") - len(self.key) for literals, value in own) > 0:
            lists = [(f"{self.key} IN ({', '.join(literals)})", value) for literals, value in own]
            return case(*lists, otherwise=otherwise, gap=gap)
        branches = [(literal, value) for literals, value in own for literal in literals]
        return case(*branches, otherwise=otherwise, of=self.key, gap=gap)


def numeric_category(key: str, levels: Sequence[Level]) -> Category:
    return Category(key, [_number_literals(level) for level in levels])


def _number_literals(level: Level) -> list[str]:
    if isinstance(level, str):
        return [_NO_NUMBER] if level == MISSING_LEVEL else []
    return [str(level)] if needs_all_digits(level) else [*map(number, as_stored(level))]


class Column:
    """The SQL for one variable. All of it but `checks` may take for granted that the checks hold."""

    def __init__(self, variable: Variable, dialect: Dialect, is_boolean: bool = False) -> None:
        self.variable, self.dialect, self.example = variable, dialect, example_of(variable)
        self.is_text = is_text(variable) or isinstance(self.example, bool)
        self.raw = identifier(variable.name)
        self.trimmed = f"TRIM(CAST({self.raw} AS VARCHAR), {_PADDING})"
        if is_boolean or variable.boolean:  # PostgreSQL turns a boolean into text, but not into a double.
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
        value, test = double(self.raw), self.dialect.number_test
        return f"{test.format(raw=self.raw, value=value)} AND {is_finite(value)}" if test else is_finite(value)

    def value(self) -> str:
        filler = self.variable.filler
        if filler is None:
            return double(self.raw)
        stand_in = _NO_NUMBER if isinstance(filler, str) else number(filler)
        return case((self.is_number(), double(self.raw)), otherwise=stand_in)

    def was_missing(self) -> str:
        return flag(f"({self.is_number()}) IS NOT TRUE")

    def category(self, levels: Sequence[Level]) -> Category:
        if not self.is_text:
            return numeric_category(self.value(), levels)
        is_folded = self.variable.fold_case or isinstance(self.example, bool)
        key = f"LOWER({self.trimmed})" if is_folded else self.trimmed
        return Category(key if self.variable.filler is None else f"COALESCE({key}, '')", self._literals(levels))

    def equals(self, wanted: str) -> str:
        """The condition for a formula's `column == 'wanted'`."""
        return self.category([as_level_of(wanted, self.example)]).is_known()

    def _literals(self, levels: Sequence[Level]) -> list[list[str]]:
        forms, fold_case = defaultdict[Level, list[str]](list), self.variable.fold_case
        for spelling, level in spellings(self.variable, levels).items():
            alike = look_alikes(spelling, fold_case)
            # SQLite lowers only ASCII letters.
            forms[level] += (
                [*map(str.lower, alike), *(own.translate(_ASCII_LOWER) for own in alike)] if fold_case else alike
            )
        if self.variable.filler is not None:
            forms[self.variable.filler].append("")
        return [_TRUTH[own] if isinstance(own, bool) else [*map(text, dict.fromkeys(forms[own]))] for own in levels]


class Columns(dict[str, Column]):
    """A model's, by name."""

    def __init__(self, variables: Iterable[Variable], dialect: Dialect, booleans: Collection[str]) -> None:
        super().__init__({own.name: Column(own, dialect, own.name in booleans) for own in variables})
        self.dialect = dialect
