"""The confusion matrix: actual classes down, and the most probable ones across."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.model.fitted import Fitted
from logitkit.model.pruning import pruned
from logitkit.postestimation.evaluation_data import EvaluationData

from .canvas import FilePath, canvas, label
from .chart import shortened
from .selection import commonest_classes, plotted_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CLASSES = 12


class Confusion(NamedTuple):
    names: list[str]
    counts: Array
    accuracy: float

    @property
    def shares(self) -> Array:
        """Of each actual class."""
        totals = self.counts.sum(axis=1, keepdims=True)
        return self.counts / np.where(totals > 0, totals, 1)


def confusion(model: Fitted, rows: EvaluationData) -> Confusion:
    outcome, weights = model.outcome, rows.weights
    if rows.scores.ndim == 1:
        values = ["failure", "success"] if outcome.event is None else [outcome.other, outcome.event]
        counts = np.stack(
            [np.bincount(rows.scores > 0, weights * share, 2) for share in (1 - rows.labels, rows.labels)]
        )
        return Confusion([shortened(value, 30) for value in values], counts, counts.trace() / counts.sum())
    shown = commonest_classes(model, _MOST_CLASSES)
    names = [shortened(outcome.values[number], 30) for number in shown]
    if hidden := len(outcome.values) - len(shown):
        names.append(f"({hidden:,} more)")
    places = np.full(len(outcome.values), len(shown))
    places[shown] = range(len(shown))
    actual, predicted, size = (
        rows.labels.astype(np.intp),
        model.family.probabilities(rows.scores).argmax(axis=1),
        len(names),
    )
    counts = np.bincount(places[actual] * size + places[predicted], weights, size**2).reshape(size, size)
    return Confusion(names, counts, float(np.average(actual == predicted, weights=weights)))


def count_text(count: float) -> str:
    """Weighted counts need not be whole."""
    return f"{count:,.0f}" if count >= 10 else f"{count:.2g}"


def plot_confusion(
    model: Fitted, data: Any, y: Any, path: FilePath | None, ax: Axes | None, given: dict[str, Any]
) -> Axes:
    model = pruned(model)
    matrix = confusion(model, plotted_rows(model, data, y, given))
    names, shares = [label(name) for name in matrix.names], matrix.shares
    with canvas(path, ax, 2 * len(names)) as ax:
        ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (down, across), count in np.ndenumerate(matrix.counts):
            color = "white" if shares[down, across] > 0.6 else "black"
            ax.text(across, down, count_text(count), ha="center", va="center", color=color, fontsize="small")
        if sum(map(len, names)) > 50:
            ax.set_xticks(range(len(names)), names, rotation=40, ha="right")
        else:
            ax.set_xticks(range(len(names)), names)
        ax.set_yticks(range(len(names)), names)
        ax.set(xlabel="predicted", ylabel="actual")
    return ax
