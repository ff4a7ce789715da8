"""The first fit of a new process with no kernel on disk, beside the first fit of the fastest peer."""

import pickle
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from os import environ
from pathlib import Path

from .exact import fastest_peer
from .peers import peers_for
from .timing import print_header, print_row, timed
from .workloads import WORKLOADS, Draws


def first_call(path, who, tolerance):
    """In a new process. What the user would import comes before the clock."""
    warnings.simplefilter("ignore")
    X, y, C = pickle.loads(Path(path).read_bytes())
    if who == "estimator":
        from logitkit import LogisticRegression

        return timed(partial(LogisticRegression(C=C).fit, X, y))[0]
    if who == "function":
        from logitkit import fit

        return timed(partial(fit, X, y, alpha=1 / (C * len(y)), standardize=False, cov=None))[0]
    return timed(partial(peers_for(X, y)[who](X, y, C), float(tolerance)))[0]


def in_new_process(*arguments):
    with tempfile.TemporaryDirectory() as cache:
        program = "import sys; from benchmarks.first import first_call; print(first_call(*sys.argv[1:]))"
        command = [sys.executable, "-c", program, *map(str, arguments)]
        return float(subprocess.check_output(command, env=environ | {"NUMBA_CACHE_DIR": cache}).split()[-1])


def run(arguments):
    print_header("workload", "estimator (s)", "function (s)", "fastest peer", "peer (s)", "speed-up")
    for name in filter(WORKLOADS.get, arguments.only or WORKLOADS):
        workload = WORKLOADS[name](Draws(arguments.seed))
        peer, timings = fastest_peer(*workload, arguments.peers)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "workload")).write_bytes(pickle.dumps(tuple(workload)))
            calls = [
                partial(in_new_process, path, who, timings[peer].tolerance) for who in ("estimator", "function", peer)
            ]
            *ours, theirs = map(min, zip(*([call() for call in calls] for _ in range(2))))
        print_row(name, *(f"{own:.3g}" for own in ours), peer, f"{theirs:.3g}", f"{theirs / max(ours):.1f}x")
