"""Compiled kernels on disk. Each has a file of its own with a checksum, so any fault of the disk is just a miss."""

import hashlib
import os
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from logitkit import arrays

from .tiers import Key


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@cache
def _edition() -> str:
    """Kernels call helpers in other files, so any edit outdates them all."""
    sources = [*sorted(Path(__file__).parent.glob("*.py")), Path(arrays.__file__)]
    return f"logitkit-{sys.implementation.cache_tag}-{_digest(b''.join(map(Path.read_bytes, sources)))}"


def folders() -> list[Path]:
    """They are read in this order, and the first that can be is written."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, _edition())]
    of_user = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    return [Path(__file__).parent / "__pycache__" / _edition(), *[Path(of_user, _edition())] * os.path.isabs(of_user)]


def _stem(key: Key) -> str:
    return f"{key[0].split('kernels.')[-1]}-{_digest(repr(key[1]).encode())}"


def _name(key: Key, target: str | None) -> str:
    if target is None:
        from . import compiler

        target = compiler.target()
    return f"{_stem(key)}-{_digest(target.encode())}"


def _checksum(file: Path, code: bytes) -> bytes:
    """It covers the name, since another kernel's code would crash the process."""
    return _digest(file.name.encode() + code).encode()


def has(key: Key) -> bool:
    """Whether it was compiled for any processor. Asking for this one's would import Numba."""
    with suppress(OSError):
        return any(any(folder.glob(f"{_stem(key)}-*")) for folder in folders())
    return False


def read(key: Key) -> bytes | None:
    for folder in folders() if has(key) else ():
        with suppress(OSError):
            file = folder / _name(key, None)
            content = file.read_bytes() if file.is_file() else b""  # A pipe would never end.
            if content[:16] == _checksum(file, content[16:]):
                return content[16:]
    return None


def write(key: Key, code: bytes, target: str | None = None) -> None:
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as private:
                file = folder / _name(key, target)
                Path(private, "code").write_bytes(_checksum(file, code) + code)
                os.replace(Path(private, "code"), file)
            return
