"""The first fit of a new process with no kernel on disk, beside the first fit of the fastest peer."""

import pickle
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from os import environ
from pathlib import Path

from .exact import ranked_peers
from .peers import in_float64, peers_for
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
    return timed(partial(peers_for(X, y)[who](in_float64(X), y, C), float(tolerance)))[0]


def in_new_process(*arguments):
    with tempfile.TemporaryDirectory() as cache:
        program = "import sys; from benchmarks.first import first_call; print(first_call(*sys.argv[1:]))"
        command = [sys.executable, "-c", program, *map(str, arguments)]
        return float(subprocess.check_output(command, env=environ | {"NUMBA_CACHE_DIR": cache}).split()[-1])


def run(arguments):
    print_header("workload", "estimator (s)", "function (s)", "fastest peer", "peer (s)", "speed-up")
    for name in filter(WORKLOADS.get, arguments.only or WORKLOADS):
        workload = WORKLOADS[name](Draws(arguments.seed))
        ranked = [own for own in ranked_peers(name, workload, arguments.peers) if own[1].reached]
        peers = {peer: own.tolerance for peer, own in ranked if own.seconds < 1.3 * ranked[0][1].seconds + 0.01}
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "workload")).write_bytes(pickle.dumps(tuple(workload), 5))
            runs = {"estimator": 0, "function": 0} | dict(list(peers.items())[:3])
            rounds = [[in_new_process(path, *own) for own in runs.items()] for _ in range(2)]
        seconds = dict(zip(runs, map(min, zip(*rounds))))
        ours = seconds.pop("estimator"), seconds.pop("function")
        peer = min(seconds, key=seconds.get)
        print_row(
            name, *(f"{own:.3g}" for own in ours), peer, f"{seconds[peer]:.3g}", f"{seconds[peer] / max(ours):.1f}x"
        )
