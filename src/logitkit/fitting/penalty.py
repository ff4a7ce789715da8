"""From the user's penalty, factors and bounds to their value for each coefficient."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from logitkit.data.tables.categories import MISSING_LEVEL
from logitkit.design.encoder import INTERCEPT, ArrayEncoder, TableEncoder
from logitkit.design.slopes import trend
from logitkit.design.training import Training
from logitkit.engine.objective.objective import Objective
from logitkit.engine.objective.statistics import column_statistics
from logitkit.errors import OptionError, suggestion
from logitkit.inference.penalty_path import PenaltyPath, Shape
from logitkit.model.records import Penalty

from .options import Options

_SIGNS = {"positive": (0, None), "+": (0, None), "negative": (None, 0), "-": (None, 0)}
#: A ridge sets nothing to zero, so its grid starts where a lasso with this share would.
_LEAST_L1_RATIO = 1e-3


class PenaltyPlan:
    """Arrays here are by the user's column, without the intercept."""

    def __init__(self, training: Training, options: Options) -> None:
        self._training, self._options, size = training, options, training.encoder.n_columns
        self.factors, self.bounds = np.ones(size), None
        for columns, _, value in self._by_column("penalty_factors", options.penalty_factors):
            self.factors[columns] = _as_factors(value)
        if options.bounds is not None:
            self.bounds = np.tile([-np.inf, np.inf], (size, 1))
            for columns, key, value in self._by_column("bounds", _spread(options.bounds, training.encoder)):
                limits, variable = _as_bounds(value), self._signed_variable(key, value)
                if variable is None:
                    self.bounds[columns] = limits
                for column, way in variable or ():
                    self.bounds[column] = np.sort(way * np.array(limits)) + 0.0

    def _signed_variable(self, key: Any, value: Any) -> list[tuple[int, int]] | None:
        """If a sign is put on a variable: its columns, and whether each rises or falls with it."""
        encoder = self._training.encoder
        if not isinstance(encoder, TableEncoder) or key not in encoder.variable_names():
            return None
        is_sign = _as_bounds(value) in ((0, np.inf), (-np.inf, 0)) and key not in encoder.column_names()
        return _monotone_columns(encoder, key) if is_sign or isinstance(value, str) else None

    def shape(self, objective: Objective, l1_ratio: float, is_on: bool = True) -> Shape:
        """The columns are standardised by the objective's own rows."""
        by_coefficient = objective.layout.from_user
        weights, scale = by_coefficient(self.factors, 0) * (objective.total_weight * is_on), self.scale(objective)
        bounds = None
        if self.bounds is not None:
            bounds = by_coefficient(self.bounds[:, 0], -np.inf), by_coefficient(self.bounds[:, 1], np.inf)
        return Shape(l1_ratio * weights * scale, (1 - l1_ratio) * weights * scale**2, bounds)

    def scale(self, objective: Objective) -> Any:
        if not self._options.standardize:
            return 1.0
        statistics = column_statistics(objective)
        if self._options.standardize == "auto":
            return statistics.penalty_unit
        return np.where(statistics.sd > 0, statistics.sd, 1)

    def grid(self, objective: Objective, path: PenaltyPath) -> list[float]:
        """The given alphas, or else a grid from the least that keeps every penalised coefficient at zero. They fall."""
        options = self._options
        if options.alphas is not None and not isinstance(options.alphas, Integral):
            return sorted(set(np.ravel(options.alphas).astype(float).tolist()), reverse=True)
        lasso = self.shape(objective, 1.0).lasso
        largest = float(np.max(path.null_gradient() / np.where(lasso > 0, lasso, np.inf))) * (1 + 1e-9)
        if not largest > 1e-300:  # No column can help, so any penalty gives the same fit.
            largest = 1.0
        is_wide = max(objective.source.n_rows, objective.total_weight) < objective.source.n_columns
        ratio, count = options.alpha_min_ratio or (0.01 if is_wide else 1e-4), int(options.alphas or 100)
        first = largest / max(options.l1_ratio, _LEAST_L1_RATIO)
        return np.geomspace(first, ratio * (first if options.alpha_min_ratio else largest), count).tolist()

    def record(self, alpha: float | None = None) -> Penalty | None:
        """`alpha` is the chosen one, if any was."""
        if not (options := self._options).is_penalized:
            return None
        standardize = options.standardize if options.standardize == "auto" else bool(options.standardize)
        return Penalty(
            float(options.alpha if alpha is None else alpha), standardize, float(options.l1_ratio), self.named_factors()
        )

    def named_factors(self) -> dict[str, float]:
        unusual = np.flatnonzero(self.factors != 1)
        names = self._training.encoder.column_names() if unusual.size else []
        return {names[column]: float(self.factors[column]) for column in unusual}

    def named_bounds(self) -> dict[str, tuple[float | None, float | None]]:
        if self.bounds is None:
            return {}
        names, limits = self._training.encoder.column_names(), np.where(np.isfinite(self.bounds), self.bounds, None)  # type: ignore[call-overload]
        return {names[column]: tuple(limits[column]) for column in np.flatnonzero(np.isfinite(self.bounds).any(axis=1))}

    def _by_column(self, option: str, given: Any) -> list[tuple[Any, Any, Any]]:
        """For each entry: its columns, its key and its value."""
        encoder = self._training.encoder
        if given is None:
            return []
        if hasattr(given, "items"):
            places = _places(encoder) if any(isinstance(key, str) for key, _ in given.items()) else {}
            entries = [(_columns(option, key, places, encoder.n_columns), key, value) for key, value in given.items()]
            last = {column: key for columns, key, _ in entries for column in columns}
            for key in {key for _, key, _ in entries} - set(last.values()):
                raise OptionError(f"In {option}, later entries replace all of {key!r}. Put it last, or leave it out.")
            return entries
        if not hasattr(given, "__len__") or len(given) != encoder.n_columns:
            raise OptionError(
                f"{option} must be {{column: value}}, or a list with one value for each of the {encoder.n_columns:,} "
                "columns, not counting the intercept."
            )
        return [(column, None, value) for column, value in enumerate(given)]


