"""A spline's columns as polynomials between its knots, which any language can evaluate."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.design.bases import BASES, b_spline, b_spline_domain
from logitkit.design.expression import Expression

SPLINES = "bs", "cr", "rcs", "ns"


class Pieces(NamedTuple):
    """Piece i holds where x has reached i of the `breaks`. It is a polynomial in `x - origins[i]`."""

    breaks: Array
    origins: Array
    #: By piece, column and power, from the highest power to the constant.
    powers: Array
    #: Outside it the spline has no value.
    domain: tuple[float, float] | None = None

    @classmethod
    def of(cls, expression: Expression) -> Pieces:
        knots = expression.learnt
        if expression.operation == "bs":
            return _b_spline(knots, expression.settings["degree"], b_spline_domain(knots, expression.settings))
        from scipy.interpolate import CubicSpline

        # A natural spline is settled by its values at the knots.
        spline = CubicSpline(knots, BASES[expression.operation].apply(np.array(knots), knots, {}), bc_type="natural")
        ends = np.array([knots[0], knots[-1]])
        return cls(np.array(knots), np.array([knots[0], *knots]), _with_lines(spline.c, spline(ends), spline(ends, 1)))


def _b_spline(knots: list[float], degree: int, domain: tuple[float, float]) -> Pieces:
    (spline, ends), edges = b_spline(knots, degree, np.eye(len(knots) + degree - 2)), np.unique(knots)
    # Each piece is expanded about its middle, where tied knots cause no jump and the powers stay small.
    middles, factorials = (edges[:-1] + edges[1:]) / 2, np.cumprod([1.0, *range(1, degree + 1)])
    inner = np.array([spline(middles, order) / factorials[order] for order in range(degree, -1, -1)])
    origins = np.array([knots[0], *middles, knots[-1]])
    return Pieces(edges, origins, _with_lines(inner, spline(ends), spline(ends, 1)), domain)


def _with_lines(inner: Array, values: Array, slopes: Array) -> Array:
    """`inner` is by power, piece and column. A straight line goes on from each end."""
    powers = np.pad(np.moveaxis(inner, 0, -1), [(1, 1), (0, 0), (0, 0)])
    powers[[0, -1], :, -1], powers[[0, -1], :, -2] = values, slopes
    return powers
