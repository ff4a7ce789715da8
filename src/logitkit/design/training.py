"""The training rows, ready for the engine, whatever form they came in."""

import heapq
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, structs

from logitkit.arrays import Array
from logitkit.data import checks
from logitkit.data.tables.categories import Categories, Level
from logitkit.engine.source.parts import Parts
from logitkit.errors import DataError, counted, listing

from .encoder import ArrayEncoder, Factor, TableEncoder
from .frame import Frame
from .rows import Rows
from .survey import Survey
from .tally import Tally
from .target import Outcome


class TableOptions(NamedTuple):
    intercept: bool = True
    reference: Mapping[str, Any] | str | None = None
    missing: str = "drop"
    #: Each is a column's name, or several.
    drop: Any = None
    categorical: Any = None
    fold_case: bool = False
    threads: int | None = None

    @property
    def dropped(self) -> list[str]:
        return _as_names(self.drop)

    @property
    def declared(self) -> list[str]:
        return _as_names(self.categorical)


def _as_names(given: Any) -> list[str]:
    return [] if given is None else [str(given)] if isinstance(given, str | int) else [str(name) for name in given]


MAX_COEFFICIENTS = 100_000_000


def require_size(encoder: ArrayEncoder | TableEncoder, outcome: Outcome) -> None:
    count = encoder.n_columns * outcome.family.n_outputs
    if count > MAX_COEFFICIENTS + 1:
        raise DataError(
            f"The model would have {count:,} coefficients, past the limit of {MAX_COEFFICIENTS:,}. Use fewer columns."
        )


class Dropped(Struct, frozen=True):
    """The incomplete rows that were left out."""

    n_rows: int
    by_column: dict[str, int]
    #: Among those of them whose target is known.
    event_rate: float | None

    def describe(self, n_used: int, used_event_rate: float) -> str:
        worst = sorted(self.by_column.items(), key=lambda item: -item[1])
        columns = ", ".join(f"{name!r} in {count:,}" for name, count in worst[:8]) + ", ..." * (len(worst) > 8)
        text = f"Left out {self.n_rows:,} of {self.n_rows + n_used:,} rows with missing values: {columns}."
        if self.event_rate is None:
            return text
        return f"{text} Their event rate is {self.event_rate:.1%}, against {used_event_rate:.1%} in the rows used."


class Strata(Struct, frozen=True):
    """How many strata have both classes. The others say nothing, and a few of them are named."""

    n_used: int
    n_uninformative: int
    n_uninformative_rows: int
    examples: list[Level]

    @classmethod
    def of(cls, strata: Categories, labels: Array, ways: list[Categories | None]) -> Strata:
        sizes, n_cases = strata.totals(), strata.totals(labels)
        idle = np.flatnonzero((sizes > 0) & ((n_cases == 0) | (n_cases == sizes)))
        if not (n_used := int(np.count_nonzero(sizes)) - idle.size):
            raise DataError("No stratum has both a row with the event and one without. Check the column in strata().")
        for clusters in filter(None, ways):
            of_stratum = np.empty(sizes.size, np.intp)
            of_stratum[strata.codes] = clusters.codes
            for row in np.flatnonzero(of_stratum[strata.codes] != clusters.codes)[:1]:
                name = strata.levels[strata.codes[row]]
                raise DataError(f"The stratum {name!r} lies in several clusters. Cluster by whole strata.")
        examples = heapq.nsmallest(10, map(strata.levels.__getitem__, idle.tolist()))
        return cls(n_used, idle.size, int(sizes[idle].sum()), examples)

    def describe(self) -> str:
        if not self.n_uninformative:
            return f"{self.n_used:,}, each with both classes"
        named = "such as " * (self.n_uninformative > len(self.examples)) + listing(self.examples, 10)
        return (
            f"{self.n_used:,} with both classes. Another {self.n_uninformative:,}, with "
            f"{counted(self.n_uninformative_rows, 'row')}, had only one and gave no information: {named}"
        )


