"""Encoders: plain data that turns a user's rows into the model's columns, for fitting and scoring alike."""

import math
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import product
from typing import ClassVar

import numpy as np
from msgspec import Struct

from logitkit.arrays import Array, stacked
from logitkit.data.columns import Columns, compressed
from logitkit.data.tables.categories import Categories, Level, positions_of

from .bins import Bins
from .expression import Expression
from .frame import Frame
from .hashing import buckets_of, places_among

INTERCEPT = "Intercept"


class ArrayEncoder(Struct, frozen=True, omit_defaults=True, tag="array", tag_field="kind"):
    n_columns: int
    names: list[str] | None = None
    #: For a model of a LIBSVM file, the index of its first column.
    first_index: int | None = None
    #: If the model has only some of the matrix's columns: how many the matrix has, and which.
    subset: tuple[int, list[int]] | None = None

    kind: ClassVar[str] = "array"
    binned: ClassVar[dict[str, Bins]] = {}
    learns_from_target: ClassVar[bool] = False

    @property
    def n_given(self) -> int:
        return self.subset[0] if self.subset else self.n_columns

    def column_names(self) -> list[str]:
        return self.names or [f"x{position}" for position in (self.subset[1] if self.subset else range(self.n_columns))]

    def variable_names(self) -> list[str]:
        return self.column_names()


class Variable(Struct, frozen=True, omit_defaults=True, dict=True):
    """A column of the user's table."""

    name: str
    #: A category's levels; `None` for a number.
    levels: list[Level] | None = None
    #: What stands in for a missing value, if the model has a rule for one.
    filler: float | str | None = None
    #: The other spellings that were merged into a level, and whether case is ignored.
    spellings: dict[str, str] = {}
    fold_case: bool = False
    #: Whether it is read as the hashes of its cells.
    hashed: bool = False
    #: The number behind each level that is a value label. It may stand in for the label.
    codes: dict[str, Level] = {}
    #: Whether it enters through bins alone. Those have a place for any value that is missing or infinite.
    binned: bool = False
    #: Whether its numbers were true and false, as a database is then likely to hold them.
    boolean: bool = False

    @cached_property
    def positions(self) -> dict[Level, int]:
        return positions_of(self.levels or [])


class Factor(Struct, frozen=True, omit_defaults=True, dict=True):
    """An expression in the formula: a category with `levels`, a basis with a `width`, or one column of numbers."""

    expression: Expression
    levels: list[Level] | None = None
    #: The level that a product may leave out; for a natural spline, its last column.
    reference: int = 0
    #: The summed weight of each level's training rows.
    counts: list[float] = []
    width: int | None = None
    #: The buckets of a hash that the training rows used. One more column is for all others. `None` is every bucket.
    buckets: list[int] | None = None
    #: For a table in a paper: each level's observations and events, without sampling weights.
    tallies: list[tuple[float, float]] = []

    @cached_property
    def _used(self) -> Array:
        return np.array(self.buckets, np.int32)

    def buckets_in(self, frame: Frame) -> Array:
        return buckets_of([*map(frame.numbers, self.expression.arguments)], self.n_buckets)

    def hashed_codes(self, frame: Frame) -> Array:
        buckets = self.buckets_in(frame)
        return buckets if self.buckets is None else places_among(self._used, buckets, self.n_buckets)

    @cached_property
    def positions(self) -> dict[Level, int]:
        return positions_of(self.levels or [])

    @property
    def slot_values(self) -> list[float]:
        """By slot of its bins: the weight of evidence, or the code of the level, with -1 for none."""
        bins = self.expression.bins
        assert bins is not None
        return bins.woe if self.levels is None else [self.positions.get(label, -1) for label in bins.labels]

    @property
    def n_buckets(self) -> int:
        return 1 << int(self.expression.settings["bits"]) if self.expression.operation == "hash" else 0

    @property
    def is_coded(self) -> bool:
        """Whether its values are codes, with -1 for none, and not numbers."""
        return self.levels is not None or self.n_buckets > 0

    @property
    def spans_constant(self) -> bool:
        """Whether its columns add up to 1, so that a product may leave out the one at `reference`."""
        return self.levels is not None or self.expression.operation == "cr"

    def fails(self, value: Array) -> Array:
        """The rows that have no usable value."""
        if self.is_coded:
            return value < 0
        return np.asarray(~np.isfinite(value) if value.ndim == 1 else ~np.isfinite(value).all(axis=1))

    def labels(self, name: str, reduced: bool) -> list[str]:
        if self.n_buckets:
            buckets = range(self.n_buckets) if self.buckets is None else [*self.buckets, "other"][: self.n_buckets]
            return [f"{name}[{bucket}]" for bucket in buckets]
        if self.levels is None:
            return [name] if self.width is None else [f"{name}[{index + 1}]" for index in range(self.size(reduced))]
        if reduced:
            return [f"{name}[T.{level}]" for index, level in enumerate(self.levels) if index != self.reference]
        return [f"{name}[{level}]" for level in self.levels]

    def size(self, reduced: bool) -> int:
        if self.buckets is not None:
            return min(len(self.buckets) + 1, self.n_buckets)
        return ((self.width or self.n_buckets or 1) if self.levels is None else len(self.levels)) - reduced


