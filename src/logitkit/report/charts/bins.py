"""The weight of evidence of each bin."""

from functools import partial
from typing import TYPE_CHECKING

from logitkit.errors import DataError, suggestion
from logitkit.model.card import by_information
from logitkit.model.fitted import Fitted

from .canvas import COLORS, FilePath, canvas, label
from .chart import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: More would not be legible.
_MOST_LINES = 110


def plot_bins(model: Fitted, variable: str | None, path: FilePath | None, ax: Axes | None) -> Axes:
    every = by_information(model)
    if not (found := [own for own in every if variable in (None, own[0])]):
        known = [name for name, *_ in every]
        raise DataError(f"The model has no bins of {variable!r}. {suggestion(str(variable), known)}")
    lines, names, places, headings = [], list[str](), list[int](), []
    for name, value, own in found:
        shown = [line for line in own if line.rows]
        if names and len(names) + len(shown) >= _MOST_LINES:
            break
        headings.append(len(names))
        places += range(len(names) + 1, len(names) + 1 + len(shown))
        names += [f"{shortened(name, 30)}, IV {value:.3f}", *(shortened(line.bin, 40) for line in shown)]
        lines += shown
    with canvas(path, ax, len(names)) as ax:
        ax.barh(places, [line.woe for line in lines], color=[COLORS[line.woe < 0] for line in lines])
        ax.axvline(0, color="0.5", linewidth=1)
        ax.set_yticks(range(len(names)), map(label, names), fontsize="small")
        ax.tick_params(axis="y", length=0)
        for at in headings:
            ax.get_yticklabels()[at].set_fontweight("bold")
        beside = partial(ax.annotate, xycoords=ax.get_yaxis_transform(), textcoords="offset points", fontsize="small")
        for gap, title, field in (40, "rows", "share"), (100, "event rate", "event_rate"):
            for place, text in [(0, title), *zip(places, (f"{getattr(line, field):.1%}" for line in lines))]:
                beside(text, (1, place), (gap, 0), ha="right", va="center", fontweight="normal" if place else "bold")
        hidden = f"\nOnly the {len(headings)} variables of most information are shown." * (len(headings) < len(found))
        ax.set(ylim=(len(names) - 0.5, -0.5), xlabel=f"weight of evidence: above 0, the event is rarer{hidden}")
    return ax
