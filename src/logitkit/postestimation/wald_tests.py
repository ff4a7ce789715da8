"""Wald tests of linear hypotheses."""

import ast
import math
import re
from collections.abc import Sequence
from itertools import pairwise
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Array
from logitkit.errors import DataError, listing, suggestion
from logitkit.model.estimability import open_combinations
from logitkit.model.fitted import Fitted
from logitkit.model.wald import chi_squared_test, quadratic_form

if TYPE_CHECKING:
    import pandas as pd


def wald_test(model: Fitted, hypothesis: Any, value: Any) -> pd.Series:
    import pandas as pd

    places, names = model.coefficient_places(range(not model.intercept, len(model.estimates))), model.names
    if model.outcome.is_multinomial:
        names = [f"{value}:{name}" for value in model.class_views() for name in names]
    matrix, targets = _as_matrix(hypothesis, value, names)
    rows = np.zeros((len(matrix), model.parameters.size))
    rows[:, places] = matrix
    _require_estimable(model, rows, [names[column] for column in np.flatnonzero(matrix.any(axis=0))])
    estimates, root = rows @ model.parameters - targets, model.combined_root(rows)
    se = np.linalg.norm(root, axis=1)
    if not se.all():
        raise DataError("The hypothesis has a part that names no coefficient, or that holds whatever the data says.")
    chisq, df = quadratic_form(estimates, root)
    if math.isnan(chisq):
        raise DataError("The hypothesis contradicts itself, or has more parts than the covariance has clusters.")
    test = chi_squared_test(chisq, df, model.design_df)
    return pd.Series(test | ({"estimate": estimates[0], "se": se[0]} if se.size == 1 else {}))


def _require_estimable(model: Fitted, rows: Array, names: list[str]) -> None:
    """A combination of separated or redundant coefficients may still be one that the data determines."""
    lacks_error = np.isnan(model.require_errors().se.ravel())
    is_aliased, is_separated = open_combinations(model, rows)
    if is_aliased:
        raise DataError(
            f"The data does not determine this hypothesis about {listing(names)}, since some columns depend on others: "
            f"{listing(model.findings.redundant or model.findings.repeated[0])}. Remove one of those, or use lr_tests."
        )
    if not model.estimability.separating:
        is_separated = not set(names).isdisjoint(model.findings.separated)
        is_separated |= not model.estimability.aliased and bool(rows[:, : lacks_error.size][:, lacks_error].any())
    if is_separated:
        raise DataError(
            f"Wald tests fail for {listing(names)}, which can run to infinity or is redundant. Use lr_tests."
        )


def _as_matrix(hypothesis: Any, value: Any, names: Sequence[str]) -> tuple[Array, Array]:
    """The combinations of coefficients, and the value that each is said to have."""
    if isinstance(hypothesis, list | tuple) and hypothesis and all(isinstance(part, str) for part in hypothesis):
        hypothesis = ", ".join(hypothesis)
    try:
        if hasattr(hypothesis, "items"):
            hypothesis = _in_order(hypothesis, names)
        if isinstance(hypothesis, str):
            forms = _equations(hypothesis, names)
        else:
            forms = np.insert(np.atleast_2d(np.asarray(hypothesis, float)), 0, 0, axis=1)
        if forms.shape[1:] != (len(names) + 1,) or not forms.size or not np.isfinite(forms).all():
            raise ValueError(f"it needs a finite factor for each of the {len(names):,} coefficients")
        if np.shape(value) not in ((), (len(forms),)) or not all(map(_is_number, np.ravel(value))):
            raise DataError(f"value must be a number, or one for each of the hypothesis's parts, not {value!r}.")
    except DataError:
        raise
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError) as error:
        reason = error if type(error) is ValueError else "it is no list of equations"
        raise DataError(f"The hypothesis cannot be read: {reason}. Write it like 'a = b, 2 * c = 1'.") from None
    return forms[:, 1:], np.asarray(value, float) - forms[:, 0]


def _in_order(labelled: Any, names: Sequence[str]) -> Array:
    """The factors of a dict, Series or DataFrame, by its labels."""
    given = {":".join(map(str, key)) if isinstance(key, tuple) else str(key): own for key, own in labelled.items()}
    for name in given.keys() - set(names):
        raise DataError(f"The model has no coefficient {name!r}. {suggestion(name, names)}")
    return np.transpose(np.broadcast_arrays(*(given.get(name, 0.0) for name in names)))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _with_plain_names(text: str, names: Sequence[str]) -> str:
    """Coefficients' names hold operators and brackets, so each is swapped for `_` and its place."""
    # A call may be spaced as in the formula, and not as in its coefficient's name.
    places = {name.replace(" ", ""): at for at, name in enumerate(names) if "(" in name}
    places |= {name: at for at, name in enumerate(names)}
    choices = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
    parts = re.split(rf"(`?(?<![\w.])(?:{choices})(?![\w\[.])`?)", text)
    if unknown := re.search(r"(?<![\w.])[^\W\d][^\s=,+*]*", " ".join(parts[::2])):
        raise DataError(f"The model has no coefficient {unknown[0]!r}. {suggestion(unknown[0], names)}")
    for name in filter(re.compile(r"[\d.]+").fullmatch, parts[1::2]):
        raise DataError(f"{name} is a number and a coefficient. Write `{name}` for the coefficient, or {name}e0.")
    parts[1::2] = [f"_{places[name.strip('`')] + 1}" for name in parts[1::2]]
    return "".join(parts)


def _equations(text: str, names: Sequence[str]) -> Array:
    """Linear forms that are said to be 0, each with its constant first. `a = b = 0` gives two."""
    forms: list[Array] = []
    for chain in _with_plain_names(text, names).split(","):
        sides = [
            _linear_form(ast.parse(side.strip(), mode="eval").body, len(names) + 1) for side in re.split("==?", chain)
        ]
        forms += [left - right for left, right in pairwise(sides)] or sides
    return np.array(forms)


def _linear_form(node: ast.expr, size: int) -> Array:
    match node:
        case ast.Constant(value=int() | float() as number):
            return np.eye(1, size)[0] * float(number)
        case ast.Name(id=name):
            return np.eye(1, size, int(name[1:]))[0]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
            return _linear_form(node.operand, size) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp():
            left, right = _linear_form(node.left, size), _linear_form(node.right, size)
            match node.op:
                case ast.Add():
                    return np.asarray(left + right)
                case ast.Sub():
                    return np.asarray(left - right)
                case ast.Mult() if not (left[1:].any() and right[1:].any()):
                    return np.asarray(left * right[0] if left[1:].any() else left[0] * right)
                case ast.Div() if right[0] and not right[1:].any():
                    return np.asarray(left / right[0])
    raise ValueError("each side must be a sum of numbers, and of coefficients times numbers")
