"""From the user's penalty, factors and bounds to their value for each coefficient."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from ..arrays import Array
from ..design.encoder import INTERCEPT, ArrayEncoder, TableEncoder
from ..design.training import Training
from ..errors import OptionError, suggestion
from ..inference.penalized import Family, Shape
from ..objective.objective import Objective
from ..objective.statistics import column_statistics
from .options import Options

_SIGNS = {"positive": (0, None), "+": (0, None), "negative": (None, 0), "-": (None, 0)}
#: A ridge sets nothing to zero, so its grid starts where a lasso with this share would.
_LEAST_L1_RATIO = 1e-3


class PenaltyPlan:
    """Arrays here are by the user's column, without the intercept."""

    def __init__(self, training: Training, options: Options) -> None:
        self._training, self._options, size = training, options, training.encoder.n_columns
        self.factors, self.bounds = np.ones(size), None
        for columns, value in self._by_column("penalty_factors", options.penalty_factors):
            self.factors[columns] = _as_factors(value)
        if options.bounds is not None:
            self.bounds = np.tile([-np.inf, np.inf], (size, 1))
            for columns, value in self._by_column("bounds", _spread(options.bounds, size)):
                self.bounds[columns] = _as_bounds(value)

    def shape(self, objective: Objective, l1_ratio: float, is_on: bool = True) -> Shape:
        """The columns are standardised by the objective's own rows."""

        def by_coefficient(values: Array, intercept: float) -> Array:
            return np.append(intercept, values)[objective.order // objective.width]

        weights, scale = by_coefficient(self.factors, 0) * (objective.total_weight * is_on), self.scale(objective)
        bounds = None
        if self.bounds is not None:
            bounds = by_coefficient(self.bounds[:, 0], -np.inf), by_coefficient(self.bounds[:, 1], np.inf)
        return Shape(l1_ratio * weights * scale, (1 - l1_ratio) * weights * scale**2, bounds)

    def scale(self, objective: Objective) -> Any:
        standardize, training = self._options.standardize, self._training
        if not standardize or (standardize == "auto" and training.is_sparse_matrix):
            return 1.0
        statistics = column_statistics(objective)
        return statistics.natural_unit if standardize == "auto" else np.where(statistics.sd > 0, statistics.sd, 1)

    def grid(self, objective: Objective, family: Family) -> list[float]:
        """The given alphas, or else a grid from the least that keeps every penalised coefficient at zero. They fall."""
        options = self._options
        if options.alphas is not None and not isinstance(options.alphas, Integral):
            return sorted(set(np.ravel(options.alphas).astype(float).tolist()), reverse=True)
        lasso = self.shape(objective, 1.0).lasso
        largest = float(np.max(family.null_gradient() / np.where(lasso > 0, lasso, np.inf))) * (1 + 1e-9)
        if not largest > 1e-300:  # No column can help, so any penalty gives the same fit.
            largest = 1.0
        is_wide = max(objective.source.n_rows, objective.total_weight) < objective.source.n_columns
        ratio, count = options.alpha_min_ratio or (0.01 if is_wide else 1e-4), int(options.alphas or 100)
        first = largest / max(options.l1_ratio, _LEAST_L1_RATIO)
        return np.geomspace(first, ratio * (first if options.alpha_min_ratio else largest), count).tolist()

    def named_factors(self) -> dict[str, float]:
        unusual = np.flatnonzero(self.factors != 1)
        names = self._training.encoder.column_names() if unusual.size else []
        return {names[column]: float(self.factors[column]) for column in unusual}

    def named_bounds(self) -> dict[str, tuple[float | None, float | None]]:
        if self.bounds is None:
            return {}
        names, limits = self._training.encoder.column_names(), np.where(np.isfinite(self.bounds), self.bounds, None)  # type: ignore[call-overload]
        return {names[column]: tuple(limits[column]) for column in np.flatnonzero(np.isfinite(self.bounds).any(axis=1))}

    def _by_column(self, option: str, given: Any) -> list[tuple[Any, Any]]:
        encoder = self._training.encoder
        if given is None:
            return []
        if hasattr(given, "items"):
            places = _places(encoder) if any(isinstance(key, str) for key, _ in given.items()) else {}
            return [(_columns(option, key, places, encoder.n_columns), value) for key, value in given.items()]
        if not hasattr(given, "__len__") or len(given) != encoder.n_columns:
            raise OptionError(
                f"{option} must be {{column: value}}, or a list with one value for each of the {encoder.n_columns:,} "
                "columns, not counting the intercept."
            )
        return list(enumerate(given))


def _places(encoder: ArrayEncoder | TableEncoder) -> dict[str, list[int]]:
    """The columns that each name stands for: a column's own, a term's, or that of the one variable in a term."""
    places: dict[str, list[int]] = {}
    if isinstance(encoder, TableEncoder):
        for term, columns in encoder.term_columns():
            variables = {name for factor in term.factors for name in encoder.factors[factor].expression.variables}
            if len(variables) == 1:
                places.setdefault(variables.pop(), []).extend(columns)
        places |= {term.name: list(columns) for term, columns in encoder.term_columns()}
    return places | {name: [column] for column, name in enumerate(encoder.column_names())}


def _columns(option: str, key: Any, places: Mapping[str, list[int]], n_columns: int) -> list[int]:
    if key in places:
        return places[key]
    if isinstance(key, Integral) and 0 <= int(key) < n_columns:
        return [int(key)]
    if key == INTERCEPT:
        raise OptionError(f"The intercept is never penalised or bounded. Leave it out of {option}.")
    advice = suggestion(key, list(places)) if isinstance(key, str) else f"Positions run from 0 to {n_columns - 1}."
    raise OptionError(f"{option} names {key!r}, which is not a column of the model. {advice}")


def _as_factors(value: Any) -> float:
    if not isinstance(value, int | float | np.number) or not 0 <= value < np.inf:
        raise OptionError(
            f"A penalty factor must be 0 or more, not {value!r}. To keep a column out, bound it by (0, 0)."
        )
    return float(value)


def _spread(bounds: Any, n_columns: int) -> Any:
    """One sign or pair stands for all columns, and a tuple of two lists for the lower and upper bounds."""
    if isinstance(bounds, str):
        return [bounds] * n_columns
    if (
        not isinstance(bounds, tuple | list)
        or len(bounds) != 2
        or any(isinstance(side, str | tuple) for side in bounds)
    ):
        return bounds
    if n_columns == 2 and all(isinstance(side, list) for side in bounds):
        raise OptionError("With two columns, two lists of bounds can be read two ways. Write {column: (lower, upper)}.")
    if isinstance(bounds, list) and any(map(np.ndim, bounds)):
        return bounds
    return list(zip(*(side if np.ndim(side) else [side] * n_columns for side in bounds)))


def _as_bounds(value: Any) -> tuple[float, float]:
    try:
        lower, upper = (None, None) if value is None else _SIGNS[value] if isinstance(value, str) else value
        limits = -np.inf if lower is None else float(lower), np.inf if upper is None else float(upper)
        if limits[0] <= limits[1] and limits[0] < np.inf and limits[1] > -np.inf:
            return limits
    except (KeyError, TypeError, ValueError):
        pass
    raise OptionError(f"Bounds must be 'positive', 'negative', or (lower, upper) with None for none, not {value!r}.")
