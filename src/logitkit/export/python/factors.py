"""A formula's factors as Python expressions of a `row`."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

from msgspec import structs

from logitkit.data.tables.categories import Level, folded
from logitkit.design.encoder import Factor, TableEncoder, Variable

from ..pieces import Pieces
from ..spellings import as_stored, is_text, spellings
from ..translator import Translator, crossed_levels
from .source import Call, Code

_ROW = Code("row")
_COMPARISONS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
#: By entry of the table of operations. Python's own would raise, or skip a NaN, where these call the runtime.
_TEMPLATES = {
    **{sign: f"({{}} {sign} {{}})" for sign in "+-*"},
    **{sign: f"_of_numbers(operator.{name}, {{}}, {{}})" for sign, name in _COMPARISONS.items()},
    **{name: f"_{name}({{}})" for name in ("log", "exp", "sqrt", "floor")},
    **{name: f"_log({{}}, math.{name})" for name in ("log2", "log10")},
    **{name: f"_of_finite(math.{name}, {{}})" for name in ("sin", "cos")},
    "log1p": "_log({}, math.log1p, -1)",
    "abs": "abs({})",
    "negative": "-{}",
    "minimum": "_of_numbers(min, {}, {})",
    "maximum": "_of_numbers(max, {}, {})",
    "/": "_divide({}, {})",
    "//": "_floor_divide({}, {})",
    "%": "_remainder({}, {})",
    "**": "_power({}, {})",
}


class Python(Translator[Any]):
    """A value is anything whose `repr` is its source."""

    language = "Python"

    def __init__(self, encoder: TableEncoder) -> None:
        super().__init__(encoder)
        self._commas = {name: True for name, mark in encoder.decimals.items() if mark == ","}
        #: The tables that the expressions name, by their source: they are built once, and not for each row.
        self.tables: dict[str, tuple[Code, Any]] = {}
        #: Those of the runtime's functions, and of the modules, that they use.
        self.names: set[str] = set()

    def call(self, function: str, *arguments: Any, **keywords: Any) -> Call:
        self.names.add(function)
        return Call(function, *arguments, **keywords)

    def _table(self, kind: str, value: Any) -> Any:
        if len(text := repr(value)) < 300:
            return value
        return self.tables.setdefault(text, (Code(f"{kind}_{len(self.tables) + 1}"), value))[0]

    def constant(self, value: float) -> Any:
        return float(value)

    def column(self, name: str, filler: float | None = None) -> Any:
        return self.call("_number", _ROW, name, filler=filler, comma=self._commas.get(name))

    def was_missing(self, name: str) -> Any:
        return self.call("_was_missing", _ROW, name, comma=self._commas.get(name))

    def apply(self, operation: str, *arguments: Any) -> Any:
        template = _TEMPLATES[operation]
        self.names |= {template.partition("(")[0], *["operator"] * (operation in _COMPARISONS)}
        return Code(template.format(*map(repr, arguments)))

    def level(self, variable: Variable, filler: Any = None, others: Sequence[Level] = ()) -> Any:
        if not is_text(variable):
            stored = {form: level for level in variable.levels or [] for form in as_stored(level) if form != level}
            table, comma = self._table("SPELLINGS", stored or None), self._commas.get(variable.name)
            return self.call("_code", _ROW, variable.name, spellings=table, comma=comma, filler=filler)
        exact = spellings(variable, others)
        found = {folded(text, variable.fold_case): level for text, level in exact.items()} | exact
        table = {text: level for text, level in found.items() if not text == level == folded(text, variable.fold_case)}
        own, fold_case = self._table("SPELLINGS", table or None), variable.fold_case or None
        return self.call("_text", _ROW, variable.name, spellings=own, fold_case=fold_case, filler=filler)

    def by_level(self, variable: Variable, results: Mapping[Level, Any], missing: Any, other: Any) -> Any:
        level, table = self.level(variable, others=[*results]), self._table("LEVELS", dict(results))
        return self.call("_by_level", level, table, missing=missing, other=other)

    def by_range(
        self, x: Any, cuts: list[float], results: Sequence[Any], special: Mapping[Level, Any], missing: Any
    ) -> Any:
        stored = {form: result for code, result in special.items() for form in as_stored(code)}
        return self.call("_by_range", x, cuts=cuts, results=[*results], missing=missing, special=stored or None)

    def polynomials(self, x: Any, degree: int, learnt: list[float]) -> Any:
        if not learnt:
            return self.call("_powers", x, degree)
        return self.call("_orthonormal", x, norms=learnt[::2], shifts=learnt[1::2])

    def spline(self, x: Any, pieces: Pieces) -> Any:
        table = self._table("PIECES", [*zip(pieces.origins.tolist(), pieces.powers.tolist())])
        return self.call("_spline", x, pieces.breaks.tolist(), table, domain=pieces.domain)

    def factor(self, factor: Factor) -> Any:
        """A category gives its level."""
        expression, variables = factor.expression, [self.variables[name] for name in factor.expression.variables]
        if factor.n_buckets:
            columns = [self.variables[str(own.value)] for own in expression.arguments]
            fillers = [(own.name, None if own.filler is None else int(own.filler)) for own in columns]
            return self.call("_bucket", _ROW, fillers, factor.n_buckets)
        if factor.levels is None:
            return super().factor(factor)
        if expression.bins:
            return self.by_slot(
                expression, [label if label in factor.positions else nan for label in expression.bins.labels]
            )
        if expression.operation == "cross":
            return tuple(self.level(own, own.filler) for own in variables)
        inner = expression.arguments[0] if expression.operation == "C" else expression
        if inner.operation == "column":  # It may be a number in other terms.
            own = structs.replace(variables[0], levels=variables[0].levels or factor.levels)
            return self.level(own, own.filler)
        return self.number(inner)

    def keys(self, factor: Factor) -> Sequence[Any]:
        """What `factor` gives at each of a category's columns."""
        if factor.n_buckets:
            return range(factor.n_buckets) if factor.buckets is None else [*factor.buckets, Code("...")]
        return crossed_levels(factor, self.variables) if factor.expression.operation == "cross" else factor.levels or []
