"""The rows that margins and risks average over, in groups and at given values."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.data.dataset import Dataset, Roles
from logitkit.data.opening import require_paired
from logitkit.data.tables.categories import Categories, crossed, in_order
from logitkit.design.target import target_categories
from logitkit.errors import DataError, counted, warn
from logitkit.model.fitted import Fitted
from logitkit.model.records import OUTDATED

from .averages import Averages
from .counterfactual import Counterfactual, combinations
from .evaluation_data import EvaluationData, opened, with_target, without_target
from .large_covariance import variance_from_rows
from .limits import Limits
from .training_rows import as_selected, as_weighted_in_training, difference_from_training

if TYPE_CHECKING:
    import pandas as pd


class Population(NamedTuple):
    #: With any fixed effects as terms.
    model: Fitted
    rows: EvaluationData
    #: The grouping columns; and by its level of each, a group's places among the rows.
    by: list[str]
    groups: dict[tuple[Any, ...], Array]
    limits: Limits | None
    variance: Callable[[Array], float] | None

    def averages(self, rows: EvaluationData, index: int = 0) -> Averages:
        return Averages(self.model, rows, index, self.limits, self.variance, is_strict=True)

    def by_group(self) -> Iterator[tuple[tuple[Any, ...], EvaluationData]]:
        return ((key, self.rows.take(places)) for key, places in self.groups.items())

    def cells(self, at: Mapping[str, Any] | None) -> Iterator[tuple[tuple[Any, ...], EvaluationData]]:
        """Each group at each combination of values."""
        settings = combinations(self.model, at)
        for key, rows in self.by_group():
            changing = Counterfactual(self.model, rows, list(at)) if at else None
            yield from (((*key, *own.values()), changing.rows_at(own) if changing else rows) for own in settings)


@contextmanager
def population(model: Fitted, data: Any, y: Any, by: Any, given: dict[str, Any]) -> Iterator[Population]:
    """Of the training data, the rows that the fit used. Of any other, all that can be scored."""
    is_named = isinstance(by, str) or (
        isinstance(by, list | tuple) and len(by) < 5 and all(isinstance(own, str) for own in by)
    )
    names, threads = ([by] if isinstance(by, str) else list(by)) if is_named else [], given.pop("threads", None)
    dataset, whole, rows = opened(model, data, y, given, names), model.expanded, None
    with suppress(DataError):
        found = as_selected(model, with_target(model, dataset), data, y, given)
        rows = None if difference_from_training(model, found) else as_weighted_in_training(model, found)
    if model.is_outdated:
        warn(OUTDATED)
    if by is not None and not is_named:
        require_paired(data, Roles(groups=by))
    if rows is None:
        rows = without_target(model, dataset)
        rows.unscored.warn("{} were left out of the averages: {}.")
        if "weights" in model.roles and "weights" not in rows.row_values:
            warn("The model was fitted with weights, but these rows have none, so the averages are unweighted.")
        has_all = isinstance(whole.errors, str) or not whole.errors.kept
        yield Population(whole, rows, *_groups(dataset, rows, by, names), None, None if has_all else lambda _: np.nan)
        return
    with variance_from_rows(model, rows, threads) as variance:
        limits = Limits(whole, rows) if whole.estimability.separating else None
        yield Population(whole, rows, *_groups(dataset, rows, by, names), limits, variance)


def _groups(dataset: Dataset, rows: EvaluationData, by: Any, names: list[str]) -> tuple[list[str], dict[Any, Array]]:
    if by is None or (isinstance(by, list | tuple) and not by):
        return [], {(): np.arange(rows.labels.size)}
    if names and (table := dataset.table):
        names = table.columns_named(names)
        columns = [(table.categories(name), table.declared_order(name)) for name in names]
    elif names or (found := target_categories(by)).codes.size != dataset.n_rows:
        raise DataError("by must name columns of a table, or give a value for each of the data's rows.")
    else:
        names, columns = ["group"], [(found, list(getattr(getattr(by, "dtype", None), "categories", ())))]
    orders = [in_order(own.levels, declared) for own, declared in columns]
    ranks = [
        Categories(own.take(rows.positions).recoded(own.levels, order).codes, [*range(len(order))])
        for (own, _), order in zip(columns, orders)
    ]
    cells = crossed(ranks)
    if n_missing := int(np.count_nonzero(cells.codes < 0)):
        warn(f"Left out {counted(n_missing, 'row')} without a group.")
    order, spans = Categories(cells.codes + 1, [None, *cells.levels]).sorted_rows()
    keys = (tuple(levels[at] for levels, at in zip(orders, np.atleast_1d(level))) for level in cells.levels)
    if not (groups := {key: order[start:stop] for key, (start, stop) in zip(keys, spans[1:]) if start < stop}):
        raise DataError("No row has a group. Check the column in by.")
    return names, groups


def index_of(keys: list[tuple[Any, ...]], names: list[Any]) -> pd.Index:
    import pandas as pd

    if len(names) > 1:
        return pd.MultiIndex.from_tuples(keys, names=names)
    return pd.Index([key[0] for key in keys], name=names[0]) if names else pd.Index(["all"])
