"""Translate the export with sqlglot, and mend the places where the same words would mean something else."""

from collections.abc import Callable
from functools import cache

import sqlglot
from sqlglot import exp

from logitkit.errors import DataError

from .syntax import INFINITY

type Rule = Callable[[exp.Expr], exp.Expr | None]
#: Up to this length a person may read it, and so it gets lines and indents.
_MOST_READ = 20_000


@cache
def _parsed(template: str, dialect: str) -> exp.Expr:
    return sqlglot.parse_one(template, read=dialect)


def _filled(template: str, dialect: str, x: exp.Expr) -> exp.Expr:
    """The template, which is in that dialect, with `x` in the place of its one column."""
    filled = _parsed(template, dialect).copy()
    for place, column in enumerate([*filled.find_all(exp.Column)]):
        column.replace(x.copy() if place else x)
    return filled


def _is_infinity(node: exp.Expr) -> bool:
    return isinstance(node, exp.Exp) and isinstance(node.this, exp.Add) and node == _parsed(INFINITY, "postgres")


def _largest_for_infinity(node: exp.Expr) -> exp.Expr | None:
    """It fails `is_finite`, and only operations that absorb it get it, so no NaN arises that would need a guard."""
    if isinstance(node, exp.Nullif) and isinstance(node.expression, exp.Sub):
        return node.this
    return exp.Literal.number("1.7976931348623157e308") if _is_infinity(node) else None


def _if(condition: exp.Expr, result: int) -> exp.If:
    return exp.If(this=condition, true=exp.Literal.number(result))


def _without_is_true(node: exp.Expr) -> exp.Expr | None:
    if not (isinstance(node, exp.Is) and isinstance(node.expression, exp.Boolean)):
        return None
    truth = exp.Case(ifs=[_if(node.this, 1)], default=exp.Literal.number(0))
    return exp.EQ(this=truth, expression=exp.Literal.number(0 if node.args.get("negate") else 1))


def _without_cast_condition(node: exp.Expr) -> exp.Expr | None:
    if not (isinstance(node, exp.Cast) and isinstance(node.this, exp.Predicate | exp.Not)):
        return None
    return exp.Case(ifs=[_if(node.this.copy(), 1), _if(exp.not_(node.this, copy=False), 0)])


def _mysql_text(node: exp.Expr) -> exp.Expr | None:
    """Its default collation ignores case and accents, and its TRIM removes a string, not a set of characters."""
    if not isinstance(node, exp.Trim):
        return None
    exact = _filled("CAST(x AS CHAR CHARACTER SET utf8mb4) COLLATE utf8mb4_bin", "mysql", node.this.this)
    pattern = exp.Literal.string(f"^[{node.expression.name}]+|[{node.expression.name}]+$")
    return exp.Anonymous(this="REGEXP_REPLACE", expressions=[exact, pattern, exp.Literal.string("")])


def _sql_server_text(node: exp.Expr) -> exp.Expr | None:
    """Plain text holds no Unicode there, the default collation ignores case, and style 121 writes ISO dates."""
    if isinstance(node, exp.Literal) and node.is_string:
        return exp.National(this=node.name)
    if not (isinstance(node, exp.Cast) and node.is_type("varchar")):
        return None
    return _filled("CONVERT(NVARCHAR(MAX), x, 121) COLLATE Latin1_General_100_BIN2", "tsql", node.this)


def _snowflake_doubles(node: exp.Expr) -> exp.Expr | None:
    """Even with an exponent, a literal is a fixed-point number there."""
    is_double = isinstance(node, exp.Literal) and not node.is_string and "e" in node.name
    return exp.cast(node.copy(), "double", copy=False) if is_double else None


def _spark_text(node: exp.Expr) -> exp.Expr | None:
    """Spark fills in ${name} even inside quotes."""
    if isinstance(node, exp.Identifier) and "${" in node.name:
        raise DataError(f"Spark would read the column name {node.name!r} as a variable. Rename it, and fit again.")
    if not (isinstance(node, exp.Literal) and "${" in node.name):
        return None
    parts = node.name.replace("${", "$\0{").split("\0")
    return exp.Anonymous(this="CONCAT", expressions=[*map(exp.Literal.string, parts)])


def _spark_floor(node: exp.Expr) -> exp.Expr | None:
    """Its FLOOR gives an integer, and raises if that overflows. RINT does not, and serves where a sign is enough."""
    if not isinstance(node, exp.Floor):
        return None
    is_signed = isinstance(node.parent, exp.Sign)
    template = "RINT(x - 0.5e0)" if is_signed else "IF(ABS(x) < 9e15, CAST(FLOOR(x) AS DOUBLE), x)"
    return _filled(template, "spark", node.this)


_RULES: dict[str, list[Rule]] = {
    "mysql": [_largest_for_infinity, _mysql_text],
    "bigquery": [],
    "snowflake": [_without_is_true, _snowflake_doubles],
    "spark": [_spark_text, _spark_floor],
    "tsql": [_largest_for_infinity, _without_is_true, _without_cast_condition, _sql_server_text],
}


def translated(select_list: str, dialect: str) -> str:
    try:
        query = sqlglot.parse_one(f"SELECT {select_list}", read="postgres")
        for rule in _RULES[dialect]:
            for node in reversed([*query.walk()]):  # Each node comes after all that is inside it.
                parent, key, index = node.parent, node.arg_key, node.index
                if parent and key and (new := rule(node)) is not None:
                    parent.set(key, new, index)
        return ",\n".join(
            own.sql(dialect, copy=False, pretty=len(select_list) < _MOST_READ) for own in query.expressions
        )
    except RecursionError:
        raise DataError(
            "The formula nests too many operations to be translated. Compute the inner ones as a column of the table, "
            "and fit again."
        ) from None
