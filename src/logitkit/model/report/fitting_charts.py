"""How the fit went."""

import numpy as np

from ...arrays import Array
from ..fitted import Fitted
from ..plots.canvas import COLORS
from ..plots.chart import Chart, Series, guide, shortened
from ..records import Validation

_MOST_POINTS = 300
_ALPHA = "strength of the penalty (alpha)"
_UNNAMED_COLOR = "#C5CBD2"


def loss(model: Fitted) -> Chart | None:
    run, size = model.run, model.run.losses.size
    if not size:
        return None
    kept = np.arange(size)
    if size > _MOST_POINTS:  # Each stretch keeps its extremes, so that a loss that swings is seen to.
        stretches = np.array_split(kept, _MOST_POINTS // 2)
        extremes = [part[pick(run.losses[part])] for part in stretches for pick in (np.argmin, np.argmax)]
        kept = np.unique([0, *extremes, size - 1])
    series = [Series("loss", kept + 1, run.losses[kept], style="dots" if size <= 30 else "line")]
    if (least := run.least_loss) is not None:
        series.append(guide(f"minimum, {least:.6g}", [1, size], [least, least]))
    y_label = "mean log loss" + " plus penalty" * bool(model.penalty)
    return Chart("Loss while fitting", "epoch" if run.solver == "sgd" else "iteration", y_label, series, "")


def path(validation: Validation) -> Chart:
    trace = validation.trace
    series = [Series("", trace.alphas, curve, _UNNAMED_COLOR) for curve in trace.curves.values()]
    for index, (name, color) in enumerate(zip(trace.curves, COLORS)):
        series[index] = series[index]._replace(name=shortened(name, 30), color=color)
    series.insert(len(COLORS), _chosen(validation, np.append(0, list(trace.curves.values()))))
    note = f"Only the {len(trace.curves)} largest are drawn." * (len(trace.curves) < max(trace.n_nonzero))
    return Chart("Coefficient path", _ALPHA, "coefficient", series, "", note=note, log_x=True)


def validation_curve(validation: Validation) -> Chart:
    losses, se = validation.losses, validation.se
    mean = Series(
        "mean, with one standard error", validation.trace.alphas, losses, lower=losses - se, upper=losses + se
    )
    series = [mean, _chosen(validation, np.append(losses - se, losses + se))]
    return Chart("Validation curve", _ALPHA, f"log loss over {validation.n_folds} folds", series, "", log_x=True)


def _chosen(validation: Validation, heights: Array) -> Series:
    return guide(f"chosen, {validation.alpha:.3g}", [validation.alpha] * 2, [heights.min(), heights.max()])
