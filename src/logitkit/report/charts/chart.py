"""Pictures as plain data, so that the report and Matplotlib show the same thing."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.text import printable

from .canvas import COLORS, FilePath, canvas, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GUIDE_COLOR = "#7A828C"


class Series(NamedTuple):
    """`lower` and `upper` bound `y`: a band around a line, or a bar through each of the dots."""

    name: str
    x: Array
    y: Array
    color: str = COLORS[0]
    style: Literal["line", "dots", "dashed"] = "line"
    lower: Array | None = None
    upper: Array | None = None


class Chart(NamedTuple):
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    #: The axes that hold shares, which start at zero and are written as percentages.
    shares: Literal["", "y", "xy"] = "xy"
    #: If given, `x` counts through these. They run down the page, and `y` runs across it.
    levels: list[str] | None = None
    note: str = ""
    log_x: bool = False


def guide(name: str, x: list[float], y: list[float]) -> Series:
    return Series(name, np.array(x), np.array(y), _GUIDE_COLOR, "dashed")


def shortened(text: object, length: int = 60) -> str:
    """A user's text, cut in the middle, since long names tend to differ at their ends."""
    whole = printable(text)
    return whole if len(whole) <= length else f"{whole[: length // 2]}…{whole[1 - length // 2 :]}"


def draw(chart: Chart, path: FilePath | None, ax: Axes | None) -> Axes:
    from matplotlib.ticker import PercentFormatter

    with canvas(path, ax, len(chart.levels or ()) * len(chart.series)) as ax:
        if chart.levels is None:
            handles = [_draw_curve(ax, series) for series in chart.series]
            ax.set(xlabel=label(chart.x_label), ylabel=label(chart.y_label), xscale="log" if chart.log_x else "linear")
            for name in chart.shares:
                getattr(ax, f"{name}axis").set_major_formatter(PercentFormatter(1))
                ax.set(**{f"{name}lim": (0, None)})
        else:
            handles = draw_levels(ax, chart.levels, chart.series)
            ax.set(xlabel=label(chart.y_label), xlim=(0, None))
            ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.set_title(label(chart.title), loc="left")
        if chart.note:
            ax.set_xlabel(f"{ax.get_xlabel()}\n{label(chart.note)}", wrap=True)
        add_legend(ax, handles, chart.series)
    return ax


def draw_levels(ax: Axes, levels: list[str], all_series: list[Series]) -> list[Any]:
    handles = []
    for index, series in enumerate(all_series):
        down = series.x + 0.7 * ((index + 0.5) / len(all_series) - 0.5)
        handles += ax.plot(series.y, down, "o", color=series.color, markersize=5)
        if series.lower is not None and series.upper is not None:
            ax.hlines(down, series.lower, series.upper, series.color)
    ax.set_yticks(np.arange(len(levels)), [label(shortened(level, 40)) for level in levels])
    ax.set_ylim(max(len(levels), 1) - 0.5, -0.5)
    return handles


def add_legend(ax: Axes, handles: list[Any], all_series: list[Series]) -> None:
    if named := [(handle, label(series.name)) for handle, series in zip(handles, all_series) if series.name]:
        ax.legend(*zip(*named), frameon=False, fontsize="small")


def _draw_curve(ax: Axes, series: Series) -> Any:
    style = {"line": "-", "dots": "o-", "dashed": "--"}[series.style]
    (line,) = ax.plot(series.x, series.y, style, color=series.color, markersize=4)
    if series.lower is not None and series.upper is not None:
        if series.style == "dots":
            ax.vlines(series.x, series.lower, series.upper, series.color, linewidth=1)
        else:
            ax.fill_between(series.x, series.lower, series.upper, color=series.color, alpha=0.15, linewidth=0)
    return line
