"""Odds ratios: the rows worth showing, and their forest plot."""

from collections.abc import Iterator, Mapping
from itertools import count, groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.design.encoder import ArrayEncoder
from logitkit.export.paper_table import Row, table_rows
from logitkit.model.fitted import Fitted

from .canvas import COLORS, FilePath, canvas, label
from .chart import Series, add_legend, draw_levels, shortened
from .scale import Scale, ratio_scale
from .selection import ShownClass, shown_classes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Ratio(NamedTuple):
    row: Row
    #: NaN for a reference level.
    coef: float
    se: float
    #: Whether the odds ratio is for more or less than one unit. The row then has that in place of a level.
    is_rescaled: bool = False


class Forest(NamedTuple):
    """The same rows for each class, and what is missing from them."""

    by_class: dict[ShownClass, list[Ratio]]
    note: str

    @property
    def numbers(self) -> Array:
        """By class and row: the odds ratio, and its lower and upper limits."""
        rows = [[ratio.row.numbers[:3] for ratio in ratios] for ratios in self.by_class.values()]
        return np.array(rows, float).reshape(len(rows), -1, 3)

    @property
    def scale(self) -> Scale:
        """The limits of separated columns are vast, and may run off it."""
        rows = [ratio.row for ratios in self.by_class.values() for ratio in ratios]
        return ratio_scale(
            np.array([value for row in rows for value in row.numbers[: 1 if row.note == "separated" else 3]])
        )


def forest(model: Fitted, most: int, per: Mapping[str, float] | None, spreads: Array | None = None) -> Forest:
    """With the columns' `spreads`, a number whose unit is very small gets a round one."""
    chosen, note = _choose(model, most, spreads)
    units = (_round_units(model, chosen, spreads) if spreads is not None else {}) | dict(per or {})
    return Forest({shown: list(_ratios(part, chosen, units)) for shown, part in _by_class(model)}, note)


def plot_odds_ratios(
    model: Fitted, path: FilePath | None, ax: Axes | None, per: Mapping[str, float] | None, max_rows: int
) -> Axes:
    found = forest(model, max_rows, per)
    scale, names = found.scale, [_name([ratio.row for ratio in same]) for same in zip(*found.by_class.values())]
    series = [
        Series(shown.name, np.arange(len(names)), numbers[:, 0], shown.color, "dots", numbers[:, 1], numbers[:, 2])
        for shown, numbers in zip(found.by_class, found.numbers.clip(scale.low, scale.high))
    ]
    against = "" if model.reference_class is None else f" against {shortened(model.reference_class)}"
    intervals = "" if isinstance(model.errors, str) else ", with 95% interval"
    return draw_forest(names, series, scale, f"odds ratio{label(against)}{intervals}\n{found.note}".strip(), path, ax)


def draw_forest(
    names: list[str], series: list[Series], scale: Scale, title: str, path: FilePath | None, ax: Axes | None
) -> Axes:
    with canvas(path, ax, len(names) * (1 + len(series)) // 2) as ax:
        ax.set(xscale="log", xlim=(scale.low, scale.high))
        ax.axvline(1, color="0.5", linewidth=1)
        add_legend(ax, draw_levels(ax, names, series), series)
        ax.set_xticks(list(scale.ticks), list(scale.ticks.values()))
        ax.set_xticks([], minor=True)
        ax.set_xlabel(title, wrap=True)
    return ax


def _name(same: list[Row]) -> str:
    """For one row of the plot, which holds every class."""
    name, note = ": ".join(filter(None, same[0][:2])), max(row.note for row in same)
    return f"{name} ({'some ' * any(not row.note for row in same)}{note})" if note else name


def _by_class(model: Fitted) -> list[tuple[ShownClass, Fitted]]:
    if not model.outcome.is_multinomial:
        return [(ShownClass(0, "", COLORS[0]), model)]
    views, classes = model.class_views(), model.classes
    return [(shown, views[classes[shown.number]]) for shown in shown_classes(model) if classes[shown.number] in views]


def _choose(model: Fitted, most: int, spreads: Array | None) -> tuple[Array, str]:
    """Which columns to show, as a mask."""
    slopes = np.abs(model.estimates.reshape(len(model.estimates), -1)[1:])
    chosen, notes = np.asarray(slopes.any(axis=1) | (model.penalty is None)), []
    if n_zeros := np.count_nonzero(~chosen):
        notes.append(f"{n_zeros:,} of {chosen.size:,} coefficients are exactly 0, and are left out.")
    if (count := np.count_nonzero(chosen)) > most:
        if not isinstance(model.errors, str):
            se = model.errors.se.reshape(len(model.estimates), -1)[1:]
            sizes, kind = np.nan_to_num(slopes / np.where(se > 0, se, np.nan)), "with the smallest p-values"
        elif spreads is not None:
            sizes, kind = slopes * spreads[:, None], "that move the score most"
        else:
            sizes, kind = slopes, "that are largest in their columns' own units"
        chosen[np.argsort(-np.where(chosen, sizes.max(axis=1), -1), kind="stable")[most:]] = False
        notes.append(f"Of {'the other ' * bool(n_zeros)}{count:,} coefficients, only the {most} {kind} are shown.")
    return chosen, " ".join(notes)


def _round_units(model: Fitted, chosen: Array, spreads: Array) -> dict[str, float]:
    """Per dollar, an odds ratio for income reads 1.00 however much it matters."""
    encoder, names = model.encoder, model.encoder.column_names()

    def is_plain(name: str) -> bool:
        factor = None if isinstance(encoder, ArrayEncoder) else encoder.factors.get(name)
        return isinstance(encoder, ArrayEncoder) or bool(factor and factor.expression.operation == "column")

    return {
        names[at]: 10.0 ** np.floor(np.log10(spreads[at]))
        for at in np.flatnonzero(chosen & (spreads >= 10))
        if is_plain(names[at])
    }


def _ratios(model: Fitted, chosen: Array, per: Mapping[str, float]) -> Iterator[Ratio]:
    se = np.full(model.estimates.size, np.nan) if isinstance(model.errors, str) else model.errors.se
    places, units = count(1), model.units(per)[model.intercept :]
    for _, rows in groupby(table_rows(model, 0.95, per), lambda row: row.variable):
        placed = [(row, 0 if row.note == "reference" else next(places)) for row in rows]
        is_shown = any(place and chosen[place - 1] for _, place in placed)
        for row, place in placed if is_shown else ():
            if not place:
                yield Ratio(row, np.nan, np.nan)
            elif chosen[place - 1]:
                yield Ratio(row, model.estimates[place], se[place], bool(units[place - 1] != 1))
