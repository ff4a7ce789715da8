"""The average probability if every row had the same value of one variable, and kept its others."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from logitkit.arrays import Array
from logitkit.data.columns import Columns
from logitkit.data.tables.categories import Categories
from logitkit.design.encoder import TableEncoder
from logitkit.design.frame import Frame
from logitkit.model.card import Binned, binned_in
from logitkit.model.fitted import Fitted
from logitkit.postestimation.averages import Averages
from logitkit.postestimation.comparisons import risk_limits
from logitkit.postestimation.counterfactual import Counterfactual, Products, factors_of, require_variables
from logitkit.postestimation.evaluation_data import EvaluationData

from .chart import Chart, Series, shortened
from .selection import event_name, shown_classes

_MOST_LEVELS = 12
_GRID = 31


class _Settings(NamedTuple):
    """The values to try, and the model's columns that the variable enters: as they are, and at each value."""

    x: Array
    actual: Columns
    imagined: Sequence[Columns]
    levels: list[str] | None = None
    note: str = ""


def effect(model: Fitted, rows: EvaluationData, variable: str) -> Chart:
    require_variables(model, [variable])
    # Between two values that a formula accepts there may be one that it does not. The curve has a gap there.
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        settings = _settings(model, rows, variable)
        series = _series(model, rows, settings)
    name, note = shortened(variable), settings.note
    if model.estimability.aliased and np.isnan(series[0].y).any():
        note = f"{note} Values that the data does not determine for every row are left out.".strip()
    return Chart(name, name, f"probability of {event_name(model)}", series, "y", settings.levels, note)


def _series(model: Fitted, rows: EvaluationData, settings: _Settings) -> list[Series]:
    has_limits = rows.scores.ndim == 1 and not isinstance(model.errors, str) and model.errors.is_whole
    plain = model if has_limits else structs.replace(model, errors="")
    series = []
    for shown in shown_classes(model):
        averages = Averages(plain, rows, shown.number)
        rest = averages.rest(settings.actual)
        found = [averages.of_probability(rest, columns) for columns in settings.imagined]
        series.append(Series(shown.name, settings.x, np.array([own.value for own in found]), shown.color))
    if not has_limits:
        return series
    # A value that makes the separated coefficients decide more rows than they do has no Wald interval.
    decided, means = averages.of_probability(rest, settings.actual).limits, series[0].y
    se = np.array([np.nan if np.any(own.limits > decided) else averages.standard_error(own) for own in found])
    limits = risk_limits(model, means, se, 0.95)
    return [series[0]._replace(lower=limits["lower"], upper=limits["upper"])]


def _settings(model: Fitted, rows: EvaluationData, name: str) -> _Settings:
    encoder, index, frame = model.encoder, model.encoder.variable_names().index(name), rows.frame
    changing, weights = Counterfactual(model, rows, [name]), rows.weights
    factors = factors_of(encoder, [name]).values() if isinstance(encoder, TableEncoder) else ()

    def at_value(value: object) -> Columns:
        return changing.at({name: value}, is_checked=False)

    if frame and isinstance(encoder, TableEncoder) and len(factors) == 1:
        for own in (own for own in binned_in(encoder) if own.name == name):
            return _bin_settings(encoder, frame, own)
    if frame and isinstance(encoder, TableEncoder) and isinstance(found := frame.values[name], Categories):
        levels, totals = found.levels, np.bincount(found.codes, weights, len(found.levels))
        for factor in factors:  # The model's order, and its rare levels too, where it has them.
            if (
                factor.levels
                and not factor.expression.bins
                and set(encoder.variables[index].levels or ()) <= set(factor.levels)
            ):
                levels, totals = factor.levels, np.array(factor.counts)
        return _level_settings(levels, totals, changing.actual, lambda at: at_value(levels[at]))
    known = ~frame.filled[name] if frame and name in frame.filled and not frame.filled[name].all() else slice(None)
    values, weights, is_category = (
        rows.variable(index)[known],
        weights[known],
        any(own.levels and not own.expression.bins for own in factors),
    )
    distinct, codes = np.unique(values, return_inverse=True)
    if distinct.size <= 2 or (is_category and distinct.size <= _MOST_LEVELS):
        labels = [f"{value:.10g}" for value in distinct]
        return _level_settings(labels, np.bincount(codes, weights), changing.actual, lambda at: at_value(distinct[at]))
    # The far tails would squeeze most of the rows into a corner.
    low, high = np.quantile(values, [0.01, 0.99], weights=weights, method="inverted_cdf")
    inner = distinct[(low <= distinct) & (distinct <= high)] if low < high else distinct
    grid = np.linspace(float(inner[0]), float(inner[-1]), _GRID)
    if is_category:  # Other values may be unseen levels.
        grid = np.unique(inner[np.searchsorted(inner, grid).clip(max=inner.size - 1)]).astype(float)
    return _Settings(grid, changing.actual, [at_value(value) for value in grid])


def _bin_settings(encoder: TableEncoder, frame: Frame, binned: Binned) -> _Settings:
    key, bins, products = binned.key, binned.bins, Products(encoder, frame, [binned.key])
    values = encoder.factors[key].slot_values

    def at_slot(slot: int) -> Columns:
        return products.columns({key: np.full(frame.n_rows, values[slot])})

    return _level_settings(bins.labels, np.array(bins.rows), products.columns({}), at_slot)


def _level_settings(
    levels: Sequence[object], totals: Array, actual: Columns, at_level: Callable[[int], Columns]
) -> _Settings:
    n_present = np.count_nonzero(totals)
    shown = sorted(np.argsort(-totals, kind="stable")[: min(_MOST_LEVELS, n_present)].tolist())
    note = f"Only the {len(shown)} commonest levels are shown." * int(n_present > len(shown))
    names = [shortened(levels[at]) for at in shown]
    return _Settings(np.arange(len(shown)), actual, [at_level(at) for at in shown], names, note)
