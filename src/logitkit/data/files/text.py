"""A text file as characters, or as stretches of whole lines in UTF-8."""

import codecs
import csv
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from logitkit.arrays import Array
from logitkit.errors import DataError

#: From this many bytes on, text repays threads and the compiled parsers.
LARGE_BYTES = 1 << 22
#: A quote that stays open for so many bytes is taken for a stray one, as in 5" disk.
_LONGEST_QUOTE = 1 << 20
_LINE_END = re.compile(rb"\r\n?|\n")


class Segment(NamedTuple):
    #: Its place among the file's bytes, once they are decompressed and in UTF-8.
    start: int
    #: Bytes, of which the last is a line feed.
    text: Array


class TextFile:
    def __init__(self, path: Path, encoding: str | None, member: str | None = None) -> None:
        """The file is decompressed if its name says so, or is a `member` of a zip file.

        Without an encoding it is UTF-8, unless it says UTF-16.
        """
        self.path, self.name, self._member = path, repr(str(path)), member
        with self._stream() as stream:
            self.encoding = encoding or ("utf-16" if stream.read(2) in (b"\xff\xfe", b"\xfe\xff") else "utf-8")
            self.is_compressed = bool(member) or isinstance(stream, pa.CompressedInputStream)

    def _stream(self) -> Any:
        if self._member is None:
            return pa.input_stream(str(self.path))
        with zipfile.ZipFile(self.path) as archive:
            return pa.PythonFile(archive.open(self._member), "r")

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise DataError(
                f"{self.name} is not {self.encoding.replace('utf', 'UTF')} text. Name its encoding with encoding= "
                "(--encoding): for example gbk or cp1252."
            ) from None
        except csv.Error as error:
            raise DataError(
                f"{self.name} is not a delimited text file ({error}). Look for an unclosed quote."
            ) from None

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        with self._decoding(), io.TextIOWrapper(self._stream(), self.encoding, newline="") as text:
            yield text

    @contextmanager
    def lines_of(self, segment: Segment) -> Iterator[TextIO]:
        with self._decoding():
            yield io.TextIOWrapper(io.BytesIO(segment.text.data), "utf-8", newline="")

    def _bytes(self) -> Any:
        stream, name = self._stream(), codecs.lookup(self.encoding).name
        return stream if name.startswith("utf-8") else pa.transcoding_input_stream(stream, name, "utf8")

    def segments(self, size: int, skipped_lines: int = 0) -> Iterator[Segment]:
        """Stretches of about `size` bytes, cut outside quotes."""
        with self._decoding(), self._bytes() as stream:
            rest, start = stream.read(1 << 16), 0
            start = len(codecs.BOM_UTF8) * rest.startswith(codecs.BOM_UTF8)
            for _ in range(skipped_lines):
                while not (end := _LINE_END.search(rest, start)) and (more := stream.read(1 << 16)):
                    rest += more
                start = end.end() if end else len(rest)
            rest = rest[start:]
            while True:
                text = np.empty(len(rest) + size + 1, np.uint8)
                text[: len(rest)] = np.frombuffer(rest, np.uint8)
                length = len(rest)
                while length < text.size - 1 and (count := stream.readinto(text[length:-1].data)):
                    length += count
                is_last = length < text.size - 1
                cut = length if is_last else _cut(text[:length])
                rest, text[cut] = text[cut:length].tobytes(), ord("\n")
                if cut:
                    yield Segment(start, text[: cut + 1])
                if is_last:
                    return
                start += cut

    def lines_before(self, start: int) -> int:
        count, last = 0, b""
        with self._bytes() as stream:
            while start > 0 and (text := stream.read(min(start, 1 << 24))):
                count += text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n") - (last + text[:1] == b"\r\n")
                start, last = start - len(text), text[-1:]
        return count


def count_lines(text: Array) -> int:
    """Of a segment, whose last line feed may be a spare one."""
    return int(np.count_nonzero(text == ord("\n"))) - bool(text.size > 1 and text[-2] == ord("\n"))


def _cut(text: Array) -> int:
    """Where the last whole row ends, or 0."""
    tail, near = text[-_LONGEST_QUOTE:], text[-1 << 14 :]
    if not (tail == ord('"')).any() and (near == ord("\n")).any():
        tail = near
    ends = np.flatnonzero(tail == ord("\n"))
    ends = ends if ends.size else np.flatnonzero(tail[:-1] == ord("\r"))
    quotes = np.flatnonzero(tail == ord('"'))
    if quotes.size:
        earlier = np.count_nonzero(text[: -tail.size] == ord('"'))
        outside = ends[(earlier + quotes.searchsorted(ends)) % 2 == 0]
        ends = outside if outside.size or text.size < _LONGEST_QUOTE else ends
    return int(text.size - tail.size + ends[-1] + 1) if ends.size else 0
