"""Tell a file's format from its first bytes."""

import zipfile
from pathlib import Path
from typing import Literal

from logitkit.errors import DataError, listing

Package = Literal["Stata", "SPSS", "SAS", "SAS transport"]
#: Stata's formats before version 13 start with their number, byte order and type.
_PACKAGES: dict[bytes, Package] = {
    b"<stata_dta>": "Stata",
    **{bytes([number, order, 1, 0]): "Stata" for number in range(104, 116) for order in (1, 2)},
    b"$FL2": "SPSS",
    b"$FL3": "SPSS",
    bytes(12) + b"\xc2\xea\x81\x60": "SAS",
    b"HEADER RECORD*******": "SAS transport",
}
#: The first bytes of the formats that are not read.
_OTHERS = {
    b"RDX2\n": "an R data file",
    b"RDX3\n": "an R data file",
    b"ARROW1\0": "an Arrow or Feather file",
    b"SQLite format 3": "an SQLite database",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "a NumPy file",
    b"\x80\x04\x95": "a Python pickle",
    b"\x80\x05\x95": "a Python pickle",
    b"%PDF-": "a PDF document",
    b"\xfd7zXZ": "an xz archive",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"Rar!\x1a": "a RAR archive",
}
_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA


def format_of(path: Path) -> tuple[Literal["sheet", "parquet", "text"] | Package, str | None]:
    """The format, and for zipped text its name in the archive."""
    with path.open("rb") as file:
        head = file.read(32)
    for signature in filter(head.startswith, _OTHERS):
        raise DataError(f"{str(path)!r} is {_OTHERS[signature]}, which is not read. Save its table as Parquet or CSV.")
    for signature in filter(head.startswith, _PACKAGES):
        return _PACKAGES[signature], None
    if head.startswith(b"PAR1"):
        return "parquet", None
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        return "sheet", None
    if not head.startswith(b"PK\x03\x04"):
        return "text", None
    with zipfile.ZipFile(path) as archive:
        members = [own for own in archive.infolist() if not own.is_dir() and Path(own.filename).name[0] != "."]
    names = [own.filename for own in members]
    if {"[Content_Types].xml", "mimetype"}.intersection(names):
        return "sheet", None
    is_plain = all(own.compress_type in _METHODS and not own.flag_bits & 1 for own in members)
    if (
        len(names) != 1
        or not is_plain
        or Path(names[0]).suffix.lower() in (".xlsx", ".xls", ".parquet", ".gz", ".dta", ".sav", ".sas7bdat", ".xpt")
    ):
        raise DataError(
            f"{str(path)!r} holds {listing(names) or 'nothing'}, and not one plain text file. Unpack it first."
        )
    return "text", names[0]
