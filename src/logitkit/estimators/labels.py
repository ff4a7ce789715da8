"""Read labels and class weights as scikit-learn does."""

from typing import Any

import numpy as np

from logitkit.arrays import Array
from logitkit.data.columns import Columns
from logitkit.data.dataset import Dataset
from logitkit.data.tables.categories import Categories
from logitkit.design.rows import read_roles
from logitkit.design.target import target_categories
from logitkit.errors import DataError


def as_matrix(dataset: Dataset) -> Dataset:
    if table := dataset.table:
        dataset = Dataset(None, Columns(table.matrix(table.names), None), None, table.where, dataset.roles)
    return dataset.with_roles(target=classes_of(np.ravel(dataset.roles.target)))


def _row_weights(dataset: Dataset) -> Array | None:
    return read_roles(dataset.with_roles(groups=None)).weights


def class_counts(class_weight: Any, dataset: Dataset) -> dict[Any, float]:
    """The summed weight of each class, where it matters."""
    target = dataset.roles.target
    if class_weight is None and dataset.roles.weights is None:
        return dict.fromkeys(target.levels, 1.0)
    return dict(zip(target.levels, target.totals(_row_weights(dataset)).tolist()))


def class_weighted(dataset: Dataset, by_class: dict[Any, float]) -> Dataset:
    target, given = dataset.roles.target, _row_weights(dataset)
    weights = np.array([*(by_class.get(level, 0) for level in target.levels), 0])[target.codes]
    return dataset.with_roles(weights=weights if given is None else weights * given)


def classes_of(y: Array) -> Categories:
    """Labels are taken as they are, as scikit-learn does: "a" and "a " are two classes."""
    if y.dtype.kind not in "OUS":
        return target_categories(y)
    try:
        levels = sorted(own.item() if isinstance(own, np.generic) else own for own in set(y.tolist()))
    except TypeError:
        raise DataError("Unknown label type: y mixes types, or has missing values. Give it one type.") from None
    if len(levels) == 2:
        return Categories((y == levels[1]).view(np.int8), levels)
    return Categories(np.searchsorted(np.array(levels, y.dtype), y), levels)
