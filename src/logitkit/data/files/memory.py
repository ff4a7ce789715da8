"""How much memory a call may use."""

import re
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any

from logitkit.errors import OptionError

#: Data that needs less is read whole without asking what is free.
_SURELY_FREE = 1 << 27
_CONTAINER_FILES = [
    ("memory.max", "memory.stat", "anon"),
    ("memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss"),
]


def as_bytes(size: Any) -> int:
    """From a number of bytes, or text such as 500MB or 2 GiB."""
    if isinstance(size, Real) and 1 <= float(size) < 1e30:
        return int(float(size))
    if isinstance(size, str) and (found := re.fullmatch(r"(\d+\.?\d*) *(?:([kmgt])(i?))?b?", size.strip().lower())):
        return as_bytes(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "))
    raise OptionError(f"memory must be a size such as '500MB' or '2GB', or a number of bytes, not {size!r}.")


def exceeded_budget(needed: int, memory: Any) -> int | None:
    """The budget, if the needed bytes are over it. By default it is half of what is free."""
    if memory is None and needed < _SURELY_FREE:
        return None
    budget = _free_bytes() // 2 if memory is None else as_bytes(memory)
    return budget if needed > budget else None


def _free_bytes() -> int:
    import psutil

    free = psutil.virtual_memory().available
    for limit, usage, key in _CONTAINER_FILES:  # psutil sees the host's memory, and not a container's limit.
        with suppress(OSError, ValueError, KeyError):
            used = dict(line.split() for line in Path("/sys/fs/cgroup", usage).read_text().splitlines())[key]
            free = min(free, int(Path("/sys/fs/cgroup", limit).read_text()) - int(used))
    return int(max(free, _SURELY_FREE))
