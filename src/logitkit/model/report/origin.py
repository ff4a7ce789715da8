"""Whether the figures come from the rows that the model was fitted on."""

import math
from typing import NamedTuple

from ...design.target import grouped_constants
from ...likelihood import row_losses
from ..fitted import Fitted
from ..labelled import Labelled


class Origin(NamedTuple):
    name: str
    meaning: str

    @property
    def is_fitted(self) -> bool:
        return self.name == FITTED.name


_OPTIMISTIC = "so they flatter it: expect it to do somewhat worse on new rows."
FITTED = Origin("fitted rows", f"The figures come from the rows that the model was fitted on, {_OPTIMISTIC}")
HELD_OUT = Origin(
    "held-out rows",
    "The figures come from rows that the report's author held out of the fit, so they show how the model does on "
    "rows that it has not seen.",
)
MISTAKEN = Origin(
    FITTED.name,
    "The rows were given as held out, but they match the fitted rows in count and log-likelihood. The figures "
    f"therefore come from rows that the model has seen, {_OPTIMISTIC}",
)
UNKNOWN = Origin(
    "rows of unstated origin",
    "These rows do not match the fitted rows as a whole, but nobody has said that they were held out of the fit. If "
    "the model has seen any of them, the figures flatter it.",
)


def origin(model: Fitted, rows: Labelled, held_out: bool | None) -> Origin:
    if _are_fitted(model, rows):
        return MISTAKEN if held_out else FITTED
    return UNKNOWN if held_out is None else HELD_OUT if held_out else FITTED


def _are_fitted(model: Fitted, rows: Labelled) -> bool:
    values, weights = rows.row_values, rows.weights
    if model.weight_type == "sampling" and "weights" in values:
        mean = values["weights"].mean()
        values, weights = values | {"weights": values["weights"] / mean}, weights / mean
    if model.outcome.complete and not math.isclose(weights.sum(), sum(model.outcome.counts), rel_tol=1e-9):
        return False
    loglik = grouped_constants(values)[1] - weights @ row_losses(rows.scores, rows.labels)
    return math.isclose(loglik, model.goodness.loglik, rel_tol=1e-8, abs_tol=1e-8)
