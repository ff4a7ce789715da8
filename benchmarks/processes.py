"""Time whole processes."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    megabytes: float


#: A child's peak starts from its parent's size, so a small process in between starts the real one.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def python(*arguments, rounds=2, **environment):
    """The best time, and the peak resident memory."""
    command, runs = [sys.executable, "-S", "-c", _LAUNCHER, sys.executable, *map(str, arguments)], []
    for _ in range(rounds):
        start = time.perf_counter()
        peak = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=os.environ | environment).stdout
        runs.append(Usage(time.perf_counter() - start, int(peak) / 1000))
    return min(runs)


def logitkit(*arguments, **settings):
    return python("-m", "logitkit", *arguments, **settings)
