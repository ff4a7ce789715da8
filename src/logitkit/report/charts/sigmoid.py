"""A model of one or two numeric columns, drawn over its data."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Array
from logitkit.data.columns import Columns
from logitkit.design.encoder import ArrayEncoder
from logitkit.design.frame import Frame
from logitkit.errors import DataError, listing
from logitkit.model.estimability import aliased_probe, is_moved
from logitkit.model.fitted import Fitted
from logitkit.model.prediction import linear_scores
from logitkit.postestimation.evaluation_data import rows_or_sample

from .canvas import COLORS, FilePath, canvas, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 3000


def plot_sigmoid(
    model: Fitted, data: Any, y: Any, given: dict[str, Any], path: FilePath | None, ax: Axes | None
) -> Axes:
    model.family.require("this plot")
    (name,), (x,), shares = _points(model, data, y, given, 1)
    grid = np.linspace(x.min(), x.max(), 400)
    with canvas(path, ax) as ax:
        _scatter(ax, model, x, shares, shares)
        ax.plot(grid, _probabilities(model, [grid]), color="black", label="fitted probability")
        ax.set(xlabel=label(name), ylabel=f"probability of {_class_labels(model)[1]}")
        ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
    return ax


def plot_boundary(
    model: Fitted, data: Any, y: Any, given: dict[str, Any], path: FilePath | None, ax: Axes | None
) -> Axes:
    names, points, shares = _points(model, data, y, given, 2)
    across, up = np.meshgrid(*(np.linspace(x.min() - np.ptp(x) / 25, x.max() + np.ptp(x) / 25, 250) for x in points))
    surface = _probabilities(model, [across.ravel(), up.ravel()])
    with canvas(path, ax) as ax:
        if model.outcome.has_classes:
            _draw_regions(ax, across, up, surface.reshape(*across.shape, -1))
        else:
            from matplotlib.colors import LinearSegmentedColormap

            surface = surface.reshape(across.shape)
            shades = LinearSegmentedColormap.from_list("classes", ["#C9E1EF", "white", "#F6DEC9"])
            filled = ax.contourf(across, up, surface, np.linspace(0, 1, 11), cmap=shades)
            ax.figure.colorbar(filled, ax=ax, label=f"probability of {_class_labels(model)[1]}")
        _scatter(ax, model, points[0], points[1], shares)
        if not model.outcome.has_classes and (surface < 0.5).any() and (surface > 0.5).any():
            ax.contour(across, up, surface, [0.5], colors="black")
            ax.plot([], [], color="black", label="probability 0.5")
        ax.set(xlabel=label(names[0]), ylabel=label(names[1]))
        ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=3)
    return ax


def _draw_regions(ax: Axes, across: Array, up: Array, shares: Array) -> None:
    """Where each class is the likeliest."""
    second, first = np.moveaxis(np.sort(shares)[..., -2:], -1, 0)
    for own, color in zip(np.moveaxis(shares, -1, 0), cycle(COLORS)):
        lead = own - np.where(own == first, second, first)
        if (lead > 0).any():
            ax.contourf(across, up, lead, [0, 2], colors=color, alpha=0.13)
        if (lead > 0).any() and (lead < 0).any():
            ax.contour(across, up, lead, [0], colors="black", linewidths=0.8)


def _points(
    model: Fitted, data: Any, y: Any, given: dict[str, Any], count: int
) -> tuple[list[str], list[Array], Array]:
    """The columns' names and values, and each row's share of events, for a readable number of rows."""
    model.family.require("plots of probabilities")
    model.require_unabsorbed("this plot")
    encoder, names = model.encoder, model.encoder.variable_names()
    numeric = isinstance(encoder, ArrayEncoder) or all(
        variable.levels is None and not variable.hashed for variable in encoder.variables
    )
    if len(names) != count or not numeric or "offset" in model.roles:
        raise DataError(
            "A sigmoid can be drawn for a model of one numeric column, and a boundary for a model of two, without an "
            f"offset. This model uses {listing(names) or 'none'}."
        )
    rows = rows_or_sample(model, data, y, given)
    shown = np.random.default_rng(0).permutation(rows.labels.size)[:_MOST_POINTS]
    return names, [rows.variable(index)[shown] for index in range(count)], rows.labels[shown]


def _probabilities(model: Fitted, values: list[Array]) -> Array:
    encoder, n_rows = model.encoder, values[0].size
    coefficients, shares = model.predictor_coefficients, model.family.probabilities
    if isinstance(encoder, ArrayEncoder):
        return shares(linear_scores(Columns(np.column_stack(values), None), coefficients))
    names, probe = encoder.variable_names(), aliased_probe(model)
    frame = Frame(n_rows, dict(zip(names, values)), dict.fromkeys(names, np.zeros(n_rows, bool)))
    with np.errstate(invalid="ignore"):
        columns = encoder.encode(encoder.factor_values(frame), n_rows)
        is_open = probe is not None and is_moved(linear_scores(columns, probe))
        return np.where(is_open, np.nan, shares(linear_scores(columns, coefficients)).T).T


def _class_labels(model: Fitted) -> list[str]:
    outcome = model.outcome
    if outcome.event is None and not outcome.has_classes:
        return ["mostly failures", "success"]
    values = outcome.values if outcome.has_classes else (outcome.other, outcome.event)
    return [label(f"{outcome.name} = {value}").lstrip("_") for value in values]


def _scatter(ax: Axes, model: Fitted, across: Array, up: Array, labels: Array) -> None:
    size, opacity = np.clip(18_000 / labels.size, 16, 48), 1.0 if labels.size <= 1000 else 0.8
    classes = labels if model.outcome.has_classes else labels > 0.5
    for number, (name, color, marker) in enumerate(zip(_class_labels(model), cycle(COLORS), cycle("o^sDvP"))):
        rows, style = classes == number, {"marker": marker, "alpha": opacity, "edgecolors": "white", "linewidths": 0.5}
        ax.scatter(across[rows], up[rows], size, color, label=name, zorder=3, **style)  # type: ignore[arg-type]
