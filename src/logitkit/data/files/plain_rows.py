"""The quick way to read delimited text: numbers are parsed as they are met, and never stored as text."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from logitkit.arrays import Array, read_only
from logitkit.data.tables.column_type import Marks
from logitkit.data.tables.text_column import PlainNumbers
from logitkit.data.tables.text_table import Cells
from logitkit.engine.kernels import parsing
from logitkit.threads import Workers

from .dialect import Dialect
from .text import count_lines

_MARKS: dict[int, Marks] = {parsing.UNCLEAR: "unclear point", parsing.POINT: "point"}


class PlainRows(NamedTuple):
    #: One line for each column that looked numeric, and what it held.
    numbers: Array
    kinds: Array
    #: The other columns, as Arrow strings.
    texts: list[Any]


class Slab:
    """Room for the numbers of consecutive segments. If the guess at their rows holds, they need never be moved."""

    def __init__(self, n_columns: int, n_bytes: int) -> None:
        self._n_columns, self._bytes_left = n_columns, n_bytes
        self.values, self.used = np.empty((self._n_columns, 0)), 0

    def room_for(self, text: Array) -> Array:
        n_rows = count_lines(text)
        if self.used + n_rows > self.values.shape[1]:
            # Memory that is never touched costs nothing, and columns an odd number of cache lines apart share none.
            guess = n_rows + int(1.1 * n_rows * max(self._bytes_left - text.size, 0) / text.size)
            self.values, self.used = np.empty((self._n_columns, (guess | 15) + 9)), 0
        self.used, self._bytes_left = self.used + n_rows, self._bytes_left - text.size
        return self.values[:, self.used - n_rows : self.used]


def parse(text: Array, dialect: Dialect, is_read: Array, numbers: Array) -> PlainRows | None:
    """`None` if the text has any row that is not of the plainest form, or the kernels are not at hand."""
    is_numeric, is_text = np.array(dialect.numeric) & is_read, ~np.array(dialect.numeric) & is_read
    # The columns that are not read share the last line of spans.
    slots = np.select([is_numeric, is_text], [is_numeric.cumsum() - 1, -is_text.cumsum()], -is_text.sum() - 1)
    spans, whole = np.empty((is_text.sum() + 1, numbers.shape[1], 2), np.int32), np.asarray(numbers.base)
    first = (numbers.ctypes.data - whole.ctypes.data) // 8 if numbers.size else 0
    kinds = np.zeros(len(numbers), np.int64)
    call = parsing.delimited.ready(text, ord(dialect.delimiter), slots, whole, first, spans, kinds)
    can_gather = parsing.gather.ready(text, spans[0], np.empty(0, np.int32), text)
    if not (call and can_gather) or text.size >= 2**31 or (n_rows := call()) < 0:
        return None
    try:
        return PlainRows(numbers[:, :n_rows], kinds, [_strings(text, own[:n_rows]) for own in spans[:-1]])
    except pa.ArrowInvalid:
        return None


def _strings(text: Array, spans: Array) -> Any:
    lengths, starts = spans[:, 1] - spans[:, 0], np.zeros(len(spans) + 1, np.int32)
    np.cumsum(lengths, out=starts[1:])
    parsing.gather(text, spans, starts, characters := np.empty(starts[-1], np.uint8))
    buffers = [pa.py_buffer(own) for own in (np.packbits(lengths > 0, bitorder="little"), starts, characters)]
    return pa.Array.from_buffers(pa.binary(), len(spans), buffers).cast(pa.string())


def as_cells(
    parts: list[PlainRows], dialect: Dialect, is_read: Array, as_text: Callable[[], Cells], workers: Workers
) -> Cells:
    """Empties `parts`. `as_text` reads the same rows the general way, for a column whose spelling matters."""
    kinds, is_numeric = np.max([part.kinds for part in parts], axis=0), np.array(dialect.numeric)
    numeric, others = (np.flatnonzero(own & is_read).tolist() for own in (is_numeric, ~is_numeric))
    texts = {position: pa.chunked_array([part.texts[slot] for part in parts]) for slot, position in enumerate(others)}
    numbers, as_text = read_only(_joined([parts.pop(0).numbers for _ in range(len(parts))], workers)), cache(as_text)

    def text(position: int) -> Any:
        if position not in numeric:
            return texts.get(position) or pa.chunked_array([pa.nulls(numbers.shape[1], pa.string())])
        if kinds[slot := numeric.index(position)] != parsing.WHOLE:
            return as_text().text(position)
        return pa.chunked_array([pa.array(numbers[slot], from_pandas=True).cast(pa.int64()).cast(pa.string())])

    # Unless the file's top proves the point, only their text can settle unclear ones.
    unread = (parsing.OTHER,) if dialect.decimal == "." else (parsing.OTHER, parsing.UNCLEAR)
    plain = {
        dialect.names[position]: PlainNumbers(numbers[slot], _MARKS.get(kinds[slot], "none"))
        for slot, position in enumerate(numeric)
        if kinds[slot] not in unread
    }
    return Cells(dialect.names, numbers.shape[1], text, plain)


def _joined(blocks: list[Any], workers: Workers) -> Array:
    if len(blocks) == 1:
        return blocks[0]
    ends = np.cumsum([block.shape[1] for block in blocks])
    slab = blocks[0].base
    if all(
        block.base is slab and block.ctypes.data == slab.ctypes.data + 8 * start
        for block, start in zip(blocks, [0, *ends])
    ):
        return slab[:, : ends[-1]]
    whole = np.empty((len(blocks[0]), (ends[-1] | 15) + 9))

    def move(index: int) -> None:
        block, blocks[index] = blocks[index], None
        whole[:, ends[index] - block.shape[1] : ends[index]] = block

    workers.map(move, range(len(blocks)))
    return whole[:, : ends[-1]]
