"""The coefficient path and the validation curve."""

from typing import TYPE_CHECKING

import numpy as np

from ..records import Trace, Validation
from .canvas import COLORS, FilePath, canvas, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_path(trace: Trace, path: FilePath | None, ax: "Axes | None", chosen: float | None = None) -> "Axes":
    order = np.argsort(-trace.alphas)
    with canvas(path, ax) as ax:
        lines = []
        for index, curve in enumerate(trace.curves.values()):
            color, width, layer = (COLORS[index], 1.6, 3) if index < len(COLORS) else ("0.75", 0.8, 2)
            lines += ax.plot(trace.alphas[order], curve[order], color=color, linewidth=width, zorder=layer)
        lines, names = lines[: len(COLORS)], [label(name[:40]) for name in trace.curves][: len(COLORS)]
        if chosen is not None:
            lines.append(ax.axvline(chosen, color="0.35", linestyle="--", linewidth=1))
            names.append(f"chosen, {chosen:.3g}")
        ax.set_ylabel("coefficient, per standard deviation\n(per unit of a 0/1 column)")
        _alpha_axis(ax, trace)
        ax.legend(lines, names, frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def plot_validation(validation: Validation, path: FilePath | None, ax: "Axes | None") -> "Axes":
    alphas, losses, se = validation.trace.alphas, validation.losses, validation.se
    with canvas(path, ax) as ax:
        ax.fill_between(alphas, losses - se, losses + se, color=COLORS[0], alpha=0.2, linewidth=0)
        ax.plot(alphas, losses, color=COLORS[0], label="mean, with one standard error")
        for position, name, style in ((validation.best, "least loss", "--"), (validation.simplest, "1-SE rule", ":")):
            ax.axvline(alphas[position], color="0.35", linestyle=style, label=f"{name}, {alphas[position]:.3g}")
        ax.set_ylabel(f"held-out log loss, {validation.n_folds} folds")
        _alpha_axis(ax, validation.trace)
        ax.legend(frameon=False, fontsize="small")
    return ax


def _alpha_axis(ax: "Axes", trace: Trace) -> None:
    """The penalty weakens to the right, and the top counts the coefficients that it lets through."""
    ax.set_xscale("log", nonpositive="mask")
    ax.set_xlabel("alpha")
    ax.invert_xaxis()
    marked = np.unique(np.linspace(0, trace.alphas.size - 1, 6).astype(int))
    marked = marked[trace.alphas[marked] > 0]
    top = ax.secondary_xaxis("top")
    top.set_xticks(trace.alphas[marked], [f"{trace.n_nonzero[position]:,}" for position in marked], fontsize="small")
    top.minorticks_off()
    top.set_xlabel("coefficients that are not zero", fontsize="small")
