"""Standardised risks, and odds ratios along a variable against a reference value."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Array
from logitkit.data.tables.categories import Categories
from logitkit.design.encoder import TableEncoder
from logitkit.errors import DataError, warn
from logitkit.model import wald
from logitkit.model.fitted import Fitted

from .averages import Average
from .counterfactual import Counterfactual, combinations, require_variables
from .population import index_of, population

if TYPE_CHECKING:
    import pandas as pd

_CURVE_POINTS = 61


def risk_limits(model: Fitted, risks: Array, se: Array, level: float) -> dict[str, Array]:
    return {side: own.clip(0, 1) for side, own in wald.interval(risks, se, level, model.design_df).items()}


def risks(
    model: Fitted, data: Any, at: Mapping[str, Any] | None, by: Any, level: float, given: dict[str, Any]
) -> pd.DataFrame:
    import pandas as pd

    model.family.require("risks")
    classes, settings = model.classes if model.outcome.has_classes else [None], combinations(model.expanded, at)
    found: list[dict[tuple[Any, ...], tuple[Average, float]]] = [{} for _ in classes]
    with population(model, data, given.pop("y", None), by, given) as people:
        for key, rows in people.by_group():
            changing = Counterfactual(people.model, rows, list(at or ()))
            for index, value in enumerate(classes):
                rest = (averages := people.averages(rows, index)).rest(changing.actual)
                for values in settings:
                    risk = averages.of_probability(rest, changing.at(values))
                    found[index][value, *key, *values.values()] = risk, averages.standard_error(risk)
    cells = {key: own for by_cell in found for key, own in by_cell.items()}
    _warn_of_gaps("risk", [own for own, _ in cells.values()])
    risk, se = np.transpose([(own.value, error) for own, error in cells.values()])
    first = 0 if model.outcome.has_classes else 1
    labels = index_of([key[first:] for key in cells], ["class", *people.by, *(at or ())][first:])
    return pd.DataFrame({"risk": risk, "se": se, **risk_limits(model, risk, se, level)}, labels)


def odds_ratio_curve(
    model: Fitted, data: Any, variable: str, reference: float | None, values: Any, level: float, given: dict[str, Any]
) -> pd.DataFrame:
    import pandas as pd

    require_variables(model, [variable])
    classes = range(1, len(model.classes)) if model.outcome.is_multinomial else [0]
    with population(model, data, given.pop("y", None), None, given) as people:
        rows, whole = people.rows, people.model
        if rows.frame and isinstance(rows.frame.values[variable], Categories):
            raise DataError(f"{variable!r} is a category, and has no curve. Use margins(scale='odds_ratio').")
        x, weights = rows.variable(whole.encoder.variable_names().index(variable)), rows.weights
        known = ~rows.frame.filled[variable] if rows.frame and variable in rows.frame.filled else np.s_[:]
        low, middle, high = np.quantile(x[known], [0.01, 0.5, 0.99], weights=weights[known], method="inverted_cdf")
        reference = middle if reference is None else reference
        grid = (
            np.union1d(np.linspace(low, high, _CURVE_POINTS), [reference]) if values is None else np.atleast_1d(values)
        )
        if not _is_in_product(whole, variable):  # Then any one row gives the ratio of all.
            rows = rows.take(np.arange(1))
        changing, found = Counterfactual(whole, rows, [variable]), []
        base = changing.at({variable: reference})
        for averages in (people.averages(rows, index) for index in classes):
            ratios = [averages.of_log_odds(changing.at({variable: own}), base) for own in grid.tolist()]
            _warn_of_gaps("odds ratio", ratios)
            found += [(own.value, averages.standard_error(own)) for own in ratios]
    logs, se = np.transpose(found)
    se[np.tile(grid == reference, len(classes))] = 0
    with np.errstate(over="ignore"):
        odds = np.exp(logs)
        limits = {side: np.exp(own) for side, own in wald.interval(logs, se, level, model.design_df).items()}
    index = pd.Index(grid, name=variable)
    if model.outcome.is_multinomial:
        index = pd.MultiIndex.from_product([model.classes[1:], index], names=["class", variable])
    table = pd.DataFrame({"odds_ratio": odds, "se": se, **limits}, index)
    table.attrs["reference"] = float(reference)
    return table


def _is_in_product(model: Fitted, variable: str) -> bool:
    if not isinstance(encoder := model.encoder, TableEncoder):
        return False
    used = (
        {name for key in term.factors for name in encoder.factors[key].expression.variables} for term in encoder.terms
    )
    return any(variable in own and len(own) > 1 for own in used)


def _warn_of_gaps(what: str, found: Any) -> None:
    for reason in dict.fromkeys(own.reason for own in found if own.reason):
        warn(f"There is no {what} in {sum(own.reason == reason for own in found):,} of {len(found):,} cases: {reason}.")
