"""What each way of solving hands back."""

from typing import NamedTuple

from ..arrays import Array
from ..model.records import Errors, Estimability, Findings, Method, Run, Validation


class Solution(NamedTuple):
    #: The intercept, then the coefficients of the user's columns; for several classes, a row of each.
    estimates: Array
    errors: Errors | str
    method: Method
    #: The summed log loss, without any penalty.
    loss: float
    rank: int
    run: Run
    findings: Findings
    estimability: Estimability
    validation: Validation | None = None

    @property
    def has_reference(self) -> bool:
        return self.estimates.ndim == 2 and self.method != "penalized"
