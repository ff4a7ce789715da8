"""Time whole processes."""

import os
import pickle
import subprocess
import sys
import time
import weakref
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
#: For the peers that have no build for our own Python. `make benchmark` sets it up.
PEERS_PYTHON = Path(sys.prefix, "peers/bin/python")


class Usage(NamedTuple):
    seconds: float
    megabytes: float


#: A child's peak starts from its parent's size, so a small process in between starts the real one.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def python(*arguments, rounds=2, executable=sys.executable, **environment):
    """The best time, and the peak resident memory."""
    command, runs = [sys.executable, "-S", "-c", _LAUNCHER, executable, *map(str, arguments)], []
    for _ in range(rounds):
        start = time.perf_counter()
        peak = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=os.environ | environment).stdout
        runs.append(Usage(time.perf_counter() - start, int(peak) / 1000))
    return min(runs)


def logitkit(*arguments, **settings):
    return python("-m", "logitkit", *arguments, **settings)


def peer(*arguments):
    return python(*arguments, rounds=1, executable=PEERS_PYTHON)


def apart(name, *data):
    """The function of a peer in `apart.py`, served by a process of the peers' Python that ends with this one."""
    command = ["setpriv", "--pdeathsig", "KILL", PEERS_PYTHON, "-m", "benchmarks.apart"]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT)

    def call(*message):
        pickle.dump(message, process.stdin, 5)
        process.stdin.flush()
        return pickle.load(process.stdout)

    call(name, *data)
    weakref.finalize(call, process.communicate)
    return call
