"""How databases differ. The export is written as SQLite, DuckDB and PostgreSQL read it, and translated for others."""

from typing import NamedTuple

from logitkit.errors import DataError, OptionError, listing


class Dialect(NamedTuple):
    #: What sqlglot calls it, if it needs translating.
    translation: str | None = None
    #: Whether a double can be infinite.
    has_infinity: bool = True
    #: Where a cast would turn text such as '' or 'NA' into 0: the condition that `{raw}` is no such text.
    number_test: str | None = None
    #: Where an unknown quoted name is taken for text: how to add `{}`, a term of 0 that names all the columns.
    name_test: str | None = None
    #: Whether case counts in a quoted name.
    has_cased_names: bool = False


# SQLite sorts text above numbers. The bound is an integer because DuckDB does not compare a boolean with a double.
_SQLITE = Dialect(number_test="({raw} < CAST(2e9 AS INTEGER) OR {value} >= 2e9)", name_test="\n+ {}")
DIALECTS = {
    "sqlite": _SQLITE,
    "duckdb": Dialect(),
    "postgres": Dialect(has_cased_names=True),
    "mysql": Dialect("mysql", False, "(REGEXP_INSTR(CAST({raw} AS TEXT), '^ *[-+]?[.]?[0-9]') = 1)"),
    "bigquery": Dialect("bigquery"),
    "snowflake": Dialect("snowflake", has_cased_names=True),
    "spark": Dialect("spark"),
    "sqlserver": Dialect("tsql", False),
}
# DuckDB and PostgreSQL nest comments and SQLite does not, so it alone reads the middle line.
_SHARED = _SQLITE._replace(name_test="\n/* This makes an absent column an error in SQLite. /* */\n+ {}\n-- */\n")
_OTHER_NAMES = {"postgresql": "postgres", "mariadb": "mysql", "databricks": "spark", "tsql": "sqlserver"}
_OTHER_NAMES |= {"mssql": "sqlserver"}


def dialect_named(name: str | None) -> Dialect:
    if name is None:
        return _SHARED
    key = "".join(filter(str.isalnum, str(name).lower()))
    if (key := _OTHER_NAMES.get(key, key)) not in DIALECTS:
        raise OptionError(f"dialect cannot be {name!r}. Choose from {listing(DIALECTS, len(DIALECTS))}.")
    return DIALECTS[key]


def require_distinct(names: list[str], dialect: Dialect) -> None:
    by_case = {name.lower(): name for name in names}
    for name in () if dialect.has_cased_names else set(names) - set(by_case.values()):
        raise DataError(
            f"The database would take {name!r} and {by_case[name.lower()]!r} for one column. Rename one, and fit again."
        )


def with_name_test(sql: str, names: list[str], dialect: Dialect) -> str:
    """A name in backticks is never taken for text."""
    if dialect is _SHARED:  # These would end the comment.
        names = [name for name in names if "/*" not in name and "*/" not in name]
    listed = ", ".join(f"`{name.replace('`', '``')}`" for name in names)
    test = dialect.name_test
    return f"({sql}{test.format(f'0 * (0 IN ({listed}) IS NULL)')})" if test and listed else sql
