"""Compile kernels in a process of the lowest priority, since a thread would hold Python's lock.

It lives only while there are kernels to compile, writes no file, and ends with this process. Each kernel is cached as
it arrives, so a run that ends early has still helped the next. If it fails, NumPy goes on doing the work.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress

from . import cache
from .tiers import Key

_GIVE_WAY = """
import contextlib, os
with contextlib.suppress(AttributeError, OSError):
    os.nice(19)
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
"""
_PROGRAM = """
import sys
sys.path[:] = sys.argv[1:]
from logitkit.engine.kernels.compiler import serve
serve()
"""
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1", "NUMBA_DISABLE_JIT": "0"}

finished: dict[Key, bytes] = {}


def _start(program: str) -> subprocess.Popen[bytes]:
    if getattr(sys, "frozen", False) or not sys.executable:  # In a frozen application, that is the application.
        raise OSError("there is no Python to start")
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | _ENVIRONMENT,
        process_group=0 if os.name == "posix" else None,  # Ctrl-C is for the fit.
    )


def compile_now(key: Key) -> bytes:
    """Wait for a process of the usual priority. This is for when Numba may compile nothing in this one."""
    try:
        with _start(_PROGRAM) as process:
            try:
                return pickle.loads(process.communicate(pickle.dumps(key))[0])[0]
            finally:
                process.kill()
    except (OSError, EOFError, pickle.UnpicklingError) as error:
        raise RuntimeError(
            f"This fit needs a compiled kernel. NUMBA_DISABLE_JIT is set, and a second process failed to make it: "
            f"{error}. Unset the variable, or run `logitkit warm-up` once without it."
        ) from None


class _Compiler:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock, self._waiting, self._has_stopped = threading.Lock(), deque[Key](), False
        self._process: subprocess.Popen[bytes] | None = None
        self._thread: threading.Thread | None = None

    def add(self, keys: list[Key]) -> None:
        with self._lock, suppress(OSError, RuntimeError):  # There may be no room for a process or a thread.
            self._waiting += keys
            if not (self._process or self._has_stopped):
                self._process = _start(_GIVE_WAY + _PROGRAM)
                thread = threading.Thread(target=self._feed, args=[self._process], name="logitkit", daemon=True)
                thread.start()
                self._thread = thread

    def _feed(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        assert process.stdout
        with suppress(OSError, EOFError, pickle.UnpicklingError), process:
            try:
                while key := self._next():
                    pickle.dump(key, process.stdin)
                    process.stdin.flush()
                    code, target = pickle.load(process.stdout)
                    with self._lock:
                        if not self._has_stopped:
                            cache.write(key, code, target)
                    finished[key] = code
            finally:
                process.kill()

    def _next(self) -> Key | None:
        with self._lock:
            if self._waiting:
                return self._waiting.popleft()
            self._process = None
            return None

    def stop(self) -> None:
        """The lock lets a file that is being written be finished."""
        with self._lock:
            self._has_stopped = True
            if self._process:
                self._process.kill()
        if self._thread:
            self._thread.join(1)


_compiler = _Compiler()
compile_later = _compiler.add
atexit.register(_compiler.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_compiler.reset)
