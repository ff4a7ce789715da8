"""Translate a formula's expression into SQL."""

from logitkit.design.expression import Expression
from logitkit.design.frame import Frame, text_comparison
from logitkit.design.operations import OPERATIONS, TESTS
from logitkit.errors import DataError, listing

from ..translator import inexpressible
from . import arithmetic
from .arithmetic import Number, constant, derived
from .columns import Columns
from .syntax import INFINITY, case, flag

_COMPARISONS = {"<": "<", "<=": "<=", ">": ">", ">=": ">=", "==": "=", "!=": "<>"}
#: These can make a finite number of an infinite argument, as in `maximum(log(x), 0)`.
_USE_INFINITY = {*TESTS, "minimum", "maximum", "exp", "**"}
_DIVISIONS = ("/", "//", "%")
#: SQL cannot name a value, so a guard repeats its argument, and nested guards multiply.
_MAX_LENGTH = 1_000_000


def translate(expression: Expression, columns: Columns, overflow: str = "NULL") -> Number:
    operation = expression.operation
    if operation == "column":
        return Number(columns[str(expression.value)].value())
    if operation == "missing":
        return Number(columns[str(expression.value)].was_missing())
    if sides := text_comparison(expression):
        matches = columns[str(sides[0].value)].equals(sides[1])
        return Number(flag(matches if operation == "==" else f"NOT ({matches})"))
    if operation not in {"constant", "center", "scale", *OPERATIONS}:
        raise inexpressible("SQL", expression)
    if not expression.variables:  # PostgreSQL evaluates constants, and raises, even in a branch that no row takes.
        return constant(float(Frame(1, {}).numbers(expression)))
    has_infinity = columns.dialect.has_infinity
    passed_on = overflow if has_infinity else "NULL"
    inputs = [
        translate(argument, columns, INFINITY if _uses_infinity(operation, place, has_infinity) else passed_on)
        for place, argument in enumerate(expression.arguments)
    ]
    result = _apply(expression, inputs, overflow)
    if not has_infinity and overflow != INFINITY:
        result = arithmetic.finite(result)
    if len(result.sql) > _MAX_LENGTH:
        raise DataError(
            f"The formula nests too many operations on {listing(expression.variables)} to be written as SQL. "
            "Compute the inner ones as a column of the table, and fit again."
        )
    return result


def _uses_infinity(operation: str, place: int, has_infinity: bool) -> bool:
    """Without an infinity, the largest double stands in for it, and must get into no further arithmetic."""
    uses = operation in _USE_INFINITY or (operation in _DIVISIONS and place == 1)
    return uses and (has_infinity or operation not in ("**", "//", "%"))


def _apply(expression: Expression, inputs: list[Number], overflow: str) -> Number:
    a, b = inputs[0], inputs[-1]
    match operation := expression.operation:
        case "+" | "-":
            return arithmetic.add(operation, a, b, overflow)
        case "*" | "/":
            return arithmetic.multiply(operation, a, b, overflow)
        case "//" | "%":
            return arithmetic.divide_whole(operation, a, b, overflow)
        case "**":
            return arithmetic.power(a, b, overflow)
        case "negative":
            return derived(f"(-{a})", a)
        case "exp":
            return arithmetic.exponential(a, overflow)
        case "log" | "log2" | "log10" | "log1p":
            return arithmetic.logarithm(operation, a, overflow)
        case "sqrt":
            return derived(case((f"{a} >= 0", f"SQRT({a})")), a)
        case "abs" | "floor":
            return derived(f"{operation.upper()}({a})", a)
        case "sin" | "cos":
            return Number(f"{operation.upper()}({arithmetic.finite(a)})", may_be_extreme=a.may_be_extreme)
        case "minimum" | "maximum":  # LEAST and GREATEST would skip a NULL.
            first, second = (a, b) if operation == "minimum" else (b, a)
            return derived(case((f"{a} <= {b}", first.sql), (f"{a} > {b}", second.sql)), a, b)
        case "center" | "scale":
            mean, spread = map(constant, expression.learnt)
            centred = arithmetic.add("-", a, mean, overflow)
            return centred if operation == "center" else arithmetic.multiply("/", centred, spread, overflow)
        case "not":
            return Number(flag(f"{a} = 0"))
        case "and" | "or":  # In SQL, `NULL AND FALSE` is false and `NULL OR TRUE` is true.
            return Number(flag(f"ABS(SIGN({a})) + ABS(SIGN({b})) >= {2 if operation == 'and' else 1}"))
        case _ if operation in _COMPARISONS:
            return Number(flag(f"{a} {_COMPARISONS[operation]} {b}"))
    raise inexpressible("SQL", expression)
