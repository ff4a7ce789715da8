"""The table of operations in ONNX's operators."""

from math import log, nan

from .graph import DOUBLE, Graph, Tensor

_OPERATORS = {
    **{"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "negative": "Neg", "minimum": "Min", "maximum": "Max"},
    **{name: name.title() for name in ("log", "exp", "sqrt", "abs", "floor", "sin", "cos")},
    "**": "Pow",
}
_COMPARISONS = {"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual", "==": "Equal", "!=": "Equal"}


def apply(node: Graph, operation: str, *arguments: Tensor) -> Tensor:
    a, b = arguments[0], arguments[-1]
    match operation:
        case _ if operation in _COMPARISONS:
            truth = node("Cast", node(_COMPARISONS[operation], a, b), to=DOUBLE)
            return _unless_missing(node, node("Sub", 1.0, truth) if operation == "!=" else truth, a, b)
        case "minimum" | "maximum" | "**":
            return _unless_missing(node, node(_OPERATORS[operation], a, b), a, b)
        case "log2" | "log10":
            # A whole power must give a whole number, or floor(log10(1000)) would be 2.
            base = float(operation[3:])
            whole = node("Floor", node("Add", rough := node("Div", node("Log", a), log(base)), 0.5))
            return node("Where", node("Equal", node("Pow", base, whole), a), whole, rough)
        case "log1p":
            near_zero = node("Div", node("Add", a, a), node("Add", a, 2.0))
            return node("Where", node("Less", node("Abs", a), 1e-5), near_zero, node("Log", node("Add", a, 1.0)))
        case "//" | "%":
            # The exact remainder has the dividend's sign, and Python's has the divisor's.
            rest = node("Mod", a, b, fmod=1)
            is_opposed = node("Less", node("Mul", node("Sign", rest), b), 0.0)
            if operation == "%":
                return node("Where", is_opposed, node("Add", rest, b), rest)
            toward_zero = node("Floor", node("Add", node("Div", node("Sub", a, rest), b), 0.5))
            quotient = node("Sub", toward_zero, node("Cast", is_opposed, to=DOUBLE))
            return node("Where", node("Equal", b, 0.0), node("Div", a, b), quotient)
    return node(_OPERATORS[operation], *arguments)


def _unless_missing(node: Graph, result: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return node("Where", node("Or", node("IsNaN", a), node("IsNaN", b)), nan, result)


def doubt(node: Graph, x: Tensor) -> Tensor:
    """0 where x is finite, and NaN elsewhere."""
    return node("Sub", x, x)
