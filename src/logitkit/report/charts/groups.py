"""One coefficient across the groups of `fit_each`."""

from typing import TYPE_CHECKING

import numpy as np

from logitkit.errors import DataError, counted, suggestion
from logitkit.model import wald
from logitkit.model.by_group import SEPARATED, GroupFits

from .canvas import COLORS, FilePath, canvas, label
from .chart import Series, draw_levels, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 40


def plot_coefficient(fits: GroupFits, name: str, path: FilePath | None, ax: Axes | None, level: float) -> Axes:
    if name not in (labels := fits.column_labels):
        raise DataError(f"The models have no coefficient {name!r}. {suggestion(str(name), labels)}")
    coef = fits.estimates[:, labels.index(name)]
    if fits.why_no_errors:
        se = np.array([np.nan if SEPARATED in fits.troubles.get(at, ()) else 0.0 for at in range(len(fits))])
    else:
        se = fits.standard_errors[:, labels.index(name)]
    shown = np.flatnonzero(np.isfinite(coef + se))
    if is_crowded := shown.size > _MOST_NAMED:
        shown = shown[np.argsort(coef[shown])]
    places, limits = np.arange(shown.size), wald.interval(coef[shown], se[shown], level)
    with canvas(path, ax, 0 if is_crowded else shown.size) as ax:
        ax.axvline(0, color="0.5", linewidth=1)
        if is_crowded:
            ax.hlines(places + 1, limits["lower"], limits["upper"], COLORS[5], linewidth=0.5, rasterized=True)
            ax.plot(coef[shown], places + 1, ".", color=COLORS[0], markersize=3, rasterized=True)
            ax.set_ylabel(f"rank among {counted(shown.size, 'group')}")
        else:
            keys = [", ".join(map(str, fits.levels[at])) for at in shown]
            draw_levels(ax, keys, [Series("", places, coef[shown], COLORS[0], "dots", *limits.values())])
            ax.set_ylabel(label(shortened(fits.by_name)))
        intervals = "" if fits.why_no_errors else f", with {100 * level:g}% interval"
        note = f"\nThe data gives no estimate in {counted(n_left := len(fits) - shown.size, 'other group')}."
        ax.set_xlabel(f"coefficient of {label(shortened(name))}{intervals}{note * bool(n_left)}")
    return ax
