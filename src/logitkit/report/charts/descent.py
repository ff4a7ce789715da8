"""The paths of two coefficients over the contours of their loss."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.families.binomial import probability, row_losses
from logitkit.errors import DataError
from logitkit.model.fitted import Fitted
from logitkit.postestimation.training_rows import training_rows

from .canvas import COLORS, FilePath, canvas, label
from .fitting import named_runs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID, _MOST_ROWS = 61, 20_000


def plot_descent(
    models: Mapping[object, Fitted] | Sequence[Fitted],
    data: Any,
    y: Any = None,
    path: FilePath | None = None,
    ax: "Axes | None" = None,
    **given: Any,
) -> "Axes":
    """Draw how `{label: model}` moved two coefficients, over the contours of the loss on their training rows.

    A model from the exact solver is drawn as Newton's steps, from where the first descent began. `path` saves it.
    """
    runs = named_runs(models)
    first = runs[0][1] if runs else None
    if not first or any(
        own.names != first.names
        or len(own.names) != 2
        or own.penalty
        or own.outcome.family_name != "binomial"
        or (own.run.solver != "auto" and own.run.path is None)
        for _, own in runs
    ):
        raise DataError(
            "This draws unpenalised models of the same two coefficients, such as an intercept and one slope."
        )
    rows, *_ = (training_rows(own, data, y, dict(given)) for _, own in runs)
    rows = rows.take(np.sort(np.random.default_rng(0).permutation(rows.labels.size)[:_MOST_ROWS]))
    X = np.vstack([np.ones(rows.labels.size), rows.columns.by_column()])[not first.intercept :]
    labels, shares, offset = rows.labels, rows.weights / rows.weights.sum(), rows.row_values.get("offset", 0)

    def losses(points: Array) -> Array:
        return np.asarray(row_losses(points @ X + offset, labels) @ shares)

    def newton(point: Array) -> Array:
        steps = [point]
        while len(steps) < 30:
            p = probability(steps[-1] @ X + offset)
            step = np.linalg.lstsq((X * shares * p * (1 - p)) @ X.T, X @ (shares * (labels - p)))[0]
            if not np.abs(step @ X).max() > 1e-8:
                break
            while losses(steps[-1] + step) > losses(steps[-1]) * (1 + 1e-12):
                step /= 2
            steps.append(steps[-1] + step)
        return np.array(steps)

    start = next((own.run.path[0] for _, own in runs if own.run.path is not None), np.zeros(2))
    paths = [newton(start) if own.run.path is None else own.run.path for _, own in runs]
    points = np.vstack([*paths, newton(start)[-1:]])
    margins = 0.15 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    across, up = np.meshgrid(*np.linspace(points.min(axis=0) - margins, points.max(axis=0) + margins, _GRID).T)
    surface = np.array([losses(np.column_stack(own)) for own in zip(across, up)])
    with canvas(path, ax) as ax:
        heights = np.unique(np.quantile(surface, np.linspace(0.08, 0.98, 12) ** 2))
        ax.clabel(
            ax.contour(across, up, surface, heights, colors="0.7", linewidths=0.7), fmt="%.3g", fontsize=7, colors="0.4"
        )
        for (name, _), own, color in zip(runs, paths, cycle(COLORS)):
            ax.plot(*own.T, "o-" if len(own) <= 60 else "-", color=color, markersize=4, label=label(name).lstrip("_"))
        ax.plot(*points[-1], "*", color="black", markersize=11, label="minimum" if not first.separated else "")
        ax.set(xlabel=label(first.names[0]), ylabel=label(first.names[1]))
        ax.set_title("Mean log loss", loc="left")
        ax.legend(fontsize="small")
    return ax
