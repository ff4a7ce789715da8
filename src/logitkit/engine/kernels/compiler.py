"""The one set of Numba options that every kernel shares."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache notices edits to a kernel's own file only, and kernels call helpers in other files.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_SOURCES_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]


def _compile(function: Function, *, cache: bool, reorder_sums: bool, **options: Any) -> Function:
    # Never fastmath=True: it assumes there is no NaN, and a NaN in the sums is how bad input is noticed.
    flags = {"contract", "reassoc", "nsz"} if reorder_sums else {"contract"}
    function.__qualname__ += f"_{_SOURCES_DIGEST}"
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath=flags, no_cfunc_wrapper=True, **options)(function)
    if cache:
        with suppress(RuntimeError):  # No folder is writable: compile in every process.
            compiled.enable_caching()
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk."""
    return _compile(function, cache=True, reorder_sums=False)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It is inlined, since a loop with a call does not vectorise."""
    return _compile(function, cache=False, reorder_sums=False, no_cpython_wrapper=True, forceinline=True)


def summing_kernel(function: Function) -> Function:
    """As `kernel`, where sums may be reordered, so that they vectorise."""
    return _compile(function, cache=True, reorder_sums=True)


def summing_helper(function: Function) -> Function:
    """Compile a function that only kernels call, and whose sums may be reordered, so that they vectorise."""
    return _compile(function, cache=False, reorder_sums=True, no_cpython_wrapper=True)


class _CompileNotice(event.Listener):
    """Says once why the first large fit waits."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.said = True
            if sys.stderr is not None:
                print("logitkit is compiling its kernels for this machine; they are kept.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
