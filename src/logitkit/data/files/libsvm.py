"""LIBSVM files: a label, then `index:value` pairs, on each line."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.kernels import parsing
from logitkit.errors import DataError
from logitkit.threads import Workers

from .text import LARGE_BYTES, Segment, TextFile

#: The coefficients alone take 8 bytes an index, and a fit keeps about twenty such vectors.
MAX_INDEX = 100_000_000
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_LINE = re.compile(rf"{_NUMBER}(?:\s+qid:\d+)?(?:\s+\d+:{_NUMBER})*")
_SEGMENT_BYTES = 1 << 22
#: Labels, entries by row, indices and values.
_Batch = tuple[Array, Array, Array, Array]


class LibsvmData(NamedTuple):
    """`matrix` is SciPy CSR, with the file's own indices as its column numbers."""

    matrix: Any
    labels: Array


def looks_like_libsvm(lines: Sequence[str]) -> bool:
    rows = [row for line in lines if (row := _content(line))]
    matching = [row for row in rows if _LINE.fullmatch(row)]
    return any(":" in row for row in matching) and 2 * len(matching) >= len(rows)


class Libsvm:
    def __init__(self, files: Sequence[TextFile]) -> None:
        self._files = files

    def read(self, workers: Workers, only: int | None = None) -> LibsvmData:
        """All the files, or the one at a position."""
        files = self._files if only is None else self._files[only : only + 1]
        is_large = sum(file.path.stat().st_size for file in files) > LARGE_BYTES
        segments = ((file, segment) for file in files for segment in file.segments(_SEGMENT_BYTES))
        return _joined(
            list((workers if is_large else Workers(1)).stream(lambda pair: _read_segment(*pair, is_large), segments))
            or [_parse([])]
        )

    def loaders(self, size: int) -> Iterator[Callable[[], LibsvmData]]:
        for file in self._files:
            for segment in file.segments(size):
                yield partial(_load, file, segment)


def _load(file: TextFile, segment: Segment) -> LibsvmData:
    return _joined([_read_segment(file, segment, True)])


def _joined(batches: list[_Batch]) -> LibsvmData:
    from scipy.sparse import csr_array

    labels, lengths, indices, values = (np.concatenate(parts) for parts in zip(*batches))
    row_starts = np.concatenate([[0], np.cumsum(lengths)], dtype=np.int32 if values.size < 2**31 else np.int64)
    matrix = csr_array((values, indices, row_starts), shape=(labels.size, int(indices.max(initial=0)) + 1))
    return LibsvmData(matrix, labels.astype(np.int64) if (labels % 1 == 0).all() else labels)


def _read_segment(file: TextFile, segment: Segment, compiled: bool) -> _Batch:
    if compiled:
        text = segment.text[: None if segment.text[-2] != ord("\n") else -1]
        n_rows, n_entries = (np.count_nonzero(text == ord(mark)) for mark in "\n:")
        batch = np.empty(n_rows), np.empty(n_rows, np.int32), np.empty(n_entries, np.int32), np.empty(n_entries)
        if (call := parsing.libsvm.ready(text, MAX_INDEX, *batch)) and call() == n_rows:
            return batch
    with file.lines_of(segment) as text_lines:
        lines = text_lines.readlines()
    try:
        return _parse(lines)
    except ValueError:
        raise _explain(file.path, lines, file.lines_before(segment.start) + 1) from None


def _content(line: str) -> str:
    return line.partition("#")[0].strip().removeprefix("\ufeff")


def _parse(lines: list[str]) -> _Batch:
    """Raises `ValueError` on any fault."""
    import pyarrow as pa
    import pyarrow.compute as pc

    rows = [re.sub(r"\s+qid:\d+", "", row) if "q" in row else row for line in lines if (row := _content(line))]
    tokens = pc.ascii_split_whitespace(pa.array(rows, pa.string()))
    flat, starts = tokens.flatten(), tokens.offsets.to_numpy()
    is_pair = np.ones(len(flat), bool)
    is_pair[starts[:-1]] = False
    pairs = pc.split_pattern(flat.filter(is_pair), ":")
    halves = pairs.flatten()
    if (np.diff(pairs.offsets.to_numpy()) != 2).any():
        raise ValueError
    labels = flat.take(starts[:-1]).cast(pa.float64()).to_numpy()
    indices = halves.take(np.arange(0, len(halves), 2)).cast(pa.int32()).to_numpy()
    values = halves.take(np.arange(1, len(halves), 2)).cast(pa.float64()).to_numpy()
    lengths = np.diff(starts) - 1
    keys = np.repeat(np.arange(lengths.size) << 32, lengths) + indices
    repeated = (np.diff(keys) <= 0).any() and (np.diff(np.sort(keys)) == 0).any()
    in_range = indices.min(initial=0) >= 0 and indices.max(initial=0) <= MAX_INDEX
    if repeated or not (in_range and np.isfinite(values).all() and np.isfinite(labels).all()):
        raise ValueError
    return labels, lengths, indices, values


def _explain(path: Path, lines: list[str], first_line: int) -> DataError:
    """Find the first faulty line by bisection."""
    while len(lines) > 1:
        half = len(lines) // 2
        try:
            _parse(lines[:half])
            lines, first_line = lines[half:], first_line + half
        except ValueError:
            lines = lines[:half]
    return DataError(
        f"Line {first_line} of {str(path)!r} is not in LIBSVM form: {_content(lines[0])[:60]!r}. Each line needs a "
        f"number as its label, then index:value pairs with finite values and distinct indices up to {MAX_INDEX:,}."
    )
