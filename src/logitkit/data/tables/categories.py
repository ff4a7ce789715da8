"""A column as integer codes."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array, sorted_rows
from logitkit.errors import DataError

type Level = bool | int | float | str
MISSING_LEVEL = "(missing)"
#: Nobody reads a longer list of levels, and plain sorting is many times quicker.
_MOST_SHOWN = 1000
_NUMBER = re.compile(r"((?:(?<![^\s(\[,])-)?(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?)")
_BOUND = re.compile(r"(?:([<≤])|[>≥])=? ?(?=\D?[0-9])")


class Categories(NamedTuple):
    """Row i holds `levels[codes[i]]`, or is missing where its code is -1."""

    codes: Array
    levels: list[Any]

    @classmethod
    def of_arrow(cls, column: Any) -> Categories:
        import pyarrow as pa

        if pa.types.is_null(column.type):
            return cls(np.full(len(column), -1, np.int32), [])
        if pa.types.is_signed_integer(column.type) and len(column) > _MOST_SHOWN and not column.null_count:
            values = np.asarray(column)
            if (high := int(values.max())) - (low := int(values.min())) < min(values.size, 1 << 20):
                return cls._of_close_integers(values, low, high)
        import pyarrow.compute as pc

        encoded = pc.dictionary_encode(column)
        if isinstance(encoded, pa.ChunkedArray) and encoded.num_chunks > 1:  # Their union may outgrow short codes.
            encoded = encoded.cast(pa.dictionary(pa.int32(), encoded.type.value_type))
        encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
        indices = encoded.indices.cast(pa.int32())
        codes = (pc.fill_null(indices, -1) if indices.null_count else indices).to_numpy()
        distinct = encoded.dictionary
        # Through text, a float32 0.2 becomes 0.2 and not 0.20000000298.
        levels = (
            distinct.cast(pa.string()).cast(pa.float64()) if distinct.type == pa.float32() else distinct
        ).to_pylist()
        if len(levels) > _MOST_SHOWN and not pa.types.is_dictionary(column.type) and _is_tidy(distinct):
            return cls(codes, levels)
        return cls(codes, levels).renamed([tidy(level) for level in levels])

    @classmethod
    def _of_close_integers(cls, values: Array, low: int, high: int) -> Categories:
        """Their distances from the least are codes already, which is three times as quick as hashing them."""
        codes, is_seen = np.empty(values.size, np.int32), np.full(high - low + 1, high - low < 2)
        np.subtract(values, np.int64(low), out=codes, casting="unsafe")
        for start in range(0, codes.size, 1 << 17):
            if not is_seen.all():
                is_seen[codes[start : start + (1 << 17)]] = True
        levels = (np.flatnonzero(is_seen) + low).tolist()
        return cls(codes if is_seen.all() else (np.cumsum(is_seen, dtype=np.int32) - 1)[codes], levels)

    def renamed(self, names: Sequence[Any]) -> Categories:
        """Give each level a new name. Levels of one name merge, and those named `None` become missing."""
        if None not in names and len(set(names)) == len(names):
            return Categories(self.codes, list(names))
        return self.recoded(names, [name for name in dict.fromkeys(names) if name is not None])

    def recoded(self, names: Sequence[Any], levels: Sequence[Any]) -> Categories:
        """The same rows as codes into `levels`, given our levels' `names`. Other names become missing."""
        return self.looked_up(names, levels, positions_of(levels))

    def looked_up(self, names: Sequence[Any], levels: Sequence[Any], positions: Mapping[Any, int]) -> Categories:
        """As `recoded`, in a time that does not grow with `levels`, whose `positions` are at hand."""
        lookup = np.array([*(positions.get(name, -1) for name in names), -1], np.int32)
        return Categories(lookup[self.codes], levels if isinstance(levels, list) else list(levels))

    def take(self, rows: Array) -> Categories:
        return Categories(self.codes[rows], self.levels)

    def totals(self, weights: Array | None = None) -> Array:
        """The summed weight of each level's rows."""
        return np.bincount(self.codes + 1, weights, minlength=len(self.levels) + 1)[1:]

    def sorted_rows(self) -> tuple[Array, Array]:
        """No row may be missing."""
        return sorted_rows(self.codes, len(self.levels))


