"""The files of Stata, SPSS and SAS, with their labels. Their missing codes count as missing."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.data.tables.labelled_table import LabelledTable
from logitkit.data.tables.table import Selection, Table
from logitkit.errors import DataError, row_number
from logitkit.threads import SharedChange

from .formats import Package

#: pandas would guess at Latin-1.
_strict_unicode = SharedChange(lambda: warnings.catch_warnings(action="error", category=UnicodeWarning))

#: Stata stores rows whole, so this many bytes of them are read at a time, and only the wanted columns kept.
_CHUNK_BYTES = 1 << 25


class PackageFile:
    def __init__(self, path: Path, package: Package, encoding: str | None, select: Selection | None) -> None:
        self._path, self._package, self._encoding = path, package, encoding
        with self._explained():
            self._labels, self._value_labels = self._describe_stata() if package == "Stata" else self._describe_other()
        self._names = list(self._labels)
        self._read = [self._names[position] for position in Table.header(self._names).selected(select)]
        # A value of one byte takes eight as a float.
        self.n_bytes = 4 * path.stat().st_size * len(self._read) // len(self._names)

    def read(self) -> Table:
        n_rows = max(_CHUNK_BYTES // (8 * len(self._names)), 1) if self._package == "Stata" else 0
        empty = pa.table(dict.fromkeys(self._read, pa.nulls(0)))
        return self._table(pa.concat_tables([empty, *self._chunks(n_rows)], promote_options="permissive"), 0)

    def loaders(self, size: int) -> Iterator[Callable[[], Table]]:
        first = 0
        for chunk in self._chunks(max(size // (8 * len(self._names if self._package == "Stata" else self._read)), 64)):
            yield partial(self._table, chunk, first)
            first += chunk.num_rows

    def _table(self, rows: pa.Table, first: int) -> Table:
        columns = {name: _with_whole_numbers(rows[name]) for name in self._read}
        table = LabelledTable(Table.of(pa.table(columns)).among(self._names), self._value_labels)
        table.labels = {name: label for name, label in self._labels.items() if label}
        table.where = lambda row: row_number(first + row)
        return table

    def _describe_stata(self) -> tuple[dict[str, str], dict[str, dict[Any, str]]]:
        with pd.read_stata(self._path, iterator=True) as reader:
            labels, sets = reader.variable_labels(), reader.value_labels()
            # pandas has no public way to tell which set of labels belongs to which column.
            named = {name: sets[own] for name, own in zip(labels, reader._lbllist) if own in sets}
        by_value = {
            name: {int(value): self._decoded(label) for value, label in own.items()} for name, own in named.items()
        }
        return {name: self._decoded(label) for name, label in labels.items()}, by_value

    def _decoded(self, text: Any) -> Any:
        """Before version 14, Stata does not name its encoding, and pandas reads it as Latin-1."""
        return text.encode("latin-1").decode(self._encoding) if self._encoding and isinstance(text, str) else text

    def _describe_other(self) -> tuple[dict[str, str], dict[str, dict[Any, str]]]:
        notes = self._readstat(metadataonly=True)[1]
        sets = notes.value_labels
        # SAS keeps value labels in a catalog beside the data.
        catalogs = [self._path.with_suffix(".sas7bcat"), self._path.with_name("formats.sas7bcat")]
        if self._package != "SPSS" and (catalog := next(filter(Path.is_file, catalogs), None)):
            with self._explained(catalog):
                sets = _pyreadstat(self._path).read_sas7bcat(catalog, encoding=self._encoding)[1].value_labels
        formats = notes.variable_to_label
        if self._package != "SPSS":  # A format's name never ends in a digit, but its width may follow.
            formats = {name: own.rstrip("0123456789.") for name, own in formats.items()}
        named = {name: sets[own] for name, own in formats.items() if own in sets}
        return notes.column_names_to_labels, {name: _present_values(own) for name, own in named.items()}

    def _readstat(self, **settings: Any) -> Any:
        function = {"SPSS": "read_sav", "SAS": "read_sas7bdat", "SAS transport": "read_xport"}[self._package]
        return getattr(_pyreadstat(self._path), function)(self._path, encoding=self._encoding, **settings)

    def _chunks(self, n_rows: int) -> Iterator[pa.Table]:
        """Of so many rows, or of all for 0."""
        frames = self._stata_frames(n_rows) if self._package == "Stata" else self._other_frames(n_rows)
        while True:
            with self._explained():
                if (frame := next(frames, None)) is None:
                    return
            yield pa.Table.from_pandas(frame[self._read], preserve_index=False).replace_schema_metadata()

    def _stata_frames(self, n_rows: int) -> Iterator[pd.DataFrame]:
        with pd.read_stata(self._path, convert_categoricals=False, columns=self._read, chunksize=n_rows) as reader:
            yield from (frame.map(self._decoded) if self._encoding else frame for frame in reader)

    def _other_frames(self, n_rows: int) -> Iterator[pd.DataFrame]:
        first = 0
        while len(frame := self._readstat(usecols=self._read, row_offset=first, row_limit=n_rows)[0]):
            yield frame
            if len(frame) != n_rows:
                return
            first += n_rows

    @contextmanager
    def _explained(self, path: Path | None = None) -> Iterator[None]:
        try:
            with _strict_unicode():
                yield
        except DataError, MemoryError:
            raise
        except Exception as error:  # The readers raise many types on a damaged file.
            name, reason = str(path or self._path), " ".join(str(error).split()).rstrip(".")
            raise DataError(
                f"{name!r} cannot be read as a {self._package} file: {reason}. Save it again, as Unicode."
            ) from None


def _pyreadstat(path: Path) -> Any:
    try:
        import pyreadstat
    except ImportError:
        raise DataError(f"{str(path)!r} is an SPSS or SAS file. Install logitkit with its extra, readstat.") from None
    return pyreadstat


def _present_values(labels: dict[Any, str]) -> dict[Any, str]:
    """Without the labels of missing codes such as .A, which stand among numbers as letters."""
    numbers = {
        int(value) if value % 1 == 0 else value: label
        for value, label in labels.items()
        if isinstance(value, float) and value == value
    }
    return numbers or labels


def _with_whole_numbers(column: Any) -> Any:
    """These formats store most numbers as floats, and a level should read 2, as it would in a text file."""
    if (
        pa.types.is_floating(column.type)
        and pc.all(pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2**24))).as_py()
    ):
        return column.cast(pa.int64())
    return column
