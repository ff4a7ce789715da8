"""Which of the target's values is the event, or whether each is a class of its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from logitkit.data.tables.categories import Level, as_level_of, folded
from logitkit.errors import DataError, counted, listing, suggestion

#: Pairs whose first word is the event. Any other pair must name it, since a guess could flip every sign.
_YES_AND_NO = (
    *(("yes", "no"), ("y", "n"), ("true", "false"), ("t", "f"), ("1", "0"), ("1", "-1"), ("+1", "-1")),
    *(("是", "否"), ("ja", "nein"), ("oui", "non"), ("sí", "no"), ("si", "no"), ("sim", "não"), ("да", "нет")),
)
MAX_CLASSES = 1000
#: A third value with so many rows is no slip of the keyboard, however small its share.
_SURELY_A_CLASS = 100
_NAME_IT = "name the event with event= (--event), so that all others count as 0"
_INSIST = "if each is a class, pass multinomial=True (--multinomial)"


def same_value(given: Any, value: Level | None) -> bool:
    given = as_level_of(given.item() if isinstance(given, np.generic) else given, value)
    return bool(folded(str(given)) == folded(value) if isinstance(value, str) else given == value)


def named_value(counts: dict[Any, float], wanted: Any, name: str, codes: Mapping[Any, Any]) -> Level:
    """A value label may also be named by its code."""
    exact = [level for level in counts if type(level) is type(wanted) and level == wanted]
    matches: list[Level] = exact or [level for level in counts if same_value(wanted, level)]
    matches = matches or [level for level in counts if level in codes and same_value(wanted, codes[level])]
    if not matches:
        advice = suggestion(str(wanted), [str(level) for level in sorted(counts)])
        raise DataError(f"The target {name!r} never has the value {wanted!r}. {advice}")
    return matches[0]


def default_event(counts: dict[Any, float], name: str, codes: Mapping[Any, Any]) -> Level:
    levels: list[Level] = sorted(counts)
    if len(levels) > 2:
        raise _too_many(counts, name, f"For two classes, {_NAME_IT}")
    if not isinstance(levels[0], str):
        return levels[1]
    if set(map(codes.get, levels)) == {0, 1}:
        return max(levels, key=codes.__getitem__)
    words = [folded(str(level)) for level in levels]
    for yes, no in _YES_AND_NO:
        if set(words) == {yes, no}:
            return levels[words.index(yes)]
    raise DataError(
        f"The target {name!r} has the values {listing(levels)}, and either could be the event. Name the one to "
        f"model, for example event={levels[0]!r} (--event)."
    )


def check_classes(counts: dict[Any, float], name: str, insisted: bool) -> None:
    """Refuse a target whose many values are more likely dirt, a measurement or an ID than classes."""
    sizes, is_text = sorted(counts.values()), isinstance(next(iter(counts)), str)
    mean, ways_out = sum(sizes) / len(sizes), f"If it counts successes, give trials; to cut it, write '{name} > 0 ~ .'"
    if len(sizes) > MAX_CLASSES:
        raise _too_many(counts, name, f"A model has at most {MAX_CLASSES:,} classes. {ways_out}; or {_NAME_IT}")
    if insisted:
        return
    if sum(sizes[-2:]) > 0.95 * sum(sizes) and sizes[-3] < _SURELY_A_CLASS:
        advice = f"The rare ones are probably mistakes: correct or remove those rows; or {_NAME_IT}; or, {_INSIST}"
        raise _too_many(counts, name, advice)
    if is_text and len(sizes) > 20 and mean < 2:
        raise _too_many(counts, name, f"It looks like an ID or free text. Choose another target; or, {_INSIST}")
    is_thin = len(sizes) > 20 and (mean < 5 or sizes[0] < mean / 5)
    if not is_text and (len(sizes) > 100 or is_thin or any(value % 1 for value in counts)):
        advice = f"It looks like a measurement, which is probably a mistake. {ways_out}; or {_NAME_IT}; or, {_INSIST}"
        raise _too_many(counts, name, advice)


def _too_many(counts: dict[Any, float], name: str, advice: str) -> DataError:
    commonest = sorted(sorted(counts), key=lambda level: -counts[level])
    described = ", ".join(f"{level!r} ({counted(counts[level], 'row')})" for level in commonest[:5])
    return DataError(
        f"The target {name!r} has {len(counts):,} values, not two: {described}{', ...' * (len(counts) > 5)}. {advice}."
    )
