"""The files that a path, a folder or a pattern stands for, and the columns that their folders stand for."""

import glob
import os
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import pyarrow as pa

from ..errors import DataError, suggestion


def find_files(pattern: str | os.PathLike[str]) -> list[Path]:
    path = Path(pattern).expanduser()
    if path.is_dir():
        return _files_in(path)
    if path.exists() and not path.is_file():
        raise DataError(f"{str(path)!r} is a pipe or a device, which cannot be read twice. Save the data to a file.")
    names = [str(path)] if path.exists() else sorted(set(glob.glob(str(path), recursive=True)))
    paths = [Path(name) for name in names if os.path.isfile(name)]
    if "**" in path.parts:
        paths = [own for own in paths if not _is_hidden(own.parent, _root(path))]
    if not paths:
        neighbors = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
        advice = suggestion(path.name, neighbors)
        raise DataError(f"There is no file {str(path)!r}. {advice if advice.startswith('Did') else 'Check the path.'}")
    return paths


def _files_in(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and not _is_hidden(path, folder))
    if len({path.suffix for path in paths}) != 1:
        raise DataError(
            f"{str(folder)!r} is a folder with {'several kinds of file' if paths else 'no files'}. Name a file, or a "
            f"pattern such as {str(folder / '*.csv')!r}."
        )
    return paths


def _root(pattern: str | Path) -> Path:
    """The folders before the first wildcard."""
    return Path(*takewhile(lambda part: glob.escape(part) == part, Path(pattern).expanduser().parts))


def _is_hidden(path: Path, root: Path) -> bool:
    """Names that start with a dot or an underscore, such as Spark's _SUCCESS, are no data."""
    return any(part[0] in "._" for part in path.parts[len(root.parts) :])


def partition_keys(paths: Sequence[Path], pattern: str) -> dict[Path, dict[str, pa.Scalar]]:
    """By file, the values that Hive's folders give, such as `year=2020`. It is empty if there are none."""
    depth = len(_root(pattern).parts)
    folders = [path.parent.parts[depth:] for path in paths]
    names = list(dict.fromkeys(part.partition("=")[0] for own in folders for part in own if "=" in part))
    if not names:
        return {}
    import pyarrow.dataset

    hive = pyarrow.dataset.partitioning(pa.schema(dict.fromkeys(names, pa.string())), flavor="hive")
    keys = [pyarrow.dataset.get_partition_keys(hive.parse("/".join([*own, ""]))) for own in folders]
    columns = {name: _typed([own.get(name) for own in keys]) for name in names}
    return {path: {name: column[at] for name, column in columns.items()} for at, path in enumerate(paths)}


def _typed(cells: list[str | None]) -> pa.Array:
    """Codes such as 01 stay text."""
    column = pa.array(cells, pa.string())
    for pattern, kind in (r"-?(0|[1-9][0-9]{0,17})", pa.int64()), (r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?", pa.float64()):
        if all(re.fullmatch(pattern, cell) for cell in cells if cell is not None):
            return column.cast(kind)
    return column
