"""A formula's factors as trees of known operations. They are parsed, and never run as Python."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from msgspec import Struct

from logitkit.errors import DataError, listing, suggestion

from .bins import BIN_SETTINGS, Bins, checked_settings
from .operations import FUNCTIONS


class Expression(Struct, frozen=True, omit_defaults=True):
    """`column`, `missing` and `constant` carry a `value`. Other operations have arguments."""

    operation: str
    arguments: list[Expression] = []
    value: int | float | str | None = None
    #: What the formula sets, such as a degree, and what was learnt from the training rows, such as knots.
    settings: dict[str, Any] = {}
    learnt: list[float] = []
    #: Of `bin` and `woe`, once they are learnt.
    bins: Bins | None = None

    def walk(self) -> Iterator[Expression]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(str(node.value) for node in self.walk() if node.operation in ("column", "missing")))


#: Operations with settings: their names and defaults, in the order that they may be given without names.
SETTINGS: dict[str, dict[str, Any]] = {
    "C": {"reference": None, "levels": None},
    "hash": {"bits": 18},
    "center": {},
    "scale": {"ddof": 1},
    "poly": {"degree": 1, "raw": False},
    "bs": {"df": None, "knots": None, "degree": 3, "lower_bound": None, "upper_bound": None},
    "cr": {"df": None, "knots": None, "lower_bound": None, "upper_bound": None},
    "rcs": {"knots": 5},
    "ns": {"df": None, "knots": None},
    "bin": BIN_SETTINGS,
    "woe": BIN_SETTINGS,
}
BINNED = "bin", "woe"
#: These give categories or several columns, or learn from the target, so they cannot stand inside another operation.
OUTERMOST = ("strata", "C", "hash", "poly", "bs", "cr", "rcs", "ns", *BINNED)

_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=", ast.USub: "negative"},
    **{ast.And: "and", ast.Or: "or", ast.Not: "not", ast.Invert: "not"},
}
_MAX_NODES = 200
MAX_BITS = 23
_FROM_R = dict.fromkeys(["factor", "as.factor"], "write C(name) for a category") | {
    "offset": "give the offset's column as offset= (--offset)",
}


def column(name: str) -> Expression:
    return Expression("column", value=name)


def only_binned(expressions: Iterable[Expression]) -> set[str]:
    """The variables that enter through bins alone, and so may be missing."""
    binned, others = set[str](), set[str]()
    for expression in expressions:
        (binned if expression.operation in BINNED else others).update(expression.variables)
    return binned - others


def parse_expression(text: str, is_target: bool = False) -> Expression:
    quoted = re.sub(r"""('[^']*'|"[^"]*")|`([^`]*)`|([^\W\d]\w*)|(&&?|\|\|?)""", _as_python, text.strip())
    try:
        tree = ast.parse(quoted, mode="eval").body
        if sum(isinstance(node, ast.expr) for node in ast.walk(tree)) > _MAX_NODES:
            raise _Unsupported(f"it has more than {_MAX_NODES} parts")
        expression = _convert(tree)
        for node in list(expression.walk())[1:]:
            if node.operation in OUTERMOST:
                raise _Unsupported(f"{node.operation}() cannot stand inside another operation")
        if any(node.operation == "cbind" for node in list(expression.walk())[is_target:]):
            raise _Unsupported("cbind() gives successes and failures, so it can only be the whole target")
        if is_target and expression.operation in BINNED:
            raise _Unsupported("bins are learnt from the target, which so cannot have any. Write a comparison")
        if not expression.variables:
            raise _Unsupported("it names no column")
    except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError, TypeError) as error:
        reason = error if isinstance(error, _Unsupported) else "it is not a valid expression"
        raise DataError(f"The formula cannot use {text!r}: {reason}.".replace("?.", "?").replace("..", ".")) from None
    return expression


def _as_python(token: re.Match[str]) -> str:
    text, quoted_name, name, logic = token.groups()
    if logic:  # Python would bind these before comparisons, and read `a == 1 & b == 0` as `a == (1 & b) == 0`.
        return " and " if "&" in logic else " or "
    # Python would fold some characters of a name, so any name but an ASCII one is passed as text.
    return token[0] if text or (name and name.isascii()) else f"Q({quoted_name or name!r})"


class _Unsupported(ValueError):
    pass


