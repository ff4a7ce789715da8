"""The bins of one variable, as plain data, and the settings of `bin()` and `woe()`."""

import math
from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from msgspec import Struct

from logitkit.arrays import Array
from logitkit.data.tables.categories import MISSING_LEVEL, Categories, Level

MISSING, NEVER_SEEN = "missing", "never seen"
BIN_SETTINGS: dict[str, Any] = {"cuts": None, "special": None, "monotone": "auto", "min_size": 0.05, "max_bins": 10}
#: By the value of `monotone`, the shapes that the event rate may take.
TRENDS: dict[Any, tuple[Any, ...]] = {
    "auto": ("increasing", "decreasing", "peak", "valley"),
    True: ("increasing", "decreasing"),
    False: ("any",),
    **{own: (own,) for own in ("increasing", "decreasing", "peak", "valley")},
}
#: The most bins that a search starts from, and the most cuts that can be given.
FINE_BINS, _MOST_CUTS = 50, 1000
_LEVELS_IN_LABEL = 6


class Bins(Struct, frozen=True, omit_defaults=True, dict=True):
    """Each value has a slot: a regular bin, a special code's, the missing bin, or last that of unseen levels."""

    #: A number's bins are [cuts[i - 1], cuts[i]), and a category's are `groups` of its levels.
    cuts: list[float] = []
    groups: list[list[Level]] | None = None
    special: list[Level] = []
    #: By slot: the training rows, their events, and the weight of evidence, ln(share of non-events / share of events).
    rows: list[float] = []
    events: list[float] = []
    woe: list[float] = []
    #: About the chance that a variable without information shows as much, allowing for the search.
    p: float = 1.0

    @property
    def n_regular(self) -> int:
        return len(self.cuts) + 1 if self.groups is None else len(self.groups)

    @property
    def n_slots(self) -> int:
        return self.n_regular + len(self.special) + 2

    @cached_property
    def labels(self) -> list[str]:
        """No two are alike."""
        if self.groups is not None:
            regular = [*map(_group_label, self.groups)]
        else:
            regular = _range_labels(self.cuts) if self.cuts else [f"any{' other' * bool(self.special)} number"]
        others, taken = [*(f"special {as_text(code)}" for code in self.special), MISSING, NEVER_SEEN], set[str]()
        labels = []
        for label in others + regular:
            while label in taken:
                label = f'"{label}"'
            taken.add(label)
            labels.append(label)
        return labels[len(others) :] + labels[: len(others)]

    @property
    def information(self) -> Array:
        """Each slot's part of the information value."""
        events, others = np.array(self.events), np.subtract(self.rows, self.events)
        return np.asarray((others / others.sum() - events / events.sum()) * self.woe)

    @cached_property
    def _slot_of(self) -> dict[Level, int]:
        members: list[list[Level]] = [*(self.groups or []), *([code] for code in self.special), [MISSING_LEVEL]]
        return {level: slot for slot, own in enumerate(members) for level in own}

    def slots(self, values: Array | Categories) -> Array:
        """A number that is not finite counts as missing."""
        if isinstance(values, Categories):
            lookup = [self._slot_of.get(level, self.n_slots - 1) for level in values.levels]
            return np.array([*lookup, self.n_slots - 2], np.int32)[values.codes]
        slots = n_reached(values, self.cuts).astype(np.min_scalar_type(self.n_slots), copy=False)
        for slot, code in enumerate(in_precision_of(values, self.special), self.n_regular):
            slots[values == code] = slot
        if not (is_finite := np.isfinite(values)).all():
            slots[~is_finite] = self.n_slots - 2
        return slots


def in_precision_of(values: Array, numbers: Any) -> Array:
    """A float32 0.7 is not below 0.7."""
    with np.errstate(over="ignore"):
        return np.asarray(numbers, np.float32 if values.dtype == np.float32 else float)


def n_reached(values: Array, cuts: Any) -> Array:
    """How many of the rising cuts each value reaches. Comparing with all is several times quicker than a search."""
    cuts = in_precision_of(values, cuts)
    if cuts.size > 2 * FINE_BINS:
        return cuts.searchsorted(values, "right")
    counts, step = np.empty(values.size, np.uint8), (1 << 19) // (cuts.size + 8)
    for start in range(0, values.size, step):
        reached = np.ascontiguousarray(values[start : start + step]) >= cuts[:, None]
        reached.view(np.uint8).sum(axis=0, dtype=np.uint8, out=counts[start : start + step])
    return counts


def as_text(value: Level, digits: int = 17) -> str:
    if not isinstance(value, float):
        return str(value)
    return str(int(value)) if value.is_integer() and abs(value) < 1e15 else repr(float(f"{value:.{digits}g}"))


def _range_labels(cuts: list[float]) -> list[str]:
    spellings = ([as_text(cut, digits) for cut in cuts] for digits in (7, 14, 17))
    texts = next(own for own in spellings if len(set(own)) == len(own))
    inner = [f"{low} to <{high}" for low, high in pairwise(texts)]
    return [f"<{texts[0]}", *inner, f">={texts[-1]}"]


def _group_label(levels: list[Level]) -> str:
    shown = levels if len(levels) <= _LEVELS_IN_LABEL else levels[: _LEVELS_IN_LABEL - 2]
    return ", ".join(map(as_text, shown)) + f" and {len(levels) - len(shown):,} more" * (shown is not levels)


def checked_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """As a model file can hold them. Raises `ValueError` with the reason."""
    settings = BIN_SETTINGS | dict(given)
    cuts, special, monotone, min_size, max_bins = map(settings.get, BIN_SETTINGS)
    if not isinstance(monotone, str | bool) or monotone not in TRENDS:
        raise ValueError(f"monotone cannot be {monotone!r}. Choose from {', '.join(map(repr, TRENDS))}")
    if not (isinstance(min_size, Real) and 0 <= float(min_size) <= 0.5):
        raise ValueError(f"min_size is a share of the rows, from 0 to 0.5, and not {min_size!r}")
    if not (isinstance(max_bins, Integral) and 1 <= int(max_bins) <= FINE_BINS):
        raise ValueError(f"max_bins must be a whole number from 1 to {FINE_BINS}, and not {max_bins!r}")
    settings |= {"min_size": float(min_size), "max_bins": int(max_bins)}
    if special is not None:
        settings["special"] = list(dict.fromkeys(_values("special", special)))
    if cuts is not None:
        if any(settings[name] != BIN_SETTINGS[name] for name in ("monotone", "min_size", "max_bins")):
            raise ValueError("cuts give the bins, so leave out monotone, min_size and max_bins, which steer a search")
        if not np.iterable(cuts) or isinstance(cuts, str) or len(cuts := list(cuts)) > _MOST_CUTS:
            raise ValueError(f"cuts must be a list of up to {_MOST_CUTS:,} numbers, or of lists of a category's levels")
        is_nested = any(np.iterable(own) for own in cuts)
        settings["cuts"] = [_values("cuts", own) for own in cuts] if is_nested else _values("cuts", cuts)
    return settings


def _values(name: str, given: Any) -> list[Level]:
    listed = given if np.iterable(given) and not isinstance(given, str) else [given]
    values = [own.item() if isinstance(own, np.generic) else own for own in listed]
    for value in values:
        if not (isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))):
            raise ValueError(f"{name} takes finite numbers or levels, and not {value!r}")
    return values
