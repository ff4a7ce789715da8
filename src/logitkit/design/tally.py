"""What a fit's rows add up to, and the outcome that they give."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from logitkit.arrays import Array
from logitkit.errors import DataError, OptionError

from .rows import Rows
from .target import Outcome, TargetOptions, choose_outcome, counted_outcome, grouped_constants


@dataclass(frozen=True)
class ClusterWeights:
    """Every part has the same names."""

    names: list[Any]
    totals: Array

    def __add__(self, other: ClusterWeights) -> ClusterWeights:
        return ClusterWeights(self.names, self.totals + other.totals)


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
    clusters: ClusterWeights | None

    @classmethod
    def of(cls, rows: Rows) -> Tally:
        classes, values, clusters = rows.classes, rows.values, rows.clusters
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
        by_cluster = clusters and ClusterWeights(clusters.levels, clusters.totals(all_weights))
        return cls(n_rows, *by_weight, sum(counts.values()), counts, grouped_constants(values), by_cluster)

    @property
    def mean_weight(self) -> float:
        return self.n_observations / self.n_weighted

    def row_weight(self, weight_type: str | None) -> float:
        """The weight that stands for one row. Sampling weights have no scale, and no counts average less than 1."""
        if weight_type is None:
            return min(self.mean_weight, 1.0)
        return self.mean_weight if weight_type == "sampling" else 1.0

    def outcome(self, name: str, options: TargetOptions, roles: dict[str, str | None]) -> Outcome:
        """`roles` are as `Roles.names` gives them."""
        if options.multinomial and (options.event is not None or "trials" in roles):
            raise OptionError("A multinomial model has classes, and no event or trials. Give one or the other.")
        if not self.n_weighted:
            column = f"Column {roles['weights']!r}" if roles.get("weights") else "weights"
            raise DataError(f"{column} is zero in every row. Give at least two rows a positive weight.")
        if "trials" in roles and options.event is not None:
            raise DataError(
                "With trials the target counts successes, so there is no event to name. Give one or the other."
            )
        if "trials" in roles:
            return counted_outcome(self.counts, name)
        if classes := options.batch_classes:
            counts, several = [self.counts.get(level, 0.0) for level in classes], len(classes) > 2
            return Outcome(
                name,
                None if several else classes[1],
                classes,
                counts,
                family_name="multinomial" if several else "binomial",
            )
        present = {level: total for level, total in self.counts.items() if total > 0}
        if "strata" in roles:
            options = options._replace(multinomial=False)
        outcome = choose_outcome(present, options, name, self.row_weight(options.weight_type), "weights" in roles)
        return structs.replace(outcome, family_name="conditional") if "strata" in roles else outcome


def shares_of_events(values: dict[str, Array]) -> Array:
    return values["successes"] / np.maximum(values["trials"], 1)


def labels_of(outcome: Outcome, rows: Rows) -> Array:
    return shares_of_events(rows.values) if rows.classes is None else outcome.labels_of(rows.classes)
