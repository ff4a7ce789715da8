"""A polynomial's or spline's columns, times their coefficients, as one curve in SQL."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.design.bases import BASES, b_spline, b_spline_domain
from logitkit.design.expression import Expression

from .syntax import ZERO, case, number, polynomial, times, total


class Curve(NamedTuple):
    expression: Expression
    x: str

    def checks(self) -> list[str]:
        if self.expression.operation != "bs":
            return []
        low, high = b_spline_domain(self.expression.learnt, self.expression.settings)
        return [f"{self.x} BETWEEN {number(low)} AND {number(high)}"]

    def weighted(self, coefficients: Array) -> str:
        return CURVES[self.expression.operation](self, coefficients) if coefficients.any() else ZERO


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


def _b_spline(curve: Curve, coefficients: Array) -> str:
    knots, degree = curve.expression.learnt, curve.expression.settings["degree"]
    spline, ends = b_spline(knots, degree, coefficients)
    edges = np.unique(knots)
    # Each piece is expanded about its middle, where tied knots cause no jump and the powers stay small.
    middles = (edges[:-1] + edges[1:]) / 2
    factorials = np.cumprod([1.0, *range(1, degree + 1)])
    powers = np.array([spline(middles, order) / factorials[order] for order in range(degree, -1, -1)])
    before, after = ([float(spline(end, 1)), float(spline(end))] for end in ends)
    return _pieces(curve.x, edges, [knots[0], *middles.tolist(), knots[-1]], [before, *powers.T.tolist(), after])


def _natural_spline(curve: Curve, coefficients: Array) -> str:
    from scipy.interpolate import CubicSpline

    knots = curve.expression.learnt
    spline = CubicSpline(knots, coefficients, bc_type="natural")
    before, after = ([float(spline(end, 1)), float(spline(end))] for end in (knots[0], knots[-1]))
    return _pieces(curve.x, np.array(knots), [knots[0], *knots], [before, *spline.c.T.tolist(), after])


def _restricted_spline(curve: Curve, coefficients: Array) -> str:
    knots = curve.expression.learnt
    return _natural_spline(curve, BASES["rcs"].apply(np.array(knots), knots, {}) @ coefficients)


def _pieces(x: str, breaks: Array, origins: list[float], powers: list[list[float]]) -> str:
    *earlier, last = (polynomial(f"({x} - {number(origin)})", own) for origin, own in zip(origins, powers))
    branches = [(f"{x} < {number(end)}", piece) for end, piece in zip(breaks, earlier)]
    return case(*branches, otherwise=last) if branches else last


CURVES: dict[str, Callable[[Curve, Array], str]] = {
    "poly": _polynomial,
    "bs": _b_spline,
    "cr": _natural_spline,
    "rcs": _restricted_spline,
    "ns": _restricted_spline,
}