def _places(encoder: ArrayEncoder | TableEncoder) -> dict[str, list[int]]:
    """The columns that each name stands for: a column's own, a term's, or that of the one variable in a term."""
    places: dict[str, list[int]] = {}
    if isinstance(encoder, TableEncoder):
        flags = set(_missing_flags(encoder))
        by_term = [(term, [own for own in columns if own not in flags]) for term, columns in encoder.term_columns()]
        places = {name: [] for name in encoder.variable_names()}
        for term, columns in by_term:
            variables = {name for factor in term.factors for name in encoder.factors[factor].expression.variables}
            if len(variables) == 1:
                places[variables.pop()] += columns
        places |= {term.name: columns for term, columns in by_term}
    return places | {name: [column] for column, name in enumerate(encoder.column_names())}


def _missing_flags(encoder: ArrayEncoder | TableEncoder) -> list[int]:
    """The columns that only say that a variable is missing. What is known of the variable says nothing of them."""
    flags = []
    for coding, columns in encoder.product_columns() if isinstance(encoder, TableEncoder) else ():
        (name, reduced), *others = coding.items()
        factor = encoder.factors[name]  # type: ignore[union-attr]
        if factor.expression.operation == "missing":
            flags.append(columns.start)
        elif not others and MISSING_LEVEL in (factor.levels or ()):
            labels = zip(columns, factor.labels("", reduced))
            flags += [column for column, label in labels if label.endswith(f"{MISSING_LEVEL}]")]
    return flags


def _monotone_columns(encoder: TableEncoder, variable: str) -> list[tuple[int, int]]:
    flags, found = _missing_flags(encoder), []
    for term, columns in encoder.term_columns():
        factor, own = encoder.factors[term.factors[0]], [column for column in columns if column not in flags]
        if not own or not any(variable in encoder.factors[name].expression.variables for name in term.factors):
            continue
        is_pair = len(own) == 1 and len(columns) < len(factor.levels or ())
        way = 1 if is_pair else 0 if factor.is_coded else trend(factor.expression)
        if not way or len(term.factors) > 1 or factor.expression.variables != [variable]:
            raise OptionError(
                f"A sign cannot make the whole effect of {variable!r} rise or fall, since it enters {term.name!r}. "
                "Simplify that term, or bound single columns, each by a pair such as (0, None)."
            )
        found += [(column, way) for column in own]
    return found


def _columns(option: str, key: Any, places: Mapping[str, list[int]], n_columns: int) -> list[int]:
    if places.get(key):
        return places[key]
    if key in places:
        raise OptionError(f"{option} names {key!r}, which has no term of its own. Name the terms that it enters.")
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


def _spread(bounds: Any, encoder: ArrayEncoder | TableEncoder) -> Any:
    """One sign or pair stands for all columns but missing flags, and a tuple of two lists for the two sides."""
    n_columns = encoder.n_columns
    is_pair = isinstance(bounds, tuple | list) and len(bounds) == 2
    if isinstance(bounds, str) or (is_pair and all(isinstance(side, Real | None) for side in bounds)):
        spread = [bounds] * n_columns
        for flag in _missing_flags(encoder):
            spread[flag] = None
        return spread
    if not is_pair or any(isinstance(side, str | tuple) for side in bounds):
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
    except KeyError, TypeError, ValueError:
        pass
    raise OptionError(f"Bounds must be 'positive', 'negative', or (lower, upper) with None for none, not {value!r}.")
