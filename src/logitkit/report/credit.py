"""The page's sections on bins and points, and on samples side by side."""

from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.errors import counted
from logitkit.model.card import by_information
from logitkit.model.fitted import Fitted

from .charts.canvas import COLORS
from .charts.chart import Chart, Series, guide, shortened
from .charts.scale import linear_scale

if TYPE_CHECKING:
    from logitkit.postestimation.samples import Comparison

#: The usual readings of the stability index: some movement, and a large one.
PSI_LIMITS = 0.1, 0.25
_MOST_VARIABLES = 100


def bins_section(model: Fitted) -> dict[str, Any] | None:
    if not model.encoder.binned:
        return None
    found = by_information(model)
    rates = [line.event_rate for *_, lines in found[:_MOST_VARIABLES] for line in lines if line.rows]
    return {
        "variables": found[:_MOST_VARIABLES],
        "n_hidden": len(found[_MOST_VARIABLES:]),
        "scale": linear_scale(np.array(rates), True),
        "card": model.card,
    }


def samples_section(comparison: Comparison) -> dict[str, Any]:
    measures, calibration, stability, cutoffs = comparison
    known = measures.index[measures.event_rate.notna()].tolist()

    def series(table: Any, x: str, style: Any) -> list[Series]:
        parts = ((name, table.loc[name].dropna()) for name in known)
        return [
            Series(shortened(name), own[x].to_numpy(), own.event_rate.to_numpy(), COLORS[at % len(COLORS)], style)
            for at, (name, own) in enumerate(parts)
        ]

    top = calibration[["predicted", "event_rate"]].max(axis=None)
    lines = [*series(calibration, "predicted", "dots"), guide("perfect", [0, top], [0, top])]
    charts = [
        Chart("Calibration by band", "predicted probability", "observed event rate", lines),
        Chart(
            "Approvals against risk",
            "approval rate",
            "event rate of the approved",
            series(cutoffs, "approval_rate", "line"),
        ),
    ]
    return {
        "names": measures.index.tolist(),
        "measures": measures.to_dict("records"),
        "charts": charts if known else [],
        "bands": _across(calibration),
        "cutoffs": _across(cutoffs),
        "stability": list(zip(stability.index, stability.to_numpy().tolist()))[-_MOST_VARIABLES:] * (len(measures) > 1),
        "limits": PSI_LIMITS,
    }


def _across(table: Any) -> list[tuple[Any, list[dict[str, float]]]]:
    """By the inner label, each sample's figures."""
    return [(label, own.to_dict("records")) for label, own in table.groupby(level=1, sort=False)]


def shifts(comparison: Comparison) -> list[tuple[str, str]]:
    """A concern for each sample that has moved far."""
    found = []
    for name, psi in comparison.stability.items():
        if (moved := psi[psi > PSI_LIMITS[1]].sort_values(ascending=False)).size:
            figures = ", ".join(f"{shortened(variable)} {value:.2f}" for variable, value in moved[:8].items())
            text = f"The stability index is above {PSI_LIMITS[1]} in {counted(moved.size, 'case')}: {figures}."
            found.append((f"The sample {shortened(name)!r} differs from the first", text))
    return found
