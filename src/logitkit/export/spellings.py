"""The forms that a category's level may take in another program's column."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from logitkit.data.tables.categories import MISSING_LEVEL, Level, as_level_of
from logitkit.design.encoder import Variable

TRUTH = {True: ("true", "True", "1", "1.0"), False: ("false", "False", "0", "0.0")}
_TRUTH_WORDS = dict.fromkeys(["true", "t", "yes", "y"], True) | dict.fromkeys(["false", "f", "no", "n"], False)
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:|$)")


def is_text(variable: Variable) -> bool:
    """Whether its cells are matched as text. As doubles, long codes would equal their neighbours."""
    levels = variable.levels
    return levels is not None and (isinstance(example_of(variable), str) or any(map(needs_all_digits, levels)))


def example_of(variable: Variable) -> Level:
    return 0.0 if variable.levels is None else variable.levels[0] if variable.levels else ""


def needs_all_digits(level: Level) -> bool:
    return isinstance(level, int) and abs(level) >= 2**53


def as_stored(level: Level) -> list[float]:
    """A single-precision column holds the level 0.2 as 0.20000000298."""
    if isinstance(level, str):
        return []
    single = np.float32(level if level % 1 and abs(level) < 1e38 else 0)
    return sorted({level, float(single) if float(str(single)) == level else level})


def single_below(cut: float) -> list[float]:
    """The cut as a single-precision column holds it, if that falls short. Such a value still reaches the cut."""
    return [own for own in as_stored(cut) if own < cut]


def spellings(variable: Variable, others: Sequence[Level] = ()) -> dict[str, Level]:
    """By text, the level that it stands for, among the variable's own and the `others` that a formula names.

    A reader may have turned yes into true, the code 01 into 1, or a date into a timestamp. Such a form counts unless
    it is a level itself, or could have come from two.
    """
    levels = [*(variable.levels or []), *others]
    written: dict[str, Level] = {**variable.spellings, **{str(level): level for level in levels}}
    codes = {label: as_level_of(code, "") for label, code in variable.codes.items()}
    converted: set[tuple[str, Level]] = {
        (form, label) for label, code in codes.items() for form in (code, *_retyped(code))
    }
    converted |= {("NA", MISSING_LEVEL)} if variable.filler is not None else set()  # As R writes a missing value.
    converted |= {(form, level) for text, level in written.items() if text[:1].isdigit() for form in _retyped(text)}
    truths = {level: _TRUTH_WORDS.get(text.casefold()) for text, level in written.items() if level != MISSING_LEVEL}
    if None not in truths.values():
        converted |= {(form, level) for level, truth in truths.items() for form in TRUTH[bool(truth)]}
    counts = Counter(form for form, _ in converted)
    return written | {form: level for form, level in sorted(converted) if counts[form] == 1 and form not in written}


def _retyped(text: str) -> Iterator[str]:
    if text.removeprefix("-").isdecimal() and len(text) < 16:  # Beside a missing value, pandas keeps it as a float.
        yield from (str(int(text)), f"{int(text)}.0")
    elif _DATE.match(text):
        with suppress(ValueError):
            yield from _timestamps(datetime.fromisoformat(text))


def _timestamps(moment: datetime) -> Iterator[str]:
    """As databases write them, with 0, 3, 6 or 7 decimals, and in UTC if there is a zone."""
    zones = ["", "+00", "+00:00"] if moment.tzinfo else [""]
    plain = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    day, time = plain.isoformat(timespec="seconds").split("T")
    digits = f"{plain.microsecond:06}".rstrip("0")
    fractions = [f".{digits}".rstrip("."), *(f".{digits:0<{width}}" for width in (3, 6, 7) if width >= len(digits))]
    yield from (f"{day} {time}{fraction}{zone}" for fraction in fractions for zone in zones)
    yield from (moment.isoformat(), str(moment))
    if time == "00:00:00" and not digits and not moment.tzinfo:
        yield day


def look_alikes(text: str, fold_case: bool) -> list[str]:
    """For a language that can neither normalise Unicode nor fold its case: the usual ways to type the text."""
    forms = [unicodedata.normalize(form, text) for form in ("NFC", "NFD")]
    changes = (str, str.lower, str.upper, str.title, str.capitalize, str.casefold) if fold_case else (str,)
    return [*dict.fromkeys(change(form) for form in forms for change in changes)]
