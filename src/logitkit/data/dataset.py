"""The user's data, or one part of it, before anything is read from it."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from logitkit.arrays import Array
from logitkit.engine.source.parts import Parts
from logitkit.errors import OptionError

from . import checks
from .columns import Columns
from .tables.column_type import Evidence, Survey, UnsettledTypeError

if TYPE_CHECKING:
    from .tables.table import Table

Result = TypeVar("Result")


class Roles(NamedTuple):
    """What each row has beside its predictors. Each is an array, or for a table a column's name or an expression."""

    target: Any = None
    weights: Any = None
    trials: Any = None
    offset: Any = None
    #: Rows that belong together: for standard errors and folds, and for folds alone.
    cluster: Any = None
    groups: Any = None
    #: For errors that are clustered in two ways.
    second_cluster: Any = None
    #: A survey's strata, and whether a row is in the part of it that is fitted.
    survey_strata: Any = None
    domain: Any = None
    #: The matched sets of a conditional model.
    strata: Any = None

    def in_two_ways(self) -> Roles:
        """Take apart a `cluster` that is a list of names or of arrays."""
        ways = self.cluster
        if (
            not isinstance(ways, list | tuple)
            or not 0 < len(ways) <= 3
            or not all(hasattr(own, "__len__") for own in ways)
        ):
            return self
        if len(ways) > 2:
            raise OptionError("Errors can be clustered in one or two ways. Give cluster at most two columns.")
        return self._replace(cluster=ways[0], second_cluster=ways[1] if ways[1:] else None)

    def given(self) -> dict[str, Any]:
        return {role: source for role, source in zip(self._fields, self) if source is not None}

    def names(self) -> dict[str, str | None]:
        """The column that gives each role but the target; `None` where none does."""
        given = self.given().items()
        return {role: source if isinstance(source, str) else None for role, source in given if role != "target"}

    def columns(self) -> list[str]:
        return [name for source in self for name in ([source] if isinstance(source, str) else _variables_of(source))]


def _variables_of(source: Any) -> list[str]:
    """Of an expression. The type is asked, since a pandas object makes attributes of its labels."""
    return source.variables if hasattr(type(source), "variables") else []


NO_ROLES = Roles()
SURVEY_ROLES = {"survey_strata", "domain"}


class Dataset(NamedTuple):
    """A table, or a matrix. A LIBSVM file gives a matrix with its own indices as columns, and `labels`."""

    table: Table | None = None
    columns: Columns = Columns(None, None)
    labels: Array | None = None
    #: How a person finds a row of the matrix.
    locate: checks.Locate = checks.row_number
    #: With these rows' own stretch of any that are arrays.
    roles: Roles = NO_ROLES

    @property
    def n_rows(self) -> int:
        return self.table.n_rows if self.table else self.columns.shape[0]

    @property
    def where(self) -> checks.Locate:
        return self.table.where if self.table else self.locate

    def with_roles(self, **changed: Any) -> Dataset:
        return self._replace(roles=self.roles._replace(**changed))

    def take(self, rows: Array) -> Dataset:
        """No role may be an array."""
        if self.table:
            from .tables.subset import Subset

            return self._replace(table=Subset(self.table, rows))
        labels = None if self.labels is None else self.labels[rows]
        return Dataset(None, self.columns.take(rows), labels, roles=self.roles)


def with_settled_types[Result](
    datasets: Parts[Dataset], names: Collection[str], work: Callable[[Parts[Dataset]], Result]
) -> Result:
    """Do the work on parts in which each of the named columns has the type that it has in the whole data."""
    attempts = surveyed(datasets, names)
    try:
        return work(next(attempts))
    except UnsettledTypeError:
        pass
    return work(next(attempts))


def surveyed(datasets: Parts[Dataset], names: Collection[str]) -> Iterator[Parts[Dataset]]:
    """The parts with the first one's types, which nearly always hold and save a pass; then with those of all."""
    if datasets.is_whole or not names:
        yield datasets
        return
    look = partial(_evidence, names=names)
    for is_complete in [True] if datasets.is_resident else [False, True]:
        evidence = datasets.fold(look) if is_complete else datasets.first(look)
        yield datasets.map(partial(_with_survey, survey=Survey(evidence or {}, is_complete)))


def _evidence(dataset: Dataset, names: Collection[str]) -> dict[str, Evidence] | None:
    if (table := dataset.table) is None or not table.n_rows:
        return None
    return {name: table.evidence(name) for given in names if table.has(name := table.resolve(given) or given)}


def _with_survey(dataset: Dataset, survey: Survey) -> Dataset:
    return dataset._replace(table=dataset.table.with_survey(survey)) if dataset.table and survey.evidence else dataset
