"""A column's type, which is settled once for the whole input from evidence that adds up over parts."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple

from logitkit.engine.source.parts import Extent, added

#: Which decimal marks a number allows: `12` has none, `1.5` and `1,5` prove one, and `1.500` and `1,500` do not.
Marks = Literal["none", "point", "comma", "unclear point", "unclear comma"]


class Style(NamedTuple):
    """What is known of the file as a whole."""

    delimiter: str = ","
    has_header: bool = True
    #: The decimal mark that the user gave, and the one that the file's top proves.
    given_decimal: str | None = None
    proved_decimal: str | None = None
    #: The one that the column had in a model's training data.
    trained_decimal: str | None = None


class ColumnType(NamedTuple):
    #: "codes" have leading zeros, and a "declared" category is one by the source's own word.
    kind: Literal["number", "boolean", "codes", "words", "declared"] = "number"
    #: `None` if the cells can be read with either.
    decimal: str | None = "."
    #: A percent or currency sign that all its numbers have.
    unit: str = ""

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "boolean")


class Evidence(NamedTuple):
    """Counts of a column's cells, without the missing ones."""

    n_cells: int = 0
    #: By unit and marks.
    n_numbers: dict[tuple[str, Marks], int] = {}
    n_declared: int = 0
    n_booleans: int = 0
    #: Among the unclear numbers.
    n_ending_in_zero: int = 0
    #: A few of the whole numbers with a leading zero, and the lengths of all cells.
    zero_padded: dict[str, None] = {}
    lengths: Extent | None = None

    def count(self, *marks: Marks) -> int:
        return sum(count for (_, own), count in self.n_numbers.items() if own in marks)

    def n_words(self, column_type: ColumnType) -> int:
        """The cells that are no numbers of this type."""
        excluded = "point" if column_type.decimal == "," else "comma"
        fitting = (count for key, count in self.n_numbers.items() if key[0] == column_type.unit and key[1] != excluded)
        return self.n_cells - sum(fitting)

    def column_type(self, style: Style) -> ColumnType:
        if self.n_cells == self.n_booleans > 0 and not self.n_declared:
            return ColumnType("boolean")
        units = Counter[str]()
        for (unit, _), count in sorted(self.n_numbers.items()):
            units[unit] += count
        found = ColumnType("number", self._decimal(style), max(units, key=units.__getitem__, default=""))
        if self.n_declared:
            return found._replace(kind="declared") if self.n_declared >= self.n_cells else found
        if n_words := self.n_words(found):
            # A stray word among numbers is a fault, which reading them reports.
            is_stray = n_words <= min(self.n_cells - n_words, max(1, (self.n_cells - n_words) / 50))
            return found if is_stray else found._replace(kind="words")
        return found._replace(kind="codes") if self._are_codes() else found

    def _decimal(self, style: Style) -> str | None:
        """The user's mark, or the one that the column proves, or else the one that the file does."""
        if style.given_decimal or self.count("point", "comma"):
            return style.given_decimal or ".,"[self.count("comma") > self.count("point")]
        if not self.count("unclear point", "unclear comma"):
            return style.proved_decimal or "."
        usual = self._usual_decimal(style)
        if style.proved_decimal or not style.trained_decimal:
            return usual
        return style.trained_decimal if usual in (None, style.trained_decimal) else None

    def _usual_decimal(self, style: Style) -> str | None:
        """For cells such as 1.250. Money hardly ever has three decimals."""
        points_are_usual = style.delimiter == "," or (style.delimiter != ";" and style.proved_decimal != ",")
        if self.count("unclear comma") or not points_are_usual or any(unit not in "%" for unit, _ in self.n_numbers):
            return style.proved_decimal
        # Fixed decimals give every cell a point, and free ones never end in 0, so 580 beside 1.100 is odd.
        return None if self.count("none") and self.n_ending_in_zero and style.proved_decimal != "." else "."

    def _are_codes(self) -> bool:
        if not (self.zero_padded and self.lengths) or self.count("none") < self.n_cells:
            return False
        # One padded cell among numbers of other lengths is a slip of the hand.
        return len(self.zero_padded) > 1 or bool(self.lengths.low >= len(next(iter(self.zero_padded))))


class UnsettledTypeError(Exception):
    """A part does not bear out what the first one showed, so all parts must be surveyed before any is read."""


class Survey(NamedTuple):
    """The evidence by column that every part of the data is read by: that of all parts, or of the first."""

    evidence: Mapping[str, Evidence]
    is_complete: bool

    def column_type(self, name: str, own: Evidence, style: Style) -> ColumnType:
        """The first part's type is that of the whole if each part has it too, beyond doubt."""
        assumed = self.evidence[name].column_type(style)
        if self.is_complete or not own.n_cells:
            return assumed
        both: Evidence = added(self.evidence[name], own)
        is_proved = style.given_decimal or both.count("point", "comma")
        in_doubt: object = own.count("unclear point", "unclear comma") and not is_proved
        if assumed.kind == "number":
            in_doubt = in_doubt or own.n_words(assumed) or (own.zero_padded and both.count("none") == both.n_cells)
            in_doubt = in_doubt or bool(own.n_declared) > bool(self.evidence[name].n_declared)
        if in_doubt or both.column_type(style) != assumed or own.column_type(style).kind != assumed.kind:
            raise UnsettledTypeError
        return assumed
