"""The files that a path, a folder or a pattern stands for, and the columns that their folders stand for."""

import glob
import os
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import pyarrow as pa

from logitkit.errors import DataError, suggestion

#: The columns that Hive's folders stand for, such as `year=2020`, with each file's value.
Keys = dict[str, dict[Path, str | None]]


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


def partition_keys(paths: Sequence[Path], pattern: str) -> Keys:
    depth = len(_root(pattern).parts)
    folders = [path.parent.parts[depth:] for path in paths]
    names = list(dict.fromkeys(part.partition("=")[0] for own in folders for part in own if "=" in part))
    if not names:
        return {}
    import pyarrow.dataset

    hive = pyarrow.dataset.partitioning(pa.schema(dict.fromkeys(names, pa.string())), flavor="hive")
    keys = [pyarrow.dataset.get_partition_keys(hive.parse("/".join([*own, ""]))) for own in folders]
    return {name: {path: own.get(name) for path, own in zip(paths, keys)} for name in names}