class Term(Struct, frozen=True):
    """`products` map factors to whether they leave out their reference level. The first factor varies fastest."""

    factors: list[str]
    products: list[dict[str, bool]]

    @property
    def name(self) -> str:
        return ":".join(self.factors)


class TableEncoder(Struct, frozen=True, omit_defaults=True, tag="table", tag_field="kind"):
    variables: list[Variable]
    factors: dict[str, Factor]
    terms: list[Term]
    #: By column, where the training data had any: its numbers' unit and decimal mark, and its variable label.
    units: dict[str, str] = {}
    decimals: dict[str, str] = {}
    labels: dict[str, str] = {}

    kind: ClassVar[str] = "table"

    @property
    def n_columns(self) -> int:
        return sum(self.size_of(coding) for term in self.terms for coding in term.products)

    @property
    def row_bytes(self) -> int:
        """About what an encoded row takes. Of a product with a category, only one level's columns are stored."""
        codings = (coding for term in self.terms for coding in term.products)
        return 8 * sum(math.prod(self.factors[name].width or 1 for name in coding) for coding in codings)

    def column_names(self) -> list[str]:
        names = []
        for coding in (coding for term in self.terms for coding in term.products):
            labels = [self.factors[name].labels(name, reduced) for name, reduced in coding.items()]
            names += [":".join(reversed(parts)) for parts in product(*reversed(labels))]
        return names

    def variable_names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @property
    def is_plain(self) -> bool:
        """Whether its columns are just its variables, which are numbers."""
        return len(self.terms) == len(self.variables) > 0 and all(
            term.factors == [own.name]
            and (own.levels, own.filler) == (None, None)
            and self.factors[own.name].expression.operation == "column"
            for term, own in zip(self.terms, self.variables)
        )

    @property
    def is_fixed(self) -> bool:
        """Whether any other rows with the same levels would have given the same columns."""
        return not any(own.filler is not None or own.spellings or own.hashed for own in self.variables) and not any(
            node.learnt or node.bins for factor in self.factors.values() for node in factor.expression.walk()
        )

    @property
    def binned(self) -> dict[str, Bins]:
        return {name: own.expression.bins for name, own in self.factors.items() if own.expression.bins}

    @property
    def learns_from_target(self) -> bool:
        """Only `bin` with its cuts given does not."""
        binned = (self.factors[name].expression for name in self.binned)
        return any(own.operation == "woe" or own.settings["cuts"] is None for own in binned)

    def with_only(self, terms: list[Term]) -> TableEncoder:
        """With these terms, and only the factors and variables that they use."""
        factors = {name: self.factors[name] for term in terms for name in term.factors}
        used = {name for factor in factors.values() for name in factor.expression.variables}
        unused = set(self.variable_names()) - used
        notes = (
            {name: text for name, text in own.items() if name not in unused}
            for own in (self.units, self.decimals, self.labels)
        )
        return TableEncoder([own for own in self.variables if own.name in used], factors, terms, *notes)

    def is_flag(self, term: Term) -> bool:
        """Whether the term only says that a variable is missing."""
        return self.factors[term.factors[0]].expression.operation == "missing"

    def term_columns(self) -> Iterator[tuple[Term, range]]:
        start = 0
        for term in self.terms:
            size = sum(map(self.size_of, term.products))
            yield term, range(start, start + size)
            start += size

    def product_columns(self) -> Iterator[tuple[dict[str, bool], range]]:
        start = 0
        for coding in (coding for term in self.terms for coding in term.products):
            yield coding, range(start, start := start + self.size_of(coding))

    def factor_values(self, frame: Frame, only: Collection[str] | None = None) -> dict[str, Array]:
        """Each factor's numbers, or its codes into its own levels with -1 for any other."""
        values = {}
        for name, factor in self.factors.items():
            if only is not None and name not in only:
                continue
            if factor.n_buckets:
                values[name] = factor.hashed_codes(frame)
            elif factor.levels is None:
                values[name] = frame.numbers(factor.expression)
            else:
                found = frame.categories(factor.expression)
                is_coded = found.levels is factor.levels or found.levels == factor.levels
                values[name] = (found if is_coded else found.looked_up(found.levels, [], factor.positions)).codes
        return values

    def encode(self, values: dict[str, Array], n_rows: int) -> Columns:
        """The model's columns. A product with a category stays one code, and at most one number, a row."""
        dense: list[Array] = []
        entries: list[tuple[Array, Array | None]] = []
        places: tuple[list[Array], list[Array]] = [np.empty(0, np.intp)], []
        n_sparse = 0
        for coding, columns in self.product_columns():
            size, (codes, numbers) = len(columns), self._product(coding, values)
            places[codes is not None].append(np.arange(columns.start, columns.stop))
            if codes is None:
                dense += [column for _, column in numbers if column is not None]
            elif size:
                entries += [(codes + np.int32(n_sparse + shift), column) for shift, column in numbers]
                n_sparse += size
        together = stacked(dense) if dense else np.empty((n_rows, 0))
        sparse = compressed(entries, n_sparse) if entries else None
        return Columns(together, sparse, np.concatenate(places[0] + places[1]))

    def size_of(self, coding: dict[str, bool]) -> int:
        return math.prod(self.factors[name].size(reduced) for name, reduced in coding.items())

    def _product(
        self, coding: dict[str, bool], values: dict[str, Array]
    ) -> tuple[Array | None, list[tuple[int, Array | None]]]:
        """Each row's first column (negative for none), and the numbers that go at given distances from it."""
        codes, stride = None, 1
        numbers: list[tuple[int, Array | None]] = [(0, None)]
        for name, reduced in coding.items():
            factor, value = self.factors[name], values[name]
            if not factor.is_coded:
                numbers = [
                    (shift + index * stride, column if earlier is None else np.multiply(earlier, column, dtype=float))
                    for index, column in enumerate(value.T[: factor.size(reduced)] if value.ndim == 2 else [value])
                    for shift, earlier in numbers
                ]
            else:
                steps = np.arange(factor.size(reduced), dtype=np.int32) * np.int32(stride)
                lookup = np.append(np.insert(steps, factor.reference, _NO_ENTRY) if reduced else steps, _NO_ENTRY)
                codes = lookup[value] if codes is None else codes + lookup[value]
            stride *= factor.size(reduced)
        return codes, numbers


