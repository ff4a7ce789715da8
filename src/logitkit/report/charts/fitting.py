"""How a fit went: its loss by iteration, its coefficient path and its validation curve."""

from __future__ import annotations  # For inspect.signature, since some types are imported only for mypy.

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from logitkit.arrays import Array
from logitkit.model.fitted import Fitted
from logitkit.model.records import SOLVER_NAMES, Trace, Validation

from .canvas import COLORS, FilePath, canvas
from .chart import Chart, Series, draw, guide, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ALPHA = "strength of the penalty (alpha)"
_UNNAMED_COLOR = "#C5CBD2"


def loss_chart(runs: Sequence[tuple[object, Fitted]], most_points: int | None = None) -> Chart:
    """Each run is a name and a model."""
    series, models = [], [model for _, model in runs]
    for (name, model), color in zip(runs, cycle(COLORS)):
        losses = model.run.losses
        kept = np.arange(losses.size)
        if most_points and kept.size > most_points:  # Each stretch keeps its extremes, so that a swing is seen.
            stretches = np.array_split(kept, most_points // 2)
            kept = np.unique(
                [0, *(own[pick(losses[own])] for own in stretches for pick in (np.argmin, np.argmax)), kept[-1]]
            )
        series.append(Series(str(name), kept + 1, losses[kept], color, "dots" if losses.size <= 30 else "line"))
    lengths = [model.run.losses.size for model in models] or [1]
    minima = {f"minimum, {least:.6g}": least for model in models if (least := model.run.least_loss)}
    series += [guide(name, [1, max(lengths)], [least, least]) for name, least in minima.items()]
    x_label = "epoch" if all(model.run.solver == "sgd" for model in models) else "iteration"
    y_label = "mean log loss" + " plus penalty" * any(model.penalty for model in models)
    is_separated = not minima and any(model.findings.separated for model in models)
    note = "The rows are separated, so the loss has no minimum." * is_separated
    return Chart("Loss while fitting", x_label, y_label, series, "", note=note, log_x=max(lengths) > 30 * min(lengths))


def path_chart(trace: Trace, chosen: float | None = None) -> Chart:
    order = np.argsort(-trace.alphas)
    series = [Series("", trace.alphas[order], curve[order], _UNNAMED_COLOR) for curve in trace.curves.values()]
    for index, (name, color) in enumerate(zip(trace.curves, COLORS)):
        series[index] = series[index]._replace(name=shortened(name, 30), color=color)
    if chosen is not None:
        series.insert(len(COLORS), _at_alpha("chosen", chosen, np.append(0, list(trace.curves.values()))))
    note = f"Only the {len(trace.curves)} largest are drawn." * (len(trace.curves) < max(trace.n_nonzero))
    return Chart("Coefficient path", _ALPHA, "standardised coefficient", series, "", note=note, log_x=True)


def validation_chart(validation: Validation) -> Chart:
    alphas, lower, upper = validation.trace.alphas, validation.losses - validation.se, validation.losses + validation.se
    series = [Series("mean, with one standard error", alphas, validation.losses, lower=lower, upper=upper)]
    for rule, name, position in ("min", "least loss", validation.best), ("1se", "1-SE rule", validation.simplest):
        line = _at_alpha("chosen" if rule == validation.rule else name, alphas[position], np.append(lower, upper))
        series.append(line if rule == validation.rule else line._replace(color=COLORS[1]))
    return Chart("Validation curve", _ALPHA, f"log loss over {validation.n_folds} folds", series, "", log_x=True)


def _at_alpha(name: str, alpha: float, heights: Array) -> Series:
    return guide(f"{name}, {alpha:.3g}", [alpha] * 2, [heights.min(), heights.max()])


def plot_loss(
    models: Mapping[object, Fitted] | Sequence[Fitted], path: FilePath | None = None, ax: Axes | None = None
) -> Axes:
    """Overlay the loss by iteration of `{label: model}` on a log scale, and mark the minimum. `path` saves it."""
    from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

    chart = loss_chart(named_runs(models))
    with canvas(path, ax) as ax:
        draw(chart, None, ax).set_yscale("log")
        for line in ax.lines:  # Shorter runs lie on top, or a longer run of the same path would hide them.
            line.set_zorder(1 if line.get_linestyle() == "--" else 2 + 1 / np.size(line.get_xdata()))
        if not chart.log_x:
            ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
        low, high = ax.get_ylim()
        if high < 1000 * low:  # Powers of ten alone would leave the axis bare.
            ax.yaxis.set_major_locator(
                MaxNLocator("auto", steps=[1, 2, 5, 10]) if high < 5 * low else LogLocator(subs=(1, 2, 5))
            )
            ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.8g}"))
            ax.yaxis.set_minor_locator(NullLocator())
    return ax


def named_runs(models: Mapping[object, Fitted] | Sequence[Fitted]) -> list[tuple[object, Fitted]]:
    return list(models.items()) if isinstance(models, Mapping) else [(_describe(own), own) for own in models]


def _describe(model: Fitted) -> str:
    run = model.run
    return SOLVER_NAMES[run.solver] + ("" if run.learning_rate is None else f", rate {run.learning_rate:g}")


def plot_by_alpha(chart: Chart, trace: Trace, path: FilePath | None, ax: Axes | None) -> Axes:
    """The penalty weakens to the right, and the top counts the coefficients that it lets through."""
    with canvas(path, ax) as ax:
        draw(chart, None, ax).set_xscale("log", nonpositive="mask")
        ax.invert_xaxis()
        marked = np.unique(np.linspace(0, trace.alphas.size - 1, 6).astype(int))
        marked = marked[trace.alphas[marked] > 0]
        top = ax.secondary_xaxis("top")
        top.set_xticks(trace.alphas[marked], [f"{trace.n_nonzero[at]:,}" for at in marked], fontsize="small")
        top.minorticks_off()
        top.set_xlabel("coefficients that are not zero", fontsize="small")
    return ax
