"""From a chart's numbers to places on the page.

Places are percentages, so a chart stretches to any width while its text keeps its size.
"""

from collections.abc import Sequence

import numpy as np

from logitkit.arrays import Array

from .charts.chart import Chart, Series
from .charts.scale import Scale, linear_scale, log_scale


def x_scale(chart: Chart) -> Scale:
    values = np.concatenate([series.x for series in chart.series])
    if chart.log_x and (positive := values[values > 0]).size:
        return log_scale(positive.min(), positive.max())
    return linear_scale(values, "x" in chart.shares)


def y_scale(charts: Sequence[Chart]) -> Scale:
    """One scale for all the charts, so that they can be compared."""
    parts = [
        part for chart in charts for one in chart.series for part in (one.y, one.lower, one.upper) if part is not None
    ]
    return linear_scale(np.concatenate(parts), "y" in charts[0].shares)


def across(value: float, scale: Scale) -> str:
    return f"{100 * scale.share(value):.1f}%"


def down(value: float, scale: Scale) -> str:
    return f"{100 - 100 * scale.share(value):.1f}%"


def line(series: Series, x: Scale, y: Scale) -> str:
    return _path(x.share(series.x), y.share(series.y))


def band(series: Series, x: Scale, y: Scale) -> str:
    assert series.lower is not None
    assert series.upper is not None
    known = ~np.isnan(series.lower + series.upper)
    along, edges = series.x[known], np.append(series.lower[known], series.upper[known][::-1])
    return _path(x.share(np.append(along, along[::-1])), y.share(edges))


def _path(x: Array, y: Array) -> str:
    """SVG path data in a square of side 1,000, with a gap at each NaN."""
    parts, last = [], ""
    for right, up in zip(x.tolist(), y.tolist()):
        point = "" if np.isnan(right + up) else f"{1000 * right:.0f} {1000 - 1000 * up:.0f}"
        if point and point != last:
            parts.append(("L" if last else "M") + point)
        last = point
    return "".join(parts)
