"""How the fit went."""

import numpy as np

from ..fitted import Fitted
from ..plots.chart import Chart, Series, guide

_MOST_POINTS = 300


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
