"""What the jobs of many fits share: a table in memory, and its encoded rows as a batch of small problems."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import EMPTY, Array, or_empty
from logitkit.data.dataset import Dataset
from logitkit.data.opening import open_parts
from logitkit.data.tables.table import Table
from logitkit.design.formula import has_absorbed
from logitkit.design.table_reading import ReadTable, read_table
from logitkit.design.table_training import table_training
from logitkit.design.target import TargetOptions
from logitkit.design.terms import terms_of
from logitkit.design.training import TableOptions, Training
from logitkit.engine.kernels.many import Batch
from logitkit.engine.solvers.many import MOST_CELLS, MOST_COLUMNS
from logitkit.engine.source.parts import Whole
from logitkit.errors import DataError, OptionError, SeparationError
from logitkit.inference.estimate import estimate

from .findings import is_far_too_wide, too_wide
from .options import Options
from .request import sort_keywords
from .routes import open_objective


class TableJob(NamedTuple):
    dataset: Dataset
    options: Options
    target: TargetOptions
    shaping: TableOptions

    @classmethod
    def open(
        cls,
        name: str,
        data: Any,
        formula: Any,
        keywords: dict[str, Any],
        also: Callable[[Table], Sequence[str]] | None = None,
    ) -> TableJob:
        """`name` is the function's. Of a file, it reads the columns that `also` names, with those of the formula."""

        def refuse_parts() -> None:
            raise DataError(
                f"{name} needs all the rows in memory. Allow more with memory= (--memory), or pass a table."
            )

        request, *settings = sort_keywords(formula, keywords)
        if also and (select := request.select):
            request = request._replace(select=lambda table: [*also(table), *select(table)])
        with open_parts(data, request._replace(check=refuse_parts)) as (datasets, is_table):
            if not is_table:
                raise DataError(f"{name} needs a table with named columns, and this is a matrix. Pass a data frame.")
            return cls(datasets.whole, *settings)  # type: ignore[arg-type]

    @property
    def table(self) -> Table:
        assert self.dataset.table is not None
        return self.dataset.table

    def read(self) -> ReadTable:
        return read_table(Whole(self.dataset), self.shaping)

    def training(self, read: ReadTable) -> Training:
        return self.options.settled_for(table_training(read, self.target, self.shaping))[0]

    def with_event_of(self, training: Training) -> TableJob:
        """For fits to some of the rows, which must model the same thing."""
        outcome = training.outcome
        chosen = {"multinomial": True} if outcome.is_multinomial else {"event": outcome.event}
        return self._replace(target=self.target._replace(**chosen))


def require_plain_fit(name: str, formula: Any, keywords: dict[str, Any]) -> None:
    if isinstance(formula, str) and has_absorbed(formula):
        raise OptionError(f"{name} takes no absorbed factors. Write them as C() terms or as strata(), before any bar.")
    for option in "alpha", "bounds", "solver":
        if keywords.get(option) is not None and not (isinstance(keywords[option], str) and keywords[option] == "auto"):
            raise OptionError(f"{name} compares maximum-likelihood fits, so it takes no {option}. Leave that out.")


def suits_batch(training: Training, options: Options, n_rows: int | None = None) -> bool:
    """Whether the small loop can find the estimates. `n_rows` are those of one problem, by default all."""
    n_columns, n_rows = training.encoder.n_columns, training.tally.n_rows if n_rows is None else n_rows
    is_plain = not (options.alpha or options.firth) and options.bounds is None and options.solver == "auto"
    is_small = n_columns <= MOST_COLUMNS and n_rows * (n_columns + 1) <= MOST_CELLS
    return (
        is_plain
        and is_small
        and training.intercept
        and not training.absorbed
        and training.outcome.family_name == "binomial"
    )


def has_robust_errors(training: Training, options: Options) -> bool:
    return (
        options.cov not in ("model", None)
        or training.is_sampled
        or "cluster" in training.roles
        or bool(training.survey)
    )


def batch_of(training: Training, is_centered: bool = False) -> Batch:
    """One problem, with all the rows and columns."""
    rows = training.rows.whole
    columns, weights = rows.columns.by_column(), rows.weights
    return Batch(
        columns - columns.mean(axis=1, keepdims=True) if is_centered else columns,
        np.ascontiguousarray(rows.labels),
        np.empty((0, rows.n_rows)) if weights is None else weights[None] * np.float64(training.weight_unit or 1),
        np.ascontiguousarray(or_empty(rows.values.get("offset")), float),
        np.arange(len(columns))[None],
        EMPTY.astype(np.int32),
        np.array([[0, rows.n_rows]]),
    )


def on_all_rows(batch: Batch, chosen: Array) -> Batch:
    """A problem for each line of `chosen`."""
    return batch._replace(chosen=np.ascontiguousarray(chosen, np.intp), spans=np.tile(batch.spans[0], (len(chosen), 1)))


def least_loss(training: Training, options: Options) -> tuple[float, int]:
    """By the general route, with the rank. Under separation it is the limit."""
    if is_far_too_wide(training):
        raise SeparationError(too_wide(training))
    with open_objective(training, options) as objective:
        found = estimate(objective.with_reference(), options.accuracy.polished(), None, terms_of(training))
    return found.result.loss, found.rank
