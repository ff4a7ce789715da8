"""The target: which value is the event, and each row's share of events."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from logitkit.arrays import Array, on_host
from logitkit.data.tables.categories import Categories, Level, as_level_of, folded, in_order, tidy
from logitkit.engine.families import FamilyName, family_of
from logitkit.engine.families.base import Family
from logitkit.errors import DataError, listing

from .event import MAX_CLASSES, check_classes, default_event, named_value
from .expression import Expression

_UNKNOWN = {"na", "n/a", "#n/a", "nan", "null", "<na>", "?", ".", "-"}
_LISTED_VALUES = 100


class Outcome(Struct, frozen=True, omit_defaults=True):
    name: str
    #: `None` for trials, and for several classes.
    event: Level | None
    #: The target's values, and the summed weight of each. Past a hundred, only the event and the commonest.
    values: list[Level]
    counts: list[float]
    #: How a table gives the target.
    expression: Expression | None = None
    complete: bool = True
    #: With several classes there is no event, and the values are in order: the reference, or the lowest grade, first.
    family_name: FamilyName = "binomial"
    #: Whether the source declares an order of the values, or they are numbers.
    is_ordered: bool = False
    #: How a table gives the trials, where the formula has successes and failures.
    trials: Expression | None = None
    #: As `Variable.codes`.
    codes: dict[str, Level] = {}
    #: The observations and events, where weights that are no counts make `counts` differ from those.
    tally: tuple[float, float] | None = None

    @property
    def family(self) -> Family:
        return family_of(self.family_name, len(self.values) if self.has_classes else 2)

    @property
    def has_classes(self) -> bool:
        return family_of(self.family_name).has_classes

    @property
    def is_multinomial(self) -> bool:
        """Whether each class has coefficients of its own."""
        return self.family_name == "multinomial"

    def labels_of(self, target: Categories) -> Array:
        """Each row's class number, or 1 for the event. A weightless row of another value gets 0."""
        if self.has_classes:
            return np.maximum(target.recoded(target.levels, self.values).codes, 0)
        return (target.codes == (target.levels.index(self.event) if self.event in target.levels else -2)).view(np.uint8)

    @property
    def event_count(self) -> float:
        return self.counts[1 if self.event is None else self.values.index(self.event)]

    @property
    def other(self) -> Level:
        """What to call a row without the event."""
        others = [value for value in self.values if value != self.event]
        return others[0] if len(others) == 1 else f"not {self.event}"


def target_categories(values: Any) -> Categories:
    """A target that is given apart from any table."""
    is_series = "pandas" in sys.modules and isinstance(values, sys.modules["pandas"].Series)
    if np.ma.isMaskedArray(values):
        categories = target_categories(values.data)
        return categories._replace(codes=np.where(np.ma.getmaskarray(values).ravel(), -1, categories.codes))
    if not (is_series and not isinstance(values.dtype, np.dtype)):
        values = np.asarray(on_host(values))
        values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
        if values.ndim != 1:
            raise DataError(f"The target has shape {values.shape}. Give one value for each row.")
        if values.size and values.dtype.kind in "biufU":
            differs = values != values[0]
            other = values[differs.argmax()]
            if np.count_nonzero(values == other) == np.count_nonzero(differs):  # Two values need no sorting.
                levels = [values[0].item(), other.item()]
                return Categories(differs.view(np.int8), levels).renamed([tidy(level) for level in levels])
            if values.dtype.kind in "iu" and values.size < 5000:  # Sorting takes less time than calling Arrow.
                distinct = np.unique(values)
                return Categories(distinct.searchsorted(values), distinct.tolist())
    from logitkit.data.tables.table import to_arrow

    return Categories.of_arrow(to_arrow(values, "y"))


def merge_spellings(target: Categories) -> Categories:
    """`Yes`, `yes` and `YES` are one value, under the first spelling. A third like `NA` is missing."""
    if not all(isinstance(level, str) for level in target.levels):
        return target
    spelling = {folded(level): level for level in sorted(target.levels, reverse=True)}
    if len(spelling.keys() - _UNKNOWN) >= 2:
        spelling = {key: level for key, level in spelling.items() if key not in _UNKNOWN}
    return target.renamed([spelling.get(folded(level)) for level in target.levels])


class TargetOptions(NamedTuple):
    """What the user, or the data's source, said about the target's values and their weights."""

    event: Any = None
    multinomial: bool | None = None
    ordinal: bool = False
    weight_type: str | None = None
    reference: Any = None
    #: The declared order of the values, and the number behind each that is a value label.
    order: Sequence[Any] = ()
    codes: Mapping[Any, Any] = {}
    #: All the classes, where the rows are one batch among many and need not show each.
    batch_classes: list[Any] | None = None

    def with_reference(self, target_name: str, reference: Any) -> tuple[TargetOptions, Any]:
        """Take the target's entry out of `{column: level}`."""
        if not isinstance(reference, Mapping):
            return self, reference
        others = {name: level for name, level in reference.items() if name != target_name}
        return self._replace(reference=reference.get(target_name)), others


