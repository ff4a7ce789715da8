"""Read a table's rows for a fit, each column by the one type that it has in the whole data."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.data.dataset import Dataset, Roles, with_settled_types
from logitkit.data.tables.categories import Categories, comparable
from logitkit.data.tables.table import Table
from logitkit.engine.source.parts import Parts, Whole
from logitkit.errors import DataError, listing, warn

from .bases import BASES
from .expression import Expression, column, only_binned
from .formula import Formula, parse_formula
from .frame import Frame
from .levels import with_common_levels
from .missing import MissingRule
from .rows import CLUSTER, SECOND_CLUSTER, TARGET, Notations, Rows, read_roles
from .target import merge_spellings
from .training import TableOptions
from .variables import Kind, read_variables, variable_kinds


class Plan(NamedTuple):
    """What the user's words settle, given only the names of the columns."""

    formula: Formula
    #: With the formula's expressions for the target and any trials.
    roles: Roles
    #: The columns that the user named as categories.
    categorical: list[str]

    @classmethod
    def of(cls, table: Table, roles: Roles, options: TableOptions) -> Plan:
        target = str(roles.target) if isinstance(roles.target, int) else roles.target
        if target is None:
            raise DataError(f"Name the target column, or give a formula. The columns are {listing(table.names, 12)}.")
        reserved = roles._replace(target=None).columns()
        dropped, categorical = (table.columns_named(names) for names in (options.dropped, options.declared))
        formula = parse_formula(target if isinstance(target, str) else None, table, reserved + dropped)
        if formula.trials and roles.trials is not None:
            raise DataError(f"{formula.target_name} gives the trials already. Leave trials out.")
        plan = cls(
            formula,
            roles._replace(
                target=formula.target or target, trials=formula.trials or roles.trials, strata=formula.strata
            ),
            categorical,
        )
        for name in (
            (name for factor in formula.factors.values() for name in factor.variables if name in dropped)
            if dropped
            else ()
        ):
            raise DataError(f"Column {name!r} is both dropped and in the formula. Remove it from one of them.")
        for name in set(categorical) - set(plan.columns if categorical else ()):
            raise DataError(
                f"Column {name!r} is named as categorical, but the model does not use it. Leave it out there."
            )
        return plan

    @property
    def columns(self) -> list[str]:
        return [*(name for factor in self.formula.factors.values() for name in factor.variables), *self.roles.columns()]


def columns_to_fit(table: Table, roles: Roles, options: TableOptions) -> list[str]:
    """A column without a name is read too, since leaving it out draws a warning if it holds anything."""
    return [*Plan.of(table, roles, options).columns, ""]


class Schema(NamedTuple):
    """What the columns' types settle."""

    kinds: dict[str, Kind]
    #: The columns that are categories by their own type or by the user's word.
    declared: set[str]
    #: The numbers that are true and false.
    booleans: set[str]
    #: By column, and for the target: the declared order of the levels, and the numbers behind value labels.
    orders: dict[Any, list[Any]]
    codes: dict[Any, dict[Any, Any]]
    labels: dict[str, str]
    cautions: list[str]
    #: Given a column's name and all its distinct cells, gives the level that each stands for.
    type_cells: Callable[[str, list[Any]], list[Any]]

    @classmethod
    def of(cls, table: Table, plan: Plan) -> Schema:
        kinds = variable_kinds(table, plan.formula.factors.values(), plan.categorical)
        declared = {name for name, kind in kinds.items() if kind == "category" and table.is_declared_category(name)}
        columns: dict[Any, str | None] = {TARGET: _column_name(plan.roles.target), **dict(zip(declared, declared))}
        orders = {key: table.declared_order(name) for key, name in columns.items() if name is not None}
        codes = {key: table.value_codes(name) for key, name in columns.items() if name is not None}
        cautions = [
            said for name, kind in kinds.items() if kind == "plain number" and (said := table.caution_on_numbers(name))
        ]
        labels = {name: table.labels[name] for name in plan.columns if name in table.labels} if table.labels else {}
        booleans = {name for name, kind in kinds.items() if kind.endswith("number") and table.is_boolean(name)}
        return cls(kinds, declared.union(plan.categorical), booleans, orders, codes, labels, cautions, table.type_cells)


