"""All that is asked of Numba: a kernel's machine code as bytes, and a function from those bytes.

Numba's own cache cannot be asked what it holds without importing Numba, misses edits to helpers in other files, and is
not safe against damage or two writers. So only its way of storing one compiled function is used.
"""

import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

import numba
import numpy as np
from numba.core import serialize, types
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.types.containers import BaseTuple

from .tiers import Key


def dispatcher(function: Callable[..., Any], reorders_sums: bool, options: dict[str, bool]) -> Any:
    # Never fastmath=True: it assumes there is no NaN, and a NaN in the sums is how bad input is noticed.
    flags = {"contract", "reassoc", "nsz"} if reorders_sums else {"contract"}
    shared = {"nogil": True, "error_model": "numpy", "fastmath": flags, "no_cfunc_wrapper": True}
    return numba.njit(**shared, **options)(function)


def type_of_function(function: Any) -> Any:
    cpu_target.typing_context.refresh()  # An intrinsic has only just been registered.
    return cpu_target.typing_context.resolve_value_type(function)


def _numba_type(kind: Any) -> Any:
    match kind:
        case str(letter), int(n_axes), is_contiguous:
            return types.Array(numba.from_dtype(np.dtype(letter)), n_axes, "C" if is_contiguous else "A")
        case record, fields:
            return BaseTuple.from_types([*map(_numba_type, fields)], None if record is tuple else record)
    return numba.typeof(kind())


def is_disabled() -> bool:
    """Under `NUMBA_DISABLE_JIT`, Numba still loads machine code, but makes none."""
    return bool(getattr(numba.config, "DISABLE_JIT", False))


def compiled(key: Key) -> tuple[Callable[..., Any], bytes]:
    """The kernel, and what `load` makes it from."""
    module, _, name = key[0].rpartition(".")
    function, signature = getattr(import_module(module), name).dispatcher, tuple(map(_numba_type, key[1]))
    with global_compiler_lock:
        return function.compile(signature), serialize.dumps(function.overloads[signature]._reduce())


def load(code: bytes) -> Callable[..., Any]:
    """It needs only Numba's runtime, which is ready in a tenth of the time that the compiler takes."""
    with global_compiler_lock:
        rtsys.initialize(context := cpu_target.target_context)
        return CompileResult._rebuild(context, *pickle.loads(code)).entry_point


@cache
def target() -> str:
    """Machine code runs only where this is the same."""
    return repr((numba.__version__, np.__version__, cpu_target.target_context.codegen().magic_tuple()))


def serve() -> None:
    """Answer each key on standard input with its code on standard output, until the input ends."""
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    with suppress(EOFError):
        while True:
            pickle.dump((compiled(pickle.load(sys.stdin.buffer))[1], target()), answers)
            answers.flush()
