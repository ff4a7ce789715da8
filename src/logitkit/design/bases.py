"""Operations whose constants are learnt from the training rows: centring, polynomials and splines.

Each has a function that learns its constants, where a weight counts as repeated rows, and one that applies them.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.source.parts import Whole

from .quantiles import Sample

MAX_COLUMNS = 100
_BOUNDS = "lower_bound", "upper_bound"
#: A B-spline goes on for this share of its range on each side.
_REACH = 0.1
Settings = dict[str, Any]


class Basis(NamedTuple):
    learn: Callable[[Sample, Settings], list[float]]
    apply: Callable[[Array, list[float], Settings], Array]


def _whole_number(settings: Settings, name: str, least: int) -> int:
    value = settings[name]
    if not isinstance(value, int) or not least <= value <= MAX_COLUMNS:
        raise ValueError(f"{name} must be a whole number from {least} to {MAX_COLUMNS}, not {value!r}")
    return value


def _learn_scale(sample: Sample, settings: Settings) -> list[float]:
    total, weight = sample.total(lambda x, weights: (float((x * weights).sum()), float(weights.sum())))
    mean = total / weight
    if "ddof" not in settings:
        return [mean, 1.0]
    count, (low, high) = weight - _whole_number(settings, "ddof", 0), sample.extent()
    if count <= 0 or low == high:
        raise ValueError("the column is constant, or its weights add up to less than two rows")
    return [mean, float(np.sqrt(sample.total(lambda x, weights: weights @ (x - mean) ** 2) / count))]


def _apply_scale(x: Array, learnt: list[float], settings: Settings) -> Array:
    return (x - learnt[0]) / learnt[1]


def _learn_poly(sample: Sample, settings: Settings) -> list[float]:
    """The three-term recurrence of the orthonormal polynomials: a norm, then a shift and a norm for each degree."""
    degree = _whole_number(settings, "degree", 1)
    if settings["raw"]:
        return []
    if not sample.has_more_values_than(degree):
        raise ValueError("the degree must be less than the number of distinct values")
    learnt = [float(np.sqrt(sample.total(lambda _, weights: weights.sum())))]
    for _ in range(degree):
        learnt += [sample.total(partial(_last_moment, learnt=learnt, power=1)), 1.0]
        learnt[-1] = math.sqrt(sample.total(partial(_last_moment, learnt=learnt, power=0)))
    return learnt


def _last_moment(x: Array, weights: Array, learnt: list[float], power: int) -> float:
    return float(weights @ (x**power * _polynomials(x, learnt)[-1] ** 2))


def _polynomials(x: Array, learnt: list[float]) -> list[Array]:
    columns = [np.zeros_like(x), np.full_like(x, 1 / learnt[0])]
    for earlier_norm, shift, norm in zip(learnt[::2], learnt[1::2], learnt[2::2]):
        columns.append(((x - shift) * columns[-1] - earlier_norm * columns[-2]) / norm)
    return columns[1:]


def _apply_poly(x: Array, learnt: list[float], settings: Settings) -> Array:
    if settings["raw"]:
        return x[:, None] ** np.arange(1, _whole_number(settings, "degree", 1) + 1)
    return np.stack(_polynomials(x, learnt)[1:]).T


def _quantiles(sample: Sample, shares: Array) -> Array:
    """By NumPy's default rule."""
    weight, n_rows = sample.total(lambda x, weights: (float(weights.sum()), x.size))
    unit = min(weight / n_rows, 1)
    positions = shares * (weight / unit - 1)
    ranks = np.concatenate([np.floor(positions), np.ceil(positions)])
    below, above = sample.at_ranks((ranks + 1e-6) * unit).reshape(2, -1)
    return np.asarray(below + positions % 1 * (above - below))


def _knots(sample: Sample, extent: Any, settings: Settings, columns_without_inner_knots: int) -> list[float]:
    """The lower bound, the inner knots and the upper bound."""
    low, high = (own if settings[side] is None else float(settings[side]) for own, side in zip(extent, _BOUNDS))
    if settings["knots"] is not None:
        inner = np.sort(np.array(settings["knots"], float).reshape(-1))
    else:
        count = 0
        if settings["df"] is not None:
            count = _whole_number(settings, "df", columns_without_inner_knots) - columns_without_inner_knots
        inner = _quantiles(sample, np.linspace(0, 1, count + 2)[1:-1])
    if not low < high or inner.size > MAX_COLUMNS or not ((low <= inner) & (inner <= high)).all():
        raise ValueError(
            f"it needs at most {MAX_COLUMNS} knots, all between distinct bounds, here {low:g} and {high:g}"
        )
    return [float(low), *inner.tolist(), float(high)]


def _learn_b_spline(sample: Sample, settings: Settings) -> list[float]:
    return _knots(sample, sample.extent(), settings, _whole_number(settings, "degree", 1))