class ReadTable(NamedTuple):
    """A table's rows before anything is learnt from them. Every part's categories have the same levels."""

    plan: Plan
    schema: Schema
    parts: Parts[Rows]
    notations: Notations

    def missing_rule(self, policy: str) -> MissingRule:
        formula, roles = self.plan.formula, self.plan.roles.names()
        names = {
            {"groups": "cluster", "survey_strata": "second_cluster"}.get(role, role): name or role
            for role, name in roles.items()
        }
        names |= dict.fromkeys(["successes", "trials"] if formula.trials else ["successes"], formula.target_name)
        exempt = only_binned(formula.factors.values()) if policy == "drop" else self.schema.kinds
        return MissingRule(policy, names, () if policy == "raise" else exempt)

    def take(self, rows: Array) -> ReadTable:
        """Of a whole table."""
        return self._replace(parts=self.parts.map(lambda own: own.take(rows)))

    def with_factors(self, factors: dict[str, Expression]) -> ReadTable:
        """With a term for each of these, in place of its own terms, and only their variables."""
        formula = self.plan.formula._replace(factors=factors, terms=[(name,) for name in factors])
        kinds = {name: self.schema.kinds[name] for own in factors.values() for name in own.variables}
        return self._replace(
            plan=self.plan._replace(formula=formula),
            schema=self.schema._replace(kinds=kinds),
            parts=self.parts.map(lambda rows: rows._replace(frame=rows.frame.with_only(kinds))),
        )

    def with_term(self, name: str, values: Array) -> ReadTable:
        """A whole table with one more column of numbers, as a last term."""
        formula, rows = self.plan.formula, self.parts.whole
        formula = formula._replace(factors=formula.factors | {name: column(name)}, terms=[*formula.terms, (name,)])
        return self._replace(
            plan=self.plan._replace(formula=formula),
            schema=self.schema._replace(kinds=self.schema.kinds | {name: "plain number"}),
            parts=Whole(rows._replace(frame=Frame(rows.n_rows, rows.frame.values | {name: values}))),
        )


def read_table(datasets: Parts[Dataset], options: TableOptions) -> ReadTable:
    plan = datasets.first(partial(_plan, options=options, is_whole=datasets.is_whole))
    if plan is None:
        raise DataError("The data has no rows.")
    schema, parts, notations = with_settled_types(datasets, plan.columns, partial(_read_parts, plan=plan))
    datasets.release()
    for caution in schema.cautions:
        warn(caution)
    if not parts.is_whole:
        parts = with_common_levels(
            parts, {*schema.kinds, TARGET, CLUSTER, SECOND_CLUSTER}, partial(_named_levels, plan=plan, schema=schema)
        )
    return ReadTable(plan, schema, parts, notations)


def _plan(dataset: Dataset, options: TableOptions, is_whole: bool) -> Plan | None:
    assert dataset.table is not None
    plan = Plan.of(dataset.table, dataset.roles, options)
    if not is_whole and plan.formula.target and any(node.operation in BASES for node in plan.formula.target.walk()):
        raise DataError("For data in parts, the target cannot be centred or scaled. Write the number into the formula.")
    return plan if dataset.n_rows else None


def _read_parts(datasets: Parts[Dataset], plan: Plan) -> tuple[Schema, Parts[Rows], Notations]:
    schema = datasets.first(
        lambda dataset: Schema.of(dataset.table, plan) if dataset.table and dataset.n_rows else None
    )
    assert schema is not None
    parts = datasets.map(
        partial(
            _read, formula=plan.formula, kinds=schema.kinds, is_part=not datasets.is_whole, categorical=plan.categorical
        )
    ).kept()
    notations = parts.fold(lambda rows: rows.notations)
    return schema, parts, notations


def _read(dataset: Dataset, formula: Formula, kinds: dict[str, Kind], categorical: list[str], is_part: bool) -> Rows:
    table, roles = dataset.table, dataset.roles
    assert table is not None
    if is_part:  # Asking for the types checks them against the survey.
        variable_kinds(table, formula.factors.values(), categorical)
    dataset = dataset.with_roles(
        target=formula.target or roles.target, trials=formula.trials or roles.trials, strata=formula.strata
    )
    rows = read_roles(dataset, as_written=is_part)
    return rows._replace(
        frame=read_variables(table, kinds, is_part), notations=Notations(dict(table.units), dict(table.decimals))
    )


def _named_levels(key: Any, cells: list[Any], plan: Plan, schema: Schema) -> Categories:
    sources = {
        TARGET: plan.roles.target,
        CLUSTER: plan.roles.groups if plan.roles.cluster is None else plan.roles.cluster,
        SECOND_CLUSTER: plan.roles.survey_strata if plan.roles.second_cluster is None else plan.roles.second_cluster,
    }
    name = _column_name(sources.get(key, key))
    levels = comparable(cells if name is None else schema.type_cells(name, cells), str(name))
    named = Categories(np.arange(len(levels)), levels).renamed(levels)
    return merge_spellings(named) if key == TARGET else named


def _column_name(source: Any) -> str | None:
    if isinstance(source, Expression) and source.operation == "column":
        return str(source.value)
    return source if isinstance(source, str) else None
