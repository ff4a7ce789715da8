"""A formula's factors as ONNX nodes. Each value has a row for each row of the input, and is a double."""

from collections.abc import Mapping, Sequence
from functools import reduce
from math import nan
from typing import Any

import numpy as np

from logitkit.data.tables.categories import Level, positions_of
from logitkit.design.encoder import Factor, TableEncoder, Variable

from ..pieces import Pieces
from ..spellings import as_stored, is_text, look_alikes, spellings
from ..translator import Translator, crossed_levels, inexpressible
from .graph import DOUBLE, INT64, STRING, Graph, Tensor
from .operations import apply, doubt

#: ONNX Runtime turns Python's missing values into these.
_BLANKS = "", "None", "nan", "<NA>", "NaT"
_PADDING = r"[\s\pZ]*"
#: ONNX Runtime refuses a much longer pattern.
_MOST_PATTERN = 50_000


class Onnx(Translator[Tensor]):
    language = "ONNX"

    def __init__(self, encoder: TableEncoder, node: Graph) -> None:
        super().__init__(encoder)
        self.node = node

    def constant(self, value: float) -> Tensor:
        return self.node("Identity", float(value))

    def column(self, name: str, filler: float | None = None) -> Tensor:
        node, x = self.node, self.node.input(name, DOUBLE)
        finite = node("Add", x, doubt(node, x))
        return finite if filler is None else node("Where", node("IsNaN", x), filler, finite)

    def was_missing(self, name: str) -> Tensor:
        x = self.node.input(name, DOUBLE)
        return self.node("Where", self.node("IsNaN", x), 1.0, doubt(self.node, x))

    def apply(self, operation: str, *arguments: Tensor) -> Tensor:
        return apply(self.node, operation, *arguments)

    def by_level(self, variable: Variable, results: Mapping[Level, Any], missing: Any, other: Any) -> Tensor:
        node, positions, count = self.node, positions_of([*results]), len(results)
        if is_text(variable):
            exact = {text: positions.get(level, count + 1) for text, level in spellings(variable, [*results]).items()}
            alike = {form: at for text, at in exact.items() for form in look_alikes(text, False)}
            found = self._text_position(variable, alike | exact, count)
            return node("Gather", np.array([*results.values(), missing, other, nan], float), found)
        x = node.input(variable.name, DOUBLE)
        return node("Where", node("IsNaN", x), float(missing), self._by_number(x, results, float(other)))

    def _by_number(self, x: Tensor, results: Mapping[Level, Any], other: Any) -> Tensor:
        places = {form: at for at, level in enumerate(results) for form in as_stored(level)}
        found = self.node.position(self.node("Add", x, 0.0), places or {0.0: -1}, -1)  # The sum turns -0 into 0.
        values = self.node("Gather", np.array([*results.values(), nan], float), found)
        return self.node("Where", self.node("Less", found, 0), other, values)

    def _text_position(self, variable: Variable, places: dict[str, int], count: int) -> Tensor:
        """After the `count` places come those of a missing cell, of an unseen one, and of one that is in doubt."""
        found = self.node.position(self.node.input(variable.name, STRING), dict.fromkeys(_BLANKS, count) | places, -1)
        return self.node.where_any_negative(found, lambda: self._with_strays(variable, found, places, count))

    def _with_strays(self, variable: Variable, found: Tensor, places: dict[str, int], count: int) -> Tensor:
        """ONNX can neither trim nor fold case, so a cell that is not found as it stands is matched against patterns.

        There is one for each bit of its place. With too many levels for that, a padded cell is in doubt.
        """
        node, fold_case = self.node, variable.fold_case
        cells, found = node("Reshape", node.input(variable.name, STRING), [-1]), node("Reshape", found, [-1])
        rows = node("Reshape", node("NonZero", node("Less", found, 0)), [-1])
        strays = node("Gather", cells, rows)

        def matches(pattern: str) -> Tensor:
            return node("Cast", node("RegexFullMatch", strays, pattern=pattern), to=INT64)

        distinct = {text.casefold() if fold_case else text: (_escaped(text), at) for text, at in places.items()}
        patterns = [("", count), *distinct.values()]
        if sum(len(own) + 1 for own, _ in patterns) > _MOST_PATTERN:
            shift = node(
                "Sub", matches("(?s).*" if fold_case else r"(?s)[\s\pZ].*|.*[\s\pZ]"), node("Mul", matches(_PADDING), 2)
            )
            again = node("Add", shift, count + 1)
        else:
            again = node("Identity", count + 1)
            for bit in (1 << power for power in range((count + 1).bit_length())):
                # The bits in which a place differs from that of an unseen cell.
                if differing := [own for own, at in patterns if (at ^ (count + 1)) & bit]:
                    is_set = matches(f"{'(?i)' * fold_case}{_PADDING}(?:{'|'.join(differing)}){_PADDING}")
                    again = node("BitwiseXor", again, node("Mul", is_set, bit))
        return node("Reshape", node("ScatterElements", found, rows, again), [-1, 1])

    def _n_reached(self, x: Tensor, cuts: Any) -> Tensor:
        is_reached = self.node("GreaterOrEqual", x, np.append(cuts, nan)[None])
        return self.node("ReduceSum", self.node("Cast", is_reached, to=INT64), [1])

    def by_range(
        self, x: Tensor, cuts: list[float], results: Sequence[Any], special: Mapping[Level, Any], missing: Any
    ) -> Tensor:
        node = self.node
        regular = node("Gather", np.array(results, float), self._n_reached(x, cuts))
        values = self._by_number(x, special, regular) if special else regular
        return node("Where", node("IsNaN", doubt(node, x)), float(missing), values)

    def polynomials(self, x: Tensor, degree: int, learnt: list[float]) -> Tensor:
        node = self.node
        if not learnt:
            return node("Pow", x, np.arange(1.0, degree + 1)[None])
        columns = [self.constant(0), self.constant(1 / learnt[0])]
        for earlier, shift, norm in zip(learnt[::2], learnt[1::2], learnt[2::2]):
            raised = node("Mul", node("Sub", x, shift), columns[-1])
            columns.append(node("Div", node("Sub", raised, node("Mul", earlier, columns[-2])), norm))
        return node("Concat", *columns[2:], axis=1)

    def spline(self, x: Tensor, pieces: Pieces) -> Tensor:
        node, piece = self.node, self._n_reached(x, pieces.breaks)
        step = node("Sub", x, node("Gather", pieces.origins, piece))
        if pieces.domain:
            is_outside = node("Or", node("Less", x, pieces.domain[0]), node("Greater", x, pieces.domain[1]))
            step = node("Where", is_outside, nan, step)
        rows = node("Reshape", piece, [-1])
        terms = [node("Gather", own, rows) for own in np.moveaxis(pieces.powers, -1, 0)]
        return reduce(lambda value, term: node("Add", node("Mul", value, step), term), terms)

    def factor(self, factor: Factor) -> Tensor:
        """A category gives its level's position, or NaN."""
        expression = factor.expression
        if factor.n_buckets:
            raise inexpressible(self.language, expression)
        if (
            factor.levels is None
            and expression.operation == "column"
            and self.variables[str(expression.value)].filler is None
        ):
            return self.node.input(str(expression.value), DOUBLE)  # The score checks each factor for an infinity.
        if factor.levels is None:
            return super().factor(factor)
        if expression.bins:
            return self.by_slot(expression, [nan if code < 0 else code for code in factor.slot_values])
        if expression.operation == "cross":
            return self._crossing(expression.variables, crossed_levels(factor, self.variables))
        inner = expression.arguments[0] if expression.operation == "C" else expression
        if inner.operation == "column" and (variable := self.variables[str(inner.value)]).levels is not None:
            return self._position(variable, factor.positions)
        return self._by_number(self.number(inner), factor.positions, nan)

    def _position(self, variable: Variable, positions: Mapping[Any, int]) -> Tensor:
        return self.by_level(variable, positions, positions.get(variable.filler, nan), nan)

    def _crossing(self, names: list[str], cells: list[tuple[Level, ...]]) -> Tensor:
        """One column is joined to the others at a time, so that the keys stay small."""
        node, key, keys = self.node, self.constant(0), [0] * len(cells)
        for name, levels in zip(names, zip(*cells)):
            positions = positions_of([*dict.fromkeys(levels)])
            pairs = [earlier * len(positions) + positions[level] for earlier, level in zip(keys, levels)]
            places = positions_of([*dict.fromkeys(pairs)])
            pair = node("Add", node("Mul", key, float(len(positions))), self._position(self.variables[name], positions))
            key, keys = self._by_number(pair, places, nan), [places[own] for own in pairs]
        return key


def _escaped(text: str) -> str:
    """For RE2, which ONNX uses."""
    return "".join(own if own.isalnum() else f"\\x{{{ord(own):x}}}" for own in text)
