"""Whether the figures come from the rows that the model was fitted on."""

from typing import NamedTuple

from ..fitted import Fitted
from ..labelled import Labelled
from ..training_rows import difference_from_training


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
    if not rows.is_sample and not difference_from_training(model, rows):
        return MISTAKEN if held_out else FITTED
    found = UNKNOWN if held_out is None else HELD_OUT if held_out else FITTED
    if not rows.is_sample:
        return found
    meaning = "Nobody has said whether the model was fitted on these rows." if found is UNKNOWN else found.meaning
    return found._replace(meaning=f"{meaning} They are a random sample of all {rows.trouble.n_rows:,} rows.")
