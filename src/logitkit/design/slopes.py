"""The derivative of an expression by one variable, row by row, and whether it always has one sign."""

import numpy as np

from logitkit.arrays import Array

from .bases import BASES, b_spline_domain
from .expression import Expression
from .frame import Frame
from .operations import OPERATIONS, TESTS


def slope(frame: Frame, expression: Expression, variable: str) -> Array | None:
    """`None` if the expression is flat in the variable wherever it does not jump."""
    operation = expression.operation
    if operation == "column":
        return np.ones(frame.n_rows) if expression.value == variable else None
    partials_of = OPERATIONS[operation].partials if operation in OPERATIONS else None
    if not (partials_of or operation in BASES) or variable not in expression.variables:
        return None
    inner = [slope(frame, argument, variable) for argument in expression.arguments]
    inputs = [frame.numbers(argument).astype(float) for argument in expression.arguments]
    with np.errstate(all="ignore"):
        partials = partials_of(*inputs) if partials_of else (_basis_slope(expression, inputs[0]),)
        parts = [(np.transpose(outer) * own).T for outer, own in zip(partials, inner) if own is not None]
    return np.sum(parts, axis=0) if parts else None


def _basis_slope(expression: Expression, x: Array) -> Array:
    """A central difference that stays where the basis is defined."""
    learnt, apply = expression.learnt, BASES[expression.operation].apply
    is_spline = expression.operation in ("bs", "cr", "rcs", "ns")
    step = 1e-6 * (learnt[-1] - learnt[0] if is_spline else np.ptp(x) or (learnt and learnt[-1]) or abs(x[0]) or 1)
    ends = b_spline_domain(learnt, expression.settings) if expression.operation == "bs" else (-np.inf, np.inf)
    low, high = np.maximum(x - step, ends[0]), np.minimum(x + step, ends[1])
    rise = apply(high, expression.learnt, expression.settings) - apply(low, expression.learnt, expression.settings)
    return (rise.T / (high - low)).T


def trend(expression: Expression) -> int:
    """1 if an expression in one variable never falls as that rises, -1 if it never rises, and 0 if neither is sure."""
    operation, arguments = expression.operation, expression.arguments
    if operation == "column":
        return 1
    ways = [trend(argument) if argument.variables else None for argument in arguments]
    constants = [
        float(Frame(1, {}).numbers(own)) for own, way in zip(arguments, ways) if way is None and operation not in TESTS
    ]
    signs = OPERATIONS[operation].trends if operation in OPERATIONS else ()
    if operation in ("center", "scale") or (operation == "poly" and expression.settings["degree"] == 1):
        signs = (1,)
    elif constants and (operation == "*" or (operation in ("/", "//") and ways[0])):
        signs = (int(np.sign(constants[0])),) * 2
    elif constants and operation == "**" and ways[0] and constants[0] > 0 and constants[0] % 2:
        signs = 1, 0
    found = {sign * way for sign, way in zip(signs, ways) if way is not None}
    return found.pop() if len(found) == 1 else 0
