"""The target: which value is the event, and each row's share of events."""

import sys
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from ..arrays import Array
from ..errors import DataError, counted, listing, suggestion
from ..tables.categories import Categories, Level, as_level_of, tidy
from .expression import Expression

#: Pairs whose first word is the event. Any other pair must name it, since a guess could flip every sign.
_YES_AND_NO = (
    *(("yes", "no"), ("y", "n"), ("true", "false"), ("t", "f"), ("1", "0"), ("1", "-1"), ("+1", "-1")),
    *(("是", "否"), ("ja", "nein"), ("oui", "non"), ("sí", "no"), ("si", "no"), ("sim", "não"), ("да", "нет")),
)
_UNKNOWN = {"na", "n/a", "#n/a", "nan", "null", "<na>", "?", ".", "-"}
_LISTED_VALUES = 100


class Outcome(Struct, frozen=True, omit_defaults=True):
    name: str
    #: `None` where the target counts successes out of trials.
    event: Level | None
    #: The target's values, and the summed weight of each. Past a hundred, only the event and the commonest.
    values: list[Level]
    counts: list[float]
    #: How a table gives the target.
    expression: Expression | None = None
    complete: bool = True

    @property
    def other(self) -> Level:
        """What to call a row without the event."""
        others = [value for value in self.values if value != self.event]
        return others[0] if len(others) == 1 else f"not {self.event}"


class Response(NamedTuple):
    """The rows as the engine takes them: `labels` are shares of events, and `weights` include the trials."""

    outcome: Outcome
    labels: Array
    weights: Array | None
    total_weight: float
    event_weight: float


def target_categories(values: Any) -> Categories:
    """A target that is given apart from any table."""
    is_series = "pandas" in sys.modules and isinstance(values, sys.modules["pandas"].Series)
    if not (is_series and not isinstance(values.dtype, np.dtype)):
        values = np.asarray(values)
        values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
        if values.ndim != 1:
            raise DataError(f"The target has shape {values.shape}. Give one value for each row.")
        if values.size and values.dtype.kind in "biufU":
            differs = values != values[0]
            other = values[differs.argmax()]
            if np.count_nonzero(values == other) == np.count_nonzero(differs):  # Two values need no sorting.
                levels = [values[0].item(), other.item()]
                return Categories(differs.view(np.int8), levels).renamed([tidy(level) for level in levels])
    from ..tables.table import to_arrow

    return Categories.of_arrow(to_arrow(values, "y"))


def merge_spellings(target: Categories) -> Categories:
    """`Yes`, `yes` and `YES` are one value, under the first spelling. A third like `NA` is missing."""
    if not all(isinstance(level, str) for level in target.levels):
        return target
    spelling = {level.casefold(): level for level in sorted(target.levels, reverse=True)}
    if len(spelling.keys() - _UNKNOWN) >= 2:
        spelling = {folded: level for folded, level in spelling.items() if folded not in _UNKNOWN}
    return target.renamed([spelling.get(level.casefold()) for level in target.levels])


def same_value(given: Any, value: Level | None) -> bool:
    given = as_level_of(given.item() if isinstance(given, np.generic) else given, value)
    return bool(str(given).casefold() == value.casefold() if isinstance(value, str) else given == value)


def binary_response(target: Categories, weights: Array | None, event: Any, name: str) -> Response:
    if len(target.levels) == 2 and weights is None:
        second = np.count_nonzero(target.codes)
        totals = [float(target.codes.size - second), float(second)]
    else:
        totals = target.totals(weights).astype(float).tolist()
    counts = {level: total for level, total in zip(target.levels, totals) if total > 0}
    if any(isinstance(level, float) and np.isinf(level) for level in counts):
        raise DataError(f"The target {name!r} holds infinity. Correct or remove those rows.")
    if len(counts) < 2:
        among = "" if weights is None else " among the rows with positive weight"
        raise DataError(
            f"The target {name!r} has only one class{among}: {listing(counts)}. A fit needs rows with the event "
            "and rows without."
        )
    chosen = _default_event(counts, name) if event is None else _named_event(counts, event, name)
    listed = sorted(sorted(counts, key=lambda level: (level != chosen, -counts[level]))[:_LISTED_VALUES])
    outcome = Outcome(name, chosen, listed, [counts[level] for level in listed], complete=len(listed) == len(counts))
    labels = (target.codes == target.levels.index(chosen)).view(np.uint8)
    return Response(outcome, labels, weights, sum(totals), counts[chosen])


def batch_response(target: Categories, weights: Array | None, event: Level) -> Response:
    labels = np.array([level == event for level in target.levels], np.uint8)[target.codes]
    counts = np.bincount(labels, weights, minlength=2).astype(float).tolist()
    return Response(Outcome("y", event, [f"not {event}", event], counts), labels, weights, sum(counts), counts[1])


def counted_response(successes: Array, trials: Array, weights: Array | None, name: str) -> Response:
    weights = trials if weights is None else weights * trials
    labels = successes / np.maximum(trials, 1)
    events, others = float(weights @ labels), float(weights @ (1 - labels))
    if not events or not others:
        raise DataError(f"The target {name!r} has only one class: {'every' if events else 'no'} trial is a success.")
    return Response(
        Outcome(name, None, ["failure", "success"], [others, events]), labels, weights, events + others, events
    )


def _named_event(counts: dict[Any, float], event: Any, name: str) -> Level:
    exact = [level for level in counts if type(level) is type(event) and level == event]
    matches: list[Level] = exact or [level for level in counts if same_value(event, level)]
    if not matches:
        advice = suggestion(str(event), [str(level) for level in sorted(counts)])
        raise DataError(f"The target {name!r} never has the value {event!r}. {advice}")
    return matches[0]


def _default_event(counts: dict[Any, float], name: str) -> Level:
    levels: list[Level] = sorted(counts)
    if len(levels) > 2:
        commonest = sorted(levels, key=lambda level: -counts[level])
        described = ", ".join(f"{level!r} ({counted(counts[level], 'row')})" for level in commonest[:5])
        if counts[commonest[0]] + counts[commonest[1]] > 0.95 * sum(counts.values()):
            advice = "The rare ones are probably mistakes: correct or remove those rows, or name the event"
        elif not isinstance(levels[0], str):
            advice = f"If it counts successes, give trials; to cut it, write '{name} > 0 ~ .'; or name the event"
        else:
            advice = "Name the one to model"
        raise DataError(
            f"The target {name!r} has {len(levels):,} values, not two: {described}{', ...' * (len(levels) > 5)}. "
            f"{advice} with event= (--event), so that all others count as 0."
        )
    if not isinstance(levels[0], str):
        return levels[1]
    folded = [str(level).casefold() for level in levels]
    for yes, no in _YES_AND_NO:
        if set(folded) == {yes, no}:
            return levels[folded.index(yes)]
    raise DataError(
        f"The target {name!r} has the values {listing(levels)}, and either could be the event. Name the one to "
        f"model, for example event={levels[0]!r} (--event)."
    )
