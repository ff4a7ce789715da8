"""The derivative of an expression by one variable, row by row, and whether it always has one sign."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from .bases import BASES
from .expression import TESTS, Expression
from .frame import Frame

#: For each operation, its derivative by each argument, given the arguments.
_PARTIALS: dict[str, Callable[..., tuple[Array | float, ...]]] = {
    "+": lambda a, b: (1, 1),
    "-": lambda a, b: (1, -1),
    "*": lambda a, b: (b, a),
    "/": lambda a, b: (1 / b, -a / b**2),
    "**": lambda a, b: (b * a ** (b - 1), a**b * np.log(a)),
    "%": lambda a, b: (1, -(a // b)),
    "negative": lambda a: (-1,),
    "log": lambda a: (1 / a,),
    "log2": lambda a: (1 / (a * np.log(2)),),
    "log10": lambda a: (1 / (a * np.log(10)),),
    "log1p": lambda a: (1 / (1 + a),),
    "exp": lambda a: (np.exp(a),),
    "sqrt": lambda a: (0.5 / np.sqrt(a),),
    "abs": lambda a: (np.sign(a),),
    "sin": lambda a: (np.cos(a),),
    "cos": lambda a: (-np.sin(a),),
    "minimum": lambda a, b: (1.0 * (a < b), 1.0 * (a >= b)),
    "maximum": lambda a, b: (1.0 * (a > b), 1.0 * (a <= b)),
}
_STEPS = (*TESTS, "C", "hash", "floor", "//", "missing", "constant")
_RISING = ("+", "log", "log2", "log10", "log1p", "exp", "sqrt", "floor", "minimum", "maximum", "center", "scale")


def slope(frame: Frame, expression: Expression, variable: str) -> Array | None:
    """`None` if the expression is flat in the variable wherever it does not jump."""
    operation = expression.operation
    if operation == "column":
        return np.ones(frame.n_rows) if expression.value == variable else None
    if operation in _STEPS or variable not in expression.variables:
        return None
    inner = [slope(frame, argument, variable) for argument in expression.arguments]
    inputs = [frame.numbers(argument).astype(float) for argument in expression.arguments]
    with np.errstate(all="ignore"):
        partials = (_basis_slope(expression, inputs[0]),) if operation in BASES else _PARTIALS[operation](*inputs)
        parts = [(np.transpose(outer) * own).T for outer, own in zip(partials, inner) if own is not None]
    return np.sum(parts, axis=0) if parts else None


def _basis_slope(expression: Expression, x: Array) -> Array:
    """A central difference that stays within the rows' range, outside which a spline may be undefined."""
    step, apply = 1e-6 * np.ptp(x), BASES[expression.operation].apply
    low, high = np.maximum(x - step, x.min()), np.minimum(x + step, x.max())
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
    signs: tuple[int, ...] = ()
    if operation in _RISING or (operation == "poly" and expression.settings["degree"] == 1):
        signs = 1, 1
    elif operation in ("-", ">", ">=", "<", "<=", "negative"):
        signs = (1, -1) if operation in ("-", ">", ">=") else (-1, 1)
    elif constants and (operation == "*" or (operation in ("/", "//") and ways[0])):
        signs = (int(np.sign(constants[0])),) * 2
    elif constants and operation == "**" and ways[0] and constants[0] > 0 and constants[0] % 2:
        signs = 1, 0
    found = {sign * way for sign, way in zip(signs, ways) if way is not None}
    return found.pop() if len(found) == 1 else 0
