"""A polynomial's or spline's columns, times their coefficients, as one curve in SQL."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.design.expression import Expression

from ..pieces import SPLINES, Pieces
from .syntax import ZERO, case, number, polynomial, times, total

CURVES = "poly", *SPLINES


class Curve(NamedTuple):
    expression: Expression
    x: str

    def checks(self) -> list[str]:
        domain = Pieces.of(self.expression).domain if self.expression.operation in SPLINES else None
        return [f"{self.x} BETWEEN {number(domain[0])} AND {number(domain[1])}"] if domain else []

    def weighted(self, coefficients: Array) -> str:
        if not coefficients.any():
            return ZERO
        return (_spline if self.expression.operation in SPLINES else _polynomial)(self, coefficients)


def _polynomial(curve: Curve, coefficients: Array) -> str:
    """An orthogonal polynomial is written as a product over its roots, since its powers would cancel badly."""
    if curve.expression.settings["raw"]:
        return polynomial(curve.x, [*coefficients[::-1], 0.0])
    learnt = np.array(curve.expression.learnt)
    norms, shifts = learnt[::2], learnt[1::2]
    centred, terms = f"{curve.x} - {number(shifts[0])}", []
    recurrence = np.diag(shifts - shifts[0]) + np.diag(norms[1:-1], -1)
    for degree, coefficient in enumerate(coefficients, 1):
        roots = np.linalg.eigvalsh(recurrence[:degree, :degree])
        parts = [f"({centred} - {number(root)}) / {number(norm)}" for root, norm in zip(roots, norms[1:])]
        terms.append(times(number(coefficient / norms[0]), " * ".join(parts)))
    return total(terms)


def _spline(curve: Curve, coefficients: Array) -> str:
    x, (breaks, origins, powers, _) = curve.x, Pieces.of(curve.expression)
    *earlier, last = (
        polynomial(f"({x} - {number(origin)})", own) for origin, own in zip(origins, coefficients @ powers)
    )
    return case(*((f"{x} < {number(end)}", piece) for end, piece in zip(breaks, earlier)), otherwise=last)
