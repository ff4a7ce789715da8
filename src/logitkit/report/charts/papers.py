"""Figures for papers: a forest plot of several results, and an odds-ratio curve."""

from __future__ import annotations  # For inspect.signature, since some types are imported only for mypy.

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.errors import DataError
from logitkit.export.sections import Entry
from logitkit.export.side_by_side import gathered, lines_of

from .canvas import COLORS, FilePath, canvas
from .chart import Chart, Series, draw, shortened
from .odds import draw_forest
from .scale import ratio_scale

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MOST_LINES = 300


def plot_forest(
    results: Any,
    path: FilePath | None = None,
    ax: Axes | None = None,
    *,
    level: float = 0.95,
    per: Mapping[str, float] | None = None,
    labels: Mapping[str, str] | None = None,
) -> Axes:
    """Draw the odds ratios of `table`, from the same arguments. With `path`, save the picture."""
    found = gathered(results, level, per)
    lines = [own for own in lines_of(found, labels) if any(map(_is_drawn, own.entries))]
    if not 0 < len(lines) <= _MOST_LINES:
        raise DataError(f"A forest plot shows 1 to {_MOST_LINES} odds ratios, and these results have {len(lines):,}.")
    notes = [max(entry.note for entry in own.entries) for own in lines]
    names = [": ".join(filter(None, own[:2])) + (f" ({note})" if note else "") for own, note in zip(lines, notes)]
    logs = np.array([[entry.figures for entry in own.entries] for own in lines])
    logs[[[entry.note == "reference" for entry in own.entries] for own in lines], 0] = 0
    with np.errstate(over="ignore"):
        ratios = np.exp(np.delete(logs, 1, axis=2))
    # The limits of separated columns are vast, and may run off the scale.
    scale = ratio_scale(np.append(ratios[[note != "separated" for note in notes]], ratios[..., 0]))
    series = [
        Series(name, np.arange(len(lines)), own[:, 0], color, "dots", own[:, 1], own[:, 2])
        for name, own, color in zip(found, ratios.clip(scale.low, scale.high).swapaxes(0, 1), cycle(COLORS))
    ]
    return draw_forest(names, series, scale, f"odds ratio, with {100 * level:g}% interval", path, ax)


def _is_drawn(entry: Entry) -> bool:
    return entry.note == "reference" or not np.isnan(entry.figures).all()


def plot_curve(curve: pd.DataFrame, level: float, path: FilePath | None, ax: Axes | None) -> Axes:
    series, parts = [], curve.groupby(level=0, sort=False) if curve.index.nlevels > 1 else [("", curve)]
    for (key, own), color in zip(parts, cycle(COLORS)):
        ratios, lower, upper = own[["odds_ratio", "lower", "upper"]].to_numpy().T
        series.append(
            Series(shortened(key), np.array(own.index.get_level_values(-1)), ratios, color, "line", lower, upper)
        )
    scale = ratio_scale(curve[["odds_ratio", "lower", "upper"]].to_numpy().ravel())
    band = f", with {100 * level:g}% band" if curve.se.gt(0).any() else ""
    with canvas(path, ax) as ax:
        draw(Chart("", shortened(curve.index.names[-1]), "", series, ""), None, ax).axhline(1, color="0.5", linewidth=1)
        ax.set(
            yscale="log", ylim=(scale.low, scale.high), ylabel=f"odds ratio against {curve.attrs['reference']:g}{band}"
        )
        ax.set_yticks(list(scale.ticks), list(scale.ticks.values()))
        ax.set_yticks([], minor=True)
    return ax
