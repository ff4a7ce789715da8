"""The row-wise operations of a formula: each one's value, derivatives and trend. An export translates them by name."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Operation(NamedTuple):
    value: np.ufunc
    #: The derivative by each argument, given the arguments. It is `None` for a step function.
    partials: Callable[..., tuple[Any, ...]] | None = None
    #: For each argument, 1 if the value never falls as that rises, and -1 if it never rises. Empty if neither is sure.
    trends: tuple[int, ...] = ()


#: These give 1 for true and 0 for false.
TESTS = {
    "<": Operation(np.less, trends=(-1, 1)),
    "<=": Operation(np.less_equal, trends=(-1, 1)),
    ">": Operation(np.greater, trends=(1, -1)),
    ">=": Operation(np.greater_equal, trends=(1, -1)),
    "==": Operation(np.equal),
    "!=": Operation(np.not_equal),
    "and": Operation(np.logical_and),
    "or": Operation(np.logical_or),
    "not": Operation(np.logical_not),
}
#: These are called by name.
FUNCTIONS = {
    "log": Operation(np.log, lambda a: (1 / a,), (1,)),
    "log2": Operation(np.log2, lambda a: (1 / (a * np.log(2)),), (1,)),
    "log10": Operation(np.log10, lambda a: (1 / (a * np.log(10)),), (1,)),
    "log1p": Operation(np.log1p, lambda a: (1 / (1 + a),), (1,)),
    "exp": Operation(np.exp, lambda a: (np.exp(a),), (1,)),
    "sqrt": Operation(np.sqrt, lambda a: (0.5 / np.sqrt(a),), (1,)),
    "abs": Operation(np.abs, lambda a: (np.sign(a),)),
    "floor": Operation(np.floor, trends=(1,)),
    "sin": Operation(np.sin, lambda a: (np.cos(a),)),
    "cos": Operation(np.cos, lambda a: (-np.sin(a),)),
    "minimum": Operation(np.minimum, lambda a, b: (1.0 * (a < b), 1.0 * (a >= b)), (1, 1)),
    "maximum": Operation(np.maximum, lambda a, b: (1.0 * (a > b), 1.0 * (a <= b)), (1, 1)),
}
OPERATIONS = {
    **TESTS,
    **FUNCTIONS,
    "+": Operation(np.add, lambda a, b: (1, 1), (1, 1)),
    "-": Operation(np.subtract, lambda a, b: (1, -1), (1, -1)),
    "*": Operation(np.multiply, lambda a, b: (b, a)),
    "/": Operation(np.divide, lambda a, b: (1 / b, -a / b**2)),
    "**": Operation(np.power, lambda a, b: (b * a ** (b - 1), a**b * np.log(a))),
    "//": Operation(np.floor_divide),
    "%": Operation(np.remainder, lambda a, b: (1, -(a // b))),
    "negative": Operation(np.negative, lambda a: (-1,), (-1,)),
}
