"""What each way of solving hands back."""

from typing import NamedTuple

from ..arrays import Array
from ..model.records import Errors, Findings, Method, Run


class Solution(NamedTuple):
    #: The intercept, then the coefficients of the user's columns.
    estimates: Array
    errors: Errors | str
    method: Method
    #: The summed log loss, without any penalty.
    loss: float
    rank: int
    run: Run
    findings: Findings
