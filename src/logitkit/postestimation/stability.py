"""How far rows have moved from reference rows, by variable and in the score.

Over bins with the shares p and q in the two, the population stability index is sum((p - q) ln(p / q)).
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.data import checks
from logitkit.data.dataset import Dataset
from logitkit.data.tables.categories import MISSING_LEVEL, Categories
from logitkit.design.bins import Bins
from logitkit.design.encoder import TableEncoder
from logitkit.design.expression import column
from logitkit.design.quantiles import by_column, quantile_cuts
from logitkit.design.rows import read_numbers
from logitkit.engine.source.parts import Parts
from logitkit.errors import DataError
from logitkit.model.card import binned_in, points_of
from logitkit.model.fitted import Fitted
from logitkit.model.prediction import Scores, score
from logitkit.model.pruning import pruned
from logitkit.model.reading import completed_roles

from .evaluation_data import on_parts

if TYPE_CHECKING:
    import pandas as pd

#: A number is cut into so many equal shares of the reference rows. A level under this share of them is rare.
N_BANDS, _RARE_SHARE = 10, 0.01
_MOST_VARIABLES = 1000


class Observed(NamedTuple):
    """Some rows of any weight above 0, scorable or not."""

    #: By variable, with NaN or no level where it is missing; and last the score, or each class's probability.
    values: dict[str, Array | Categories]
    weights: Array | None


def stability(model: Fitted, new: Any, reference: Any, given: dict[str, Any]) -> pd.DataFrame:
    import pandas as pd

    model = pruned(model)

    def on_rows[Result](data: Any, work: Callable[[Parts[Observed]], Result]) -> Result:
        used = "weights", "trials", "offset"
        return on_parts(model, data, None, given, used, lambda parts: work(parts.map(partial(observed, model))))

    bins, expected = on_rows(reference, partial(reference_bins, model))
    found = indexes(on_rows(new, partial(totals_in, bins=bins)), expected)
    return pd.DataFrame({"psi": found}).rename_axis("variable")


def score_names(model: Fitted) -> list[str]:
    name = "score"
    while isinstance(model.encoder, TableEncoder) and name in model.encoder.variable_names():
        name = f"({name})"
    return [f"{name}[{own}]" for own in model.classes] if model.outcome.is_multinomial else [name]


def observed(model: Fitted, dataset: Dataset) -> Observed:
    scores = score(model, dataset.with_roles(target=None))
    roles, weights = completed_roles(model, dataset, (), ["weights", "trials"]).given(), None
    if values := {role: read_numbers(dataset, role, roles[role]) for role in roles.keys() & {"weights", "trials"}}:
        weights = np.nan_to_num(np.prod([*values.values()], axis=0), posinf=np.inf)
        checks.check_row_values({"weights": weights}, {"weights": "weights"}, dataset.where)
    if model.outcome.is_multinomial:
        lines = [*model.family.probabilities(scores.values).T]
    else:
        lines = [points_of(model, scores) * 1.0 if model.card else model.without_thresholds(scores.values)]
    # Equal rows tie, though a product of matrices may round their scores apart.
    found = _variables(model, scores) | {name: np.round(own, 10) for name, own in zip(score_names(model), lines)}
    if weights is None or weights.all():
        return Observed(found, weights)
    used = np.flatnonzero(weights)
    return Observed({name: own.take(used) for name, own in found.items()}, weights[used])


def _variables(model: Fitted, scores: Scores) -> dict[str, Array | Categories]:
    if frame := scores.frame:
        return {name: frame.unfilled(column(name)) for name in model.encoder.variable_names()}
    if model.encoder.n_columns > _MOST_VARIABLES:
        return {}
    dense, sparse, _ = scores.columns.on_host()
    return dict(zip(model.encoder.column_names(), (sparse.toarray() if dense is None else dense).T.astype(float)))


def reference_bins(model: Fitted, parts: Parts[Observed]) -> tuple[dict[str, Bins], dict[str, Array]]:
    """A variable's own bins in the model, or else bins of these rows; and the rows' totals in them."""
    parts = parts.kept()
    levels = parts.fold(_level_totals)
    own = {each.name: each.bins for each in binned_in(model.encoder)} if isinstance(model.encoder, TableEncoder) else {}
    numbers = {name: partial(finite_values, name=name) for name in levels if levels[name] is None and name not in own}
    own |= {name: Bins(cuts) for name, cuts in quantile_cuts(parts, numbers, N_BANDS).items()}
    bins = {name: own[name] if name in own else _common_levels(levels[name]) for name in levels}
    return bins, totals_in(parts, bins)


def _level_totals(rows: Observed) -> dict[str, Any]:
    return {
        name: dict(zip(own.levels, own.totals(rows.weights).tolist())) if isinstance(own, Categories) else None
        for name, own in rows.values.items()
    }


def _common_levels(totals: dict[Any, float]) -> Bins:
    """The rare ones share a slot with those that the reference lacks."""
    least = _RARE_SHARE * sum(totals.values()) * (1 - 1e-9)
    return Bins(groups=[[level] for level, own in totals.items() if own >= least and level != MISSING_LEVEL])


def finite_values(rows: Observed, name: str) -> tuple[Array, Array | None]:
    is_finite = np.isfinite(values := np.asarray(rows.values[name]))
    return values[is_finite], None if rows.weights is None else rows.weights[is_finite]


def totals_in(parts: Parts[Observed], bins: dict[str, Bins]) -> dict[str, Array]:
    def totals(rows: Observed, name: str) -> Array:
        return np.bincount(bins[name].slots(rows.values[name]), rows.weights, bins[name].n_slots) * 1.0

    found = by_column(parts, list(bins), totals, None)
    if not all(own.any() for own in found.values()):
        raise DataError("A sample has no rows, or none with any weight. Leave it out.")
    return found


def indexes(found: dict[str, Array], expected: dict[str, Array]) -> dict[str, float]:
    return {name: _index(own, expected[name]) for name, own in found.items()}


def _index(one: Array, other: Array) -> float:
    """A bin that only one side has would make it infinite, so the other gets a share of 1 in 10,000 there."""
    p, q = (
        np.where(own > 0, own / own.sum(), np.minimum(rest / rest.sum(), 1e-4))
        for own, rest in ((one, other), (other, one))
    )
    used = p > 0
    return float((p - q)[used] @ np.log(p[used] / q[used]))
