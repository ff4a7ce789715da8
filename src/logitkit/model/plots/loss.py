"""Loss curves."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..fitted import Fitted
from ..records import SOLVER_NAMES
from .canvas import COLORS, FilePath, canvas, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_loss(
    models: Mapping[object, Fitted] | Sequence[Fitted], path: FilePath | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Overlay the loss by iteration of `{label: model}` on a log scale, and mark the minimum. `path` saves it."""
    from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

    runs = list(models.items()) if isinstance(models, Mapping) else [(_describe(model), model) for model in models]
    with canvas(path, ax) as ax:
        lines, names = [], [label(name) for name, _ in runs]
        for index, (_, model) in enumerate(runs):
            losses = model.run.losses
            style = {"marker": "o" if losses.size <= 30 else "", "markersize": 4, "color": COLORS[index % len(COLORS)]}
            # Shorter runs lie on top, or a longer run of the same path would hide them.
            lines += ax.plot(np.arange(1, losses.size + 1), losses, zorder=2 + 1 / losses.size, **style)  # type: ignore[arg-type]
        minima = {f"{least:.6g}": least for _, model in runs if (least := model.run.least_loss)}
        for text, least in minima.items():
            lines.append(ax.axhline(least, color="0.35", linestyle="--", linewidth=1, zorder=1))
            names.append(f"minimum, {text}")
        lengths = [model.run.losses.size for _, model in runs] or [1]
        ax.set(yscale="log", ylabel="mean log loss" + " plus penalty" * any(model.penalty for _, model in runs))
        ax.set_xlabel("epoch" if all(model.run.solver == "sgd" for _, model in runs) else "iteration")
        if max(lengths) > 30 * min(lengths):
            ax.set_xscale("log")
        else:
            ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
        low, high = ax.get_ylim()
        if high < 1000 * low:  # Powers of ten alone would leave the axis bare.
            ax.yaxis.set_major_locator(
                MaxNLocator("auto", steps=[1, 2, 5, 10]) if high < 5 * low else LogLocator(subs=(1, 2, 5))
            )
            ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.8g}"))
            ax.yaxis.set_minor_locator(NullLocator())
        if not minima and any(model.findings.separated for _, model in runs):
            ax.set_title("The rows are separated, so the loss has no minimum", loc="left", fontsize="medium")
        ax.legend(lines, names, frameon=False, fontsize="small")
    return ax


def _describe(model: Fitted) -> str:
    run = model.run
    return SOLVER_NAMES[run.solver] + ("" if run.learning_rate is None else f", rate {run.learning_rate:g}")