# So far below zero that a product stays negative if any factor is, yet eight of them fit in 32 bits.
_NO_ENTRY = np.int32(-(1 << 27))


def check_encoder(encoder: TableEncoder) -> None:
    """Encode one made-up row. Raises `ValueError` if that fails."""
    frame = Frame(1, {})
    try:
        for variable in encoder.variables:
            levels = variable.levels
            frame.values[variable.name] = np.ones(1) if levels is None else Categories(np.full(1, -1), levels)
            if variable.filler is not None:
                frame.fill(variable.name, variable.filler, variable.binned)
        for factor in encoder.factors.values():
            if factor.levels is not None and not 0 <= factor.reference < len(set(factor.levels)) == len(factor.counts):
                raise ValueError("a category's levels, counts and reference do not match")
            if factor.buckets is not None and not (np.diff([-1, *factor.buckets, factor.n_buckets]) > 0).all():
                raise ValueError("a hash's buckets are out of order")
        for bins in encoder.binned.values():
            if {len(bins.rows), len(bins.events), len(bins.woe)} != {bins.n_slots} or (np.diff(bins.cuts) <= 0).any():
                raise ValueError("a variable's bins do not match their cuts")
        with np.errstate(all="ignore"):
            columns = encoder.encode(encoder.factor_values(frame), 1)
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"its formula cannot be evaluated ({error!r})") from None
    if columns.shape != (1, encoder.n_columns):
        raise ValueError("its formula does not give the stated number of columns")
