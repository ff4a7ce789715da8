"""`GroupFits`: a model for each group of rows."""

from __future__ import annotations  # For inspect.signature, since some types are imported only for mypy.

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from msgspec import Struct

from logitkit.arrays import Array
from logitkit.data.tables.categories import Level, as_level_of, positions_of, tidy
from logitkit.design.encoder import INTERCEPT, TableEncoder, Variable
from logitkit.design.target import Outcome
from logitkit.errors import DataError, counted, listing
from logitkit.text import aligned, number, paragraph

from . import wald
from .fitted import Fitted
from .model import Model, Path, Unseen
from .records import NO_ERRORS
from .stack import Stack

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

#: The kinds of trouble, in the words that count the groups with each.
FAILED, SEPARATED, LACKING = "not fitted", "separated", "lacking a level or class"
REDUNDANT, OTHER = "with a redundant column", "with another warning"


class GroupFits(Struct, frozen=True, eq=False, kw_only=True, dict=True):
    """The result of `fit_each`. `fits[key]` is a group's `Model`, and its tables have a row for each group."""

    #: The grouping columns, and each group's level of each.
    by: list[Variable]
    levels: list[tuple[Level, ...]]
    #: Those of all the rows together, whose columns the tables have.
    encoder: TableEncoder
    outcome: Outcome
    roles: dict[str, str | None]
    weight_type: Literal["frequency", "sampling"] | None
    intercept: bool
    is_penalized: bool
    #: A key of `NO_ERRORS`, or empty.
    why_no_errors: str
    #: A fitted group is in a stack, or has a model by its number.
    stacks: list[Stack]
    models: dict[int, Model]
    #: By group and by kind.
    troubles: dict[int, dict[str, str]]

    @cached_property
    def numbers(self) -> dict[Any, int]:
        return positions_of([own[0] if len(own) == 1 else own for own in self.levels])

    @cached_property
    def _lines(self) -> dict[int, tuple[Stack, int]]:
        return {group: (stack, line) for stack in self.stacks for line, group in enumerate(stack.groups)}

    def keys(self) -> list[Any]:
        """The groups, fitted or not, in level order. By several columns, each is a tuple."""
        return list(self.numbers)

    def items(self) -> Iterator[tuple[Any, Model]]:
        """The fitted groups, with their models."""
        return ((key, self[key]) for key, group in self.numbers.items() if FAILED not in self.troubles.get(group, ()))

    def __len__(self) -> int:
        return len(self.levels)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.numbers)

    def __contains__(self, key: Any) -> bool:
        return key in self.numbers

    def __getitem__(self, key: Any) -> Model:
        # A date is a level by its text.
        given = key if isinstance(key, tuple) else [key]
        parts = [as_level_of(tidy(own), example) for own, example in zip(given, self.levels[0])]
        group = self.numbers.get(key, self.numbers.get(parts[0] if len(self.by) == 1 else tuple(parts)))
        if group is None or (isinstance(key, tuple) and len(key) != len(self.by)):
            raise KeyError(f"There is no group {key!r}. Choose from {listing(self.numbers)}.")
        if failure := self.troubles.get(group, {}).get(FAILED):
            raise DataError(f"The group {key!r} has no model. {failure}")
        if group in self.models:
            return self.models[group]
        stack, line = self._lines[group]
        return stack.model(line, self)

    def examples(self) -> list[Model]:
        """The models that stand alone, and the last of each stack."""
        return [*self.models.values(), *(stack.model(len(stack.groups) - 1, self) for stack in self.stacks)]

    @property
    def coef(self) -> pd.DataFrame:
        """The coefficients: NaN where a group has no such one, or has it against another reference level."""
        return self._table(self.estimates)

    @property
    def se(self) -> pd.DataFrame:
        """The standard errors. Raises, with the reason, if the fits have none."""
        return self._table(self.standard_errors)

    @property
    def pvalues(self) -> pd.DataFrame:
        """The two-sided p-values, as in `Model.pvalues`."""
        return self._table(self.all_pvalues)

    @property
    def n_rows(self) -> pd.Series:
        """The rows that each group's model used, or 0."""
        import pandas as pd

        return pd.Series(self.row_counts, self._index(), name="n_rows", copy=True)

    @property
    def notes(self) -> pd.Series:
        """For each group with any trouble, what it is."""
        import pandas as pd

        groups = sorted(self.troubles)
        return pd.Series([" ".join(self.troubles[own].values()) for own in groups], self._index()[groups], str, "note")

    def predict_proba(self, data: Any, *, offset: Any = None, unseen: Unseen = "nan", **file_options: Any) -> Array:
        """As `Model.predict_proba`, each row by its own group's model. A row whose group has none gets NaN."""
        from .group_scoring import predict_proba

        return predict_proba(self, data, offset, unseen, file_options)

    def plot_coefficient(
        self, name: str, path: Path | None = None, ax: Axes | None = None, *, level: float = 0.95
    ) -> Axes:
        """Draw one coefficient across the groups, with its intervals. More than 40 groups are sorted by it."""
        from logitkit.report.charts.groups import plot_coefficient

        return plot_coefficient(self, name, path, ax, level)

    def save(self, path: Path) -> None:
        """Write all the models to one JSON file, atomically. `logitkit.load` reads it back to the last bit."""
        from .storage import save

        save(self, path)

    def summary(self, max_rows: int | None = 30) -> str:
        """The troubles in short, the first groups' coefficients, and their notes."""
        keys, shown = [", ".join(map(str, own)) for own in self.levels], range(len(self))[:max_rows]
        title = f"{self.outcome.family.title} of {self.outcome.name} in {counted(len(self), 'group')} by {self.by_name}"
        event = "" if self.outcome.event is None else f" The event is {self.outcome.event!r}."
        table = [["", "rows", *self.column_labels, ""]]
        for at in shown:
            kinds = ", ".join(self.troubles.get(at, ()))
            table.append([keys[at], f"{self.row_counts[at]:,}", *map(number, self.estimates[at].tolist()), kinds])
        hidden, notes = len(self) - len(shown), sorted(self.troubles.items())[:max_rows]
        parts = [
            paragraph(f"{title}.{event} {self.describe_troubles()}"),
            aligned(table, left=(0, len(table[0]) - 1))
            + f"\n... and {hidden:,} more: see coef, or --json" * bool(hidden),
            "\n".join(paragraph(f"{keys[group]}: {' '.join(own.values())}") for group, own in notes),
        ]
        return "\n\n".join(filter(None, parts))

    def describe_troubles(self) -> str:
        counts = Counter(kind for own in self.troubles.values() for kind in own)
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common())
        return kinds and f"{len(self.troubles):,} of {counted(len(self), 'group')} had trouble: {kinds}. See notes."

    @property
    def by_name(self) -> str:
        return ", ".join(own.name for own in self.by)

    def __repr__(self) -> str:
        return f"<GroupFits of {self.outcome.name!r} by {self.by_name!r}: {counted(len(self), 'group')}>"

    def __str__(self) -> str:
        return self.summary()

    # The tables as arrays.

    @cached_property
    def _names(self) -> list[str]:
        return [INTERCEPT] * self.intercept + self.encoder.column_names()

    @property
    def _classes(self) -> list[Any]:
        """Those with coefficients of their own."""
        return self.outcome.values[not self.is_penalized :] if self.outcome.is_multinomial else [None]

    @property
    def column_labels(self) -> list[str]:
        return [name if own is None else f"{own}:{name}" for own in self._classes for name in self._names]

    @cached_property
    def row_counts(self) -> Array:
        counts = np.zeros(len(self), int)
        counts[list(self.models)] = [model.n_rows for model in self.models.values()]
        for stack in self.stacks:
            counts[stack.groups] = stack.n_rows
        return counts

    @cached_property
    def estimates(self) -> Array:
        return self._gathered(lambda own: own.estimates, lambda own: own.estimates)

    @cached_property
    def standard_errors(self) -> Array:
        return self._of_errors(lambda stack: stack.se, lambda model: model.require_errors().se)

    @cached_property
    def all_pvalues(self) -> Array:
        return self._of_errors(lambda stack: wald.two_sided_p(stack.estimates / stack.se), Fitted.all_pvalues)

    def _of_errors(self, of_stack: Callable[[Stack], Array], of_model: Callable[[Fitted], Array]) -> Array:
        if self.why_no_errors:
            raise DataError(NO_ERRORS[self.why_no_errors])
        return self._gathered(of_stack, lambda own: own.estimates * np.nan if own.why_no_errors else of_model(own))

    def _gathered(self, of_stack: Callable[[Stack], Array], of_model: Callable[[Fitted], Array]) -> Array:
        result, lines = np.full((len(self), len(self._classes), len(self._names)), np.nan), positions_of(self._classes)
        for stack in self.stacks:
            own, places = self._comparable(stack.encoder)
            result[np.array(stack.groups)[:, None], 0, places] = of_stack(stack)[:, own]
        for group, model in self.models.items():
            views: Mapping[Any, Fitted] = {None: model}
            if self.outcome.is_multinomial:
                # Without a penalty classes are set against the first, and with one against the mean of all.
                count = None if self.is_penalized else 1
                views = model.class_views() if model.classes[:count] == self.outcome.values[:count] else {}
            assert isinstance(model.encoder, TableEncoder)
            own, places = self._comparable(model.encoder)
            for value, view in views.items():
                result[group, lines[value], places] = of_model(view)[own]
        return result.reshape(len(self), -1)

    def _comparable(self, encoder: TableEncoder) -> tuple[list[int], list[int]]:
        """A group's coefficients that mean what ours of the same name do: their places there, and here."""
        moved = moved_references(self.encoder, encoder)
        holding = [set(term.factors) for term in encoder.terms if not moved.isdisjoint(term.factors)]
        # Another reference level changes the terms that hold the factor, and all that those contain.
        changed = {0} if holding else set()
        for term, columns in encoder.term_columns() if holding else ():
            changed.update(at + 1 for at in columns if any(own.issuperset(term.factors) for own in holding))
        names = enumerate([INTERCEPT * self.intercept, *encoder.column_names()])
        pairs = [(at, self._places[name]) for at, name in names if name in self._places and at not in changed]
        return [at for at, _ in pairs], [place for _, place in pairs]

    @cached_property
    def _places(self) -> dict[str, int]:
        return positions_of(self._names)

    def _index(self) -> pd.Index:
        import pandas as pd

        if len(self.by) == 1:
            return pd.Index(self.keys(), name=self.by_name)
        return pd.MultiIndex.from_tuples(self.keys(), names=[own.name for own in self.by])

    def _table(self, values: Array) -> pd.DataFrame:
        import pandas as pd

        columns: Any = self._names
        if self.outcome.is_multinomial:
            columns = pd.MultiIndex.from_product([self._classes, self._names], names=["class", None])
        return pd.DataFrame(values, self._index(), columns, copy=True)


def moved_references(whole: TableEncoder, own: TableEncoder) -> set[str]:
    """The categories whose reference level in a group is not that of all the rows."""
    reduced = {name for term in whole.terms for coding in term.products for name, flag in coding.items() if flag}
    pairs = ((name, whole.factors[name], own.factors[name]) for name in reduced)
    return {
        name
        for name, one, other in pairs
        if one.levels and other.levels and one.levels[one.reference] != other.levels[other.reference]
    }