def crossed(columns: Sequence[Categories]) -> Categories:
    """One column as it is, or several as one whose levels are tuples."""
    if len(columns) == 1:
        return columns[0]
    codes, levels = np.zeros(columns[0].codes.size, np.intp), list[Any]([()])
    for column in columns:
        size, is_known = max(len(column.levels), 1), (codes >= 0) & (column.codes >= 0)
        distinct, found = np.unique((codes * size + column.codes)[is_known], return_inverse=True)
        codes[is_known], codes[~is_known] = found, -1
        levels = [(*levels[key // size], column.levels[key % size]) for key in distinct.tolist()]
    return Categories(codes, levels)


def positions_of(levels: Sequence[Any]) -> dict[Any, int]:
    return dict(zip(levels, range(len(levels))))


def in_order(levels: Iterable[Any], declared: Sequence[Any] = ()) -> list[Any]:
    """In their declared order; and any others after those in natural order, where 40-79 comes before 120+."""
    ordered = sorted(levels)
    if declared:
        places = positions_of(declared)
        return sorted(ordered, key=lambda level: places.get(level, len(places)))
    if 0 < len(ordered) <= _MOST_SHOWN and isinstance(ordered[0], str) and re.search("[0-9]", "".join(ordered)):
        ordered.sort(key=_natural_key)
    return ordered


def _natural_key(level: str) -> tuple[Any, ...]:
    bound = _BOUND.match(level)
    parts: list[Any] = _NUMBER.split(level[bound.end() :] if bound else level)
    parts[1::2] = [float(number.replace(",", "")) for number in parts[1::2]]
    return parts[:2], 0 if not bound else -1 if bound[1] else 1, parts[2:]


def tidy(value: Any) -> Level | None:
    """A cell as a level: padding and Unicode form make no difference, and blanks and NaN are missing."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip()) or None
    if value is None or isinstance(value, int | float):
        return value if value == value else None
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value).removesuffix(" 00:00:00")


def _is_tidy(distinct: Any) -> bool:
    """Whether `tidy` would change none of an Arrow array's values, which is far quicker to tell than to do."""
    import pyarrow as pa

    if distinct.type not in (pa.string(), pa.large_string()):
        return bool(pa.types.is_integer(distinct.type))
    import pyarrow.compute as pc

    return bool(pc.all(pc.match_substring_regex(distinct, "^[!-~]([ -~]*[!-~])?$")).as_py())


def folded(level: str, ignore_case: bool = True) -> str:
    """What the spellings of one level share: full-width letters are the plain ones."""
    plain = unicodedata.normalize("NFKC", level)
    return plain.casefold() if ignore_case else plain


def as_level_of(value: Any, example: Any) -> Any:
    """`value` in the type of a known level, where it means the same: "2" and 2.0 are both the level 2."""
    if isinstance(example, str):
        return str(int(value)) if isinstance(value, float) and value.is_integer() else tidy(str(value))
    if isinstance(value, str):
        if value.strip().casefold() in ("true", "false"):
            return value.strip().casefold() == "true"
        for number_type in (int, float):
            try:
                return number_type(value)
            except ValueError:
                continue
    return value


def usable_codes(codes: Mapping[Any, Any], levels: Sequence[Any]) -> dict[str, Level]:
    """By label. If any label reads as another's code, a cell could mean either, so only the labels count."""
    clashes = any(
        label != str(code) and label in map(str, codes.values()) for label, code in codes.items() if label[-1].isdigit()
    )
    return {} if clashes or not codes else {label: codes[label] for label in levels if label in codes}


def with_labels(found: Categories, codes: Mapping[str, Level]) -> Categories:
    """Codes become their labels."""
    labels = {as_level_of(code, ""): label for label, code in codes.items()}
    return found.renamed([labels.get(as_level_of(level, ""), level) for level in found.levels]) if codes else found


def comparable(levels: list[Any], name: str) -> list[Any]:
    """Levels from several parts, in one type: whole numbers become fractions if any level is one."""
    kinds = {type(level) for level in levels} - {type(None)}
    if str in kinds and len(kinds) > 1:
        raise DataError(
            f"Column {name!r} holds numbers in some parts of the data and text in others. Give it one type."
        )
    return [float(level) if type(level) is int else level for level in levels] if float in kinds else levels
