"""The paths of two coefficients over the contours of their loss."""

from __future__ import annotations  # For inspect.signature, since some types are imported only for mypy.

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.families.binomial import probability, row_losses
from logitkit.errors import DataError
from logitkit.model.fitted import Fitted
from logitkit.postestimation.evaluation_data import EvaluationData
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
    ax: Axes | None = None,
    **given: Any,
) -> Axes:
    """Draw how `{label: model}` moved two coefficients, over the contours of the loss on their training rows.

    A model from the exact solver is drawn as Newton's steps, from where the first descent began. `path` saves it.
    """
    runs = named_runs(models)
    if not runs or not all(_is_drawable(own) and own.names == runs[0][1].names for _, own in runs):
        raise DataError(
            "This draws unpenalised models of the same two coefficients, such as an intercept and one slope."
        )
    first = runs[0][1]
    rows, *_ = (training_rows(own, data, y, dict(given)) for _, own in runs)
    loss = _Loss(rows, first.intercept)
    newton = loss.newton_path(next((own.run.path[0] for _, own in runs if own.run.path is not None), np.zeros(2)))
    paths = [newton if own.run.path is None else own.run.path for _, own in runs]
    points = np.vstack([*paths, newton[-1:]])
    margins = 0.15 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    across, up = np.meshgrid(*np.linspace(points.min(axis=0) - margins, points.max(axis=0) + margins, _GRID).T)
    surface = np.array([loss.at(np.column_stack(own)) for own in zip(across, up)])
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


def _is_drawable(model: Fitted) -> bool:
    has_path = model.run.solver == "auto" or model.run.path is not None
    return len(model.names) == 2 and model.outcome.family_name == "binomial" and not model.penalty and has_path


class _Loss:
    """The mean log loss of some of the rows, as a function of the two coefficients."""

    def __init__(self, rows: EvaluationData, has_intercept: bool) -> None:
        rows = rows.take(np.sort(np.random.default_rng(0).permutation(rows.labels.size)[:_MOST_ROWS]))
        self._columns = np.vstack([np.ones(rows.labels.size), rows.columns.by_column()])[not has_intercept :]
        self._labels, self._shares = rows.labels, rows.weights / rows.weights.sum()
        self._offset = rows.row_values.get("offset", 0)

    def at(self, points: Array) -> Array:
        return np.asarray(row_losses(points @ self._columns + self._offset, self._labels) @ self._shares)

    def newton_path(self, start: Array) -> Array:
        """The textbook's steps, with halving. The exact solver's own begin nearer, and are not kept."""
        points, X = [start], self._columns
        while len(points) < 30:
            p = probability(points[-1] @ X + self._offset)
            step = np.linalg.lstsq((X * self._shares * p * (1 - p)) @ X.T, X @ (self._shares * (self._labels - p)))[0]
            if not np.abs(step @ X).max() > 1e-8:
                break
            while self.at(points[-1] + step) > self.at(points[-1]) * (1 + 1e-12):
                step /= 2
            points.append(points[-1] + step)
        return np.array(points)