def choose_outcome(
    counts: dict[Any, float], choice: TargetOptions, name: str, row_weight: float, is_weighted: bool
) -> Outcome:
    if any(isinstance(level, float) and np.isinf(level) for level in counts):
        raise DataError(f"The target {name!r} holds infinity. Correct or remove those rows.")
    if len(counts) < 2:
        raise DataError(
            f"The target {name!r} has only one class{' among the rows with positive weight' * is_weighted}: "
            f"{listing(counts)}. A fit needs rows with the event and rows without."
        )
    if choice.ordinal:
        return _graded_outcome(counts, choice, name)
    is_share = all(isinstance(level, int | float) and 0 <= level <= 1 for level in counts)
    if is_weighted and is_share and any(level % 1 for level in counts) and choice.event is choice.multinomial is None:
        raise DataError(
            f"The target {name!r} holds proportions. Give the number of successes as the target, and the number of "
            "tries as trials= (--trials) in place of weights."
        )
    if choice.multinomial or (choice.multinomial is None and choice.event is None and len(counts) > 2):
        check_classes({level: count / row_weight for level, count in counts.items()}, name, bool(choice.multinomial))
        ordered = in_order(counts, [as_level_of(level, next(iter(counts))) for level in choice.order])
        first = (
            (ordered[0] if choice.order else min(counts))
            if choice.reference is None
            else named_value(counts, choice.reference, name, choice.codes)
        )
        classes = sorted(ordered, key=lambda level: level != first)
        is_ordered = bool(choice.order) or not isinstance(first, str)
        return Outcome(
            name, None, classes, [*map(counts.__getitem__, classes)], family_name="multinomial", is_ordered=is_ordered
        )
    if choice.reference is not None:
        raise DataError(f"The target {name!r} is modelled as two classes, so name its event and not its reference.")
    chosen = (
        default_event(counts, name, choice.codes)
        if choice.event is None
        else named_value(counts, choice.event, name, choice.codes)
    )
    listed = sorted(sorted(counts, key=lambda level: (level != chosen, -counts[level]))[:_LISTED_VALUES])
    return Outcome(name, chosen, listed, [counts[level] for level in listed], complete=len(listed) == len(counts))


def _graded_outcome(counts: dict[Any, float], choice: TargetOptions, name: str) -> Outcome:
    if len(counts) > MAX_CLASSES:
        raise DataError(
            f"The target {name!r} has {len(counts):,} values, past the limit of {MAX_CLASSES:,}. Cut it into bands."
        )
    order = [as_level_of(level, next(iter(counts))) for level in choice.order]
    if choice.reference is not None:
        raise DataError(f"The grades of {name!r} have an order, and no reference. Leave it out of reference.")
    if not order and isinstance(next(iter(counts)), str):
        raise DataError(
            f"The target {name!r} is text, and declares no order. Give the grades from lowest to highest, as in "
            f"C({name}, levels=['low', 'high']) ~ x, or as an ordered categorical. Its values are {listing(counts)}."
        )
    if order and (lacking := counts.keys() - order):
        raise DataError(
            f"The order of {name!r} does not list {listing(sorted(lacking))}. Add them, or leave their rows out."
        )
    grades = in_order(counts, order)
    return Outcome(name, None, grades, [*map(counts.__getitem__, grades)], family_name="ordinal", is_ordered=True)


def counted_outcome(counts: dict[Any, float], name: str) -> Outcome:
    events, others = counts["success"], counts["failure"]
    if not events or not others:
        raise DataError(f"The target {name!r} has only one class: {'every' if events else 'no'} trial is a success.")
    return Outcome(name, None, ["failure", "success"], [others, events])


def grouped_constants(
    values: dict[str, Array], total: Callable[[Array], Any] = lambda own: float(own.sum())
) -> tuple[Any, Any]:
    """For rows of several trials: the `total` of the saturated model's loss, and of the log binomial coefficients."""
    if "trials" not in values:
        return 0.0, 0.0
    from scipy.special import gammaln, xlogy

    successes, trials, weights = values["successes"], values["trials"], values.get("weights", 1)
    failures, size = np.maximum(trials - successes, 0), np.maximum(trials, 1)
    saturated = -xlogy(successes, successes / size) - xlogy(failures, failures / size)
    choices = gammaln(trials + 1) - gammaln(successes + 1) - gammaln(failures + 1)
    return total(saturated * weights), total(choices * weights)