class Training(NamedTuple):
    #: With their `columns` and `labels`.
    rows: Parts[Rows]
    encoder: ArrayEncoder | TableEncoder
    outcome: Outcome
    tally: Tally
    #: Complete rows, with any of weight zero.
    n_rows: int
    #: The column that gave each role; `None` where an array did.
    roles: dict[str, str | None]
    intercept: bool = True
    dropped: Dropped | None = None
    #: For sampling weights, which are no counts of rows: what makes them 1 on average.
    weight_unit: float | None = None
    #: Whether a weight of 3 is known to stand for three rows.
    weights_are_counts: bool = False
    #: The part of each class's weights that adds no rows, where the rest are counts.
    class_factors: Array | None = None
    #: The rows' variables with their weights, and the numbers among the factors that are in a product, if any are.
    crossed: tuple[Parts[tuple[Frame, Array | None]], list[str]] | None = None
    strata: Strata | None = None
    #: Whether a part costs next to nothing to make again, as when its columns are stored just as they were read.
    is_cheap: bool = True
    #: With absorbed factors, an encoder that also has a last term for each. The rows' values then hold their codes.
    absorbed: TableEncoder | None = None
    survey: Survey | None = None

    @property
    def absorbed_factors(self) -> dict[str, Factor]:
        terms = self.absorbed.terms[len(self.table_encoder.terms) :] if self.absorbed else []
        return {term.name: self.absorbed.factors[term.name] for term in terms if self.absorbed}

    @property
    def table_encoder(self) -> TableEncoder:
        assert isinstance(self.encoder, TableEncoder)
        return self.encoder

    @property
    def shows_intercept(self) -> bool:
        return self.intercept and not self.absorbed and self.outcome.family.needs_intercept is None

    @property
    def is_sampled(self) -> bool:
        return self.weight_unit is not None

    @property
    def row_weight(self) -> float:
        """The engine's weight for one row. Weights of unknown meaning have no scale of their own."""
        return 1.0 if self.weights_are_counts or self.is_sampled else self.tally.mean_weight

    @property
    def total_weight(self) -> float:
        return self.tally.total_weight * (self.weight_unit or 1)

    @property
    def n_observations(self) -> float:
        """Rows, where a weight counts as so many."""
        return self.tally.n_observations * (self.weight_unit or 1)

    @property
    def grouped_constants(self) -> tuple[float, float]:
        saturated, choices = self.tally.grouped_constants
        return saturated * (self.weight_unit or 1), choices * (self.weight_unit or 1)

    @property
    def n_clusters(self) -> int:
        """Those with any weight."""
        return int(np.count_nonzero(self.tally.clusters.totals)) if self.tally.clusters else 0

    def with_frames(self, frames: Parts[tuple[Frame, Array | None]]) -> Training:
        """The variables are held on to only if a number is in a product."""
        if not isinstance(encoder := self.encoder, TableEncoder):
            return self
        products = (term.factors for term in encoder.terms if len(term.factors) > 1)
        numbers = sorted({name for factors in products for name in factors if not encoder.factors[name].is_coded})
        return self._replace(crossed=(frames, numbers) if numbers else None)

    def not_finite_error(self) -> DataError | None:
        names = self.encoder.column_names()
        return self.rows.first(lambda rows: checks.not_finite_error(rows.columns, names, rows.where))

    def with_unit_mean_weights(self) -> Training:
        """Sampling weights have no scale of their own, so they are made to count the rows."""
        if "weights" not in self.roles:
            return self
        unit = 1 / self.tally.mean_weight
        if self.class_factors is not None:
            unit = float(np.sum(self.outcome.counts / self.class_factors)) / self.tally.n_observations
        outcome = structs.replace(self.outcome, counts=[count * unit for count in self.outcome.counts])
        return self._replace(weight_unit=unit, outcome=outcome)
