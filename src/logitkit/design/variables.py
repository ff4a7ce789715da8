"""Read a formula's variables and target from a table, each in the form that the formula and the column call for."""

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, Literal

from logitkit.errors import DataError

from .expression import BINNED, Expression
from .frame import Frame, text_comparison
from .hashing import hashes

if TYPE_CHECKING:
    from logitkit.data.tables.table import Table

#: A "plain number" is one because its column is, and a "number" because the formula computes with it.
Kind = Literal["plain number", "number", "category", "hashed"]


def variable_kinds(
    table: Table, expressions: Collection[Expression], categorical: Collection[str] = ()
) -> dict[str, Kind]:
    from logitkit.data.tables.table import in_formula

    uses: dict[str, set[str]] = {name: set() for expression in expressions for name in expression.variables}
    for expression in expressions:
        if expression.operation == "column":
            uses[str(expression.value)].add("bare")
        for node in expression.walk():
            use = "category" if node.operation == "C" or text_comparison(node) else "number"
            use = "bare" if node.operation in BINNED else use
            for argument in node.arguments:
                if argument.operation == "column":
                    uses[str(argument.value)].add("hashed" if node.operation == "hash" else use)
    table.prepare([name for name, own in uses.items() if "hashed" not in own])
    kinds: dict[str, Kind] = {}
    for name, own in uses.items():
        if "hashed" in own and len(own) > 1:
            raise DataError(
                f"Column {name!r} is hashed, so the formula cannot use it in any other way. Copy the column."
            )
        if "number" in own and name in categorical:
            raise DataError(f"Column {name!r} is named as categorical, but the formula computes with it. Choose one.")
        if own >= {"number", "bare"} and table.is_declared_category(name):
            raise DataError(
                f"Column {name!r} is a category, but the formula also computes with it. For the category, compare it "
                f"with its levels as text; for the number, write I(1 * {in_formula(name)})."
            )
        is_plain = "number" not in own and name not in categorical and "bare" in own and table.is_numeric(name)
        kinds[name] = (
            "plain number" if is_plain else "hashed" if "hashed" in own else "number" if "number" in own else "category"
        )
    return kinds


def read_variables(table: Table, kinds: Mapping[str, Kind], as_written: bool = False) -> Frame:
    """With `as_written`, the cells of a text file's categories stay text, since their type depends on all parts."""
    read: dict[Kind, Callable[[str], Any]] = {
        "plain number": table.numbers,
        "number": table.numbers,
        "category": table.cells if as_written else table.categories,
        "hashed": lambda name: hashes(table, name),
    }
    hashed = [name for name, kind in kinds.items() if kind == "hashed"]
    found = dict(zip(hashed, table.map(read["hashed"], hashed)))
    return Frame(
        table.n_rows, {name: found[name] if name in found else read[kind](name) for name, kind in kinds.items()}
    )