def _convert(node: ast.expr) -> Expression:
    match node:
        case ast.Name() | ast.Attribute():  # A name such as Sepal.Length parses as an attribute.
            return column(ast.unparse(node))
        case ast.Constant(value=str() as text):
            return Expression("constant", value=text)
        case ast.Constant(value=int() | float() as number) if np.isfinite(float(number)):
            return Expression("constant", value=float(number))
        case ast.UnaryOp(op=ast.UAdd()):
            return _convert(node.operand)
        case ast.UnaryOp() if type(node.op) in _OPERATORS:
            return Expression(_OPERATORS[type(node.op)], [_convert(node.operand)])
        case ast.BinOp(op=ast.BitXor()):
            raise _Unsupported("write a power as x**2")
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return Expression(_OPERATORS[type(node.op)], [_convert(node.left), _convert(node.right)])
        case ast.BoolOp():
            if any(isinstance(value, ast.Constant) for value in node.values):
                raise _Unsupported("& and | join conditions, and not bits. For the bit of value 4, write x // 4 % 2")
            return _chain(_OPERATORS[type(node.op)], [_convert(value) for value in node.values])
        case ast.Compare() if all(type(operator) in _OPERATORS for operator in node.ops):
            sides = [_convert(side) for side in (node.left, *node.comparators)]
            return _chain("and", [Expression(_OPERATORS[type(op)], sides[i : i + 2]) for i, op in enumerate(node.ops)])
        case ast.Call(args=[_, *_]):
            return _convert_call(node)
    raise _Unsupported(f"it allows arithmetic, comparisons and the functions {listing([*FUNCTIONS, *SETTINGS], 30)}")


def _chain(operation: str, parts: list[Expression]) -> Expression:
    return parts[0] if len(parts) == 1 else Expression(operation, [parts[0], _chain(operation, parts[1:])])


def _convert_call(call: ast.Call) -> Expression:
    name = ast.unparse(call.func).removeprefix("np.").removeprefix("numpy.")
    if name in ("I", "Q", "cbind", "strata", *FUNCTIONS):
        count = FUNCTIONS[name].value.nin if name in FUNCTIONS else 1 + (name == "cbind")
        if len(call.args) != count or call.keywords:
            raise _Unsupported(f"{name}() takes {count} argument{'s' * (count > 1)}")
        arguments = [_convert(argument) for argument in call.args]
        return {"I": arguments[0], "Q": column(str(arguments[0].value))}.get(name) or Expression(name, arguments)
    if name in _FROM_R:
        raise _Unsupported(_FROM_R[name])
    if name not in SETTINGS:
        raise _Unsupported(f"there is no function {name!r}. {suggestion(name, [*SETTINGS, *FUNCTIONS])}")
    crossed = []
    while name == "hash" and call.args[1:] and not isinstance(call.args[1], ast.Constant | ast.UnaryOp):
        crossed.append(_convert(call.args.pop(1)))
    given = dict(zip(SETTINGS[name], call.args[1:])) | {keyword.arg: keyword.value for keyword in call.keywords}
    if len(call.args) > len(SETTINGS[name]) + 1 or not given.keys() <= SETTINGS[name].keys():
        raise _Unsupported(f"{name}() takes a column and the settings {listing(SETTINGS[name]) or 'none'}")
    if len(given) < len(call.args) - 1 + len(call.keywords):
        raise _Unsupported(f"{name}() takes one column, and each of the settings {listing(SETTINGS[name])} once")
    settings = SETTINGS[name] | {str(key): _setting(value) for key, value in given.items()}
    if name in BINNED:
        try:
            settings = checked_settings(settings)
        except ValueError as error:
            raise _Unsupported(error) from None
    arguments = [_convert(call.args[0]), *crossed]
    is_plain = all(own.operation == "column" for own in arguments)
    if name == "hash" and not (is_plain and settings["bits"] in range(1, MAX_BITS + 1)):
        raise _Unsupported(f"hash() takes one or more columns, and from 1 to {MAX_BITS} bits")
    return Expression(name, arguments, settings=settings)


def _setting(node: ast.expr) -> Any:
    if isinstance(node, ast.Call) and ast.unparse(node.func) in ("contr.treatment", "Treatment"):
        if len(values := [*node.args, *(keyword.value for keyword in node.keywords)]) > 1:
            raise _Unsupported("Treatment() takes one reference level")
        return _setting(values[0]) if values else None
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise _Unsupported(f"the setting {ast.unparse(node)!r} must be a plain number, text or list") from None
