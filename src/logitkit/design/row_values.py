"""What each row has beside its columns: a target, a weight, trials, an offset and a cluster."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..errors import DataError, OptionError
from ..tables.categories import Categories
from . import checks
from .target import Choice, Outcome, choose_outcome, counted_outcome, grouped_constants, target_categories

if TYPE_CHECKING:
    from ..tables.table import Table


class Roles(NamedTuple):
    """What the user said about the rows. With a table, the first four may name its columns."""

    weights: Any = None
    trials: Any = None
    offset: Any = None
    cluster: Any = None
    event: Any = None
    multinomial: bool | None = None
    weight_type: str | None = None
    reference_class: Any = None
    #: All the classes, where the rows are one batch among many and need not show each.
    batch_classes: list[Any] | None = None

    def with_reference_class(self, target_name: str, reference: Any) -> tuple["Roles", Any]:
        """Take the target's entry out of `{column: level}`."""
        if not isinstance(reference, Mapping):
            return self, reference
        others = {name: level for name, level in reference.items() if name != target_name}
        return self._replace(reference_class=reference.get(target_name)), others

    def names(self) -> dict[str, str | None]:
        return {role: given if isinstance(given, str) else None for role, given in self.given().items()}

    def given(self) -> dict[str, Any]:
        return {role: value for role, value in zip(self._fields[:4], self) if value is not None}


class Tally(NamedTuple):
    """Sums over rows, which add up over parts."""

    n_rows: int
    #: The rows whose weight is not zero.
    n_weighted: int
    #: The summed weights, without and with the trials.
    n_observations: float
    total_weight: float
    #: The summed weight of each of the target's values, or of "failure" and "success".
    counts: dict[Any, float]
    grouped_constants: tuple[float, float]
    cluster_weights: Any

    @classmethod
    def of(cls, classes: Categories | None, values: dict[str, Array], n_clusters: int = 0) -> "Tally":
        weights = all_weights = values.get("weights")
        if classes is None:
            all_weights = values["trials"] * (1 if weights is None else weights)
            n_rows, shares = all_weights.size, shares_of_events(values)
            counts = {"failure": float(all_weights @ (1 - shares)), "success": float(all_weights @ shares)}
        elif len(classes.levels) == 2 and weights is None:
            n_rows, second = classes.codes.size, int(np.count_nonzero(classes.codes))
            counts = dict(zip(classes.levels, (float(n_rows - second), float(second))))
        else:
            n_rows = classes.codes.size
            counts = dict(zip(classes.levels, classes.totals(weights).astype(float).tolist()))
        by_weight = n_rows, float(n_rows)
        if weights is not None:
            by_weight = int(np.count_nonzero(weights)), float(weights.sum())
        clusters = np.bincount(values["cluster"].astype(np.intp), all_weights, n_clusters) if n_clusters else None
        return cls(n_rows, *by_weight, sum(counts.values()), counts, grouped_constants(values), clusters)

    @property
    def mean_weight(self) -> float:
        return self.n_observations / self.n_weighted

    def row_weight(self, roles: Roles) -> float:
        """The weight that stands for one row. Sampling weights have no scale, and no counts average less than 1."""
        if roles.weight_type is None:
            return min(self.mean_weight, 1.0)
        return self.mean_weight if roles.weight_type == "sampling" else 1.0

    def outcome(self, roles: Roles, name: str) -> Outcome:
        is_counted = roles.trials is not None
        if roles.multinomial and (roles.event is not None or is_counted):
            raise OptionError("A multinomial model has classes, and no event or trials. Give one or the other.")
        if not self.n_weighted:
            column = f"Column {roles.weights!r}" if isinstance(roles.weights, str) else "weights"
            raise DataError(f"{column} is zero in every row. Give at least two rows a positive weight.")
        if is_counted and roles.event is not None:
            raise DataError(
                "With trials the target counts successes, so there is no event to name. Give one or the other."
            )
        if is_counted:
            return counted_outcome(self.counts, name)
        if classes := roles.batch_classes:
            counts, several = [self.counts.get(level, 0.0) for level in classes], len(classes) > 2
            return Outcome(name, None if several else classes[1], classes, counts, multinomial=several)
        present = {level: total for level, total in self.counts.items() if total > 0}
        choice = Choice(roles.event, roles.multinomial, roles.reference_class, self.row_weight(roles))
        return choose_outcome(present, choice, name, roles.weights is not None)


def shares_of_events(values: dict[str, Array]) -> Array:
    return values["successes"] / np.maximum(values["trials"], 1)


def labels_of(outcome: Outcome, classes: Categories | None, values: dict[str, Array]) -> Array:
    return shares_of_events(values) if classes is None else outcome.labels_of(classes)


def read_clusters(given: Any, n_rows: int, table: "Table | None" = None) -> Categories:
    _require_table("cluster", given, table)
    clusters = table.categories(given) if table and isinstance(given, str) else target_categories(given)
    checks.as_vector(clusters.codes, n_rows, "cluster")
    return clusters


def cluster_numbers(clusters: Categories) -> Array:
    return np.where(clusters.codes < 0, np.nan, clusters.codes)


def read_row_value(role: str, given: Any, n_rows: int, table: "Table | None" = None) -> Array:
    """Weights, trials, an offset or cluster numbers, from a named column or an array. NaN is missing."""
    if role == "cluster":
        return cluster_numbers(read_clusters(given, n_rows, table))
    _require_table(role, given, table)
    return checks.as_vector(table.numbers(given) if table and isinstance(given, str) else given, n_rows, role)


def _require_table(role: str, given: Any, table: "Table | None") -> None:
    if isinstance(given, str) and table is None:
        raise DataError(f"{role}={given!r} names a column, but this data has no named columns. Pass an array.")


def read_separate_target(target: Any, n_rows: int, values: dict[str, Array]) -> Categories | None:
    """The target's classes; or, where there are trials, `None`, with the successes added to `values`."""
    if "trials" in values:
        values["successes"] = checks.as_vector(target, n_rows, "The target")
        return None
    categories = target if isinstance(target, Categories) else target_categories(target)
    if categories.codes.size != n_rows:
        raise DataError(
            f"The data has {n_rows:,} rows, but the target has {categories.codes.size:,}. Give one for each."
        )
    return categories


def weights_with_trials(values: Mapping[str, Array]) -> Array | None:
    weights, trials = values.get("weights"), values.get("trials")
    if weights is None or trials is None:
        return trials if weights is None else weights
    return np.asarray(weights * trials)