def b_spline_domain(knots: list[float], settings: Settings) -> tuple[float, float]:
    """A bound that the formula sets is strict. One that the rows set is not, since new rows often lie just past it."""
    low, high = (_REACH * (knots[-1] - knots[0]) * (settings[side] is None) for side in _BOUNDS)
    return knots[0] - low, knots[-1] + high


def b_spline(knots: list[float], degree: int, coefficients: Array) -> tuple[Any, Array]:
    """The spline, and the two ends of its pieces. `coefficients` lack that of the first basis function, which is 0."""
    from scipy.interpolate import BSpline

    spline = BSpline(np.pad(knots, degree, mode="edge"), np.insert(coefficients, 0, 0.0, axis=0), degree)
    # Knots that are tied with the upper bound leave an empty last piece, so approach the bound from below.
    return spline, np.array([knots[0], np.nextafter(knots[-1], -np.inf)])


def _apply_b_spline(x: Array, knots: list[float], settings: Settings) -> Array:
    """A straight line just outside the bounds, and NaN further out, where anything would be a wild guess."""
    degree, (low, high) = _whole_number(settings, "degree", 1), b_spline_domain(knots, settings)
    spline, ends = b_spline(knots, degree, np.eye(len(knots) + degree - 2))
    basis: Array = spline(np.where((low <= x) & (x <= high), np.clip(x, *ends), np.nan))
    if (outside := np.flatnonzero((x < knots[0]) | (x > knots[-1]))).size:
        nearest = np.clip(x[outside], *ends)
        basis[outside] += (x[outside] - nearest)[:, None] * spline(nearest, 1)
    return basis


def _learn_natural_spline(sample: Sample, settings: Settings) -> list[float]:
    if settings["df"] is None and settings["knots"] is None:
        raise ValueError("it needs df or knots")
    distinct = sample.distinct()
    return np.unique(_knots(Sample(Whole((distinct, np.ones(distinct.size)))), sample.extent(), settings, 2)).tolist()


def _apply_natural_spline(x: Array, knots: list[float], settings: Settings) -> Array:
    """Each column is 1 at one knot and 0 at the others, and runs on as a straight line outside them."""
    from scipy.interpolate import CubicSpline

    spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    inside = np.clip(x, knots[0], knots[-1])
    basis: Array = spline(inside) + (x - inside)[:, None] * spline(inside, 1)
    return basis


def _learn_restricted(sample: Sample, settings: Settings) -> list[float]:
    """At Harrell's quantiles, from Regression Modeling Strategies, table 2.3."""
    if isinstance(settings["knots"], list | tuple):
        return _distinct_knots(np.sort(np.array(settings["knots"], float).reshape(-1)), 3)
    count = _whole_number(settings, "knots", 3)
    outer = 0.1 if count == 3 else 0.05 if count < 7 else 0.025
    return _distinct_knots(_quantiles(sample, np.linspace(outer, 1 - outer, count)), 3)


def _learn_ns(sample: Sample, settings: Settings) -> list[float]:
    """At the knots of R's ns."""
    if settings["df"] is not None and settings["knots"] is not None:
        raise ValueError("it takes df or knots, and not both")
    return _distinct_knots(np.array(_knots(sample, sample.extent(), settings | dict.fromkeys(_BOUNDS), 1)), 2)


def _distinct_knots(knots: Array, least: int) -> list[float]:
    if not (least <= knots.size <= MAX_COLUMNS and (np.diff(knots) > 0).all()):
        found = ", ".join(f"{own:g}" for own in knots[:10])
        raise ValueError(
            f"it needs {least} to {MAX_COLUMNS} distinct knots, and has {found}. Use fewer, or list others"
        )
    return list(knots.tolist())


def _apply_restricted(x: Array, knots: list[float], settings: Settings) -> Array:
    """Harrell's basis: x itself, and then truncated cubes whose sum is a straight line beyond the outer knots."""
    *inner, before, last = knots
    inside = np.minimum(x, last)
    cubes = [np.maximum(inside - knot, 0) ** 3 for knot in (*inner, before)]
    columns = [
        (cube - cubes[-1] * (last - knot) / (last - before) + 3 * (last - knot) * (before - knot) * (x - inside))
        / (last - knots[0]) ** 2
        for knot, cube in zip(inner, cubes)
    ]
    return np.stack([x, *columns]).T


BASES = {
    "rcs": Basis(_learn_restricted, _apply_restricted),
    "ns": Basis(_learn_ns, _apply_restricted),
    "center": Basis(_learn_scale, _apply_scale),
    "scale": Basis(_learn_scale, _apply_scale),
    "poly": Basis(_learn_poly, _apply_poly),
    "bs": Basis(_learn_b_spline, _apply_b_spline),
    "cr": Basis(_learn_natural_spline, _apply_natural_spline),
}
